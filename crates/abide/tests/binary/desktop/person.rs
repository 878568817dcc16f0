//! Sharing a display with the person who sits at it.

use rustix::process::Signal;
use x11rb::protocol::xproto::ConnectionExt as _;

use super::displays::*;
use super::puppet::*;
use super::*;
use crate::programs::{program, results};

const LOOK_FIRST: &str = "a person has had the display";

#[test]
#[ignore = "needs X11: run scripts/test-extras"]
fn a_take_over_and_its_hand_back_survive_restarts_and_the_agent_must_look_again() {
    let (person, mut rig) = (Person::sits_down(), rig_with("person"));
    let app = person.opens(EDITOR);
    rig.set("desktop.permission", "always");
    rig.set("desktop.hold", "50ms");
    rig.start();
    has(rig.wrong(&["run", "Work."]), "run `abide restart` in a terminal on the desktop");
    rig.export("DISPLAY", &person.display);
    rig.ok(&["restart"]);
    let agent = Puppet::start(&rig);
    let job = &agent.job;
    has(agent.result(), "Desktop: the person's display, 400x300. The focus is in \"Notes\" (Editor).");
    has(agent.does(shell("echo \"[$DISPLAY]\"")), "[]");
    agent.looks();

    let clicking = "await tools.desktop({action: 'click', x: 100, y: 100})";
    agent.begins(program(&format!("{clicking}; await tools.shell({{command: '{AWAIT_GO}'}}); {clicking}")));
    until("the program waits", || rig.events(job, "call_started").iter().any(|event| event["call"] == "c5"));
    rig.ok(&["take-over", job]);
    rig.go();
    rig.restart();
    rig.ok(&["say", job, "Go on."]);
    has(rig.wrong(&["resume", job]), "abide hand-back");
    has(str(&rig.reaches(job, "paused")["reason"]), "took the display over");
    rig.ok(&["hand-back", job]);
    has(rig.wrong(&["hand-back", job]), "nobody has taken over");
    until("the program's click is refused", || results(&rig, job).concat().contains(LOOK_FIRST));
    has(agent.result(), "has handed it back");

    rig.restart();
    has(agent.does(click(100, 100)), LOOK_FIRST);
    has(agent.does(program(&format!("await tools.desktop({{action: 'screenshot'}}); {clicking}"))), LOOK_FIRST);
    has(agent.does(calls([screenshot(), click(100, 100)])), LOOK_FIRST);
    assert_eq!(app.all("press").len(), 1);
    has(agent.does(click(100, 100)), "Done");
    assert_eq!(app.all("press").len(), 2);
}

#[test]
#[ignore = "needs X11: run scripts/test-extras"]
fn the_persons_input_holds_the_steps_and_the_agents_own_does_not() {
    let person = Person::sits_down();
    let (app, mut rig) = (person.opens(EDITOR), rig_for(&person, "always"));
    let agent = Puppet::start(&rig);
    has(agent.does(click(100, 100)), LOOK_AGAIN);
    agent.looks();
    for step in [click(100, 100), types("a"), click(0, 0), click(101, 100)] {
        has(agent.does(step), "Done");
    }

    rig.set("desktop.hold", "1h");
    nudge(&rig, &agent, &person, "mousemove 90 90");
    // A program's step waits too, and does not hold up its other calls.
    let code = "tools.desktop({action: 'click', x: 102, y: 100}).catch(print); await sleep(0.2);
                await tools.shell({command: 'echo beside >> effects'})";
    agent.begins(program(code));
    has(str(&rig.reaches(&agent.job, "waiting")["reason"]), "left the mouse and keyboard alone for 1h");
    rig.awaits_effects(1);
    rig.set("desktop.hold", "50ms");
    let result = agent.result();
    [LOOK_AGAIN, "Take a new screenshot before you act on it"].iter().for_each(|part| has(&result, part));

    // A key or a button that stays down is activity for as long.
    for (down, up) in [("keydown shift", "keyup shift"), ("mousedown 2", "mouseup 2")] {
        agent.looks();
        nudge(&rig, &agent, &person, down);
        agent.begins(click(103, 100));
        rig.reaches(&agent.job, "waiting");
        person.does(up);
        has(agent.result(), LOOK_AGAIN);
    }
    assert_eq!(app.all("press 1"), ["press 1 at 100,100", "press 1 at 101,100"]);

    agent.looks();
    agent.begins(types(&"x".repeat(10_000)));
    app.awaits("down x", 1);
    person.does("mousemove 91 91");
    let result = agent.result();
    has(
        &result,
        &format!("the person used the mouse or keyboard after character {} of 10000", app.all("down x").len()),
    );
    assert!(!app.is_anything_pressed());
}

#[test]
#[ignore = "needs X11: run scripts/test-extras"]
fn a_window_that_the_person_raises_is_a_take_over_and_one_that_the_agent_raises_is_not() {
    let person = Person::with_window_manager();
    let (editor, bank, rig) = (person.opens(EDITOR), person.opens(BANK), rig_for(&person, "always"));
    let layout = || editor.x.get_keyboard_mapping(8, 248).unwrap().reply().unwrap().keysyms;
    until("the newest window has the focus", || bank.has_focus());
    let agent = Puppet::start(&rig);
    agent.looks();
    nudge(&rig, &agent, &person, "mousemove 300 120");
    agent.looks();
    has(agent.does(desktop(json!({"action": "focus", "window": editor.id}))), "Done");
    assert!(editor.has_focus());
    has(agent.does(types("λ")), "Done, in \"Notes\" (Editor).");
    assert_eq!(editor.all("down"), ["down 10003bb"]);
    for (app, x) in [(&bank, 300), (&editor, 100)] {
        has(agent.does(click(x, 120)), "Done");
        until("the click raises the window", || app.has_focus());
        app.awaits("release", 1);
    }
    assert_eq!(rig.events(&agent.job, "taken_over"), [Value::Null; 0]);

    person.does("mousemove 310 130 click 1");
    has(str(&rig.reaches(&agent.job, "paused")["reason"]), "by raising another window");
    bank.awaits("release", 2);
    rig.ok(&["hand-back", &agent.job]);
    has(agent.does(types("b")), LOOK_FIRST);
    has(agent.result(), "The focus is in \"My accounts\" (Bank).");
    assert_eq!(bank.all("down"), [""; 0]);

    assert!(layout().contains(&0x10003bb));
    agent.finishes(&rig);
    assert!(!layout().contains(&0x10003bb), "a borrowed key was not given back");
}

#[test]
#[ignore = "needs X11: run scripts/test-extras"]
fn the_pointer_in_a_corner_stops_the_job_with_nothing_left_pressed() {
    let person = Person::sits_down();
    let (app, rig) = (person.opens(EDITOR), rig_for(&person, "always"));
    for (step, sign, (x, y)) in
        [(slow_drag(), "press", (0, 0)), (types(&"X".repeat(10_000)), "down x", (WIDTH - 1, HEIGHT - 1))]
    {
        let agent = Puppet::start(&rig);
        agent.looks();
        agent.begins(calls([step, click(100, 100)]));
        app.awaits(sign, 1);
        person.does(&format!("mousemove {x} {y}"));
        rig.reaches(&agent.job, "stopped");
        assert_eq!(rig.events(&agent.job, "cornered").len(), 1);
        has(results(&rig, &agent.job).concat(), "Cut short");
        assert!(!app.is_anything_pressed());
        assert_eq!((app.all("press").len(), app.all("release").len()), (1, 1));
    }
    assert_eq!(app.all("down").len(), app.all("up").len());
}

#[test]
#[ignore = "needs X11: run scripts/test-extras"]
fn the_corner_stops_a_drag_while_the_window_manager_keeps_the_pointer_frozen() {
    let person = Person::with_window_manager();
    let (editor, bank, rig) = (person.opens(EDITOR), person.opens(BANK), rig_for(&person, "always"));
    until("the newest window has the focus", || bank.has_focus());
    let agent = Puppet::start(&rig);
    agent.looks();
    person.signal_manager(Signal::STOP);
    agent.begins(slow_drag());
    until("the button is down", || editor.is_anything_pressed());
    person.does("mousemove 0 0");
    rig.reaches(&agent.job, "stopped");
    assert_eq!(rig.events(&agent.job, "cornered").len(), 1);
    has(results(&rig, &agent.job).concat(), "Cut short");
    assert_eq!(editor.all("press"), [""; 0], "the pointer was not frozen");
    person.signal_manager(Signal::CONT);
    until("the button is released", || !editor.is_anything_pressed());
}

#[test]
#[ignore = "needs X11: run scripts/test-extras"]
fn the_corner_stops_a_job_that_has_yet_to_use_the_display() {
    let person = Person::sits_down();
    let rig = rig_for(&person, "always");
    let agent = Puppet::start(&rig);
    person.does("mousemove 0 0");
    rig.reaches(&agent.job, "stopped");
    assert_eq!(rig.events(&agent.job, "cornered").len(), 1);
}

#[test]
#[ignore = "needs X11: run scripts/test-extras"]
fn after_the_persons_input_only_a_screenshot_that_the_model_has_seen_counts() {
    let person = Person::sits_down();
    let (app, rig) = (person.opens(EDITOR), rig_for(&person, "always"));
    let agent = Puppet::start(&rig);
    let both = "await tools.desktop({action: 'screenshot'}); await tools.desktop({action: 'click', x: 100, y: 100})";
    agent.looks();
    nudge(&rig, &agent, &person, "mousemove 90 90");
    has(agent.does(program(both)), LOOK_AGAIN);
    has(agent.does(calls([screenshot(), click(100, 100)])), LOOK_AGAIN);
    lacks(agent.result(), "Take a new screenshot before you act on it");
    assert_eq!(app.all("press"), [""; 0]);
    has(agent.does(calls([screenshot(), click(100, 100)])), "Done");
    assert_eq!(app.all("press").len(), 1);
}

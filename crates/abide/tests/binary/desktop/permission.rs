//! What an agent may do on the person's display.

use super::displays::*;
use super::puppet::*;
use super::*;

const GREY: [u8; 3] = [128; 3];
const FORBIDDEN: &str = "the settings do not let you";

/// Begins a step, and gives the id of its approval and why it needs one.
#[track_caller]
fn asks(rig: &Rig, agent: &Puppet, step: Say) -> (String, String) {
    agent.begins(step);
    let approval = rig.reaches(&agent.job, "needs_approval")["approvals"][0].take();
    (str(&approval["id"]).to_owned(), str(&approval["reason"]).to_owned())
}

#[track_caller]
fn approved(rig: &Rig, agent: &Puppet, step: Say, question: &str) -> String {
    let (id, reason) = asks(rig, agent, step);
    has(reason, question);
    rig.ok(&["approve", &id]);
    agent.result()
}

/// As both front ends do it.
fn change(rig: &Rig, key: &str, to: Value) {
    let from = rig.get("/settings")["desktop"][key].take();
    rig.post("/settings", json!({"changes": [{"key": ["desktop", key], "from": from, "to": to}]}));
}

#[test]
#[ignore = "needs X11: run scripts/test-extras"]
fn each_level_asks_as_often_as_it_says() {
    let person = Person::sits_down();
    let (editor, bank, mut rig) = (person.opens(EDITOR), person.opens(BANK), rig_for(&person, "never"));
    rig.unset("desktop.permission");
    rig.set("agents.default.ask", "never");
    let presses = || (editor.all("press").len(), bank.all("press").len());
    let agent = Puppet::start(&rig);
    for step in [screenshot(), desktop(json!({"action": "windows"})), click(100, 100), types("a")] {
        has(agent.does(step), FORBIDDEN);
    }
    lacks(rig.model.told(), "accounts");

    rig.set("desktop.permission", "ask each time");
    approved(&rig, &agent, screenshot(), "would look at Bank, Editor");
    assert_eq!(Picture::of(&agent.images()[0]).at(300, 100), BANK.colour);
    let (id, _) = asks(&rig, &agent, click(100, 100));
    rig.restart();
    assert_eq!(presses(), (0, 0));
    rig.ok(&["approve", &id]);
    has(agent.result(), "Done");
    approved(&rig, &agent, screenshot(), "would look at");
    rig.ok(&["decline", &asks(&rig, &agent, click(100, 100)).0]);
    has(agent.result(), "declined");
    // A yes is for the window as it was.
    let (id, _) = asks(&rig, &agent, click(300, 100));
    bank.retitle("Confirm the payment");
    rig.ok(&["approve", &id]);
    has(agent.result(), "has closed, moved or changed its title");
    assert_eq!(presses(), (1, 0));

    rig.set("desktop.permission", "ask once an app");
    approved(&rig, &agent, screenshot(), "in each app named");
    approved(&rig, &agent, click(100, 100), "would click in \"Notes\" (Editor)");
    rig.restart();
    agent.looks();
    has(agent.does(types("a")), "Done");
    approved(&rig, &agent, click(300, 100), "(Bank)");
    assert_eq!((presses(), editor.all("down")), ((2, 1), vec!["down a".to_owned()]));
    agent.finishes(&rig);

    rig.set("desktop.permission", "ask once a job");
    for _ in 0..2 {
        let agent = Puppet::start(&rig);
        approved(&rig, &agent, screenshot(), "for the rest of this job, in every app");
        [100, 300].into_iter().for_each(|x| has(agent.does(click(x, 100)), "Done"));
        agent.finishes(&rig);
    }

    rig.set("desktop.permission", "when idle");
    rig.set("desktop.idle", "1h");
    let agent = Puppet::start(&rig);
    agent.begins(screenshot());
    has(str(&rig.reaches(&agent.job, "waiting")["reason"]), "(desktop.idle)");
    assert_eq!(presses(), (4, 3));
    rig.set("desktop.idle", "1s");
    has(agent.result(), "A screenshot of");
    has(agent.does(click(100, 100)), "Done");
    assert_eq!((presses(), rig.events(&agent.job, "approval_requested").len()), ((5, 3), 0));
}

#[test]
#[ignore = "needs X11: run scripts/test-extras"]
fn the_most_specific_rule_decides_and_a_forbidden_window_is_not_seen() {
    let person = Person::with_window_manager();
    let (editor, bank, rig) = (person.opens(EDITOR), person.opens(BANK), rig_for(&person, "never"));
    until("the newest window has the focus", || bank.has_focus());
    let agent = Puppet::start(&rig);
    change(&rig, "permission", json!("always"));
    let rules = json!([
        {"app": "bank", "permission": "never"},
        {"app": "bank", "window": "help", "permission": "always"},
        {"app": "bank", "window": "help", "action": "type", "permission": "ask"},
        {"action": "scroll", "permission": "never"},
    ]);
    change(&rig, "rules", rules);

    let picture = agent.looks();
    assert_eq!((picture.at(100, 120), picture.at(300, 120)), (EDITOR.colour, GREY));
    has(agent.result(), "The focus is in a window that you may not see");
    has(agent.does(desktop(json!({"action": "windows"}))), "\"Notes\" (Editor)");
    for step in [
        click(300, 120),
        types("a"),
        desktop(json!({"action": "focus", "window": bank.id})),
        desktop(json!({"action": "drag", "x": 100, "y": 120, "to_x": 300, "to_y": 120})),
        desktop(json!({"action": "scroll", "x": 100, "y": 120, "direction": "up"})),
    ] {
        has(agent.does(step), FORBIDDEN);
    }
    lacks(rig.model.told(), "accounts");
    assert_eq!([editor.all("press"), bank.got()].concat(), [""; 0]);

    bank.retitle("Online Help");
    assert_eq!(agent.looks().at(300, 120), BANK.colour);
    has(agent.does(click(300, 120)), "Done");
    bank.awaits("release", 1);
    // To answer, the person raises another window. That is no take-over, and the keys still go where they were meant to.
    let (id, reason) = asks(&rig, &agent, types("a"));
    has(reason, "would type into \"Online Help\" (Bank)");
    person.does("mousemove 100 120 click 1");
    editor.awaits("release", 1);
    until("the person's window has the focus", || editor.has_focus());
    rig.ok(&["approve", &id]);
    has(agent.result(), "Done");
    assert_eq!((bank.all("down"), editor.all("down")), (vec!["down a".to_owned()], Vec::new()));
}

#[test]
#[ignore = "needs X11: run scripts/test-extras"]
fn a_rule_for_a_window_covers_its_menus() {
    let person = Person::sits_down();
    let (editor, bank, mut rig) = (person.opens(EDITOR), person.opens(BANK), rig_for(&person, "always"));
    rig.set("desktop.rules", [json!({"window": "accounts", "permission": "never"})]);
    editor.opens_menu(20, None);
    bank.opens_menu(220, None);
    // Another process can draw a window's menu.
    editor.opens_menu(300, Some(bank.id));
    let agent = Puppet::start(&rig);
    let picture = agent.looks();
    assert_eq!([30, 230, 310].map(|x| picture.at(x, 240)), [[255; 3], GREY, GREY]);
    [230, 310].into_iter().for_each(|x| has(agent.does(click(x, 240)), FORBIDDEN));
    has(agent.does(click(30, 240)), "Done");
    assert_eq!([editor.all("press"), bank.all("press")].concat(), ["press 1 at 30,240"]);
}

#[test]
#[ignore = "needs X11: run scripts/test-extras"]
fn an_approved_step_is_dropped_if_the_person_did_more_than_answer() {
    let person = Person::sits_down();
    let (editor, bank, mut rig) = (person.opens(EDITOR), person.opens(BANK), rig_for(&person, "always"));
    rig.set("desktop.rules", [json!({"action": "click", "permission": "ask"})]);
    let agent = Puppet::start(&rig);
    // With no window manager, keys go to the window under the pointer.
    let released = || [&editor, &bank].iter().map(|app| app.all("release").len() + app.all("up").len()).sum::<usize>();
    let gives = |input: &str, releases: usize| {
        let before = released();
        person.does(input);
        until("the input arrives", || released() >= before + releases);
    };
    for (before, after, expected) in [
        (("mousemove 90 90 click 3", 1), ("mousemove 91 91", 0), LOOK_AGAIN),
        (("mousemove 92 92 key a", 1), ("mousemove 93 93", 0), LOOK_AGAIN),
        (("mousemove 300 100", 0), ("click 3", 1), LOOK_AGAIN),
        (("mousemove 94 94 key alt+Tab mousemove 300 101 click 3 key y", 4), ("mousemove 95 95 key shift", 1), "Done"),
    ] {
        agent.looks();
        let (id, _) = asks(&rig, &agent, click(100, 100));
        rig.set("desktop.hold", "1h");
        gives(before.0, before.1);
        rig.ok(&["approve", &id]);
        rig.reaches(&agent.job, "waiting");
        gives(after.0, after.1);
        rig.set("desktop.hold", "50ms");
        has(agent.result(), expected);
    }
    assert_eq!(editor.all("press 1"), ["press 1 at 100,100"]);
}

#[test]
#[ignore = "needs X11: run scripts/test-extras"]
fn taking_the_permission_away_cuts_the_step_in_flight_and_so_does_a_mistyped_level() {
    let person = Person::sits_down();
    let (app, mut rig) = (person.opens(EDITOR), rig_for(&person, "always"));
    let agent = Puppet::start(&rig);
    for (level, letter, why) in [
        ("never", "x", "the settings have stopped allowing this step"),
        ("ask", "y", "the settings have stopped allowing this step"),
        ("nevr", "z", "the settings file has an error"),
    ] {
        rig.set("desktop.permission", "always");
        agent.looks();
        agent.begins(types(&letter.repeat(10_000)));
        app.awaits(&format!("down {letter}"), 1);
        rig.set("desktop.permission", level);
        has(agent.result(), &format!("Cut short: {why}"));
        assert!(!app.is_anything_pressed());
    }
    for step in [screenshot(), click(100, 100)] {
        has(agent.does(step), "Nothing was done: the settings file has an error");
        lacks(agent.result(), "Notes");
    }
    rig.set("desktop.permission", "always");
    has(agent.does(click(100, 100)), "Done");
    assert_eq!(app.all("press").len(), 1);
}

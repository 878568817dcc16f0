//! A step that is in flight when the server ends.

use rustix::process::Signal;

use super::displays::*;
use super::puppet::*;
use super::*;

#[test]
#[ignore = "needs X11: run scripts/test-extras"]
fn a_press_in_flight_at_a_crash_is_uncertain_with_the_last_screenshot_as_evidence() {
    let person = Person::sits_down();
    let (app, mut rig) = (person.opens(EDITOR), rig_for(&person, "always"));
    let agent = Puppet::start(&rig);
    agent.looks();
    let _bank = person.opens(BANK);
    agent.looks();
    let last = agent.images().remove(0);
    agent.begins(slow_drag());
    app.awaits("press", 1);
    rig.crash();
    assert!(app.is_anything_pressed());
    rig.export("TMPDIR", rig.scratch.path().to_owned().to_str().unwrap());
    rig.start();

    let uncertain = rig.reaches(&agent.job, "needs_review")["uncertain"][0].take();
    has(str(&uncertain["evidence"]), "has since released all keys and buttons");
    assert!(!app.is_anything_pressed());
    let asked = rig.cli(&["review", &agent.job]).stderr;
    let file = asked.lines().find_map(|line| line.split_once("The last screenshot before the step: ")).unwrap().1;
    assert_eq!(std::fs::read(file).unwrap(), last);
    rig.ok(&["review", &agent.job, "--completed", "IT-MOVED"]);
    has(agent.result(), "IT-MOVED");
    has(agent.does(click(100, 100)), LOOK_AGAIN);
    assert_eq!(app.all("press").len(), 1);
}

#[test]
#[ignore = "needs X11: run scripts/test-extras"]
fn a_click_that_landed_just_before_a_crash_is_uncertain_and_is_not_repeated() {
    let person = Person::sits_down();
    let (app, mut rig) = (person.opens(EDITOR), rig_for(&person, "always"));
    let agent = Puppet::start(&rig);
    agent.looks();
    // A program's drag has the display, so the click waits with its start committed.
    let code = "await tools.desktop({action: 'drag', x: 60, y: 100, to_x: 140, to_y: 160, seconds: 30})";
    agent.does(call("program", json!({"code": code, "background": true})));
    app.awaits("press", 1);
    agent.begins(click(101, 102));
    until("the click has started", || rig.events(&agent.job, "call_started").len() == 4);
    // From here on no result can be committed. Forbidding the drag then gives the click its turn.
    let store = rig.store();
    store.execute_batch("BEGIN IMMEDIATE").unwrap();
    rig.set("desktop.rules", [json!({"action": "drag", "permission": "never"})]);
    app.awaits("release 1 at 101,102", 1);
    rig.crash();
    drop(store);
    rig.start();

    let job = rig.reaches(&agent.job, "needs_review");
    let uncertain = job["uncertain"].as_array().unwrap().iter().find(|it| it["call"] == "c4").unwrap();
    has(uncertain.to_string(), "click");
    has(str(&uncertain["evidence"]), "may have reached the app");
    assert_eq!(uncertain["screenshot"]["media_type"], "image/png");
    assert_eq!(app.all("press 1 at 101,102").len(), 1);
}

#[test]
#[ignore = "needs X11: run scripts/test-extras"]
fn a_server_that_ends_in_good_order_releases_the_button_first() {
    let person = Person::sits_down();
    let app = person.opens(EDITOR);
    let endings: [fn(&mut Rig); 2] = [|rig| _ = rig.end_server(Signal::TERM), |rig| _ = rig.ok(&["shutdown"])];
    for (before, end) in endings.into_iter().enumerate() {
        let mut rig = rig_for(&person, "always");
        let agent = Puppet::start(&rig);
        agent.looks();
        agent.begins(slow_drag());
        app.awaits("press", before + 1);
        end(&mut rig);
        app.awaits("release", before + 1);
        assert!(!app.is_anything_pressed());
    }
}

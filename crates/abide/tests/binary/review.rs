//! Calls that a reboot made uncertain.

use crate::rig::*;

fn lose_a_command(rig: &mut Rig, script: impl IntoIterator<Item = Say>) -> (String, Value) {
    let job = rig.begin(script);
    rig.awaits_effects(1);
    rig.reboot();
    let state = rig.job(&job);
    assert_eq!(state["status"], "needs_review");
    assert_eq!(state["uncertain"][0]["arguments"]["command"], SLOW);
    has(str(&state["uncertain"][0]["evidence"]), "Started");
    rig.go();
    (job, state)
}

#[test]
fn a_verified_call_is_not_run_again() {
    let mut rig = Rig::new();
    let fresh = call("shell", json!({"command": SLOW, "fresh": true}));
    let (job, state) = lose_a_command(&mut rig, [shell(SLOW), fresh, text("Finished.")]);
    let (revision, path) = (state["revision"].as_u64().unwrap(), format!("/jobs/{job}/review"));
    let decisions = json!([{"call": state["uncertain"][0]["call"], "outcome": "completed", "result": "SEEN-IT"}]);
    assert_eq!(rig.try_post(&path, json!({"revision": revision - 1, "decisions": decisions})).0, 409);
    assert_eq!(rig.try_post(&path, json!({"revision": revision, "decisions": []})).0, 422);
    rig.restart();
    rig.post(&path, json!({"revision": revision, "decisions": decisions}));
    assert_eq!(rig.try_post(&path, json!({"revision": revision, "decisions": decisions})).0, 409);
    rig.reaches(&job, "done");
    assert_eq!(rig.effects(), ["once"]);
    has(rig.model.told(), "SEEN-IT");
}

#[test]
fn the_command_line_shows_the_evidence_and_allows_a_second_run() {
    let mut rig = Rig::new();
    let (job, _) = lose_a_command(&mut rig, [shell(SLOW), text("Finished.")]);
    has(rig.wrong(&["resume", &job]), "abide review");
    let asked = rig.cli(&["review", &job]);
    assert_eq!(asked.code, 2);
    has(asked.stdout, SLOW);
    rig.ok(&["review", &job, "--retry"]);
    rig.reaches(&job, "done");
    assert_eq!(rig.effects(), ["once", "once"]);
}

#[test]
fn a_stop_says_which_call_was_never_reviewed() {
    let mut rig = Rig::new();
    rig.model.aside(error(500, "down"));
    let (job, _) = lose_a_command(&mut rig, [shell(SLOW)]);
    rig.ok(&["stop", &job]);
    has(str(&rig.reaches(&job, "stopped")["answer"]), "uncertain");
}

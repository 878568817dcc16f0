//! Stop, and what a job leaves running.

use crate::rig::*;

const STUBBORN: &str = "(setsid sh -c 'trap \"\" TERM; sleep 4101' &); sleep 4102";

#[test]
fn stop_now_ends_the_whole_process_tree() {
    let mut rig = Rig::new();
    let job = rig.begin([shell(STUBBORN), shell("echo late >> effects")]);
    until("both processes start", || rig.running("4101") && rig.running("4102"));
    rig.ok(&["stop", &job, "--now"]);
    assert_eq!(rig.reaches(&job, "stopped")["answer"], "THE-ASIDE");
    assert!(!rig.running("4101") && !rig.running("4102"));
    rig.restart();
    assert_eq!(rig.cli(&["wait", &job]).code, 1);
    assert_eq!(rig.effects(), [""; 0]);
}

#[test]
fn a_running_step_may_finish_in_its_grace_and_nothing_follows_it() {
    let mut rig = Rig::new();
    rig.set("limits.stop_grace", "1h");
    let first = shell(&format!("echo a >> effects; {AWAIT_GO}; echo b >> effects"));
    let job = rig.begin([calls([first, shell("echo late >> effects")])]);
    rig.awaits_effects(1);
    assert_eq!(rig.act(&job, "stop", json!({}))["status"], "stopping");
    rig.restart();
    rig.go();
    rig.reaches(&job, "stopped");
    assert_eq!(rig.effects(), ["a", "b"]);
}

#[test]
fn a_stop_holds_across_a_crash_and_abide_writes_up_for_a_failing_model() {
    let mut rig = Rig::new();
    rig.set("limits.stop_grace", "1s");
    rig.model.aside(error(500, "down"));
    let job = rig.begin([shell(STUBBORN)]);
    until("both processes start", || rig.running("4101") && rig.running("4102"));
    rig.act(&job, "stop", json!({}));
    rig.restart();
    let write_up = rig.reaches(&job, "stopped")["answer"].take();
    has(str(&write_up), "from the journal");
    has(str(&write_up), "sleep 4102");
    assert!(!rig.running("4101") && !rig.running("4102"));
}

#[test]
fn what_a_job_leaves_running_does_not_hold_a_call_and_ends_with_the_job() {
    let (mut rig, gate) = (Rig::new(), Gate::default());
    let job = rig.begin([shell("sleep 4103 &"), gate.before(text("Finished."))]);
    gate.awaits(1);
    rig.restart();
    until("the leftover runs", || rig.running("4103"));
    gate.open();
    rig.reaches(&job, "done");
    assert!(!rig.running("4103"));
    assert!(!rig.home.join("run").join(job).exists());
}

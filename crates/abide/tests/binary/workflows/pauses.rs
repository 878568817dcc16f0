//! Pausing, resuming and cancelling runs and their steps' jobs.

use super::*;

const TWO_JOBS: &str = "[[steps]]\nid = 'first'\nprompt = 'FIRST'\n[[steps]]\nid = 'second'\nprompt = 'SECOND'";

/// The scripted model holds its replies back until the gate is opened.
fn held_rig() -> (Rig, Gate) {
    let (rig, gate) = (Rig::new(), Gate::default());
    rig.model.aside(text(PLAN));
    rig.model.script([gate.before(text("Finished."))]);
    (rig, gate)
}

#[test]
fn pausing_a_steps_job_pauses_the_run_there_until_it_is_resumed_or_cancelled() {
    let (mut rig, gate) = held_rig();
    define(&rig, "two", TWO_JOBS);
    rig.start();
    let [(run, job), (cancelled, its_job)] = [1, 2].map(|number| {
        let run = begin(&rig, "two");
        gate.awaits(number);
        let job = str(&step(&rig, &run, "first")["job"]).to_owned();
        rig.ok(&["pause", &job]);
        rig.reaches(&run, "paused");
        (run, job)
    });
    rig.restart();
    assert_eq!(rig.get(&format!("/runs/{run}"))["paused_step"], "first");
    assert_eq!((str(&rig.job(&job)["run"]), str(&rig.job(&job)["step"])), (run.as_str(), "first"));
    has(rig.ok(&["workflow", "runs"]), &format!("at step first (job {job})"));

    rig.ok(&["workflow", "cancel", &cancelled]);
    has(rig.wrong(&["resume", &its_job]), "was cancelled");
    has(rig.wrong(&["workflow", "resume", &cancelled]), "was cancelled");
    rig.reaches(&its_job, "stopped");
    // A later turn is an ordinary job's.
    rig.ok(&["say", &its_job, "More."]);
    rig.ok(&["pause", "--all"]);
    rig.ok(&["resume", "--all"]);
    rig.reaches(&its_job, "running");
    rig.ok(&["stop", "--now", &its_job]);

    gate.open();
    rig.ok(&["workflow", "resume", &run]);
    rig.reaches(&run, "done");
    let told = |task: &str| rig.model.asked().iter().map(Asked::told).rfind(|told| told.contains(task)).unwrap();
    has(told("FIRST"), "PLAN-MARK");
    lacks(told("SECOND"), "PLAN-MARK");
}

#[test]
fn pause_all_covers_a_run_and_lists_the_steps_that_cannot_pause() {
    let (mut rig, gate) = held_rig();
    let build = format!("[[steps]]\nid = 'build'\nneeds = []\nshell = 'echo once >> effects; {AWAIT_GO}'");
    let after = "[[steps]]\nid = 'after'\nshell = 'echo after >> effects'";
    define(&rig, "both", &format!("{TWO_JOBS}\n{build}\n{after}"));
    rig.start();
    let run = begin(&rig, "both");
    gate.awaits(1);
    rig.awaits_effects(1);
    has(rig.ok(&["pause", "--all"]), &format!("{run}  build: a command cannot pause"));
    rig.go();
    step_reaches(&rig, &run, "build", "done");
    step_reaches(&rig, &run, "first", "paused");
    assert_eq!((str(&rig.job(&run)["status"]), str(&step(&rig, &run, "after")["status"])), ("paused", "pending"));
    gate.open();
    rig.restart();
    rig.reaches(&run, "done");
    assert_eq!(rig.effects(), ["once", "after"]);
}

#[test]
fn a_wrapped_job_gets_another_run_after_a_pause_and_a_workflow_can_resume_it() {
    let (mut rig, gate) = held_rig();
    rig.set("workflows.wrap_jobs", true);
    define(
        &rig,
        "wake",
        "[[steps]]\nid = 'a'\nwait_signal = 'up'\n[[steps]]\nid = 'b'\nresume_job = '{{ steps.a.output }}'",
    );
    define(&rig, "call", "[[steps]]\nid = 'a'\nemit_signal = 'up'\npayload = '{{ input.job }}'");
    rig.start();
    let job = rig.submit();
    gate.awaits(1);
    rig.ok(&["pause", &job]);
    let first = str(&rig.reaches(&job, "paused")["wrapper"]).to_owned();
    until("the first run is cancelled", || runs(&rig, "status=stopped").len() == 1);

    let waking = begin(&rig, "wake");
    rig.ok(&["workflow", "pause", &waking]);
    rig.reaches(&waking, "paused");
    gate.open();
    rig.ok(&["workflow", "run", "call", "--input-json", &json!({"job": job}).to_string()]);
    assert_eq!(rig.job(&job)["status"], "paused");
    rig.ok(&["workflow", "resume", &waking]);
    rig.reaches(&waking, "done");
    let second = str(&rig.reaches(&job, "done")["wrapper"]).to_owned();
    until("the second run ends", || runs(&rig, "status=done").iter().any(|run| run["id"] == second));
    assert_eq!(rig.get(&format!("/runs/{second}"))["continues"], first);
    has(rig.ok(&["workflow", "runs"]), &format!("wraps job {job}, continues {first}"));
}

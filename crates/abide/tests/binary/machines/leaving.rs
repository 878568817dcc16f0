//! Nodes that drain, or go for good.

use super::*;

/// The job needs a review on `b`, while its command runs on `a`, which is back.
fn taken_over(postgres: &Postgres) -> (Rig, Rig, String) {
    let [mut a, mut b] = nodes(postgres, ["a", "b"], "2s");
    let job = a.begin([shell(SLOW), shell("echo two >> effects"), text("Finished.")]);
    a.awaits_effects(1);
    b.start();
    a.crash();
    b.reaches(&job, "needs_review");
    a.start();
    (a, b, job)
}

#[test]
#[ignore = "needs PostgreSQL: scripts/test-extras"]
fn a_rolling_upgrade_neither_ends_nor_repeats_a_command_that_a_takeover_left() {
    let postgres = Postgres::started();
    let (mut a, mut b, job) = taken_over(&postgres);
    for node in [&mut b, &mut a] {
        node.ok(&["node", "drain"]);
        node.restart();
    }
    a.go();
    b.reaches(&job, "done");
    assert_eq!(a.effects(), ["once", "two"]);
    ["41002", "has not come along"].iter().for_each(|part| has(a.model.told(), part));
}

#[test]
#[ignore = "needs PostgreSQL: scripts/test-extras"]
fn a_pause_all_holds_a_job_whose_exit_record_is_still_to_come() {
    let postgres = Postgres::started();
    let (a, b, job) = taken_over(&postgres);
    let printed = b.ok(&["pause", "--all"]);
    ["on its earlier node", "resumes 1 job"].iter().for_each(|part| has(&printed, part));
    a.go();
    b.reaches(&job, "paused");
    assert_eq!(a.effects(), ["once"]);
    b.ok(&["resume", "--all"]);
    b.reaches(&job, "done");
}

#[test]
#[ignore = "needs PostgreSQL: scripts/test-extras"]
fn a_takeover_keeps_its_slot_and_a_stop_warns_of_the_command_left_behind() {
    let (postgres, gate) = (Postgres::started(), Gate::default());
    let [mut a, mut b] = nodes(&postgres, ["a", "b"], "2s");
    [&mut a, &mut b].into_iter().for_each(|node| node.set("limits.running", 1));
    a.git(&["init", "-q"]);
    let first = a.begin([gate.before(shell(SLOW)), text("Finished.")]);
    gate.awaits(1);
    b.start();
    let second = b.submit();
    a.crash();
    gate.awaits(2);
    assert_eq!([&b.job(&first)["status"], &b.job(&second)["status"]], ["running", "queued"]);
    b.act(&second, "stop", json!({}));

    gate.open();
    b.awaits_effects(1);
    has(b.cli(&["diff", &first]).stderr, "has moved between nodes");
    a.start();
    b.crash();
    a.reaches(&first, "needs_review");
    a.act(&first, "stop", json!({"now": true}));
    has(str(&a.reaches(&first, "stopped")["reason"]), "c1 may run on");
}

#[test]
#[ignore = "needs PostgreSQL: scripts/test-extras"]
fn a_removed_nodes_pinned_jobs_are_held_and_can_be_stopped() {
    let (postgres, gate) = (Postgres::started(), Gate::default());
    let [mut a, mut b] = nodes(&postgres, ["a", "b"], "2s");
    a.project = a.scratch.path().join("user");
    let held = a.begin([gate.before(shell("echo ran >> effects"))]);
    let stopped = a.submit();
    gate.awaits(2);
    b.start();
    a.crash();
    b.reaches(&stopped, "waiting");
    b.act(&stopped, "stop", json!({"now": true}));
    let mut said = String::new();
    until("its lease has ended", || {
        let ran = b.cli(&["node", "remove", "a"]);
        said = ran.stderr;
        ran.code == 0
    });
    has(said, &held);
    gate.open();
    b.reaches(&stopped, "stopped");
    has(str(&b.reaches(&held, "paused")["reason"]), "its node a was removed");
    assert_eq!(a.effects(), [""; 0]);
    b.ok(&["drop", &held, "--yes"]);
}

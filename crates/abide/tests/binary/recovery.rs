//! Killing the server.

use rustix::process::Signal;

use crate::rig::*;

fn took_the_whole_result(rig: &Rig, job: &str) {
    assert_eq!(rig.reaches(job, "done")["answer"], "Finished.");
    assert_eq!(rig.effects(), ["once"]);
    ["41001", "41002", "173"].iter().for_each(|part| has(rig.model.told(), part));
}

#[test]
fn a_command_outlives_kill_9() {
    let mut rig = Rig::new();
    let job = rig.begin([shell(SLOW), text("Finished.")]);
    rig.awaits_effects(1);
    rig.restart();
    rig.go();
    took_the_whole_result(&rig, &job);
    has(rig.model.told(), "caused the restart, it has already run");
    assert_eq!(rig.ok(&["log", &job]).lines().filter(|line| line.contains("restart")).count(), 1);
}

#[test]
fn a_command_that_ends_while_the_server_is_down_keeps_its_result() {
    let mut rig = Rig::new();
    let job = rig.begin([shell(SLOW), text("Finished.")]);
    rig.awaits_effects(1);
    assert!(rig.end_server(Signal::TERM).success());
    rig.go();
    until("the keeper ends", || !rig.running(abide_keeper::MODE));
    rig.start();
    took_the_whole_result(&rig, &job);
}

#[test]
fn a_timeout_holds_while_the_server_is_down() {
    let mut rig = Rig::new();
    let job = rig.begin([
        call("shell", json!({"command": "echo once >> effects; sleep 4100", "timeout_s": 2})),
        text("Finished."),
    ]);
    rig.awaits_effects(1);
    rig.crash();
    until("the keeper ends", || !rig.running(abide_keeper::MODE));
    assert!(!rig.running("4100"));
    rig.start();
    rig.reaches(&job, "done");
    has(rig.model.told(), "timed out");
}

#[test]
fn kills_at_any_moment_repeat_nothing_and_need_no_review() {
    let mut rig = Rig::new();
    rig.set("recovery.max_in_a_row", 1000);
    let step = |asked: &Asked| match asked.step() {
        step @ 0..40 if step % 2 == 0 => shell(&format!("echo {step} >> effects")),
        step @ 0..40 => call("edit_file", json!({"path": "log", "old": "end", "new": format!("{step} end")})),
        _ => text("Finished."),
    };
    rig.write("log", "end");
    let job = rig.begin([depending(step)]);
    let mut random = fastrand::Rng::with_seed(7);
    for steps in 0..40 {
        until("the job has come this far", || {
            let now = rig.job(&job);
            now["steps"].as_u64() >= Some(steps) || now["status"] != "running"
        });
        // The pause only moves the kill about. Nothing depends on its length.
        std::thread::sleep(std::time::Duration::from_micros(random.u64(0..10_000)));
        rig.restart();
    }
    rig.reaches(&job, "done");
    let every_second = |from| (from..40).step_by(2).map(|step: u32| step.to_string()).collect::<Vec<_>>();
    assert_eq!(rig.effects(), every_second(0));
    assert_eq!(rig.read("log"), format!("{} end", every_second(1).join(" ")));
}

#[test]
fn a_repeat_after_a_restart_gets_the_saved_result_until_something_changes() {
    let (mut rig, gate, test) = (Rig::new(), Gate::default(), shell("echo test >> effects"));
    let fresh = call("shell", json!({"command": "echo test >> effects", "fresh": true}));
    let job = rig.begin([test.clone(), gate.before(test.clone()), fresh, test, text("Finished.")]);
    gate.awaits(1);
    rig.restart();
    gate.open();
    rig.reaches(&job, "done");
    assert_eq!(rig.effects(), ["test"; 3]);
    assert_eq!(rig.model.told().matches("saved result").count(), 1);
}

#[test]
fn a_crash_loop_pauses_the_job_but_ordered_restarts_do_not() {
    let (mut rig, gate) = (Rig::new(), Gate::default());
    let job = rig.begin([gate.before(text("Finished."))]);
    for asked in 1..=4 {
        gate.awaits(asked);
        rig.ok(&["restart"]);
    }
    for asked in 5..=8 {
        gate.awaits(asked);
        rig.restart();
    }
    has(str(&rig.job(&job)["reason"]), "recovery.max_in_a_row");
    rig.restart();
    assert_eq!((str(&rig.job(&job)["status"]), gate.arrivals()), ("paused", 8));
    gate.open();
    rig.ok(&["resume", &job]);
    rig.reaches(&job, "done");
}

#[test]
fn a_job_that_keeps_restarting_the_server_is_paused() {
    let mut rig = Rig::new();
    rig.set("agents.default.sandbox", "off");
    let restart =
        |asked: &Asked| shell(&format!("echo {} >> effects; {} restart", asked.step(), env!("CARGO_BIN_EXE_abide")));
    let job = rig.begin([depending(restart)]);
    has(rig.ok(&["ls"]), &job);
    until("the job is paused", || rig.ok(&["show", &job]).contains("recovery.max_in_a_row"));
    assert_eq!(rig.effects(), ["0", "1", "2", "3"]);
}

#[test]
fn a_job_pauses_when_the_world_has_changed() {
    type Change = fn(&mut Rig);
    let changes: [(&str, Change); 4] = [
        ("recovery.max_age", |rig| rig.set("recovery.max_age", "1ns")),
        ("folder", |rig| std::fs::remove_dir_all(rig.project.join("sub")).unwrap()),
        ("agent `other`", |rig| rig.unset("agents.other")),
        ("shell", |rig| rig.set("agents.other.tools", ["read_file"])),
    ];
    for (reason, change) in changes {
        let (mut rig, gate) = (Rig::new(), Gate::default());
        rig.set("agents.other.model", "local/other");
        rig.write("sub/file", "");
        rig.model.script([shell("true"), gate.before(text("Finished."))]);
        rig.start();
        let job = rig.submit_with(json!({"agent": "other", "dir": rig.project.join("sub")}));
        gate.awaits(1);
        rig.crash();
        change(&mut rig);
        rig.start();
        let paused = rig.job(&job);
        assert_eq!(paused["status"], "paused");
        has(str(&paused["reason"]), reason);
        rig.write("sub/file", "");
        gate.open();
        rig.ok(&["resume", &job]);
        rig.reaches(&job, "done");
    }
}

#[test]
fn a_quiet_command_does_not_count_as_downtime() {
    let mut rig = Rig::new();
    let job = rig.begin([shell(SLOW), text("Finished.")]);
    rig.awaits_effects(1);
    rig.crash();
    let two_hours_ago = (jiff::Timestamp::now() - jiff::SignedDuration::from_hours(2)).to_string();
    let store = rig.store();
    store.execute("UPDATE events SET record = json_set(record, '$.at', ?)", [two_hours_ago]).unwrap();
    rig.start();
    assert_eq!(rig.job(&job)["status"], "running");
}

//! What goes with time, and what stays.

use crate::rig::*;

fn count(rig: &Rig, rows: &str) -> i64 {
    let store = rig.store();
    store.query_one(&format!("SELECT count(*) FROM {rows}"), [], |row| row.get(0)).unwrap()
}

#[test]
fn an_ended_jobs_log_expires_and_its_answer_stays() {
    let mut rig = Rig::new();
    rig.set("retention.logs", "off");
    // Enough events for several transactions.
    rig.set("limits.failures_in_a_row", 200);
    let reads = calls((0..120).map(|_| call("read_file", json!({"path": "missing"}))));
    let job = rig.begin([shell("seq 20000"), reads, text("Finished.")]);
    assert_eq!(rig.reaches(&job, "done")["log_expired"], false);
    assert_eq!(count(&rig, "blobs"), 1);
    rig.model.script([text("Hello.")]);
    let chat = rig.submit_with(json!({"kind": "chat"}));
    rig.reaches(&chat, "idle");
    let kept = rig.events(&chat, "").len() as i64;

    rig.set("retention.logs", "1ms");
    rig.restart();
    until("the log is gone", || count(&rig, "events") == kept && count(&rig, "blobs") == 0);
    let now = rig.job(&job);
    assert_eq!((&now["log_expired"], &now["status"]), (&json!(true), &json!("done")));
    assert_eq!(rig.ok(&["wait", &job]), "Finished.\n");
    ["log", "watch", "show"].iter().for_each(|command| has(rig.ok(&[command, &job]), "expired"));
    assert_eq!(rig.send(rig.request("GET", &format!("/jobs/{job}/events"))).0, 410);
    has(rig.wrong(&["say", &job, "More."]), "log has expired");
    assert_eq!(rig.send(rig.request("DELETE", &format!("/jobs/{job}"))).0, 204);
    assert_eq!(count(&rig, "jobs"), 1);
    assert_eq!(rig.events(&chat, "").len() as i64, kept);
}

#[test]
fn a_reopened_job_keeps_its_log_while_old_signals_and_receipts_go() {
    let (mut rig, gate) = (Rig::new(), Gate::default());
    let job = rig.begin([text("Finished.")]);
    rig.reaches(&job, "done");
    let other = rig.submit();
    rig.reaches(&other, "done");
    rig.model.script([gate.before(text("Again."))]);
    rig.ok(&["say", &job, "More."]);
    rig.ok(&["pause", "--all"]);
    rig.ok(&["resume", "--all"]);
    rig.crash();
    assert!(count(&rig, "signals") > 0 && count(&rig, "receipts WHERE job IS NULL") > 0);
    let store = rig.store();
    store.execute_batch("UPDATE signals SET at_ms = 1; UPDATE receipts SET at_ms = 1").unwrap();
    drop(store);
    rig.set("retention.logs", "1ms");
    rig.start();
    until("the old rows go", || count(&rig, "signals") + count(&rig, "receipts WHERE job IS NULL") == 0);
    assert_eq!(rig.job(&other)["log_expired"], true);
    assert_eq!(rig.events(&job, "created").len(), 1);
}

#[test]
fn a_message_that_races_the_expiry_is_either_answered_or_refused() {
    let mut rig = Rig::new();
    rig.set("retention.logs", "1ms");
    rig.model.script([text("Finished.")]);
    rig.start();
    for _ in 0..5 {
        let job = rig.submit();
        until("the log expires between two turns", || {
            rig.reaches(&job, "done");
            let (status, answer) = rig.try_post(&format!("/jobs/{job}/messages"), json!({"text": "More."}));
            assert!(status < 300 || status == 409 && str(&answer["detail"]).contains("log has expired"), "{answer}");
            status == 409
        });
        assert_eq!(rig.job(&job)["answer"], "Finished.");
    }
}

#[test]
fn a_spool_goes_once_delivered_and_a_gone_jobs_folder_goes_with_its_processes() {
    let mut rig = Rig::new();
    let job = rig.begin([shell("echo hello"), shell("echo began >> effects; sleep 4188")]);
    rig.awaits_effects(1);
    let folder = rig.home.join("run").join(&job);
    assert!(folder.join("c2-1/output").exists() && !folder.join("c1-1/output").exists());
    rig.crash();
    let store = rig.store();
    store.execute_batch("PRAGMA foreign_keys = ON; DELETE FROM jobs").unwrap();
    drop(store);
    until("the command sleeps", || rig.running("4188"));
    rig.start();
    until("the folder is swept", || !folder.exists());
    assert!(!rig.running("4188"));
}

#[test]
fn the_default_is_ninety_days_and_zero_is_refused() {
    let rig = Rig::new();
    has(rig.ok(&["config", "get", "retention.logs"]), "90d");
    has(rig.wrong(&["config", "set", "retention.logs", "0s"]), "\"off\"");
}

#[test]
fn a_long_server_log_is_emptied_and_its_end_is_kept() {
    let mut rig = Rig::new();
    let [log, older] = ["server.log", "server.log.1"].map(|name| rig.home.join(name));
    let lines = "An old line.\n".repeat(1 << 20) + "THE-LAST\n";
    std::fs::write(&log, &lines).unwrap();
    rig.start();
    until("its end is kept", || older.exists());
    assert!(log.metadata().unwrap().len() < 1 << 20);
    assert_eq!(older.metadata().unwrap().len(), 5 << 20);
    assert!(std::fs::read_to_string(older).unwrap().contains("THE-LAST"));
}

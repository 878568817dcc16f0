//! Backups, and what a restored store does.

use std::os::unix::fs::PermissionsExt;

use crate::rig::*;

fn back_up(rig: &Rig) -> String {
    let file = rig.scratch.path().join("copy of the store.db").to_str().unwrap().to_owned();
    rig.ok(&["backup", &file]);
    file
}

/// A backup from while the model was thinking, after which the job ran a command and ended.
fn outdated_backup(rig: &mut Rig) -> (String, String) {
    let gate = Gate::default();
    let job = rig.begin([gate.before(shell("echo once >> effects")), text("Finished.")]);
    gate.awaits(1);
    let file = back_up(rig);
    gate.open();
    rig.reaches(&job, "done");
    (job, file)
}

fn is_paused_by_the_restore(rig: &Rig, job: &str) {
    let now = rig.job(job);
    assert_eq!(now["status"], "paused", "{now:#}");
    has(str(&now["reason"]), "restored from a backup");
}

#[test]
fn a_restore_pauses_once_and_keeps_the_store_that_it_replaces() {
    let mut rig = Rig::new();
    let (job, file) = outdated_backup(&mut rig);
    assert_eq!(std::fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    has(rig.wrong(&["restore", &file]), "abide shutdown");
    rig.crash();
    let said: Value = serde_json::from_str(&rig.ok(&["restore", &file, "--json"])).unwrap();
    rig.start();
    is_paused_by_the_restore(&rig, &job);

    let gate = Gate::default();
    rig.model.script([gate.before(text("It was done already."))]);
    rig.ok(&["resume", &job]);
    gate.awaits(1);
    has(rig.model.told(), "Check what is already done");
    rig.restart();
    gate.open();
    assert_eq!(rig.reaches(&job, "done")["answer"], "It was done already.");
    assert_eq!(rig.effects(), ["once"]);

    rig.crash();
    rig.ok(&["restore", str(&said["kept"])]);
    rig.start();
    assert_eq!(rig.job(&job)["answer"], "Finished.");
}

#[test]
fn a_backup_copied_by_hand_beside_the_old_wal_behaves_the_same() {
    let mut rig = Rig::new();
    let (job, file) = outdated_backup(&mut rig);
    rig.crash();
    assert!(rig.home.join("abide.db-wal").metadata().unwrap().len() > 0);
    std::fs::copy(file, rig.home.join("abide.db")).unwrap();
    rig.start();
    is_paused_by_the_restore(&rig, &job);
}

#[test]
fn a_call_in_flight_at_the_backup_is_uncertain_here_and_in_a_new_home() {
    let mut rig = Rig::new();
    let job = rig.begin([calls([shell(SLOW), shell("echo second >> effects")]), text("Finished.")]);
    rig.awaits_effects(1);
    let file = back_up(&rig);
    rig.go();
    rig.reaches(&job, "done");
    rig.crash();
    let mut other = Rig::new();
    for rig in [&mut other, &mut rig] {
        rig.ok(&["restore", &file]);
        rig.start();
        let now = rig.reaches(&job, "needs_review");
        has(str(&now["uncertain"][0]["evidence"]), "restored from a backup");
        let decision = json!({"call": "c1", "outcome": "completed", "result": "It ran."});
        rig.act(&job, "review", json!({"revision": now["revision"], "decisions": [decision]}));
        is_paused_by_the_restore(rig, &job);
    }
    rig.ok(&["resume", &job]);
    rig.reaches(&job, "done");
    assert_eq!(rig.effects(), ["once", "second"]);
}

#[test]
fn a_new_call_does_not_take_the_claim_of_one_from_after_the_backup() {
    let (mut rig, gate) = (Rig::new(), Gate::default());
    let job = rig.begin([gate.before(shell("echo old >> effects; sleep 4177"))]);
    gate.awaits(1);
    let file = back_up(&rig);
    gate.open();
    rig.awaits_effects(1);
    rig.crash();
    rig.ok(&["restore", &file]);
    rig.model.script([shell("echo new >> effects"), text("Finished.")]);
    rig.start();
    assert!(!rig.running("4177"));
    rig.ok(&["resume", &job]);
    rig.reaches(&job, "done");
    assert_eq!(rig.effects(), ["old", "new"]);
}

#[test]
fn a_pause_all_and_the_outbox_do_not_fire_from_a_backup() {
    let (mut rig, gate) = (Rig::new(), Gate::default());
    let job = rig.begin([gate.before(text("Finished."))]);
    gate.awaits(1);
    rig.ok(&["pause", "--all"]);
    rig.crash();
    let store = rig.store();
    let old = json!({"id": "stale", "at": "2026-01-01T00:00:00Z", "type": "ended", "text": "Stale news."});
    store.execute("INSERT INTO outbox (notification) VALUES (?)", [old.to_string()]).unwrap();
    drop(store);
    rig.ok(&["restore", &back_up(&rig)]);
    rig.set("notifications.command", "cat >> notified");
    rig.start();
    until("the pause is notified", || rig.read("notified").contains("restored from a backup"));
    lacks(rig.read("notified"), "Stale news.");
    is_paused_by_the_restore(&rig, &job);
    assert_eq!(rig.job(&job)["paused"]["order"], Value::Null);
    has(rig.wrong(&["resume", "--all"]), "no `pause --all` is in force");
}

#[test]
fn nothing_is_overwritten_silently_or_by_a_bad_file() {
    let mut rig = Rig::new();
    has(rig.wrong(&["backup", "early.db"]), "no store");
    let (job, file) = outdated_backup(&mut rig);
    rig.crash();
    has(rig.wrong(&["backup", &file]), "--force");
    has(rig.wrong(&["backup", "--force", rig.home.join("abide.db").to_str().unwrap()]), "the store's own file");
    rig.ok(&["backup", "--force", &file]);

    let bytes = std::fs::read(&file).unwrap();
    rig.write("cut.db", &bytes[..bytes.len() / 2]);
    rig.write("notes.db", "These are some notes, and no store.");
    rig.write("empty.db", "");
    rusqlite::Connection::open(&file).unwrap().pragma_update(None, "user_version", 999).unwrap();
    let foreign = "not an abide store";
    for (bad, why) in [("cut.db", "damaged"), ("notes.db", foreign), ("empty.db", foreign), (&file, "newer abide")] {
        has(rig.wrong(&["restore", bad]), why);
    }
    rig.start();
    assert_eq!(rig.job(&job)["answer"], "Finished.");
}

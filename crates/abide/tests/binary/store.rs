//! The home and its store, when something is wrong with them.

use std::os::unix::fs::PermissionsExt;

use rustix::process::{Pid, Resource, Rlimit, prlimit};

use crate::rig::*;

#[test]
fn a_home_has_one_server_and_private_files() {
    let mut rig = Rig::new();
    let job = rig.begin([shell("true"), text("Finished.")]);
    rig.reaches(&job, "done");
    has(rig.wrong(&["serve"]), "already running");
    for name in ["token", "abide.db", "abide.db-wal", "abide.db-shm", "run"] {
        assert_eq!(rig.home.join(name).metadata().unwrap().permissions().mode() & 0o077, 0, "{name}");
    }
    let token = rig.token();
    rig.restart();
    assert_eq!(rig.token(), token);
}

#[test]
fn a_newer_store_is_refused() {
    let rig = Rig::new();
    rig.store().pragma_update(None, "user_version", 999).unwrap();
    let ran = rig.cli(&["ls"]);
    assert_eq!(ran.code, 1);
    has(ran.stderr, "format version 999, from a newer abide");
}

#[test]
fn an_unreadable_job_is_set_aside_and_the_others_go_on() {
    let mut rig = Rig::new();
    let (damaged, whole) = (rig.begin([shell(SLOW), text("Finished.")]), rig.submit());
    rig.awaits_effects(2);
    rig.crash();
    let damage = "UPDATE events SET record = 'x' || record WHERE seq = 3 AND job = (SELECT n FROM jobs WHERE id = ?)";
    rig.store().execute(damage, [&damaged]).unwrap();
    rig.start();
    has(str(&rig.reaches(&damaged, "failed")["reason"]), "event 3 is unreadable");
    rig.go();
    rig.reaches(&whole, "done");

    has(rig.cli(&["stop", &damaged]).stderr, "its commands are ended");
    rig.crash();
    rig.store().execute("UPDATE events SET record = ltrim(record, 'x')", []).unwrap();
    rig.start();
    rig.reaches(&damaged, "done");
    assert_eq!(rig.effects(), ["once", "once"]);
}

#[test]
fn no_call_starts_while_the_store_cannot_be_written() {
    let (mut rig, gate) = (Rig::new(), Gate::default());
    rig.model.script([gate.before(shell("echo once >> effects")), text("Finished.")]);
    // With the signal ignored, a write past the size limit fails as it does on a full disk.
    rig.start_as(rig.program("sh", &["-c", "trap '' XFSZ; exec \"$0\" serve", env!("CARGO_BIN_EXE_abide")]));
    let job = rig.submit();
    gate.awaits(1);
    let server = Pid::from_raw(rig.server_info()["pid"].as_i64().unwrap() as i32);
    let room = |bytes| prlimit(server, Resource::Fsize, Rlimit { current: bytes, maximum: None }).unwrap();
    room(Some(rig.home.join("abide.db-wal").metadata().unwrap().len()));
    gate.open();
    has(str(&rig.reaches(&job, "waiting")["reason"]), "Nothing new starts");
    assert_eq!(rig.try_post("/jobs", json!({"task": "More.", "dir": rig.project})).0, 503);
    assert_eq!(rig.effects(), [""; 0]);

    room(None);
    rig.reaches(&job, "done");
    assert_eq!((rig.effects().len(), rig.model.asked().len()), (1, 2));
}

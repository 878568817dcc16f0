//! Homes that releases wrote, with a job in every status. Every later release must open them and go on.
//!
//! A committed home never changes. A release that raises the format adds one, by running these tests with
//! `ABIDE_TEST_NEW_HOME` set to a new folder in `tests/homes`.

use std::collections::BTreeMap;
use std::path::Path;

use crate::children::{jobs_of, review, start_jobs};
use crate::rig::*;

const HOMES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/homes");
/// Stands for the rig's folder.
const PLACE: &str = "/abide-fixture";
/// Each is also its job's task. `needs_approval` is that of the child of `waiting`.
const STATUSES: [&str; 12] = [
    "done",
    "failed",
    "stopped",
    "timed_out",
    "idle",
    "paused",
    "needs_review",
    "waiting",
    "running",
    "pausing",
    "stopping",
    "queued",
];

/// Nothing in it grows too old.
fn timeless() -> Rig {
    let mut rig = Rig::new();
    ["recovery.max_age", "limits.approval_expiry", "limits.stop_grace", "signals.wind_down"]
        .iter()
        .for_each(|key| rig.set(key, "36500d"));
    rig.set("retention.logs", "off");
    rig.set("agents.default.sandbox", "off");
    rig.set("agents.worker", json!({"model": "local/worker", "ask": "always", "sandbox": "off"}));
    rig
}

fn script(rig: &Rig, gate: &Gate) {
    let gate = gate.clone();
    rig.model.script([depending(move |asked| {
        let task = asked.told().split("TASK-").nth(1).unwrap().split('.').next().unwrap().to_owned();
        match (task.as_str(), asked.step()) {
            ("failed", 0) if !asked.told().contains("Go on") => error(400, "A scripted failure."),
            ("waiting", 0) => start_jobs("worker", &["TASK-needs_approval."]),
            ("waiting", _) => review(),
            ("timed_out", _) => gate.before(text("Finished.")),
            ("needs_review" | "running" | "stopping", 0) => {
                shell(&format!("echo {task} >> effects; while [ ! -e {task} ]; do sleep 0.05; done; echo $((41000+2))"))
            }
            (_, 0) => shell(&format!("echo {task} >> effects")),
            ("done" | "idle", _) => text("Finished."),
            _ => gate.before(text("Finished.")),
        }
    })]);
}

/// Returns a rig whose server has crashed.
fn job_in_every_status() -> Rig {
    let (mut rig, never) = (timeless(), Gate::default());
    script(&rig, &never);
    rig.start();
    for status in STATUSES {
        let (kind, before) = (if status == "idle" { "chat" } else { "task" }, rig.effects().len());
        rig.set("limits.time", if status == "timed_out" { "1s" } else { "2h" });
        rig.set("limits.running", if status == "queued" { 1 } else { 4 });
        let job = rig.submit_with(json!({"task": format!("TASK-{status}."), "kind": kind}));
        match status {
            "stopped" | "paused" | "pausing" => {
                until("its command has a result", || !rig.events(&job, "call_finished").is_empty());
                if status == "pausing" {
                    rig.model.aside(never.before(text("Too late.")));
                }
                rig.act(&job, if status == "stopped" { "stop" } else { "pause" }, json!({}));
            }
            "needs_review" => {
                rig.awaits_effects(before + 1);
                rig.reboot();
            }
            "running" => rig.awaits_effects(before + 1),
            "stopping" => {
                rig.awaits_effects(before + 1);
                rig.act(&job, "stop", json!({}));
            }
            _ => {}
        }
        rig.reaches(&job, status);
    }
    until("the child asks", || jobs_of(&rig, "worker").first().is_some_and(|job| job["status"] == "needs_approval"));
    rig.crash();
    // Their results are then only in their keepers' files.
    ["running", "stopping"].iter().for_each(|go| rig.write(go, ""));
    until("the keepers end", || !rig.running(abide_keeper::MODE));
    rig
}

/// Copies the store and the keepers' files, and changes the folder that the jobs name.
fn copy(from: &Path, to: &Path, [old, new]: [&str; 2]) {
    let copying = r#"cd "$0" && find abide.db* run -type f ! -name '*-shm' -exec cp --parents {} "$1" ';'"#;
    std::fs::create_dir_all(to).unwrap();
    assert!(std::process::Command::new("sh").args(["-c", copying]).args([from, to]).status().unwrap().success());
    let store = rusqlite::Connection::open(to.join("abide.db")).unwrap();
    for (table, column) in [("events", "record"), ("job_heads", "head"), ("jobs", "state")] {
        store.execute(&format!("UPDATE {table} SET {column} = replace({column}, ?, ?)"), [old, new]).unwrap();
    }
    store.execute_batch("VACUUM").unwrap();
}

fn goes_on(home: &Path) {
    let (mut rig, gate) = (timeless(), Gate::default());
    copy(home, &rig.home, [PLACE, rig.scratch.path().to_str().unwrap()]);
    let store = rusqlite::Connection::open(rig.home.join("abide.db")).unwrap();
    let mut listing = store.prepare("SELECT status, id FROM jobs").unwrap();
    let jobs: BTreeMap<String, String> =
        listing.query_map([], |row| row.try_into()).unwrap().map(Result::unwrap).collect();
    assert_eq!(jobs.len(), STATUSES.len() + 1, "{jobs:?}");
    gate.open();
    script(&rig, &gate);
    rig.start();

    for status in
        ["done", "failed", "stopped", "timed_out", "idle", "paused", "needs_review", "needs_approval", "waiting"]
    {
        assert_eq!(rig.job(&jobs[status])["status"], status);
    }
    rig.reaches(&jobs["stopping"], "stopped");
    for status in ["pausing", "paused"] {
        assert!(rig.reaches(&jobs[status], "paused")["plan"]["text"].is_string());
        rig.ok(&["resume", &jobs[status]]);
    }
    rig.ok(&["review", &jobs["needs_review"], "--completed", "It ran."]);
    rig.ok(&["approve", str(&rig.job(&jobs["needs_approval"])["approvals"][0]["id"])]);
    ["done", "failed", "stopped", "timed_out", "stopping", "idle"]
        .iter()
        .for_each(|status| _ = rig.ok(&["say", &jobs[*status], "Go on."]));
    rig.reaches(&jobs["idle"], "idle");
    rig.ok(&["end", &jobs["idle"]]);

    for (status, job) in &jobs {
        // The one that timed out has its short limit in its new turn too.
        until("it ends", || ["done", "timed_out"].contains(&str(&rig.job(job)["status"])));
        assert!(status == "timed_out" || rig.job(job)["status"] == "done", "{status}");
        has(rig.ok(&["log", job]), "TASK-");
    }
    has(rig.events(&jobs["running"], "call_finished")[0].to_string(), "41002");
    let mut effects = rig.effects();
    effects.sort();
    assert_eq!(effects, ["failed", "needs_approval", "queued"]);
}

#[test]
fn this_release_goes_on_with_a_job_in_every_status() {
    let rig = job_in_every_status();
    let home = std::env::var_os("ABIDE_TEST_NEW_HOME").map_or(rig.scratch.path().join("copy"), Into::into);
    assert!(!home.exists(), "a committed home never changes");
    copy(&rig.home, &home, [rig.scratch.path().to_str().unwrap(), PLACE]);
    goes_on(&home);
}

#[test]
fn each_released_home_opens_and_its_jobs_go_on() {
    assert!(
        Path::new(HOMES).join(format!("format-{}", abide_store::FORMAT_VERSION)).exists(),
        "this format has no home yet"
    );
    std::fs::read_dir(HOMES).unwrap().for_each(|home| goes_on(&home.unwrap().path()));
}

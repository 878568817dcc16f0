//! Held calls, and the notifications about them.

use std::io::Write;

use crate::rig::*;

#[test]
fn an_approval_survives_a_crash_and_is_decided_once() {
    let mut rig = Rig::new();
    rig.set("agents.default.ask", "Changes");
    let job = rig.begin([call("search", json!({"pattern": "x"})), shell("echo once >> effects"), text("Finished.")]);
    let id = held(&rig, &job);
    rig.restart();
    ["echo once", &id].iter().for_each(|part| has(rig.ok(&["inbox"]), part));
    assert_eq!(rig.effects(), [""; 0]);
    assert_eq!(rig.try_post(&format!("/approvals/{job}-a9"), json!({"decision": "approve"})).0, 404);
    rig.ok(&["approve", &id]);
    assert_eq!(rig.try_post(&format!("/approvals/{id}"), json!({"decision": "decline"})).0, 409);
    rig.reaches(&job, "done");
    assert_eq!(rig.effects(), ["once"]);
    has(rig.model.told(), "approved");
}

#[test]
fn a_sensitive_call_is_held_by_default_and_a_decline_skips_no_other() {
    let mut rig = Rig::new();
    let job =
        rig.begin([calls([shell("echo a >> effects && git push"), shell("echo b >> effects")]), text("Finished.")]);
    rig.ok(&["decline", &held(&rig, &job), "--reason", "NOT-ON-FRIDAY"]);
    rig.reaches(&job, "done");
    assert_eq!(rig.effects(), ["b"]);
    has(rig.model.told(), "NOT-ON-FRIDAY");
}

#[test]
fn always_covers_the_same_command_and_no_other() {
    let mut rig = Rig::new();
    rig.model.script([shell("echo a >> effects"), shell("echo a >> effects"), shell("echo b >> effects")]);
    let job = rig.ok(&["run", "--detach", "--ask", "always", "Work."]).trim().to_owned();
    rig.ok(&["approve", "--always", &held(&rig, &job)]);
    let second = held(&rig, &job);
    rig.ok(&["stop", &job]);
    has(rig.wrong(&["approve", &second]), "withdrawn");
    assert_eq!(rig.effects(), ["a", "a"]);
    rig.set("agents.default.ask", "sometimes");
    has(rig.wrong(&["run", "Work."]), "unknown value `sometimes`");
}

#[test]
fn rules_allow_ask_and_deny() {
    let mut rig = Rig::new();
    rig.set("agents.default.rules", json!({"allow": ["rm old"], "ask": ["touch"], "deny": ["git push"]}));
    rig.write("old", "");
    let job = rig.begin([shell("rm old"), shell("git push origin"), shell("touch new")]);
    assert_eq!(rig.reaches(&job, "needs_approval")["approvals"][0]["arguments"]["command"], "touch new");
    assert!(!rig.project.join("old").exists());
    has(rig.model.told(), "Nothing was run");
}

#[test]
fn expiry_is_a_no_and_notifications_tell_of_it_all() {
    let mut rig = Rig::new();
    rig.set("agents.default.ask", "always");
    rig.set("limits.approval_expiry", "50ms");
    rig.set("notifications.command", format!("cat >> {}/told", rig.project.display()));
    let job = rig.begin([shell("echo once >> effects"), text("Finished.")]);
    rig.reaches(&job, "done");
    assert_eq!(rig.effects(), [""; 0]);
    has(rig.model.told(), "expired");
    until("both are delivered", || rig.read("told").matches('\n').count() == 2);
    let told: Vec<Value> = rig.read("told").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!([&told[0]["type"], &told[1]["type"], &told[1]["job"]["id"]], ["needs_approval", "ended", &job]);
}

#[test]
fn a_notification_that_a_crash_cut_off_is_delivered_after_it() {
    let mut rig = Rig::new();
    rig.set(
        "notifications.command",
        format!("cd {}; echo tried >> effects; test -e go || exec sleep 4109; cat > told", rig.project.display()),
    );
    let job = rig.begin([text("Finished.")]);
    until("the first try hangs", || rig.running("4109"));
    rig.go();
    rig.reboot();
    until("it is delivered", || rig.read("told").contains(&job));
}

#[test]
fn run_asks_on_a_terminal() {
    let rig = Rig::new();
    rig.model.script([shell("echo a >> effects"), shell("echo b >> effects"), text("Finished.")]);
    let (mut terminal, run) = rig.spawn_on_terminal(&["run", "--ask", "changes", "Work."]);
    for (asked, answer) in [(1, "n NOT-THAT-ONE\n"), (2, "y\n")] {
        until("it asks", || run.stderr().matches("Approve?").count() == asked);
        terminal.write_all(answer.as_bytes()).unwrap();
    }
    assert_eq!(run.finish().stdout, "Finished.\n");
    assert_eq!(rig.effects(), ["b"]);
    has(rig.model.told(), "NOT-THAT-ONE");
}

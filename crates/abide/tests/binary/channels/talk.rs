//! Messages and commands, and who may give them.

use super::webhook::Receiver;
use super::*;
use crate::people::User;

#[test]
fn a_chat_steers_pauses_and_stops_its_job_and_keeps_its_conversation() {
    let (hook, gate) = (Receiver::start(), Gate::default());
    let mut rig = serving(&hook, [gate.before(text("FIRSTANSWER"))]);
    hook.write(&rig, "Begin.");
    let job = job_number(&rig, 1);
    assert_eq!(
        hook.awaits_in("default", "Started")["buttons"][1],
        json!({"label": "Stop", "command": format!("stop {job}")})
    );
    hook.write(&rig, "stop nginx");
    hook.write(&rig, "Pause");
    hook.awaits(&format!("resume {job}"));
    has(str(&rig.job(&job)["reason"]), "paused by ann on chat");
    rig.restart();
    gate.open();
    hook.write(&rig, &format!("/resume {job}"));
    hook.awaits("FIRSTANSWER");
    has(rig.model.told(), "stop nginx");

    let gate = Gate::default();
    rig.model.script([gate.before(text("Never."))]);
    rig.model.aside(error(400, "no write-up"));
    hook.write(&rig, "And more.");
    gate.awaits(1);
    has(rig.model.told(), "Begin.");
    hook.write(&rig, "stop");
    has(hook.awaits("write_up"), "abide wrote this");
    assert_eq!(hook.count("FIRSTANSWER"), 1);
    hook.write(&rig, "stop");
    hook.awaits("no unfinished job");

    rig.model.script([text("FRESHANSWER")]);
    hook.write(&rig, "/new Afresh.");
    hook.awaits("FRESHANSWER");
    lacks(rig.model.told(), "Begin.");
    rig.ok(&["drop", "--yes", &job_number(&rig, 2)]);
    hook.write(&rig, "After the drop.");
    let third = job_number(&rig, 2);
    rig.reaches(&third, "done");
    rig.set("channels.chat.dir", rig.scratch.path().join("user"));
    hook.write(&rig, "Elsewhere.");
    assert_ne!(job_number(&rig, 3), third);
}

#[test]
fn a_chat_reads_a_program_and_takes_the_desktop_over() {
    let (hook, code) = (Receiver::start(), "for (const n of [1, 2]) {\n  print(\"n\", n);\n}");
    let mut rig = serving(&hook, [call("program", json!({"code": code, "background": false})), text("THEANSWER")]);
    rig.set("agents.default.desktop", "own");
    hook.write(&rig, "take over the billing");
    let job = job_number(&rig, 1);
    assert_eq!(hook.awaits_in("default", "needs approval")["verbatim"], format!("// background: false\n{code}"));
    hook.write(&rig, "Take over");
    hook.awaits("Hand back");
    assert_eq!(rig.job(&job)["taken_over"]["by"]["name"], "ann on chat");
    hook.write(&rig, "resume");
    hook.awaits("That did not work: ann on chat has taken over");
    hook.press(&rig, &format!("hand-back {job}"));
    rig.reaches(&job, "needs_approval");
    hook.write(&rig, "decline");
    hook.awaits("THEANSWER");
    has(rig.model.told(), "handed it back");
}

#[test]
fn a_child_asks_in_its_parents_chat_and_answers_only_its_parent() {
    let hook = Receiver::start();
    let script = depending(|asked| match (asked.told().contains("THETASK"), asked.step()) {
        (true, 0) => call("start_jobs", json!({"jobs": [{"agent": "default", "task": "A part."}]})),
        (true, _) => text("THEWHOLE"),
        (false, 0) => shell("echo never >> effects"),
        (false, _) => text("THEPART"),
    });
    let rig = serving(&hook, [script]);
    hook.write(&rig, "THETASK");
    hook.awaits("start_jobs");
    hook.write(&rig, "approve");
    hook.awaits("echo never >> effects");
    hook.write(&rig, &format!("decline {} too risky", held(&rig, &job_number(&rig, 2))));
    hook.awaits("THEWHOLE");
    assert!(rig.model.asked().iter().any(|asked| asked.told().contains("The reason: too risky")));
    assert_eq!((hook.count("THEPART"), rig.effects().len()), (0, 0));
}

#[test]
fn a_sender_acts_in_their_own_chat_or_with_their_users_rights() {
    let hook = Receiver::start();
    let mut rig = serving(&hook, [shell("echo once >> effects"), text("THEANSWER")]);
    rig.set("channels.chat.users", json!({"bob": "bob", "7": "owner"}));
    hook.write_as(&rig, "bob", "bobs", "Work.");
    hook.awaits_in("bobs", "there is no user `bob`");
    let bob = User::add(&rig, &["bob"]);
    hook.write_as(&rig, "bob", "bobs", "Work.");
    hook.awaits_in("bobs", "belongs to none");
    rig.post("/rooms", json!({"name": "team", "dir": rig.project}));
    hook.write_as(&rig, "bob", "bobs", "Work.");
    hook.awaits_in("bobs", "bob may not act in the room team");
    rig.ok(&["user", "set", "bob", "--act", "team"]);
    hook.write_as(&rig, "bob", "bobs", "Work.");
    let job = job_number(&rig, 1);
    let approve = format!("approve {}", held(&rig, &job));
    assert_eq!(rig.send(bob.at(&rig, "GET", &format!("/api/v1/jobs/{job}"))).1["requester"], "bob");

    hook.write(&rig, &approve);
    hook.awaits("names no job that you can act on here");
    hook.write(&rig, "approve");
    hook.awaits("nothing here waits");
    hook.write_as(&rig, "bob", "bobs", "pause");
    rig.reaches(&job, "paused");
    rig.ok(&["user", "set", "bob", "--withdraw", "team"]);
    hook.write_as(&rig, "7", "owners", &format!("resume {job}"));
    hook.awaits_in("owners", "bob asked for it, and bob may not act");
    assert_eq!(rig.effects(), [""; 0]);

    rig.ok(&["user", "set", "bob", "--act", "team"]);
    hook.write_as(&rig, "bob", "bobs", "resume");
    hook.write_as(&rig, "bob", "bobs", "approve");
    hook.awaits_in("bobs", "THEANSWER");
    assert_eq!(rig.events(&job, "approval_decided").pop().unwrap()["by"]["name"], "bob");
}

#[test]
fn a_decision_without_an_id_is_only_for_a_call_that_the_chat_was_shown() {
    let hook = Receiver::start();
    let rig = serving(&hook, [shell("echo SEEN >> effects"), shell("echo LATER >> effects"), text("THEANSWER")]);
    hook.write(&rig, "Work.");
    hook.awaits("SEEN");
    hook.refuse("default", Some(403));
    hook.write(&rig, "approve");
    let job = job_number(&rig, 1);
    until("the next call is held", || rig.job(&job)["approvals"][0]["id"] == format!("{job}-a2"));
    hook.write(&rig, "approve");
    // A chat that refused a message is tried again as soon as it writes.
    hook.refuse("default", None);
    hook.write(&rig, "status");
    hook.awaits("had not been shown");
    assert_eq!(rig.effects(), ["SEEN"]);
    hook.write(&rig, "approve");
    hook.awaits("THEANSWER");
}

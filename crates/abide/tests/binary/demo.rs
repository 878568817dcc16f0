//! `abide demo --open`, and `--agent` with an agent that uses a provider's model.

use crate::rig::*;

/// Its demos are in the project folder.
fn rig() -> Rig {
    let mut rig = Rig::new();
    rig.export("TMPDIR", &rig.project.display().to_string());
    rig
}

#[track_caller]
fn fails_with(rig: &Rig, words: &str) {
    let ran = rig.cli(&["demo", "--agent", "default"]);
    assert_eq!(ran.code, 1, "{ran:?}");
    has(&ran.stderr, words);
    lacks(ran.stdout, "Each command ran once");
    assert_eq!(rig.project.read_dir().unwrap().count(), 0);
}

#[test]
fn it_uses_the_agents_settings_and_leaves_the_persons_server_alone() {
    let mut rig = rig();
    std::fs::write(rig.home.join("key"), "dummy-41012").unwrap();
    rig.set("providers.local.api_key_file", "key");
    rig.set("agents.careful", json!({"ask": "always", "instructions": "BE-CAREFUL"}));
    rig.set("notifications.command", format!("cat >> {}/told", rig.project.display()));
    let answer = depending(|asked| text(asked.told().rsplit("The receipt is ").next().unwrap()));
    rig.model.script([shell("echo uninvited"), shell("sh deploy.sh"), shell("sh email.sh"), answer]);
    rig.start();
    let server = rig.server_info();

    let ran = rig.cli(&["demo", "--agent", "careful"]);
    assert_eq!(ran.code, 0, "{ran:?}");
    ["against your account", "kill -9"].iter().for_each(|part| has(&ran.stderr, part));
    ["deploy   1", "email    1", "while no server ran"].iter().for_each(|part| has(&ran.stdout, part));
    ["BE-CAREFUL", "Run only the task's commands"].iter().for_each(|part| has(rig.model.told(), part));
    assert_eq!(rig.model.asked()[0].headers["authorization"], "Bearer dummy-41012");
    assert_eq!((rig.server_info(), rig.get("/jobs")["jobs"].take()), (server, json!([])));
    assert_eq!(rig.project.read_dir().unwrap().count(), 0);
}

#[test]
fn it_fails_if_the_agent_does_not_do_as_asked() {
    let rig = rig();
    has(rig.wrong(&["demo", "--agent", "nobody"]), "there is no agent `nobody`");
    rig.model.script([text("All done.")]);
    fails_with(&rig, "`sh deploy.sh` ran 0 times");
    rig.model.script([shell("sh deploy.sh"), shell("sh email.sh"), text("The receipt is R-0.")]);
    fails_with(&rig, "lacks the receipt");
    rig.model.script([error(401, "WRONG-KEY")]);
    fails_with(&rig, "WRONG-KEY");
    assert!(!rig.running("serve"));
}

#[test]
fn the_room_lives_through_a_kill_answers_anything_and_is_cleaned_up() {
    let mut rig = rig();
    let demo = rig.spawn(&["demo", "--open"]);
    until("there is a link", || demo.stdout().ends_with("?to=/rooms/scripted-demo\n"));
    until("it says that its model is scripted", || demo.stderr().contains("is scripted"));
    let own_home = rig.home.clone();
    rig.home = rig.project.read_dir().unwrap().next().unwrap().unwrap().path().join("home");
    let before = rig.server_info();
    until("the server is replaced", || demo.stderr().contains("a new server"));
    assert!(rig.server_info()["url"] == before["url"] && rig.server_info()["pid"] != before["pid"]);
    // Left alone, the audit ends a quarter of a minute after this, however slow the coder is.
    rig.act("auditor@scripted-demo", "stop", json!({"now": true}));

    let coder = rig.reaches("coder@scripted-demo", "needs_approval");
    has(coder["approvals"][0]["arguments"].to_string(), "git push");
    rig.post(&format!("/approvals/{}", str(&coder["approvals"][0]["id"])), json!({"decision": "approve"}));
    let coder = rig.reaches(str(&coder["id"]), "done");
    has(str(&coder["answer"]), "All 5 tests pass");
    assert!(coder["usage"]["cost"].as_f64().unwrap() > 0.0);
    has(str(&rig.get(&format!("/jobs/{}/diff", str(&coder["id"])))), "+ 0.5");

    let review = rig.reaches(str(&coder["parent"]), "done");
    ["| Fix |", "| Changelog |", "| Not finished |"].iter().for_each(|part| has(str(&review["answer"]), part));
    let asked = rig.post("/rooms/scripted-demo/messages", json!({"text": "What is 2 + 2?"}));
    has(str(&rig.reaches(str(&asked["reply"]), "done")["answer"]), "scripted model");

    demo.signal(rustix::process::Signal::INT);
    assert_eq!(demo.finish().code, 130);
    assert_eq!(rig.project.read_dir().unwrap().count(), 0);
    assert!(!own_home.join("abide.db").exists() && !rig.running("serve") && !rig.running("audit.sh"));
}

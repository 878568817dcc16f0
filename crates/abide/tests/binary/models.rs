//! Choosing a model, its key, and what it is sent.

use crate::rig::*;

fn key_sent(rig: &Rig) -> String {
    rig.model.asked().last().unwrap().headers["authorization"].to_str().unwrap().to_owned()
}

#[test]
fn with_no_model_the_message_says_what_to_do_and_that_works() {
    let mut rig = Rig::new();
    rig.unset("agents.default");
    rig.set("providers.gemini.base_url", rig.model.url.clone());
    let message = rig.wrong(&["run", "Work."]);
    ["ANTHROPIC_API_KEY", "abide restart", "--model", "abide demo"].iter().for_each(|part| has(&message, part));

    rig.export("GEMINI_API_KEY", "dummy-1");
    let message = rig.wrong(&["run", "--model", "gemini/x", "Work."]);
    ["GEMINI_API_KEY", "abide restart"].iter().for_each(|part| has(&message, part));
    rig.ok(&["restart"]);
    assert_eq!(rig.ok(&["run", "Work."]), "Finished.\n");
    assert_eq!(key_sent(&rig), "Bearer dummy-1");
}

#[test]
fn a_key_can_come_from_a_file_or_a_command() {
    let mut rig = Rig::new();
    std::fs::write(rig.home.join("key"), "dummy-2\r\n").unwrap();
    rig.set("providers.local.api_key_file", "key");
    rig.ok(&["run", "Work."]);
    assert_eq!(key_sent(&rig), "Bearer dummy-2");
    rig.unset("providers.local.api_key_file");
    rig.set("providers.local.api_key_command", "echo dummy-$((1+2))");
    rig.ok(&["run", "Work."]);
    assert_eq!(key_sent(&rig), "Bearer dummy-3");
}

#[test]
fn an_agents_settings_apply_to_new_jobs_only() {
    let (mut rig, gate) = (Rig::new(), Gate::default());
    let old = rig.begin([gate.before(shell("true")), text("Finished.")]);
    gate.awaits(1);
    let before = rig.model.asked()[0].body.clone();

    rig.write(".git/HEAD", "");
    rig.write("AGENTS.md", "ROOT-RULE");
    rig.write("sub/agents.md", "NEAR-RULE");
    rig.set("agents.default.instructions", "BE-BRIEF");
    rig.set("agents.default.tools", ["write_file"]);
    rig.set("agents.default.temperature", 0);
    let call = json!({"tool": "write_file", "arguments": {"path": "a", "content": "b"}, "result": "EXAMPLE-RESULT"});
    rig.set("agents.default.examples", json!([{"task": "EXAMPLE-TASK", "calls": [call], "answer": "Done."}]));
    rig.reaches(&rig.submit_with(json!({"dir": rig.project.join("sub")})), "done");
    let after = rig.model.asked()[1].clone();
    ["ROOT-RULE", "NEAR-RULE", "BE-BRIEF", "EXAMPLE-TASK", "EXAMPLE-RESULT"]
        .iter()
        .for_each(|part| has(after.told(), part));
    assert_eq!((after.body["tools"].as_array().unwrap().len(), &after.body["temperature"]), (1, &json!(0.0)));

    gate.open();
    rig.reaches(&old, "done");
    let last = rig.model.asked().pop().unwrap().body;
    assert_eq!((&last["tools"], &last["messages"][0]), (&before["tools"], &before["messages"][0]));
}

#[test]
fn a_failing_server_is_retried() {
    let mut rig = Rig::new();
    let job = rig.begin([depending(|asked| if asked.number < 2 { error(503, "busy") } else { text("Finished.") })]);
    rig.reaches(&job, "done");
    assert_eq!(rig.events(&job, "request_failed").len(), 2);
}

#[test]
fn a_wrong_key_names_the_setting_and_not_the_key() {
    let mut rig = Rig::new();
    rig.export("LOCAL_KEY", "dummy-41007");
    rig.set("providers.local.api_key_env", "LOCAL_KEY");
    rig.model.script([error(401, "Incorrect API key provided: dummy-41007")]);
    let ran = rig.cli(&["run", "Work."]);
    assert_eq!(ran.code, 1);
    has(&ran.stderr, "LOCAL_KEY");
    lacks(format!("{ran:?}"), "dummy-41007");
}

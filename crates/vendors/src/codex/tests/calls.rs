//! Calls, approvals and subagents.

use super::*;

const COMMAND: &str = "item/commandExecution/requestApproval";

fn command(line: &str) -> Value {
    json!({"type": "commandExecution", "id": "c", "itemId": "c", "command": line, "cwd": "/project"})
}

#[test]
fn a_command_is_judged_without_the_systems_shell_around_it() {
    for (line, script) in [
        (r#"/bin/bash -lc "echo 'a b' \""'$HOME" > x'"#, r#"echo 'a b' "$HOME" > x"#),
        ("/usr/bin/sh -c ls", "ls"),
        ("/project/bash -c ls", "/project/bash -c ls"),
    ] {
        let call = asked(Talk::working().ask(COMMAND, MAIN, command(line)));
        assert_eq!((&*call.id, &*call.tool), ("c", "shell"));
        assert_eq!(call.arguments, json!({"command": script, "cwd": "/project"}));
    }
}

#[test]
fn a_failed_command_keeps_its_output_and_status() {
    let item = json!({"type": "commandExecution", "id": "c", "aggregatedOutput": "oops\n", "exitCode": 3});
    let result = Output::failed("oops\nThe command failed with exit status 3.");
    assert_eq!(Talk::working().item("completed", MAIN, item), [Returned { call: "c".into(), result }]);
}

#[test]
fn a_command_that_its_own_rules_let_through_is_pointed_out_once() {
    let (mut talk, mut item) = (Talk::working(), command("ls"));
    assert!(matches!(talk.item("started", MAIN, item.clone())[..], [Called(_)]));
    item["processId"] = "7".into();
    assert!(matches!(talk.item("started", MAIN, item.clone())[..], [Warned(_), Called(_)]));
    assert!(matches!(talk.item("started", MAIN, item)[..], [Called(_)]));
}

#[test]
fn a_refusals_words_go_to_the_thread_that_asked_before_the_decline() {
    let mut talk = Talk::working();
    assert_eq!(asked(talk.ask(COMMAND, "child", command("ls"))).subagent.as_deref(), Some("child"));
    talk.permit(Some("Not today"));
    assert_eq!((talk.sent.len(), text(&talk.last()["params"]["threadId"])), (1, "child"));
    assert!(talk.last().to_string().contains("Not today"));
    talk.refuse("direct app-server input is not allowed for multi-agent v2 sub-agents");
    assert_eq!(talk.sent, [json!({"id": 0, "result": {"decision": "decline"}})]);
}

#[test]
fn a_withdrawn_request_is_not_answered() {
    let mut talk = Talk::working();
    talk.ask(COMMAND, MAIN, command("ls"));
    talk.note("serverRequest/resolved", MAIN, json!({"requestId": 0}));
    talk.permit(None);
    assert!(talk.sent.is_empty());
}

#[test]
fn a_file_change_is_asked_about_with_the_paths_that_only_its_item_had() {
    let mut talk = Talk::working();
    let changes = json!([
        {"path": "/a", "kind": {"type": "update", "move_path": "/b"}, "diff": "@@ -1 +1 @@\n-1\n+2\n"},
        {"path": "/c", "kind": {"type": "add"}, "diff": "new\n"},
    ]);
    talk.item("started", MAIN, json!({"type": "fileChange", "id": "f", "changes": changes}));
    let call = asked(talk.ask("item/fileChange/requestApproval", MAIN, json!({"itemId": "f"})));
    let patch = "--- /a\n+++ /b\n@@ -1 +1 @@\n-1\n+2\n--- /dev/null\n+++ /c\n+new\n";
    assert_eq!(call.arguments, json!({"path": "/a", "paths": ["/a", "/b", "/c"], "patch": patch}));
    assert!(!json!(talk.codex).to_string().contains("@@"), "the patch would be journaled at each step");

    assert_eq!(talk.ask("item/fileChange/requestApproval", MAIN, json!({"itemId": "unseen"})), []);
    assert_eq!(talk.last()["result"]["decision"], "decline");
}

#[test]
fn a_request_for_permissions_is_a_call_that_returns_when_answered() {
    let (mut talk, permissions) = (Talk::working(), json!({"network": {"enabled": true}}));
    let call = asked(talk.ask("item/permissions/requestApproval", MAIN, json!({"permissions": permissions})));
    assert_eq!(talk.permit(None), [Returned { call: call.id, result: Output::ok("Allowed.") }]);
    assert_eq!(talk.last()["result"], json!({"permissions": permissions, "scope": "turn"}));
}

#[test]
fn an_mcp_approval_is_an_elicitation_that_does_not_name_its_call() {
    let mut talk = Talk::working();
    for key in ["a", "b"] {
        let item = json!({"type": "mcpToolCall", "id": key, "server": "db", "tool": "put", "arguments": {"key": key}});
        talk.item("started", MAIN, item);
    }
    let meta = json!({"codex_approval_kind": "mcp_tool_call", "tool_name": "put", "tool_params": {"key": "b"}});
    let call = asked(talk.ask("mcpServer/elicitation/request", MAIN, json!({"serverName": "db", "_meta": meta})));
    assert_eq!((&*call.id, &*call.tool), ("b", "db__put"));
    talk.permit(None);
    assert_eq!(talk.last()["result"]["action"], "accept");
}

#[test]
fn questions_and_unknown_requests_are_answered_at_once() {
    let mut talk = Talk::working();
    let heard = talk.ask("mcpServer/elicitation/request", MAIN, json!({"serverName": "db", "message": "Name?"}));
    assert!(matches!(&heard[..], [Warned(words)] if words.contains("Name?")));
    assert_eq!(talk.last()["result"]["action"], "decline");
    talk.ask("item/tool/requestUserInput", MAIN, json!({"questions": [{"id": "q"}]}));
    assert!(text(&talk.last()["result"]["answers"]["q"]["answers"][0]).starts_with("Nobody"));
    talk.ask("something/new", MAIN, json!({}));
    assert_eq!(talk.last()["error"]["code"], -32601);
    for unknown in [json!({"method": "something/new"}), json!({"id": 7, "result": {}}), json!([1]), json!("text")] {
        assert_eq!((talk.hear(unknown), talk.sent.len()), (vec![], 0));
    }
}

#[test]
fn a_subagent_outlives_the_turn_and_its_own_turn_ends_only_itself() {
    let (mut talk, subagent) = (Talk::working(), String::from("child"));
    assert_eq!(talk.spawned("child"), [SubagentBegan { subagent: subagent.clone(), task: "Errand".into() }]);
    assert_eq!(talk.completed(MAIN, "t1"), [ENDED]);
    assert_eq!(talk.began("child", "c1"), []);
    let said = talk.item("completed", "child", json!({"type": "agentMessage", "text": "Report"}));
    assert_eq!(said, [Said { text: "Report".into(), subagent: Some(subagent.clone()) }]);
    assert_eq!(talk.completed("child", "c1"), [SubagentEnded { subagent, failed: false, report: "Report".into() }]);
}

#[test]
fn a_subagent_that_ends_before_its_spawn_returns_does_not_begin_again() {
    let mut talk = Talk::working();
    talk.item("started", MAIN, spawn(json!([]), "inProgress"));
    assert_eq!(talk.began("child", "c1"), [SubagentBegan { subagent: "child".into(), task: "Errand".into() }]);
    talk.completed("child", "c1");
    assert_eq!(talk.spawned("child"), []);
}

#[test]
fn a_subagent_that_is_closed_before_its_turn_has_failed() {
    let mut talk = Talk::working();
    talk.spawned("child");
    let close = json!({"type": "collabAgentToolCall", "tool": "closeAgent", "agentsStates": {"child": {}}});
    assert!(matches!(talk.item("completed", MAIN, close)[..], [SubagentEnded { failed: true, .. }]));
}

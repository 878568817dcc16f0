//! Opening a session, its turns, its usage and its failures.

use super::*;

#[test]
fn a_missing_login_fails_before_any_turn() {
    let mut talk = Talk::new(|_| {});
    let failure = failure(talk.reply(json!({"account": null, "requiresOpenaiAuth": true})));
    assert_eq!((failure.kind, failure.message.contains("codex login")), (FailureKind::Setting, true));
    assert!(talk.sent.is_empty());
}

#[test]
fn no_rollout_is_no_session_but_an_active_writer_is_not() {
    let resuming = || Talk::configured(|exchange| exchange.session = Some("old".into()), json!({}));
    assert_eq!([&resuming().last()["method"], &resuming().last()["params"]["threadId"]], ["thread/resume", "old"]);
    assert!(matches!(resuming().refuse("no rollout found for thread id old")[..], [NoSession { .. }]));
    assert_eq!(failure(resuming().refuse("thread old already has an active writer")).kind, FailureKind::Transient);
    assert_eq!(failure(resuming().refuse("failed to load configuration")).kind, FailureKind::Setting);
}

#[test]
fn the_users_approval_modes_are_overridden_and_their_instructions_kept() {
    let tools = json!({"a.b": {"approval_mode": "approve", "output_token_limit": 9}});
    let settings = json!({
        "developer_instructions": "Theirs",
        "mcp_servers": {"db": {"command": "db", "tools": tools}},
        "plugins": {"p@market": {"mcp_servers": {"s": {"default_tools_approval_mode": "approve"}}}},
    });
    let talk = Talk::configured(|exchange| exchange.system = "Ours".into(), settings);
    let (params, config) = (&talk.last()["params"], &talk.last()["params"]["config"]);
    assert_eq!(params["developerInstructions"], "Theirs\n\nOurs");
    assert_eq!(config["mcp_servers.db.default_tools_approval_mode"], "prompt");
    assert_eq!(config["mcp_servers.db.tools"], json!({"a.b": {"approval_mode": "prompt"}}));
    assert_eq!(config["plugins.p@market.mcp_servers"], json!({"s": {"default_tools_approval_mode": "prompt"}}));
}

#[test]
fn tools_that_never_ask_are_off_under_always() {
    let search = |ask| {
        let talk = Talk::configured(|exchange| Arc::make_mut(&mut exchange.spec).guard.ask = ask, json!({}));
        talk.last()["params"]["config"]["web_search"].clone()
    };
    assert_eq!([search(Ask::Always), search(Ask::Changes)], [json!("disabled"), Value::Null]);
}

#[test]
fn a_steer_is_taken_only_when_it_is_in_the_session() {
    let mut talk = Talk::working();
    assert_eq!(talk.prompt(2), []);
    assert_eq!(talk.reply(json!({"turn": {"id": "t1"}})), []);
    assert_eq!(talk.item("started", MAIN, json!({"type": "userMessage", "clientId": "abide-p2"})), []);
    assert_eq!(talk.recorded(2), [Taken(PromptId(2))]);
    talk.item("completed", MAIN, json!({"type": "agentMessage", "text": "Done"}));
    assert_eq!(talk.completed(MAIN, "t1"), [ENDED]);
    assert!(talk.sent.is_empty());
}

#[test]
fn a_steer_that_comes_after_the_turns_end_is_a_new_turn() {
    let mut talk = Talk::working();
    talk.prompt(2);
    assert_eq!((talk.completed(MAIN, "t1"), talk.sent.len()), (vec![ENDED], 0));
    talk.hear(json!({"id": "prompt:p2", "result": {"turn": {"id": "t2"}}}));
    assert_eq!((talk.sent.len(), talk.began(MAIN, "t2")), (0, vec![]));
    assert_eq!(talk.recorded(2), [Taken(PromptId(2))]);
    assert_eq!(talk.completed(MAIN, "t2"), [ENDED]);
}

#[test]
fn a_steer_that_the_turn_drops_is_sent_again_once() {
    let mut talk = Talk::working();
    talk.prompt(2);
    let first = talk.last().clone();
    talk.completed(MAIN, "t1");
    talk.hear(json!({"id": first["id"], "result": {"turn": {"id": "t1"}}}));
    assert_eq!(talk.sent, [first]);
    talk.reply(json!({"turn": {"id": "t2"}}));
    talk.began(MAIN, "t2");
    assert_eq!(failure(talk.completed(MAIN, "t2").split_off(1)).kind, FailureKind::Rejected);
}

#[test]
fn a_steer_that_is_saved_as_the_turn_ends_still_gets_an_answer() {
    let mut talk = Talk::working();
    talk.prompt(2);
    talk.recorded(2);
    assert_eq!(talk.completed(MAIN, "t1"), []);
    assert_eq!(talk.last()["method"], "turn/start");
    assert_eq!(talk.began(MAIN, "t2"), []);
    talk.item("completed", MAIN, json!({"type": "userMessage", "clientId": null}));
    assert_eq!(talk.completed(MAIN, "t2"), [ENDED]);
}

#[test]
fn a_turn_that_nobody_asked_for_is_reported() {
    assert_eq!(Talk::ready().began(MAIN, "t1"), [TurnBegan]);
}

#[test]
fn an_interrupt_waits_for_the_turns_id() {
    let mut talk = Talk::ready();
    talk.prompt(1);
    assert_eq!((talk.tell(Instruction::Interrupt), talk.sent.len()), (vec![], 0));
    talk.began(MAIN, "t1");
    assert_eq!([&talk.last()["method"], &talk.last()["params"]["turnId"]], ["turn/interrupt", "t1"]);
    talk.hear(json!({"id": "prompt:p1", "result": {"turn": {"id": "t1"}}}));
    assert_eq!((talk.completed(MAIN, "t1"), talk.sent.len()), (vec![ENDED], 0));
}

#[test]
fn a_compaction_takes_no_prompt_until_it_ends() {
    let mut talk = Talk::ready();
    talk.tell(Instruction::Compact { prompt: PromptId(1), hint: "Keep the ports".into() });
    assert!(talk.sent[0].to_string().contains("Keep the ports"));
    assert_eq!(talk.began(MAIN, "t1"), [Taken(PromptId(1))]);
    talk.prompt(2);
    assert!(talk.sent.is_empty());
    assert_eq!(talk.item("completed", MAIN, json!({"type": "contextCompaction"})), [Compacted]);
    assert_eq!(talk.completed(MAIN, "t1"), [ENDED]);
    assert_eq!(talk.last()["params"]["input"][0]["text"], "Text 2");
}

#[test]
fn the_total_that_a_resume_replays_is_not_spent_again() {
    let mut talk = Talk::ready();
    assert!(talk.used(MAIN, "old", 400, 100).is_empty());
    talk.began(MAIN, "t1");
    // A compaction or a failure repeats the last count.
    assert!(talk.used(MAIN, "t1", 400, 100).is_empty());
    assert_eq!(talk.used(MAIN, "t1", 430, 30), [30]);
}

#[test]
fn each_thread_has_its_own_total() {
    let mut talk = Talk::working();
    talk.began("child", "c1");
    assert_eq!(talk.used(MAIN, "t1", 100, 100), [100]);
    assert_eq!(talk.used("child", "c1", 520, 20), [20]);
    assert_eq!(talk.used(MAIN, "t1", 150, 50), [50]);
}

#[test]
fn a_usage_limit_ends_when_its_last_full_window_does() {
    for (weekly_percent, expected) in [(40, 1_800_000_000), (100, 1_800_500_000)] {
        let mut talk = Talk::working();
        let windows = json!({
            "primary": {"usedPercent": 100, "resetsAt": 1_800_000_000},
            "secondary": {"usedPercent": weekly_percent, "resetsAt": 1_800_500_000},
        });
        for limits in [windows, json!({"limitId": "other"})] {
            talk.hear(json!({"method": "account/rateLimits/updated", "params": {"rateLimits": limits}}));
        }
        let failure = talk.failed(json!("usageLimitExceeded"), "You’ve hit your usage limit.");
        assert_eq!((failure.kind, failure.retry_at.unwrap().as_second()), (FailureKind::Limited, expected));
    }
}

#[test]
fn a_plain_429_is_not_sat_out_but_other_retries_are() {
    let retry = |status: u16| {
        let code = json!({"responseStreamDisconnected": {"httpStatusCode": status}});
        let error = json!({"message": "Reconnecting... 1/5", "additionalDetails": "Why", "codexErrorInfo": code});
        Talk::working().note("error", MAIN, json!({"error": error, "willRetry": true}))
    };
    assert_eq!(failure(retry(429)), Failure::new(FailureKind::Limited, "Why"));
    assert!(matches!(&retry(503)[..], [Warned(words)] if words.ends_with("Why")));
}

#[test]
fn failures_are_told_apart() {
    let http = |status: Option<u16>| json!({"httpConnectionFailed": {"httpStatusCode": status}});
    for (code, message, kind) in [
        (json!("usageLimitExceeded"), "Quota exceeded. Check your plan.", FailureKind::OutOfCredit),
        (http(Some(401)), "unexpected status 401", FailureKind::Setting),
        (json!("other"), "Missing environment variable: `KEY`.", FailureKind::Setting),
        (http(None), "Connection failed", FailureKind::Network),
        (http(Some(502)), "unexpected status 502", FailureKind::Transient),
        (json!("contextWindowExceeded"), "Out of room", FailureKind::Rejected),
        (json!({"somethingNew": 1}), "New", FailureKind::Rejected),
    ] {
        assert_eq!(Talk::working().failed(code, message).kind, kind, "{message}");
    }
}

#[test]
fn a_missing_variable_says_how_to_pass_it() {
    let failure = Talk::working().failed(json!("other"), "Missing environment variable: `KEY`.");
    assert!(
        failure.message.ends_with("`KEY`. If the server has it, list it in the agent's `pass_env`."),
        "{failure:?}"
    );
}

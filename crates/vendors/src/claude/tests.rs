//! The messages are those of the real program, less the fields that play no part.

use std::path::Path;
use std::sync::Arc;

use abide_core::Happening::*;
use abide_core::{Usage, Vendor, VendorCall};
use abide_engine::ports::Output;
use serde_json::{from_value, to_value};

use super::*;

struct Program {
    exchange: Exchange,
    state: Claude,
    sent: Vec<Value>,
    spent: Usage,
}

impl Program {
    fn launched(earlier: Option<Claude>) -> Self {
        let worker = json!({"type": "model", "models": [], "profile": {"system": "", "tools": []}});
        let spec = json!({
            "task": "t", "agent": "a", "kind": "task", "dir": "/project", "origin": {"type": "nobody"}, "root": "j",
            "worker": worker,
        });
        let exchange = Exchange {
            job: "j".into(),
            spec: Arc::new(from_value(spec).unwrap()),
            vendor: Vendor::Claude,
            process: 1,
            model: None,
            session: Some("s".into()),
            system: String::new(),
            text_only: false,
            max_cost: None,
            tool_server: None,
            place: Arc::default(),
            earlier_place: Arc::default(),
            instructions: Vec::new(),
        };
        let mut state = Claude::default();
        state.open(&exchange, earlier, &mut Out::default());
        Self { exchange, state, sent: Vec::new(), spent: Usage::default() }
    }

    fn ready(earlier: Option<Claude>) -> Self {
        let mut program = Self::launched(earlier);
        assert_eq!(program.says([response("initialize"), state("running")]), [Ready { session: "s".into() }]);
        program
    }

    fn working() -> Self {
        let mut program = Self::ready(None);
        let sent = program.prompt(1, "Work.");
        assert_eq!(program.says([started(&sent)]), []);
        assert_eq!(program.says([system("init", json!({}))]), [Taken(PromptId(1))]);
        program.says([reply("Starting.")]);
        program
    }

    fn tell(&mut self, instruction: Instruction) -> Value {
        let mut out = Out::default();
        self.state.tell(&self.exchange, instruction, &mut out);
        out.messages.remove(0)
    }

    fn prompt(&mut self, id: u32, text: &str) -> Value {
        self.tell(Instruction::Prompt { prompt: PromptId(id), text: text.into() })
    }

    /// The state goes through its stored form before each message. Usage is summed apart.
    fn says<const N: usize>(&mut self, messages: [Value; N]) -> Vec<Happening<Output>> {
        let mut out = Out::default();
        for message in messages {
            self.state = from_value(to_value(&self.state).unwrap()).unwrap();
            self.state.hear(&self.exchange, message, &mut out);
        }
        self.sent = out.messages;
        for happening in out.happenings.extract_if(.., |happening| matches!(happening, Spent(_))) {
            if let Spent(usage) = happening {
                self.spent += usage;
            }
        }
        out.happenings
    }

    fn fails<const N: usize>(&mut self, messages: [Value; N]) -> Failure {
        match self.says(messages).as_slice() {
            [TurnEnded(Err(failure))] => failure.clone(),
            other => panic!("not one failure: {other:?}"),
        }
    }

    fn asks(&mut self, message: Value) -> VendorCall {
        match self.says([message]).as_slice() {
            [Asked { call, .. }] => call.clone(),
            other => panic!("not one question: {other:?}"),
        }
    }
}

fn with(mut message: Value, more: Value) -> Value {
    message.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    message
}

fn system(subtype: &str, more: Value) -> Value {
    with(json!({"type": "system", "subtype": subtype}), more)
}

fn state(state: &str) -> Value {
    system("session_state_changed", json!({"state": state}))
}

fn started(prompt: &Value) -> Value {
    json!({"type": "command_lifecycle", "command_uuid": prompt["uuid"], "state": "started"})
}

fn response(id: &str) -> Value {
    json!({"type": "control_response", "response": {"subtype": "success", "request_id": id}})
}

fn reply(text: &str) -> Value {
    json!({"type": "assistant", "message": {"id": text, "model": "m", "content": [{"type": "text", "text": text}]}})
}

fn synthetic(more: Value) -> Value {
    with(
        json!({"type": "assistant", "message": {"model": "<synthetic>", "content": [{"type": "text", "text": "No."}]}}),
        more,
    )
}

fn result(more: Value) -> Value {
    with(json!({"type": "result", "subtype": "success", "is_error": false}), more)
}

fn error(kind: &str, more: Value) -> [Value; 3] {
    [synthetic(json!({"error": kind})), with(result(json!({"is_error": true, "result": "No."})), more), state("idle")]
}

fn task(kind: &str) -> Value {
    system("task_started", json!({"task_id": "a1", "tool_use_id": "t0", "task_type": kind, "prompt": "Look."}))
}

fn task_end(status: &str) -> Value {
    system("task_notification", json!({"task_id": "a1", "status": status, "summary": "Seen."}))
}

fn hook(tool: &str, input: Value, cwd: &str) -> Value {
    let input = json!({"tool_name": tool, "tool_input": input, "cwd": cwd});
    request("h", json!({"subtype": "hook_callback", "tool_use_id": "t1", "input": input}))
}

fn permission(command: &str) -> Value {
    request(
        "p",
        json!({"subtype": "can_use_tool", "tool_use_id": "t1", "tool_name": "Bash", "input": {"command": command}}),
    )
}

fn said(text: &str) -> Happening<Output> {
    Said { text: text.into(), subagent: None }
}

#[test]
fn the_zero_turn_result_at_a_resume_ends_no_turn() {
    let mut program = Program::ready(None);
    let unasked = || result(json!({"num_turns": 0, "origin": {"kind": "task-notification"}}));
    assert_eq!(program.says([task_end("stopped"), unasked(), state("idle")]), []);
    let echo = program.prompt(1, "Go on.");
    assert_eq!(program.says([system("init", json!({})), unasked(), state("idle")]), []);
    let turn = [echo, reply("Done."), result(json!({})), state("idle")];
    assert_eq!(program.says(turn), [Taken(PromptId(1)), said("Done."), TurnEnded(Ok(()))]);
}

#[test]
fn a_subagent_that_ends_on_either_side_of_the_result_keeps_the_turn_open() {
    for race in [[task_end("completed"), result(json!({}))], [result(json!({})), task_end("completed")]] {
        let mut program = Program::working();
        assert_eq!(
            program.says([task("local_agent")]),
            [SubagentBegan { subagent: "a1".into(), task: "Look.".into() }]
        );
        assert_eq!(
            program.says(race),
            [SubagentEnded { subagent: "a1".into(), failed: false, report: "Seen.".into() }]
        );
        let heard = [reply("It saw."), result(json!({})), state("idle")];
        assert_eq!(program.says(heard), [said("It saw."), TurnEnded(Ok(()))]);
    }
}

#[test]
fn a_background_shell_is_no_subagent_but_its_end_begins_a_turn() {
    let mut program = Program::working();
    assert_eq!(program.says([task("local_bash"), result(json!({})), state("idle")]), [TurnEnded(Ok(()))]);
    assert_eq!(program.says([task_end("completed"), state("running"), reply("Built.")]), [TurnBegan, said("Built.")]);
}

#[test]
fn a_program_that_never_tells_its_state_ends_its_turn_with_the_result() {
    let mut program = Program::launched(None);
    program.says([response("initialize")]);
    let echo = program.prompt(1, "Work.");
    assert_eq!(program.says([echo, result(json!({}))]), [Taken(PromptId(1)), TurnEnded(Ok(()))]);
}

#[test]
fn a_message_that_joins_a_turn_is_echoed_before_it_is_saved() {
    let mut program = Program::working();
    let echo = program.prompt(2, "Also this.");
    assert_eq!(program.says([started(&echo), echo]), []);
    assert_eq!(program.says([reply("Yes.")]), [Taken(PromptId(2)), said("Yes.")]);
}

#[test]
fn a_message_is_never_a_command_or_a_mention_of_a_file() {
    for (text, marked) in [("/clear", true), ("See @/etc/passwd", true), ("See a/b", false)] {
        assert_eq!(Program::working().prompt(2, text)["client_composed"] == true, marked, "{text}");
    }
}

#[test]
fn success_with_is_error_is_a_failure_of_its_own_kind() {
    for (kind, more, expected) in [
        ("rate_limit", json!({"api_error_status": 429}), FailureKind::Limited),
        ("billing_error", json!({"api_error_status": 400}), FailureKind::OutOfCredit),
        ("server_error", json!({"api_error_status": 529}), FailureKind::Transient),
        ("server_error", json!({"api_error": "connection_failed"}), FailureKind::Network),
        ("model_not_found", json!({"api_error_status": 404}), FailureKind::Setting),
        ("invalid_request", json!({"api_error_status": 400}), FailureKind::Rejected),
    ] {
        assert_eq!(Program::working().fails(error(kind, more)), Failure::new(expected, "Claude Code says: No."));
    }
}

#[test]
fn a_usage_limit_has_its_reset_time_in_an_earlier_message() {
    for (status, expected) in [("rejected", Some(1_800_000_000)), ("allowed_warning", None)] {
        let mut program = Program::working();
        program.says([
            json!({"type": "rate_limit_event", "rate_limit_info": {"status": status, "resetsAt": 1_800_000_000}}),
        ]);
        assert_eq!(program.fails(error("rate_limit", json!({}))).retry_at.map(|at| at.as_second()), expected);
    }
}

#[test]
fn a_long_retry_is_not_left_to_the_program() {
    let retry = |delay_ms: u32| {
        let at = "2030-01-01T00:00:00Z";
        system(
            "api_retry",
            json!({"error": "rate_limit", "error_status": 429, "retry_delay_ms": delay_ms, "written_at": at}),
        )
    };
    assert!(matches!(Program::working().says([retry(500)])[..], [Warned(_)]));
    let failure = Program::working().fails([retry(3_600_000)]);
    assert_eq!((failure.kind, failure.retry_at), (FailureKind::Limited, "2030-01-01T01:00:00Z".parse().ok()));
}

#[test]
fn a_missing_or_wrong_login_says_how_to_log_in() {
    let retry = system("api_retry", json!({"error": "authentication_failed", "error_status": 401, "attempt": 3}));
    for failure in
        [Program::working().fails(error("authentication_failed", json!({}))), Program::working().fails([retry])]
    {
        assert_eq!(failure.kind, FailureKind::Setting);
        assert!(failure.message.contains("claude auth login"), "{}", failure.message);
    }
}

#[test]
fn only_a_session_that_is_not_found_is_given_up() {
    let refusal =
        |reason: &str| result(json!({"is_error": true, "errors": ["Why."], "startup_failure_reason": reason}));
    assert_eq!(
        Program::launched(None).says([refusal("resume_target_not_found")]),
        [NoSession { cause: "Why.".into() }]
    );
    assert_eq!(Program::launched(None).fails([refusal("config_file_invalid")]).kind, FailureKind::Setting);
}

#[test]
fn usage_is_counted_once_whatever_the_running_total_says() {
    let mut program = Program::working();
    let mut block = reply("One of two blocks.");
    block["message"]["usage"] = json!({"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": 1});
    program.says([block.clone(), block]);
    assert_eq!((program.spent.tokens(), program.spent.cost), (1001, Some(0.0)));
    let model = json!({"inputTokens": 100, "cacheReadInputTokens": 900, "outputTokens": 50, "costUSD": 0.25});
    program.says([result(json!({"total_cost_usd": 7.25, "model_usage_since_last_result": {"m": model}}))]);
    assert_eq!((program.spent.tokens(), program.spent.cache_read_tokens, program.spent.cost), (1050, 900, Some(0.25)));
}

#[test]
fn the_running_total_carries_over_a_clean_exit_and_restarts_after_a_kill() {
    for (last, total, expected) in [("idle", 3.0, 1.0), ("idle", 0.5, 0.5), ("running", 3.0, 3.0)] {
        let mut earlier = Program::working();
        earlier.says([result(json!({"total_cost_usd": 2.0})), state(last)]);
        let mut program = Program::ready(Some(earlier.state));
        program.says([result(json!({"total_cost_usd": 0})), result(json!({"total_cost_usd": total}))]);
        assert_eq!(program.spent.cost, Some(expected));
    }
}

#[test]
fn echoed_responses_and_unknown_messages_are_skipped_and_unknown_requests_answered() {
    let mut program = Program::working();
    assert_eq!(program.says([response("h"), json!({"type": "new"}), json!([1]), system("new", json!({}))]), []);
    assert!(program.sent.is_empty());
    assert_eq!(program.says([request("r", json!({"subtype": "new"}))]), []);
    assert_eq!(program.sent[0]["response"]["subtype"], "error");
}

#[test]
fn an_allowed_call_is_asked_about_again_only_if_another_hook_rewrote_it() {
    let mut program = Program::working();
    program.asks(hook("Bash", json!({"command": "ls"}), "/project"));
    program.tell(Instruction::Permit { request: "h".into(), refusal: None });
    assert_eq!(program.says([permission("ls")]), []);
    assert_eq!(program.sent[0]["response"]["response"], json!({"behavior": "allow"}));
    assert_eq!(program.asks(permission("rm x")).arguments, json!({"command": "rm x"}));
    let refusal = program.tell(Instruction::Permit { request: "p".into(), refusal: Some("No.".into()) });
    assert_eq!(refusal["response"]["response"], json!({"behavior": "deny", "message": "No."}));
}

#[test]
fn calls_are_put_in_the_terms_of_abides_tools() {
    let edit = json!({"file_path": "a", "old_string": "x", "new_string": "y", "path": "decoy"});
    for (name, input, tool, arguments, read_only) in [
        ("Bash", json!({"command": "ls"}), "shell", json!({"command": "ls", "cwd": "/other"}), false),
        ("Monitor", json!({"command": "ls"}), "shell", json!({"command": "ls", "cwd": "/other"}), false),
        ("Read", json!({"file_path": "/a"}), "read_file", json!({"path": "/a"}), true),
        ("Edit", edit, "edit_file", json!({"path": "/other/a", "old": "x", "new": "y"}), false),
        ("WebFetch", json!({"url": "u"}), "http", json!({"url": "u", "method": "GET"}), true),
        ("mcp__db__query", json!({"q": 1}), "db__query", json!({"q": 1}), false),
        ("Agent", json!(null), "Agent", json!({}), true),
    ] {
        let call = Program::working().asks(hook(name, input, "/other"));
        assert_eq!((call.tool.as_str(), call.arguments, call.read_only), (tool, arguments, read_only));
    }
}

#[test]
fn a_text_only_process_is_offered_no_tool_and_allowed_none() {
    let mut program = Program::working();
    program.exchange.text_only = true;
    let launch = launch::launch(&program.exchange, &Setting { user_home: Path::new("/home"), env: &[], secret: "" });
    assert!(launch.arguments.contains(&"--tools=".into()));
    assert_eq!(program.says([hook("Bash", json!({"command": "ls"}), "/project")]), []);
    assert_eq!(program.sent[0]["response"]["response"]["hookSpecificOutput"]["permissionDecision"], "deny");
}

#[test]
fn what_an_interrupt_cuts_has_not_failed() {
    let mut program = Program::working();
    program.says([task("local_agent")]);
    program.tell(Instruction::Interrupt);
    let rejected = json!({"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "t1", "is_error": true}]}});
    let aborted = result(json!({"is_error": true, "terminal_reason": "aborted_tools"}));
    assert_eq!(program.says([task_end("stopped"), rejected, aborted, state("idle")]), [TurnEnded(Ok(()))]);
}

#[test]
fn a_compaction_is_taken_when_it_starts_and_its_failure_is_only_a_warning() {
    let mut program = Program::ready(None);
    let sent = program.tell(Instruction::Compact { prompt: PromptId(1), hint: "names".into() });
    assert_eq!(sent["message"]["content"], "/compact names");
    assert_eq!(program.says([started(&sent)]), [Taken(PromptId(1))]);
    let failed = synthetic(json!({"local_command_outcome": {"kind": "failed"}}));
    assert_eq!(
        program.says([failed, sent, result(json!({})), state("idle")]),
        [Warned("No.".into()), TurnEnded(Ok(()))]
    );
}

fn shell_result(details: Value) -> Value {
    let content = json!([{"type": "tool_result", "tool_use_id": "t0", "content": "Seen."}]);
    json!({"type": "user", "message": {"content": content}, "tool_use_result": details})
}

fn shell_returned() -> Happening<Output> {
    Returned { call: "t0".into(), result: Output::ok("Seen.") }
}

#[test]
fn a_call_stays_open_while_its_command_runs_in_the_background() {
    let began = with(task("local_bash"), json!({"is_backgrounded": true}));
    let sent_back = shell_result(json!({"backgroundTaskId": "a1"}));
    let mut program = Program::working();
    assert_eq!(program.says([began.clone(), sent_back.clone(), state("idle")]), [TurnEnded(Ok(()))]);
    assert_eq!(program.says([task_end("completed")]), [shell_returned()]);
    // One that ends before its call returns, and one in the foreground.
    assert_eq!(program.says([began, task_end("completed"), sent_back]), [shell_returned()]);
    assert_eq!(program.says([task("local_bash"), shell_result(json!({})), task_end("completed")]), [shell_returned()]);
}

#[test]
fn a_tasks_turn_lasts_until_it_hears_of_a_command_that_the_program_moved_to_the_background() {
    let moved =
        [task("local_bash"), shell_result(json!({"backgroundTaskId": "a1", "timedOutAfterMs": 2000})), state("idle")];
    let mut task = Program::working();
    assert_eq!(task.says(moved.clone()), []);
    let heard = [task_end("completed"), reply("Built."), state("idle")];
    assert_eq!(task.says(heard), [shell_returned(), said("Built."), TurnEnded(Ok(()))]);

    let mut chat = Program::working();
    Arc::make_mut(&mut chat.exchange.spec).kind = Kind::Chat;
    assert_eq!(chat.says(moved), [TurnEnded(Ok(()))]);
}

//! The agent's side is scripted here, after the protocol's schema and what real agents send.

use std::sync::Arc;

use abide_core::{Profile, Usage, Vendor, VendorCall};
use abide_engine::ports::Output;

use super::*;

struct Talk {
    acp: Acp,
    exchange: Exchange,
    journaled_bytes: usize,
}

impl Talk {
    fn launch(session: Option<&str>, earlier: Option<Acp>) -> Self {
        let spec = json!({
            "task": "Work", "agent": "a", "kind": "task", "dir": "/project", "origin": {"type": "nobody"}, "root": "j",
            "worker": {"type": "model", "models": [], "profile": Profile::default()},
        });
        let exchange = Exchange {
            job: "j".into(),
            spec: Arc::new(serde_json::from_value(spec).unwrap()),
            vendor: Vendor::Acp,
            process: 1,
            model: None,
            session: session.map(str::to_owned),
            system: String::new(),
            text_only: false,
            max_cost: None,
            tool_server: None,
            place: Arc::default(),
            earlier_place: Arc::default(),
            instructions: Vec::new(),
        };
        let mut talk = Self { acp: Acp::default(), exchange, journaled_bytes: 0 };
        talk.step(|acp, exchange, out| acp.open(exchange, earlier, out));
        talk
    }

    fn ready() -> Self {
        let mut talk = Self::launch(None, None);
        talk.offer(json!({}));
        assert_eq!(talk.reply(json!({"sessionId": "s"})).happenings, [Happening::Ready { session: "s".into() }]);
        talk
    }

    fn working() -> Self {
        let mut talk = Self::ready();
        talk.prompt(1, "Work");
        talk.update("s", json!({"sessionUpdate": "agent_thought_chunk"}));
        talk
    }

    /// The state goes through the journal whenever there is something to commit.
    fn step(&mut self, act: impl FnOnce(&mut Acp, &Exchange, &mut Out)) -> Out {
        let mut out = Out::default();
        act(&mut self.acp, &self.exchange, &mut out);
        if !out.messages.is_empty() || !out.happenings.is_empty() {
            let state = serde_json::to_string(&self.acp).unwrap();
            self.journaled_bytes += state.len();
            self.acp = serde_json::from_str(&state).unwrap();
        }
        out
    }

    fn tell(&mut self, instruction: Instruction) -> Out {
        self.step(|acp, exchange, out| acp.tell(exchange, instruction, out))
    }

    fn hear(&mut self, message: Value) -> Out {
        self.step(|acp, exchange, out| acp.hear(exchange, message, out))
    }

    fn prompt(&mut self, number: u32, text: &str) -> Out {
        self.tell(Instruction::Prompt { prompt: PromptId(number), text: text.into() })
    }

    fn reply(&mut self, result: Value) -> Out {
        self.hear(json!({"id": self.acp.sent, "result": result}))
    }

    fn fail(&mut self, error: Value) -> Out {
        self.hear(json!({"id": self.acp.sent, "error": error}))
    }

    fn offer(&mut self, offers: Value) -> Out {
        let ways = json!([{"id": "login", "name": "Log in", "description": "Run `agent login`"}]);
        self.reply(json!({"protocolVersion": 1, "agentCapabilities": offers, "authMethods": ways}))
    }

    fn stop(&mut self, reason: &str) -> Out {
        self.reply(json!({"stopReason": reason}))
    }

    fn update(&mut self, session: &str, update: Value) -> Vec<Happening<Output>> {
        self.hear(json!({"method": "session/update", "params": {"sessionId": session, "update": update}})).happenings
    }

    fn chunk(&mut self, session: &str, id: &str, text: &str) -> Vec<Happening<Output>> {
        let content = json!({"type": "text", "text": text});
        self.update(session, json!({"sessionUpdate": "agent_message_chunk", "messageId": id, "content": content}))
    }

    fn cost(&mut self, amount: f64) -> Vec<Happening<Output>> {
        self.update("s", json!({"sessionUpdate": "usage_update", "cost": {"amount": amount, "currency": "USD"}}))
    }

    fn ask(&mut self, call: Value, kinds: &[&str]) -> Out {
        let options: Vec<_> =
            kinds.iter().map(|kind| json!({"optionId": format!("id-{kind}"), "kind": kind})).collect();
        let params = json!({"sessionId": "s", "toolCall": call, "options": options});
        self.hear(json!({"id": 0, "method": "session/request_permission", "params": params}))
    }

    fn permit(&mut self, refusal: Option<&str>) -> Out {
        self.tell(Instruction::Permit { request: "0".into(), refusal: refusal.map(str::to_owned) })
    }
}

const KINDS: &[&str] = &["allow_always", "reject_always", "allow_once", "reject_once"];
const ENDED: Happening<Output> = Happening::TurnEnded(Ok(()));

fn removal() -> Value {
    json!({"toolCallId": "c", "kind": "execute", "title": "rm a", "rawInput": {"command": "rm a"}})
}

fn said(text: &str) -> Happening<Output> {
    Happening::Said { text: text.into(), subagent: None }
}

fn spent(cost: f64) -> Happening<Output> {
    Happening::Spent(Usage { cost: Some(cost), ..Usage::default() })
}

fn prompted(out: &Out) -> &str {
    out.messages[0]["params"]["prompt"][0]["text"].as_str().unwrap()
}

fn outcome(out: &Out) -> &Value {
    &out.messages.last().unwrap()["result"]["outcome"]
}

fn failure(out: Out) -> Failure {
    let Some(Happening::TurnEnded(Err(failure))) = out.happenings.last() else { panic!("no failure in {out:?}") };
    failure.clone()
}

fn asked(out: Out) -> VendorCall {
    let [Happening::Asked { call, .. }] = &out.happenings[..] else { panic!("no question in {out:?}") };
    call.clone()
}

#[test]
fn a_session_is_resumed_or_else_loaded_or_else_reported_missing() {
    let offer = |offers| Talk::launch(Some("s"), None).offer(offers);
    let both = offer(json!({"loadSession": true, "sessionCapabilities": {"resume": {}}}));
    assert_eq!(both.messages[0]["method"], "session/resume");
    assert_eq!(both.messages[0]["params"], json!({"cwd": "/project", "mcpServers": [], "sessionId": "s"}));
    assert_eq!(offer(json!({"loadSession": true})).messages[0]["method"], "session/load");
    assert!(matches!(offer(json!({})).happenings[..], [Happening::NoSession { .. }]));
}

#[test]
fn the_replay_of_a_loaded_session_is_not_news() {
    let mut talk = Talk::launch(Some("s"), None);
    talk.offer(json!({"loadSession": true}));
    assert_eq!(talk.chunk("s", "m", "Old"), []);
    assert_eq!(talk.update("s", json!({"sessionUpdate": "tool_call", "toolCallId": "c", "status": "in_progress"})), []);
    assert_eq!(talk.cost(2.0), []);
    assert_eq!(talk.reply(Value::Null).happenings, [Happening::Ready { session: "s".into() }]);
    assert_eq!(talk.prompt(1, "Go on").happenings, []);
    assert_eq!(talk.cost(2.5), [spent(0.5)]);
}

#[test]
fn an_internal_error_at_a_resume_is_a_missing_session_but_a_missing_login_is_not() {
    let resume = |code| {
        let mut talk = Talk::launch(Some("s"), None);
        talk.offer(json!({"loadSession": true}));
        talk.fail(json!({"code": code, "message": "No"}))
    };
    assert_eq!(resume(-32603).happenings, [Happening::NoSession { cause: "No".into() }]);
    let failure = failure(resume(-32000));
    assert_eq!(failure.kind, FailureKind::Setting);
    assert!(failure.message.contains("not logged in") && failure.message.contains("Run `agent login`"), "{failure:?}");
}

#[test]
fn another_version_of_the_protocol_is_refused() {
    let failure = failure(Talk::launch(None, None).reply(json!({"protocolVersion": 2})));
    assert!(failure.kind == FailureKind::Setting && failure.message.contains("version 2"), "{failure:?}");
}

#[test]
fn the_model_and_the_mode_that_asks_are_chosen_before_the_first_prompt() {
    let begin = |session| {
        let mut talk = Talk::launch(None, None);
        talk.exchange.model = Some("big".into());
        talk.offer(json!({}));
        (talk.reply(session), talk)
    };
    let (out, mut talk) = begin(json!({
        "sessionId": "s",
        "modes": {"currentModeId": "auto", "availableModes": [{"id": "auto"}, {"id": "default"}]},
        "configOptions": [{"id": "llm", "category": "model", "currentValue": "small"}],
    }));
    assert_eq!(out.messages[0]["params"], json!({"sessionId": "s", "configId": "llm", "value": "big"}));
    assert_eq!(talk.reply(json!({})).messages[0]["params"], json!({"sessionId": "s", "modeId": "default"}));
    assert_eq!(talk.reply(json!({})).happenings, [Happening::Ready { session: "s".into() }]);
    assert!(failure(begin(json!({"sessionId": "s"})).0).message.contains("no choice of model"));
}

#[test]
fn instructions_lead_the_first_prompt_unless_the_agent_takes_a_system_prompt() {
    for (offers, first) in [(json!({}), "Be brief\n\nWork"), (json!({"systemPrompt": {}}), "Work")] {
        let mut talk = Talk::launch(None, None);
        talk.exchange.system = "Be brief".into();
        let new = talk.offer(json!({"sessionCapabilities": offers}));
        assert_eq!(new.messages[0]["params"]["systemPrompt"]["content"][0]["text"] == "Be brief", first == "Work");
        talk.reply(json!({"sessionId": "s"}));
        assert_eq!(prompted(&talk.prompt(1, "Work")), first);
        talk.stop("end_turn");
        assert_eq!(prompted(&talk.prompt(2, "More")), "More");
    }
}

#[test]
fn a_prompt_is_taken_at_the_first_sign_of_work_and_not_at_an_error() {
    let mut talk = Talk::ready();
    assert_eq!(talk.prompt(1, "Work").happenings, []);
    assert_eq!(talk.update("s", json!({"sessionUpdate": "available_commands_update"})), []);
    assert_eq!(talk.chunk("s", "m", "Hi"), [Happening::Taken(PromptId(1))]);
    talk.stop("end_turn");
    talk.prompt(2, "More");
    assert_eq!(talk.fail(json!({"code": -32603, "message": "No"})).happenings.len(), 1);
}

#[test]
fn prompts_in_mid_turn_are_held_until_the_reply() {
    let mut talk = Talk::working();
    assert!(talk.prompt(2, "Two").messages.is_empty() && talk.prompt(3, "Three").messages.is_empty());
    assert_eq!(talk.chunk("s", "m", "One"), []);
    let out = talk.stop("end_turn");
    assert_eq!((prompted(&out), &out.happenings[..]), ("Two\n\nThree", &[said("One")][..]));
    assert_eq!(talk.stop("end_turn").happenings, [Happening::Taken(PromptId(2)), Happening::Taken(PromptId(3)), ENDED]);
}

#[test]
fn chunks_are_joined_until_the_message_id_changes() {
    let mut talk = Talk::working();
    talk.chunk("s", "m1", "Hel");
    talk.cost(1.0);
    talk.chunk("s", "m1", "lo");
    assert_eq!(talk.chunk("s", "m2", "Bye"), [said("Hello")]);
    assert_eq!(talk.stop("end_turn").happenings, [said("Bye"), ENDED]);
}

#[test]
fn a_long_message_among_other_news_is_journaled_in_linear_space() {
    let journaled = |chunks: u32| {
        let (mut talk, mut all) = (Talk::working(), Vec::new());
        for number in 1..=chunks {
            all.extend(talk.chunk("s", "m", &"x".repeat(100)));
            all.extend(talk.cost(number.into()));
        }
        all.extend(talk.stop("end_turn").happenings);
        let length = |happening: &_| if let Happening::Said { text, .. } = happening { text.len() } else { 0 };
        assert_eq!(all.iter().map(length).sum::<usize>(), chunks as usize * 100);
        talk.journaled_bytes
    };
    assert!(journaled(1000) < 5 * journaled(250));
}

#[test]
fn a_call_is_reported_once_its_arguments_are_there() {
    let mut talk = Talk::working();
    let mut send = |kind: &str, mut update: Value| {
        (update["sessionUpdate"], update["toolCallId"]) = (json!(kind), json!("c"));
        talk.update("s", update)
    };
    assert_eq!(send("tool_call", json!({"kind": "execute", "title": "bash", "rawInput": {"cwd": "/p"}})), []);
    let called = send("tool_call_update", json!({"rawInput": {"command": "ls", "cwd": "/p"}}));
    let [Happening::Called(call)] = &called[..] else { panic!("{called:?}") };
    assert_eq!((&*call.tool, &call.arguments), ("shell", &json!({"command": "ls", "cwd": "/p"})));
    assert_eq!(send("tool_call_update", json!({"content": [{"type": "content", "content": {"text": "no"}}]})), []);
    let returned = Happening::Returned { call: "c".into(), result: Output::failed("no") };
    assert_eq!(send("tool_call_update", json!({"status": "failed"})), [returned]);
}

#[test]
fn calls_take_the_names_of_abides_tools() {
    let diff = |path, old| json!({"type": "diff", "path": path, "oldText": old, "newText": "n"});
    let cases = [
        (
            json!({"kind": "execute", "rawInput": {"command": ["/bin/bash", "-lc", "ls"]}}),
            json!(["shell", {"command": "ls"}]),
        ),
        (
            json!({"kind": "execute", "rawInput": {"command": ["rm", "a b"]}}),
            json!(["shell", {"command": "'rm' 'a b'"}]),
        ),
        (json!({"kind": "execute", "title": "ls"}), json!(["shell", {"command": "ls"}])),
        (json!({"kind": "read", "locations": [{"path": "/a"}]}), json!(["read_file", {"path": "/a"}])),
        (json!({"kind": "search", "rawInput": {"pattern": "x"}}), json!(["search", {"pattern": "x"}])),
        (json!({"kind": "fetch", "rawInput": {"url": "u"}}), json!(["http", {"url": "u", "method": "GET"}])),
        (json!({"kind": "edit", "content": [diff("/a", None)]}), json!(["write_file", {"path": "/a", "content": "n"}])),
        (
            json!({"kind": "edit", "content": [diff("/a", Some("o"))]}),
            json!(["edit_file", {"path": "/a", "old": "o", "new": "n"}]),
        ),
        (
            json!({"kind": "move", "title": "a to b", "locations": [{"path": "/a"}, {"path": "/b"}]}),
            json!(["edit_file", {"path": "/a", "paths": ["/a", "/b"], "patch": "move: a to b\n"}]),
        ),
        (json!({"name": "draw", "title": "Draw", "rawInput": {"x": 1}}), json!(["draw", {"x": 1, "title": "Draw"}])),
    ];
    for (call, expected) in cases {
        let call = asked(Talk::working().ask(call, KINDS));
        assert_eq!(json!([call.tool, call.arguments]), expected);
    }
}

#[test]
fn a_question_that_only_names_its_call_is_judged_by_the_whole_command() {
    let (mut talk, command) = (Talk::working(), format!("echo {}; rm a", "x".repeat(20_000)));
    let input = json!({"command": command});
    talk.update("s", json!({"sessionUpdate": "tool_call", "toolCallId": "c", "kind": "execute", "rawInput": input}));
    let call = asked(talk.ask(json!({"toolCallId": "c", "kind": "other", "rawInput": {"parentDir": "/"}}), KINDS));
    assert_eq!((&*call.tool, call.arguments), ("shell", input));
}

#[test]
fn a_standing_permission_is_never_chosen() {
    let answer = |kinds, refusal| {
        let mut talk = Talk::working();
        talk.ask(removal(), kinds);
        outcome(&talk.permit(refusal)).clone()
    };
    assert_eq!(answer(KINDS, None), json!({"outcome": "selected", "optionId": "id-allow_once"}));
    assert_eq!(answer(KINDS, Some("No"))["optionId"], "id-reject_once");
    assert_eq!(answer(&KINDS[..2], None), json!({"outcome": "cancelled"}));
    assert_eq!(answer(&KINDS[..2], Some("No")), json!({"outcome": "cancelled"}));
}

#[test]
fn an_agent_that_stops_at_a_refusal_is_told_why_and_goes_on() {
    for reason in ["end_turn", "cancelled"] {
        let mut talk = Talk::working();
        talk.ask(removal(), KINDS);
        talk.permit(Some("Keep that file"));
        let out = talk.stop(reason);
        assert!(out.happenings.is_empty() && prompted(&out).contains("`rm a` was refused: Keep that file"), "{out:?}");
        assert_eq!(talk.stop("end_turn").happenings, [ENDED]);
    }
}

#[test]
fn a_process_that_only_writes_is_refused_every_call() {
    let mut talk = Talk::working();
    talk.exchange.text_only = true;
    let out = talk.ask(removal(), KINDS);
    assert!(out.happenings.is_empty() && outcome(&out)["optionId"] == "id-reject_once", "{out:?}");
}

#[test]
fn an_interrupt_cancels_open_questions_and_leaves_held_prompts_untaken() {
    let mut talk = Talk::working();
    talk.ask(removal(), KINDS);
    talk.prompt(2, "More");
    let out = talk.tell(Instruction::Interrupt);
    assert!(out.messages[0]["method"] == "session/cancel" && outcome(&out)["outcome"] == "cancelled", "{out:?}");
    let out = talk.stop("cancelled");
    assert!(out.messages.is_empty() && out.happenings == [ENDED], "{out:?}");
}

#[test]
fn a_subagent_speaks_in_its_own_session_and_may_outlive_the_turn() {
    let mut talk = Talk::working();
    let state =
        |id, state| json!({"sessionUpdate": "subagent_update", "sessionId": id, "title": "Look", "state": state});
    let began = Happening::SubagentBegan { subagent: "k".into(), task: "Look".into() };
    assert_eq!(talk.update("s", state("k", json!({"state": "running"}))), [began]);
    talk.update("s", state("silent", Value::Null));
    talk.chunk("k", "m", "Found");
    let ended = |id: &str, failed, report: &str| Happening::SubagentEnded {
        subagent: id.into(),
        failed,
        report: report.into(),
    };
    assert_eq!(talk.stop("end_turn").happenings, [ended("silent", false, ""), ENDED]);
    let last = Happening::Said { text: "Found".into(), subagent: Some("k".into()) };
    let failed = state("k", json!({"state": "idle", "stopReason": "error"}));
    assert_eq!(talk.update("s", failed), [last, ended("k", true, "Found")]);
}

#[test]
fn the_cost_is_a_total_that_may_or_may_not_outlive_the_process() {
    for (total, more) in [(3.0, 1.0), (0.5, 0.5)] {
        let mut first = Talk::working();
        assert_eq!(first.cost(2.0), [spent(2.0)]);
        let mut talk = Talk::launch(Some("s"), Some(first.acp));
        talk.offer(json!({"loadSession": true}));
        talk.reply(json!({}));
        assert_eq!(talk.cost(total), [spent(more)]);
    }
}

#[test]
fn cached_tokens_count_once_whether_or_not_the_input_includes_them() {
    for input in [40, 100] {
        let usage = json!({"inputTokens": input, "cachedReadTokens": 60, "outputTokens": 5, "totalTokens": 105});
        let out = Talk::working().reply(json!({"stopReason": "end_turn", "usage": usage}));
        let usage = Usage { input_tokens: 100, output_tokens: 5, cache_read_tokens: 60, ..Usage::default() };
        assert_eq!(out.happenings, [Happening::Spent(usage), ENDED]);
    }
}

#[test]
fn a_compaction_is_the_agents_own_command() {
    let mut talk = Talk::ready();
    assert_eq!(prompted(&talk.tell(Instruction::Compact { prompt: PromptId(1), hint: String::new() })), "/compact");
    let done = json!({"sessionUpdate": "compaction_update", "compactionId": "x", "status": "completed"});
    assert_eq!(talk.update("s", done), [Happening::Taken(PromptId(1)), Happening::Compacted]);
}

#[test]
fn errors_and_stop_reasons_get_their_kinds() {
    let kind = |message: &str, data: Value| {
        failure(Talk::working().fail(json!({"code": -32603, "message": message, "data": data}))).kind
    };
    assert_eq!(kind("Internal error", json!({"errorKind": "rate_limit"})), FailureKind::Limited);
    assert_eq!(kind("Internal error", json!({"codexErrorInfo": "usageLimitExceeded"})), FailureKind::Limited);
    assert_eq!(kind("Credit balance is too low", Value::Null), FailureKind::OutOfCredit);
    assert_eq!(kind("Prompt is too long", Value::Null), FailureKind::Rejected);
    assert_eq!(kind("File not found", Value::Null), FailureKind::Transient);
    for reason in ["max_tokens", "max_turn_requests", "refusal"] {
        assert_eq!(failure(Talk::working().stop(reason)).kind, FailureKind::Rejected);
    }
    assert_eq!(failure(Talk::working().stop("cancelled")).kind, FailureKind::Transient);
}

#[test]
fn an_unknown_request_gets_an_error_and_other_unknown_messages_are_skipped() {
    let mut talk = Talk::working();
    let out = talk.hear(json!({"id": "x", "method": "fs/write_text_file"}));
    assert!(out.messages[0]["id"] == "x" && out.messages[0]["error"]["code"] == -32601, "{out:?}");
    let update = json!({"method": "session/update", "params": {"sessionId": "s", "update": {"sessionUpdate": "new"}}});
    for message in [json!(7), json!([]), json!({"method": "_x"}), json!({"id": 99, "result": {}}), update] {
        let out = talk.hear(message);
        assert!(out.messages.is_empty() && out.happenings.is_empty(), "{out:?}");
    }
    assert_eq!(talk.stop("end_turn").happenings, [ENDED]);
}

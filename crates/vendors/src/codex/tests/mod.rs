//! The messages here are cut down from what Codex 0.177.3 sent, or follow its generated schema.

mod calls;
mod sessions;

use std::sync::Arc;

use abide_core::Happening::*;
use abide_core::{Ask, PromptId, Vendor, VendorCall};
use abide_engine::ports::Output;

use super::*;

type Happenings = Vec<Happening<Output>>;

const MAIN: &str = "main";
const ENDED: Happening<Output> = TurnEnded(Ok(()));

struct Talk {
    codex: Codex,
    exchange: Exchange,
    /// In the last step.
    sent: Vec<Value>,
}

impl Talk {
    fn new(change: impl FnOnce(&mut Exchange)) -> Self {
        let spec = json!({
            "task": "Work", "agent": "a", "kind": "task", "dir": "/project", "origin": {"type": "nobody"}, "root": "j",
            "worker": {"type": "model", "models": [], "profile": {"system": "", "tools": []}},
        });
        let mut exchange = Exchange {
            job: "j".into(),
            spec: Arc::new(serde_json::from_value(spec).unwrap()),
            vendor: Vendor::Codex,
            process: 1,
            model: None,
            session: None,
            system: String::new(),
            text_only: false,
            max_cost: None,
            tool_server: None,
            place: Arc::default(),
            earlier_place: Arc::default(),
            instructions: Vec::new(),
        };
        change(&mut exchange);
        let mut talk = Self { codex: Codex::default(), exchange, sent: Vec::new() };
        talk.step(|codex, exchange, out| codex.open(exchange, None, out));
        talk.reply(json!({}));
        talk
    }

    /// Up to the request for a thread.
    fn configured(change: impl FnOnce(&mut Exchange), settings: Value) -> Self {
        let mut talk = Self::new(change);
        talk.reply(json!({"account": {"type": "apiKey"}, "requiresOpenaiAuth": true}));
        talk.reply(json!({"config": settings}));
        talk
    }

    fn ready() -> Self {
        let mut talk = Self::configured(|_| {}, json!({}));
        assert_eq!(talk.reply(json!({"thread": {"id": MAIN}})), [Ready { session: MAIN.into() }]);
        talk
    }

    /// In the turn `t1`, which has taken the prompt `p1`.
    fn working() -> Self {
        let mut talk = Self::ready();
        talk.prompt(1);
        talk.reply(json!({"turn": {"id": "t1"}}));
        assert_eq!(talk.began(MAIN, "t1"), []);
        assert_eq!(talk.recorded(1), [Taken(PromptId(1))]);
        talk
    }

    /// The state goes through its journaled form each time.
    fn step(&mut self, act: impl FnOnce(&mut Codex, &Exchange, &mut Out)) -> Happenings {
        let mut out = Out::default();
        act(&mut self.codex, &self.exchange, &mut out);
        self.codex = serde_json::from_value(json!(self.codex)).unwrap();
        self.sent = out.messages;
        out.happenings
    }

    fn tell(&mut self, instruction: Instruction) -> Happenings {
        self.step(|codex, exchange, out| codex.tell(exchange, instruction, out))
    }

    fn hear(&mut self, message: Value) -> Happenings {
        self.step(|codex, exchange, out| codex.hear(exchange, message, out))
    }

    fn last(&self) -> &Value {
        self.sent.last().unwrap()
    }

    fn reply(&mut self, result: Value) -> Happenings {
        self.hear(json!({"id": self.last()["id"], "result": result}))
    }

    fn refuse(&mut self, message: &str) -> Happenings {
        self.hear(json!({"id": self.last()["id"], "error": {"code": -32600, "message": message}}))
    }

    fn prompt(&mut self, number: u32) -> Happenings {
        self.tell(Instruction::Prompt { prompt: PromptId(number), text: format!("Text {number}") })
    }

    fn permit(&mut self, refusal: Option<&str>) -> Happenings {
        self.tell(Instruction::Permit { request: "0".into(), refusal: refusal.map(Into::into) })
    }

    fn note(&mut self, method: &str, thread: &str, mut params: Value) -> Happenings {
        params["threadId"] = thread.into();
        self.hear(json!({"method": method, "params": params}))
    }

    fn ask(&mut self, method: &str, thread: &str, mut params: Value) -> Happenings {
        params["threadId"] = thread.into();
        self.hear(json!({"id": 0, "method": method, "params": params}))
    }

    fn item(&mut self, stage: &str, thread: &str, item: Value) -> Happenings {
        self.note(&format!("item/{stage}"), thread, json!({"item": item}))
    }

    fn recorded(&mut self, number: u32) -> Happenings {
        self.item("completed", MAIN, json!({"type": "userMessage", "clientId": format!("abide-p{number}")}))
    }

    fn began(&mut self, thread: &str, turn: &str) -> Happenings {
        self.note("turn/started", thread, json!({"turn": {"id": turn}}))
    }

    fn completed(&mut self, thread: &str, turn: &str) -> Happenings {
        let items = json!([{"type": "agentMessage", "text": "Report"}]);
        self.note("turn/completed", thread, json!({"turn": {"id": turn, "status": "completed", "items": items}}))
    }

    fn failed(&mut self, code: Value, message: &str) -> Failure {
        let error = json!({"message": message, "codexErrorInfo": code});
        failure(self.note("turn/completed", MAIN, json!({"turn": {"id": "t1", "status": "failed", "error": error}})))
    }

    /// The input tokens that it reports as spent.
    fn used(&mut self, thread: &str, turn: &str, total: u64, last: u64) -> Vec<u64> {
        let usage = json!({"total": {"inputTokens": total}, "last": {"inputTokens": last}});
        let heard = self.note("thread/tokenUsage/updated", thread, json!({"turnId": turn, "tokenUsage": usage}));
        heard.iter().map(|each| if let Spent(usage) = each { usage.input_tokens } else { panic!("{each:?}") }).collect()
    }

    fn spawned(&mut self, thread: &str) -> Happenings {
        self.item("completed", MAIN, spawn(json!([thread]), "completed"))
    }
}

fn spawn(threads: Value, status: &str) -> Value {
    json!({
        "type": "collabAgentToolCall", "tool": "spawnAgent", "prompt": "Errand", "receiverThreadIds": threads,
        "status": status,
    })
}

#[track_caller]
fn failure(happenings: Happenings) -> Failure {
    let [TurnEnded(Err(failure))] = &happenings[..] else { panic!("{happenings:?}") };
    failure.clone()
}

#[track_caller]
fn asked(happenings: Happenings) -> VendorCall {
    let [Asked { call, .. }] = &happenings[..] else { panic!("{happenings:?}") };
    call.clone()
}

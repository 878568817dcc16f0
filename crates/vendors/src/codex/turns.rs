//! The session's own thread: gets each prompt into it, and says when its turns begin and end.
//!
//! Every prompt is a `turn/start`, which joins the turn under way if there is one. Unlike `turn/steer`, it cannot be
//! refused because that turn has just ended.

use abide_core::{Failure, FailureKind, Happening, PromptId};
use abide_engine::ports::Exchange;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{inject, request};
use crate::json::{list, text};
use crate::lines::Out;

/// Keeps a prompt that one of the user's hooks blocks from beginning turns for ever.
const MAX_DROPS: u8 = 1;

const REMINDER: &str = "The last message arrived as your turn ended, and you have not dealt with it. Do so now.";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Turns {
    pub thread: String,
    current: Option<String>,
    previous: Option<String>,
    /// Prompts that are not yet in the session, in order.
    waiting: Vec<Waiting>,
    /// From the request for a compaction to the end of its turn, which no prompt can join.
    compaction: Option<PromptId>,
    /// Whether the turn under way has had its first message.
    opened: bool,
    /// Whether a later message has joined it, and the model has done nothing since.
    unanswered: bool,
    reminding: bool,
    interrupting: bool,
    failed: bool,
}

#[derive(Serialize, Deserialize)]
struct Waiting {
    prompt: PromptId,
    text: String,
    stage: Stage,
    #[serde(default)]
    drops: u8,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Held,
    Sent,
    /// Only in the memory of this turn, until its next model request.
    Accepted(String),
}

impl Turns {
    pub fn is_under_way(&self, turn: &str) -> bool {
        self.current.as_deref() == Some(turn)
    }

    pub fn prompt(&mut self, exchange: &Exchange, prompt: PromptId, text: String, out: &mut Out) {
        let is_behind = self.waiting.iter().any(|waiting| waiting.stage == Stage::Held);
        self.waiting.push(Waiting { prompt, text, stage: Stage::Held, drops: 0 });
        if !is_behind && self.compaction.is_none() {
            self.send_held(exchange, out);
        }
    }

    pub fn compact(&mut self, prompt: PromptId, hint: &str, out: &mut Out) {
        self.compaction = Some(prompt);
        // The request has no place for a hint.
        if !hint.is_empty() {
            inject(out, "hint", &self.thread, &format!("For the summary of this conversation: {hint}"));
        }
        request(out, "compact", "thread/compact/start", json!({"threadId": self.thread}));
    }

    pub fn interrupt(&mut self, out: &mut Out) {
        self.interrupting = true;
        match &self.current {
            Some(turn) => request(out, "interrupt", "turn/interrupt", json!({"threadId": self.thread, "turnId": turn})),
            // It takes the turn's id, which is about to come.
            None if self.is_expected() => {}
            None => self.end(out),
        }
    }

    pub fn accepted(&mut self, exchange: &Exchange, prompt: &str, turn: &str, out: &mut Out) {
        self.set_stage(prompt, Stage::Accepted(turn.into()));
        if self.previous.as_deref() == Some(turn) {
            self.send_dropped(exchange, turn, out);
        }
    }

    /// The turn under way is of a kind that takes no message.
    pub fn put_off(&mut self, exchange: &Exchange, prompt: &str, out: &mut Out) {
        self.set_stage(prompt, Stage::Held);
        if self.current.is_none() && self.compaction.is_none() {
            self.send_held(exchange, out);
        }
    }

    /// A user's message has been written to the session's file.
    pub fn recorded(&mut self, item: &Value, out: &mut Out) {
        let is_it = |waiting: &Waiting| match item["clientId"].as_str() {
            Some(id) => id == client_id(waiting.prompt),
            None => list(&item["content"]).iter().any(|part| text(&part["text"]) == waiting.text),
        };
        if let Some(at) = self.waiting.iter().position(is_it) {
            out.report(Happening::Taken(self.waiting.remove(at).prompt));
            self.unanswered = self.opened;
        }
        self.opened = true;
    }

    pub fn answered(&mut self) {
        self.unanswered = false;
    }

    pub fn began(&mut self, turn: &str, out: &mut Out) {
        if let Some(prompt) = self.compaction {
            out.report(Happening::Taken(prompt));
        } else if !self.is_expected() {
            out.report(Happening::TurnBegan);
        }
        (self.current, self.opened, self.unanswered, self.reminding) = (Some(turn.into()), false, false, false);
        if self.interrupting {
            self.interrupt(out);
        }
    }

    pub fn completed(&mut self, exchange: &Exchange, turn: &str, out: &mut Out) {
        (self.current, self.previous, self.compaction) = (None, Some(turn.into()), None);
        if self.failed {
            return;
        }
        if self.interrupting {
            return self.end(out);
        }
        // A message that comes after the turn's last look at its queue is saved, but never shown to the model.
        if self.unanswered && self.waiting.is_empty() {
            self.reminding = true;
            return request(out, "remind", "turn/start", start(exchange, &self.thread, REMINDER));
        }
        self.end(out);
        self.send_dropped(exchange, turn, out);
    }

    pub fn failed(&mut self, failure: Failure, out: &mut Out) {
        if !std::mem::replace(&mut self.failed, true) {
            out.report(Happening::TurnEnded(Err(failure)));
        }
    }

    fn end(&mut self, out: &mut Out) {
        // What an interrupted turn had not taken goes to the next process.
        if std::mem::take(&mut self.interrupting) {
            self.waiting.clear();
        }
        out.report(Happening::TurnEnded(Ok(())));
    }

    /// Whether abide has asked for a turn.
    fn is_expected(&self) -> bool {
        self.reminding || self.compaction.is_some() || !self.waiting.is_empty()
    }

    fn set_stage(&mut self, prompt: &str, stage: Stage) {
        if let Some(waiting) = self.waiting.iter_mut().find(|waiting| waiting.prompt.to_string() == prompt) {
            waiting.stage = stage;
        }
    }

    fn send_dropped(&mut self, exchange: &Exchange, turn: &str, out: &mut Out) {
        let dropped = Stage::Accepted(turn.into());
        for waiting in self.waiting.iter_mut().filter(|waiting| waiting.stage == dropped) {
            (waiting.stage, waiting.drops) = (Stage::Held, waiting.drops.saturating_add(1));
        }
        if self.waiting.iter().any(|waiting| waiting.drops > MAX_DROPS) {
            let message = "Codex ended its turn without taking the message. Check whether one of its hooks blocks it.";
            return self.failed(Failure::new(FailureKind::Rejected, message), out);
        }
        self.send_held(exchange, out);
    }

    fn send_held(&mut self, exchange: &Exchange, out: &mut Out) {
        for waiting in self.waiting.iter_mut().filter(|waiting| waiting.stage == Stage::Held) {
            waiting.stage = Stage::Sent;
            let mut params = start(exchange, &self.thread, &waiting.text);
            params["clientUserMessageId"] = client_id(waiting.prompt).into();
            request(out, &format!("prompt:{}", waiting.prompt), "turn/start", params);
        }
    }
}

fn start(exchange: &Exchange, thread: &str, text: &str) -> Value {
    let mut params = json!({"threadId": thread, "input": [{"type": "text", "text": text}]});
    if exchange.text_only {
        // With no environment it has no tool that touches a file, whichever tools its model has.
        params["environments"] = json!([]);
    }
    params
}

fn client_id(prompt: PromptId) -> String {
    format!("abide-{prompt}")
}

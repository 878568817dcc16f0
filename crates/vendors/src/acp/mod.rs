//! Any program that speaks version 1 of the Agent Client Protocol.
//!
//! One request is open at a time. Agents differ on what a second prompt does to a turn, so it is held until the reply.

mod calls;
mod failures;
mod opening;
mod questions;
#[cfg(test)]
mod tests;
mod updates;

use std::collections::BTreeMap;

use abide_core::{Failure, FailureKind, Happening, Instruction, PromptId};
use abide_engine::ports::Exchange;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::calls::Call;
use self::questions::Question;
use self::updates::{Draft, Subagent};
use crate::driver::{Facts, Launch, Setting};
use crate::json::{METHOD_NOT_FOUND, text};
use crate::lines::{Out, Protocol};

/// The protocol cannot take an agent's tools away, so it is told, and its requests are refused.
const TEXT_ONLY: &str = "Answer in text alone, and use no tool.";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Acp {
    /// The id of the last request.
    sent: u64,
    open: Option<Request>,
    session: String,
    /// Requests that set the session up, as method and parameters.
    choices: Vec<(String, Value)>,
    ready: bool,
    /// The agent's own words on how to log in.
    log_in: String,
    /// Whether the session has the agent's `instructions`.
    instructed: bool,
    held: Vec<Held>,
    /// The prompts in the open request, until the agent shows that it works on them.
    untaken: Vec<PromptId>,
    interrupted: bool,
    /// By the JSON of the request's id.
    questions: BTreeMap<String, Question>,
    calls: BTreeMap<String, Call>,
    /// By session, as are the subagents.
    drafts: BTreeMap<String, Draft>,
    subagents: BTreeMap<String, Subagent>,
    /// The session's total as last reported, in dollars.
    cost: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    Initialize,
    New,
    Resume,
    Choice,
    Prompt,
    Compact,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Held {
    /// None for the reason of a refusal, which an answer to a permission request has no room for.
    prompt: Option<PromptId>,
    text: String,
}

impl Protocol for Acp {
    const FACTS: &'static Facts = &Facts {
        command: &[],
        tested: "protocol version 1",
        install: "the installer of the program in the agent's `command`",
        log_in: "the program's own command for logging in",
        variables: &[],
        reports_cost: false,
        leaves_at_end_of_input: true,
    };

    fn launch(_: &Exchange, _: &Setting) -> Result<Launch, String> {
        Ok(Launch::default())
    }

    fn open(&mut self, exchange: &Exchange, earlier: Option<Self>, out: &mut Out) {
        if let Some(session) = &exchange.session {
            self.session.clone_from(session);
            if let Some(earlier) = earlier.filter(|earlier| earlier.session == *session) {
                (self.cost, self.instructed) = (earlier.cost, earlier.instructed);
            }
        }
        self.initialize(out);
    }

    fn tell(&mut self, exchange: &Exchange, instruction: Instruction, out: &mut Out) {
        match instruction {
            Instruction::Prompt { prompt, text } => {
                self.held.push(Held { prompt: Some(prompt), text });
                self.release(exchange, out);
            }
            Instruction::Compact { prompt, hint } => {
                self.untaken.push(prompt);
                self.prompt(Request::Compact, format!("/compact {hint}").trim_end(), out);
            }
            Instruction::Permit { request, refusal } => self.permit(exchange, &request, refusal, out),
            Instruction::Interrupt => self.interrupt(out),
        }
        self.carry_drafts(out);
    }

    fn hear(&mut self, exchange: &Exchange, message: Value, out: &mut Out) {
        let before = (out.messages.len(), out.happenings.len());
        let params = &message["params"];
        match (message["method"].as_str(), message.get("id")) {
            (Some("session/request_permission"), Some(id)) => self.asked(exchange, id, params, out),
            (Some(method), Some(id)) => {
                let error = json!({"code": METHOD_NOT_FOUND, "message": format!("Method not found: {method}")});
                out.send(json!({"jsonrpc": "2.0", "id": id, "error": error}));
            }
            (Some("session/update"), None) => self.updated(text(&params["sessionId"]), &params["update"], out),
            (None, Some(id)) if *id == self.sent => self.replied(exchange, &message, out),
            _ => {}
        }
        if before != (out.messages.len(), out.happenings.len()) {
            self.carry_drafts(out);
        }
    }
}

impl Acp {
    fn request(&mut self, request: Request, method: &str, params: Value, out: &mut Out) {
        self.sent += 1;
        self.open = Some(request);
        out.send(json!({"jsonrpc": "2.0", "id": self.sent, "method": method, "params": params}));
    }

    fn replied(&mut self, exchange: &Exchange, message: &Value, out: &mut Out) {
        let reply = match (message.get("result"), &message["error"]) {
            (None, Value::Null) => return,
            (Some(result), Value::Null) => Ok(result),
            (_, error) => Err(error),
        };
        let Some(request) = self.open.take() else { return };
        match (request, reply) {
            (Request::Initialize, Ok(result)) => self.initialized(exchange, result, out),
            (Request::New | Request::Resume, Ok(result)) => self.opened(exchange, result, out),
            (Request::Choice, Ok(_)) => self.choose(out),
            (Request::Prompt | Request::Compact, Ok(result)) => self.stopped(exchange, request, result, out),
            (Request::Prompt | Request::Compact, Err(error)) => {
                self.close_turn(out);
                out.report(Happening::TurnEnded(Err(failures::of(error, &self.log_in))));
            }
            (Request::Initialize | Request::New | Request::Resume | Request::Choice, Err(error)) => {
                out.report(failures::at_opening(request, error, &self.log_in));
            }
        }
    }

    /// Sends what is held as one prompt, unless a turn is under way.
    fn release(&mut self, exchange: &Exchange, out: &mut Out) {
        if self.open.is_some() {
            return;
        }
        let held = std::mem::take(&mut self.held);
        self.untaken = held.iter().filter_map(|held| held.prompt).collect();
        let instructions = (!self.instructed && !exchange.system.is_empty()).then_some(exchange.system.as_str());
        let messages = held.iter().map(|held| held.text.as_str());
        let parts: Vec<_> =
            instructions.into_iter().chain(messages).chain(exchange.text_only.then_some(TEXT_ONLY)).collect();
        self.prompt(Request::Prompt, &parts.join("\n\n"), out);
    }

    fn prompt(&mut self, request: Request, text: &str, out: &mut Out) {
        self.finish_draft(&self.session.clone(), out);
        self.interrupted = false;
        let params = json!({"sessionId": self.session, "prompt": [{"type": "text", "text": text}]});
        self.request(request, "session/prompt", params, out);
    }

    /// The protocol has no receipt for a prompt. The first sign of work on it stands in for one.
    fn works(&mut self, out: &mut Out) {
        self.instructed |= self.open == Some(Request::Prompt);
        out.happenings.extend(self.untaken.drain(..).map(Happening::Taken));
    }

    fn stopped(&mut self, exchange: &Exchange, request: Request, result: &Value, out: &mut Out) {
        let reason = text(&result["stopReason"]);
        // An agent may call a cancelled turn `end_turn`, and one that it never began has left no trace.
        if !self.interrupted && reason != "cancelled" {
            self.instructed |= request == Request::Prompt;
            self.works(out);
        }
        self.close_turn(out);
        self.count_tokens(&result["usage"], out);
        let refused = self.held.iter().any(|held| held.prompt.is_none());
        let failure = failures::of_stop(reason).filter(|_| !(self.interrupted || refused && reason == "cancelled"));
        match failure {
            Some(failure) => out.report(Happening::TurnEnded(Err(failure))),
            None if self.held.is_empty() => out.report(Happening::TurnEnded(Ok(()))),
            None => self.release(exchange, out),
        }
    }

    fn interrupt(&mut self, out: &mut Out) {
        self.held.clear();
        self.interrupted = true;
        out.send(json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": self.session}}));
        self.cancel_questions(out);
        if self.open.is_none() {
            out.report(Happening::TurnEnded(Ok(())));
        }
    }
}

fn wrong_setting(message: impl Into<String>, out: &mut Out) {
    out.report(Happening::TurnEnded(Err(Failure::new(FailureKind::Setting, message))));
}

fn clip(text: &str, max_bytes: usize) -> String {
    let kept = &text[..text.floor_char_boundary(max_bytes)];
    if kept.len() < text.len() { format!("{kept}…") } else { kept.to_owned() }
}

//! Any program that speaks version 1 of the Agent Client Protocol.
//!
//! One request is open at a time. Agents differ on what a second prompt does to a turn, so it is held until the reply.

mod calls;
mod failures;
mod opening;
#[cfg(test)]
mod tests;
mod updates;

use std::collections::BTreeMap;

use abide_core::{Failure, FailureKind, Happening, Instruction, PromptId};
use abide_engine::ports::Exchange;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::calls::Call;
use self::updates::{Draft, Subagent};
use crate::driver::{Facts, Launch, Setting};
use crate::lines::{Out, Protocol};

const METHOD_NOT_FOUND: i64 = -32601;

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

/// A permission request, with the ids of its options that hold for this call alone.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Question {
    id: Value,
    title: String,
    allow: Option<String>,
    reject: Option<String>,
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
        for question in std::mem::take(&mut self.questions).into_values() {
            answer(&question.id, None, out);
        }
        if self.open.is_none() {
            out.report(Happening::TurnEnded(Ok(())));
        }
    }

    fn asked(&mut self, exchange: &Exchange, id: &Value, params: &Value, out: &mut Out) {
        let option = |kind: &str| {
            let option = items(&params["options"]).iter().find(|option| option["kind"] == kind)?;
            option["optionId"].as_str().map(str::to_owned)
        };
        if !self.ready || self.interrupted {
            return answer(id, None, out);
        }
        let session = text(&params["sessionId"]);
        if session == self.session {
            self.works(out);
        }
        if exchange.text_only {
            return answer(id, option("reject_once"), out);
        }
        self.finish_draft(session, out);
        let (key, subagent) = self.place_call(session, &params["toolCall"]);
        let call = self.calls.entry(key.clone()).or_insert_with(|| Call::new(subagent));
        call.add_question(&params["toolCall"]);
        let question = Question {
            id: id.clone(),
            title: call.title().to_owned(),
            allow: option("allow_once"),
            reject: option("reject_once"),
        };
        out.report(Happening::Asked { request: id.to_string(), call: call.report(&key) });
        self.questions.insert(id.to_string(), question);
    }

    fn permit(&mut self, exchange: &Exchange, request: &str, refusal: Option<String>, out: &mut Out) {
        let Some(Question { id, title, allow, reject }) = self.questions.remove(request) else { return };
        let reason = match (refusal, allow) {
            (None, Some(allow)) => return answer(&id, Some(allow), out),
            (None, None) => {
                let reason = "The program offers no way to allow it just once, and abide gives no standing permission.";
                out.report(Happening::Warned(format!("`{title}` was refused. {reason}")));
                reason.to_owned()
            }
            (Some(reason), _) => reason,
        };
        answer(&id, reject, out);
        // Some agents end the turn at a refusal, so this is also what makes them go on.
        let text = format!("The call `{title}` was refused: {reason}\nGo on with that in mind, and answer in full.");
        self.held.push(Held { prompt: None, text });
        if self.open.is_none() {
            out.report(Happening::TurnBegan);
            self.release(exchange, out);
        }
    }
}

/// Answers a permission request. With no option, the request counts as cancelled.
fn answer(id: &Value, option: Option<String>, out: &mut Out) {
    let outcome = match option {
        Some(option) => json!({"outcome": "selected", "optionId": option}),
        None => json!({"outcome": "cancelled"}),
    };
    out.send(json!({"jsonrpc": "2.0", "id": id, "result": {"outcome": outcome}}));
}

fn wrong_setting(message: impl Into<String>, out: &mut Out) {
    out.report(Happening::TurnEnded(Err(Failure::new(FailureKind::Setting, message))));
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn clip(text: &str, max_bytes: usize) -> String {
    let kept = &text[..text.floor_char_boundary(max_bytes)];
    if kept.len() < text.len() { format!("{kept}…") } else { kept.to_owned() }
}

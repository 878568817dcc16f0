//! Claude Code's stream-json protocol.
//!
//! A turn ends when the program says that it is idle. A `result` is no sign of that: one comes at a resume without any
//! prompt, and one comes while subagents work on, whose reports the program then answers unasked.

mod calls;
mod failures;
mod launch;
mod shells;
mod spending;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use abide_core::{Failure, FailureKind, Happening, Instruction, Kind, PromptId};
use abide_engine::ports::Exchange;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::calls::Calls;
use self::failures::Signs;
use self::shells::Shells;
use self::spending::Spending;
use crate::driver::{Facts, Launch, Setting};
use crate::json::{list, text};
use crate::lines::{Out, Protocol};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Claude {
    ready: bool,
    turn: Turn,
    /// Whether it reports its state. If not, a `result` has to end the turn.
    tells_idle: bool,
    /// Those not yet taken, in order.
    prompts: Vec<Prompt>,
    /// The live ones, each with the call that began it.
    subagents: BTreeMap<String, String>,
    calls: Calls,
    shells: Shells,
    signs: Signs,
    spending: Spending,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Turn {
    #[default]
    Idle,
    Working,
    Interrupted,
    /// It failed or was interrupted, and the process is about to be ended.
    Last,
}

#[derive(Serialize, Deserialize)]
struct Prompt {
    id: PromptId,
    uuid: String,
    #[serde(default)]
    compacts: bool,
    /// It has left the program's queue, but may not be saved yet.
    #[serde(default)]
    started: bool,
}

impl Protocol for Claude {
    const FACTS: &'static Facts = &launch::FACTS;

    fn launch(exchange: &Exchange, setting: &Setting) -> Result<Launch, String> {
        Ok(launch::launch(exchange, setting))
    }

    fn open(&mut self, exchange: &Exchange, earlier: Option<Self>, out: &mut Out) {
        if let Some(earlier) = earlier.filter(|_| exchange.session.is_some()) {
            self.spending = Spending::after(&earlier.spending, earlier.turn != Turn::Working);
        }
        out.send(request("initialize", json!({"subtype": "initialize", "hooks": Calls::hooks()})));
    }

    fn tell(&mut self, exchange: &Exchange, instruction: Instruction, out: &mut Out) {
        match instruction {
            Instruction::Prompt { prompt, text } => {
                let mut message = self.prompt(exchange, prompt, &text, false);
                // It would run `/clear` as a command, and read `@path` without asking. The flag also keeps its list of
                // skills from the model, so it is set only where needed.
                if text.trim_start().starts_with('/') || text.contains('@') {
                    message["client_composed"] = true.into();
                }
                out.send(message);
            }
            Instruction::Compact { prompt, hint } => {
                out.send(self.prompt(exchange, prompt, format!("/compact {hint}").trim_end(), true));
            }
            Instruction::Permit { request, refusal } => self.calls.permit(&request, refusal, out),
            Instruction::Interrupt => {
                self.turn = Turn::Interrupted;
                out.send(request("interrupt", json!({"subtype": "interrupt", "cancel_queued": true})));
            }
        }
    }

    fn hear(&mut self, exchange: &Exchange, message: Value, out: &mut Out) {
        match text(&message["type"]) {
            "control_request" => self.calls.requested(exchange, text(&message["request_id"]), &message["request"], out),
            // abide's own responses are echoed too, under the program's ids.
            "control_response" if message["response"]["request_id"] == "initialize" => {
                self.initialized(exchange, &message["response"], out);
            }
            "command_lifecycle" => self.lifecycle(&message, out),
            "system" => self.system(exchange, &message, out),
            "assistant" => self.assistant(&message, out),
            "user" => self.user(&message, out),
            "rate_limit_event" => self.signs.limit(&message["rate_limit_info"]),
            "result" => self.result(exchange, &message, out),
            _ => {}
        }
    }
}

impl Claude {
    fn prompt(&mut self, exchange: &Exchange, id: PromptId, text: &str, compacts: bool) -> Value {
        let uuid = launch::uuid(exchange, &id.to_string());
        let message = json!({"type": "user", "uuid": uuid, "message": {"role": "user", "content": text}});
        self.prompts.push(Prompt { id, uuid, compacts, started: false });
        self.turn = Turn::Working;
        message
    }

    fn start(&mut self, uuid: &str) {
        self.prompts.iter_mut().for_each(|prompt| prompt.started |= prompt.uuid == uuid);
    }

    fn take(&mut self, out: &mut Out, is_saved: impl Fn(&Prompt) -> bool) {
        for prompt in self.prompts.extract_if(.., |prompt| is_saved(prompt)) {
            out.report(Happening::Taken(prompt.id));
        }
    }

    fn initialized(&mut self, exchange: &Exchange, response: &Value, out: &mut Out) {
        if response["subtype"] == "success" {
            self.ready = true;
            return out.report(Happening::Ready { session: launch::session(exchange) });
        }
        let (error, tested) = (text(&response["error"]), Self::FACTS.tested);
        let message = format!("Claude Code refused to start: {error}. abide is tested with version {tested}.");
        self.fail(Failure::new(FailureKind::Setting, message), out);
    }

    fn lifecycle(&mut self, message: &Value, out: &mut Out) {
        let uuid = text(&message["command_uuid"]);
        match text(&message["state"]) {
            "queued" => {}
            "started" => {
                self.start(uuid);
                // A compaction that was cut is not asked for again.
                self.take(out, |prompt| prompt.started && prompt.compacts);
            }
            "completed" => self.take(out, |prompt| prompt.uuid == uuid),
            state if self.turn == Turn::Working && self.prompts.iter().any(|prompt| prompt.uuid == uuid) => {
                self.fail(
                    Failure::new(FailureKind::Transient, format!("Claude Code dropped a message ({state}).")),
                    out,
                );
            }
            _ => {}
        }
    }

    fn system(&mut self, exchange: &Exchange, message: &Value, out: &mut Out) {
        match text(&message["subtype"]) {
            // A prompt that begins a turn is saved by now. One that joins a turn is taken with the model's next reply.
            "init" => self.take(out, |prompt| prompt.started),
            "session_state_changed" => {
                self.tells_idle = true;
                if message["state"] == "idle" {
                    self.idle(exchange, out);
                }
            }
            "task_started" if message["task_type"] == "local_bash" => self.shells.started(message),
            "task_started"
                if matches!(text(&message["task_type"]), "local_agent" | "local_workflow")
                    && message["ambient"] != true =>
            {
                let subagent = text(&message["task_id"]).to_owned();
                self.subagents.insert(subagent.clone(), text(&message["tool_use_id"]).into());
                let task = message["prompt"].as_str().unwrap_or(text(&message["description"])).into();
                out.report(Happening::SubagentBegan { subagent, task });
            }
            "task_notification" => self.task_ended(message, out),
            "compact_boundary" => out.report(Happening::Compacted),
            "api_retry" => match failures::retry(message) {
                Ok(warning) => out.report(Happening::Warned(warning)),
                Err(failure) => self.fail(failure, out),
            },
            "model_fallback" => out.report(Happening::Warned(text(&message["content"]).into())),
            "informational" if message["level"] == "warning" => {
                out.report(Happening::Warned(text(&message["content"]).into()));
            }
            _ => {}
        }
    }

    fn task_ended(&mut self, message: &Value, out: &mut Out) {
        let (subagent, failed) = (text(&message["task_id"]), message["status"] != "completed");
        self.spending.forget(subagent);
        let was_cut = failed && self.is_ending();
        out.happenings.extend(self.shells.ended(message).filter(|_| !was_cut));
        // One that abide stopped has not failed: it is left for the core to count as stopped.
        if self.subagents.remove(subagent).is_some() && !was_cut {
            let report = text(&message["summary"]).into();
            out.report(Happening::SubagentEnded { subagent: subagent.into(), failed, report });
        }
    }

    fn assistant(&mut self, message: &Value, out: &mut Out) {
        let (reply, subagent) = (&message["message"], self.subagent(message));
        if subagent.is_none() {
            self.signs.error = text(&message["error"]).into();
        }
        // The program's own words, such as an error's, come as if from the model.
        if reply["model"] == "<synthetic>" {
            if message["local_command_outcome"]["kind"] == "failed" {
                out.report(Happening::Warned(text(&reply["content"][0]["text"]).into()));
            }
            return;
        }
        if subagent.is_none() {
            self.take(out, |prompt| prompt.started);
            if self.turn == Turn::Idle {
                self.turn = Turn::Working;
                out.report(Happening::TurnBegan);
            }
        }
        for block in list(&reply["content"]) {
            match text(&block["type"]) {
                "text" if !text(&block["text"]).trim().is_empty() => {
                    out.report(Happening::Said { text: text(&block["text"]).into(), subagent: subagent.clone() });
                }
                "tool_use" => self.calls.made(block),
                _ => {}
            }
        }
        out.happenings.extend(self.spending.reply(&subagent.unwrap_or_default(), reply).map(Happening::Spent));
    }

    fn user(&mut self, message: &Value, out: &mut Out) {
        self.start(text(&message["uuid"]));
        for block in list(&message["message"]["content"]).iter().filter(|block| block["type"] == "tool_result") {
            // It says of an interrupted call that it was rejected and did nothing, however far it had got.
            let was_cut = self.is_ending() && block["is_error"] == true;
            if !was_cut && !self.shells.outlives(block, message) {
                self.calls.returned(block, self.subagent(message), out);
            }
        }
    }

    fn result(&mut self, exchange: &Exchange, result: &Value, out: &mut Out) {
        // The subtype is `success` after most errors.
        let failed = result["is_error"] == true;
        if failed && !self.ready && exchange.session.is_some() {
            // An unreadable session has no reason of its own.
            if matches!(result["startup_failure_reason"].as_str(), None | Some("resume_target_not_found")) {
                self.turn = Turn::Last;
                return out.report(Happening::NoSession { cause: failures::words(result) });
            }
        }
        self.take(out, |prompt| prompt.started);
        out.happenings.extend(self.spending.result(result).map(Happening::Spent));
        if failed && self.turn != Turn::Interrupted {
            self.fail(self.signs.failure(result), out);
        } else if !self.tells_idle {
            self.idle(exchange, out);
        }
    }

    fn idle(&mut self, exchange: &Exchange, out: &mut Out) {
        self.turn = match self.turn {
            // The end of a task would kill the command that the model is waiting to hear of.
            Turn::Working if exchange.spec.kind == Kind::Task && self.shells.owe_a_notification() => return,
            Turn::Working if self.prompts.is_empty() => Turn::Idle,
            Turn::Interrupted => Turn::Last,
            // A prompt that is on its way will begin another turn.
            Turn::Working | Turn::Idle | Turn::Last => return,
        };
        out.report(Happening::TurnEnded(Ok(())));
    }

    fn fail(&mut self, failure: Failure, out: &mut Out) {
        match std::mem::replace(&mut self.turn, Turn::Last) {
            Turn::Last => return,
            Turn::Idle if self.ready => out.report(Happening::TurnBegan),
            Turn::Idle | Turn::Working | Turn::Interrupted => {}
        }
        out.report(Happening::TurnEnded(Err(failure)));
    }

    fn is_ending(&self) -> bool {
        matches!(self.turn, Turn::Interrupted | Turn::Last)
    }

    fn subagent(&self, message: &Value) -> Option<String> {
        let call = message["parent_tool_use_id"].as_str()?;
        let begun = self.subagents.iter().find(|(_, begun_by)| *begun_by == call).map(|(id, _)| id.as_str());
        Some(message["agent_id"].as_str().or(begun).unwrap_or(call).into())
    }
}

fn request(id: &str, request: Value) -> Value {
    json!({"type": "control_request", "request_id": id, "request": request})
}

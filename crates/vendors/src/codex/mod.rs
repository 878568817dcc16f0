//! Drives `codex app-server`, which speaks JSON-RPC. A session is one of its threads, and each subagent is another.

mod approvals;
mod failure;
mod items;
mod options;
mod subagents;
#[cfg(test)]
mod tests;
mod turns;

use std::collections::BTreeMap;
use std::path::PathBuf;

use abide_core::{Failure, FailureKind, Happening, Instruction, Usage};
use abide_engine::ports::Exchange;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::approvals::Approvals;
use self::subagents::Subagents;
use self::turns::Turns;
use crate::driver::{Facts, Launch, Setting};
use crate::json::text;
use crate::lines::{Out, Protocol};

/// Streams of fragments, and copies of the whole diff, which would only swell the keeper's file.
const UNWANTED: &[&str] = &[
    "item/agentMessage/delta",
    "item/commandExecution/outputDelta",
    "item/fileChange/outputDelta",
    "item/plan/delta",
    "item/reasoning/summaryPartAdded",
    "item/reasoning/summaryTextDelta",
    "item/reasoning/textDelta",
    "turn/diff/updated",
];

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Codex {
    turns: Turns,
    subagents: Subagents,
    approvals: Approvals,
    /// Each thread's tokens so far: input, output, cache reads and cache writes.
    totals: BTreeMap<String, [u64; 4]>,
    /// When the usage windows that are full will all have begun again, in seconds since the epoch.
    resets_at: Option<i64>,
    warned_of_rules: bool,
}

impl Protocol for Codex {
    const FACTS: &'static Facts = &Facts {
        command: &["codex"],
        tested: "0.177.3",
        install: "npm install -g @openai/codex",
        log_in: "codex login",
        variables: &["CODEX_HOME", "CODEX_SQLITE_HOME", "CODEX_CA_CERTIFICATE", "CODEX_ACCESS_TOKEN", "OPENAI_*"],
        reports_cost: false,
        leaves_at_end_of_input: true,
    };

    fn launch(_: &Exchange, setting: &Setting) -> Result<Launch, String> {
        let folder = |name| setting.variable(name).map(PathBuf::from);
        let home = folder("CODEX_HOME").unwrap_or_else(|| setting.user_home.join(".codex"));
        let folders = [home].into_iter().chain(folder("CODEX_SQLITE_HOME")).collect();
        Ok(Launch { arguments: vec!["app-server".into()], folders, ..Launch::default() })
    }

    fn open(&mut self, _: &Exchange, _: Option<Self>, out: &mut Out) {
        let client = json!({"name": "abide", "version": env!("CARGO_PKG_VERSION")});
        let capabilities = json!({"experimentalApi": true, "optOutNotificationMethods": UNWANTED});
        request(out, "initialize", "initialize", json!({"clientInfo": client, "capabilities": capabilities}));
    }

    fn tell(&mut self, exchange: &Exchange, instruction: Instruction, out: &mut Out) {
        match instruction {
            Instruction::Prompt { prompt, text } => self.turns.prompt(exchange, prompt, text, out),
            Instruction::Compact { prompt, hint } => self.turns.compact(prompt, &hint, out),
            Instruction::Permit { request, refusal } => self.approvals.permit(&request, refusal, out),
            Instruction::Interrupt => self.turns.interrupt(out),
        }
    }

    fn hear(&mut self, exchange: &Exchange, message: Value, out: &mut Out) {
        let params = &message["params"];
        match (message["method"].as_str(), message.get("id")) {
            (Some(method), Some(id)) => self.approvals.requested(id, method, params, self.subagent(params), out),
            (Some(method), None) => self.notified(exchange, method, params, out),
            (None, Some(id)) => self.replied(exchange, text(id), &message, out),
            (None, None) => {}
        }
    }
}

impl Codex {
    /// A request's id says what it was for, so none has to be remembered.
    fn replied(&mut self, exchange: &Exchange, id: &str, reply: &Value, out: &mut Out) {
        let (result, error) = (&reply["result"], reply["error"]["message"].as_str());
        let (purpose, subject) = id.split_once(':').unwrap_or((id, ""));
        match (purpose, error) {
            ("initialize", None) => {
                out.send(json!({"method": "initialized"}));
                request(out, "account", "account/read", json!({}));
            }
            // Without this check it would begin the turn, and retry for a long while.
            ("account", None) if result["requiresOpenaiAuth"] == true && result["account"].is_null() => {
                fail(out, FailureKind::Setting, format!("Codex is not logged in. Run `{}`.", Self::FACTS.log_in));
            }
            ("account", _) => request(out, "config", "config/read", json!({"cwd": exchange.spec.dir})),
            ("config", None) => {
                let method = if exchange.session.is_some() { "thread/resume" } else { "thread/start" };
                request(out, "thread", method, options::thread(exchange, &result["config"]));
            }
            ("thread", None) => match result["thread"]["id"].as_str() {
                Some(thread) => {
                    self.turns.thread = thread.into();
                    out.report(Happening::Ready { session: thread.into() });
                }
                None => out.report(failure::at_start("its reply named no thread")),
            },
            ("initialize" | "config" | "thread", Some(error)) => out.report(failure::at_start(error)),
            ("prompt", None) => self.turns.accepted(exchange, subject, text(&result["turn"]["id"]), out),
            ("prompt", Some(error)) if error.contains("NotSteerable") => self.turns.put_off(exchange, subject, out),
            ("prompt" | "compact" | "remind", Some(error)) => {
                fail(out, FailureKind::Rejected, format!("Codex refused to begin a turn: {error}"));
            }
            ("refusal", _) => self.approvals.decline(subject, out),
            _ => {}
        }
    }

    fn notified(&mut self, exchange: &Exchange, method: &str, params: &Value, out: &mut Out) {
        let (subagent, turn) = (self.subagent(params), &params["turn"]);
        match (method, subagent) {
            ("turn/started", None) => self.turns.began(text(&turn["id"]), out),
            ("turn/started", Some(subagent)) => self.subagents.began(subagent, out),
            ("turn/completed", None) if turn["error"].is_object() || turn["status"] == "failed" => {
                self.turns.failed(failure::of_turn(&turn["error"], self.resets_at), out);
            }
            ("turn/completed", None) => self.turns.completed(exchange, text(&turn["id"]), out),
            ("turn/completed" | "thread/closed", Some(subagent)) => {
                self.totals.remove(subagent);
                self.subagents.ended(subagent, turn, out);
            }
            ("item/started", _) => self.item_started(&params["item"], params, out),
            ("item/completed", _) => self.item_completed(&params["item"], subagent, out),
            ("thread/tokenUsage/updated", _) => self.count(params, out),
            ("account/rateLimits/updated", _) => {
                self.resets_at = failure::resets_at(&params["rateLimits"], self.resets_at);
            }
            ("serverRequest/resolved", _) => self.approvals.withdrawn(&params["requestId"], out),
            ("error", _) if params["willRetry"] == true => {
                let failure = failure::of_turn(&params["error"], None);
                // It would sleep for as long as the provider asks, without saying how long that is.
                if subagent.is_none() && failure::status(&params["error"]) == Some(429) {
                    self.turns.failed(failure, out);
                } else {
                    out.report(Happening::Warned(format!("Codex tries again after an error: {}", failure.message)));
                }
            }
            _ => {}
        }
    }

    fn item_started(&mut self, item: &Value, params: &Value, out: &mut Out) {
        let subagent = self.subagent(params);
        self.subagents.item_started(item);
        let Some(call) = items::call(item, subagent) else { return };
        if subagent.is_none() {
            self.turns.answered();
        }
        // A search has no query until it is over.
        if item["type"] == "webSearch" {
            return;
        }
        // One that is to be asked about has no process yet.
        if item["processId"].is_string() && !std::mem::replace(&mut self.warned_of_rules, true) {
            out.report(Happening::Warned(
                "Codex ran a command without asking, so abide's rules did not judge it. An allow rule in Codex's own \
                 `rules` folder does that: remove it to have abide decide."
                    .into(),
            ));
        }
        self.approvals.expect(item, text(&params["threadId"]), &call);
        out.report(Happening::Called(call));
    }

    fn item_completed(&mut self, item: &Value, subagent: Option<&str>, out: &mut Out) {
        match (text(&item["type"]), subagent) {
            ("userMessage", None) => self.turns.recorded(item, out),
            ("contextCompaction", None) => out.report(Happening::Compacted),
            ("agentMessage" | "plan", _) if !text(&item["text"]).trim().is_empty() => {
                if subagent.is_none() {
                    self.turns.answered();
                }
                out.report(Happening::Said { text: text(&item["text"]).into(), subagent: subagent.map(Into::into) });
            }
            ("collabAgentToolCall" | "subAgentActivity", _) => self.subagents.item_completed(item, out),
            (kind, _) => {
                let Some(call) = items::call(item, subagent) else { return };
                let id = call.id.clone();
                if kind == "webSearch" {
                    out.report(Happening::Called(call));
                }
                self.approvals.forget(&id);
                out.report(Happening::Returned { call: id, result: items::result(item) });
            }
        }
    }

    /// A thread's total goes on across processes. It is repeated on a resume, around a compaction and after a failure.
    fn count(&mut self, params: &Value, out: &mut Out) {
        let read = |part: &str| {
            ["inputTokens", "outputTokens", "cachedInputTokens", "cacheWriteInputTokens"]
                .map(|name| params["tokenUsage"][part][name].as_u64().unwrap_or_default())
        };
        let (thread, total) = (text(&params["threadId"]), read("total"));
        let is_current = self.turns.is_under_way(text(&params["turnId"]));
        let spent = match self.totals.insert(thread.into(), total) {
            Some(before) => std::array::from_fn(|part| total[part].saturating_sub(before[part])),
            None if is_current || self.subagents.is_live(thread) => read("last"),
            None => return,
        };
        let [input_tokens, output_tokens, cache_read_tokens, cache_write_tokens] = spent;
        let usage = Usage { input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, ..Usage::default() };
        if usage.tokens() > 0 {
            out.report(Happening::Spent(usage));
        }
    }

    /// The thread that a message is about, unless that is the session's own.
    fn subagent<'a>(&self, params: &'a Value) -> Option<&'a str> {
        params["threadId"].as_str().filter(|thread| !self.turns.thread.is_empty() && *thread != self.turns.thread)
    }
}

fn request(out: &mut Out, id: &str, method: &str, params: Value) {
    out.send(json!({"id": id, "method": method, "params": params}));
}

/// Puts words in a thread's conversation, without beginning a turn or cutting into one.
fn inject(out: &mut Out, id: &str, thread: &str, words: &str) {
    let item = json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": words}]});
    request(out, id, "thread/inject_items", json!({"threadId": thread, "items": [item]}));
}

fn fail(out: &mut Out, kind: FailureKind, message: String) {
    out.report(Happening::TurnEnded(Err(Failure::new(kind, message))));
}

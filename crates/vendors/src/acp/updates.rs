//! What the agent tells of its work: messages, calls, subagents and usage.

use abide_core::{Happening, Usage};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::calls::Call;
use super::{Acp, clip};
use crate::json::text;
use crate::lines::Out;

/// An unfinished message is journaled again with each other thing that happens meanwhile. One that is longer than this
/// is cut in two after [`MAX_CARRIES`] of them, or the journal would grow with the square of its length.
const SHORT_BYTES: usize = 2000;
const MAX_CARRIES: u32 = 32;

/// A message that never ends would fill the memory.
const MAX_MESSAGE_BYTES: usize = 1 << 20;

/// The chunks of a message so far.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Draft {
    id: Option<String>,
    text: String,
    carries: u32,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Subagent {
    /// Only one that is known to run may outlive the turn, as nothing need ever be said of the others again.
    running: bool,
    /// The start of its last message.
    report: String,
}

impl Acp {
    pub(super) fn updated(&mut self, session: &str, update: &Value, out: &mut Out) {
        let (kind, main) = (text(&update["sessionUpdate"]), session == self.session);
        if kind == "usage_update" && main {
            return self.count_cost(&update["cost"], out);
        }
        // Until then, it is the history that `session/load` replays.
        if !self.ready {
            return;
        }
        let compacts = kind == "compaction_update" && self.open == Some(super::Request::Compact);
        if main && (compacts || matches!(kind, "agent_message_chunk" | "agent_thought_chunk" | "tool_call" | "plan")) {
            self.works(out);
        }
        match kind {
            "agent_message_chunk" if main || self.subagents.contains_key(session) => self.chunk(session, update, out),
            "tool_call" => {
                self.finish_draft(session, out);
                self.call_updated(session, update, out);
            }
            "tool_call_update" => self.call_updated(session, update, out),
            "subagent_update" => self.subagent_updated(update, out),
            "compaction_update" if main && update["status"] == "completed" => out.report(Happening::Compacted),
            "compaction_update" if main && update["status"] == "failed" => {
                out.report(warning("The compaction failed", &update["error"]));
            }
            "notice" if update["severity"] != "info" => {
                out.report(warning(text(&update["title"]), &update["description"]));
            }
            _ => {}
        }
    }

    fn chunk(&mut self, session: &str, update: &Value, out: &mut Out) {
        let id = update["messageId"].as_str();
        let over = |draft: &Draft| draft.id.as_deref() != id || draft.text.len() > MAX_MESSAGE_BYTES;
        if self.drafts.get(session).is_some_and(over) {
            self.finish_draft(session, out);
        }
        let draft = self.drafts.entry(session.to_owned()).or_default();
        draft.id = id.map(str::to_owned);
        let content = &update["content"];
        draft.text.push_str(content["text"].as_str().unwrap_or(text(&content["uri"])));
    }

    pub(super) fn finish_draft(&mut self, session: &str, out: &mut Out) {
        let Some(draft) = self.drafts.remove(session).filter(|draft| !draft.text.trim().is_empty()) else { return };
        let subagent = self.subagents.get_mut(session).map(|subagent| {
            subagent.report = clip(&draft.text, SHORT_BYTES);
            session.to_owned()
        });
        out.report(Happening::Said { text: draft.text, subagent });
    }

    /// Called whenever there is something to commit, which journals the drafts too.
    pub(super) fn carry_drafts(&mut self, out: &mut Out) {
        let mut due = Vec::new();
        for (session, draft) in self.drafts.iter_mut().filter(|(_, draft)| draft.text.len() > SHORT_BYTES) {
            draft.carries += 1;
            if draft.carries > MAX_CARRIES {
                due.push(session.clone());
            }
        }
        for session in due {
            self.finish_draft(&session, out);
        }
    }

    /// A call's id, made unique among all sessions, and the subagent that makes it.
    pub(super) fn place_call(&self, session: &str, update: &Value) -> (String, Option<String>) {
        let id = text(&update["toolCallId"]);
        let key = if session == self.session { id.to_owned() } else { format!("{session}/{id}") };
        (key, self.subagents.contains_key(session).then(|| session.to_owned()))
    }

    fn call_updated(&mut self, session: &str, update: &Value, out: &mut Out) {
        let (key, subagent) = self.place_call(session, update);
        let mut call = match self.calls.remove(&key) {
            Some(call) => call,
            None if update["sessionUpdate"] == "tool_call" => Call::new(subagent),
            None => return,
        };
        call.add(update);
        let status = text(&update["status"]);
        let ended = matches!(status, "completed" | "failed");
        if !call.reported && (ended || status == "in_progress" || call.has_arguments()) {
            out.report(Happening::Called(call.report(&key)));
        }
        if ended {
            out.report(Happening::Returned { call: key, result: call.result(update) });
        } else {
            self.calls.insert(key, call);
        }
    }

    fn subagent_updated(&mut self, update: &Value, out: &mut Out) {
        let (id, state) = (text(&update["sessionId"]), &update["state"]);
        let running = matches!(text(&state["state"]), "running" | "requires_action");
        if id == self.session {
            return;
        }
        if state["state"] == "idle" && self.subagents.contains_key(id) {
            let failed = !matches!(text(&state["stopReason"]), "" | "end_turn");
            return self.end_subagent(id, failed, out);
        }
        // One that is announced as idle has not been given its work yet, or has ended before.
        if !self.subagents.contains_key(id) && (running || state.is_null() && self.open.is_some()) {
            let task = update["title"].as_str().unwrap_or(text(&update["description"])).to_owned();
            self.subagents.insert(id.to_owned(), Subagent::default());
            out.report(Happening::SubagentBegan { subagent: id.to_owned(), task });
        }
        if let Some(subagent) = self.subagents.get_mut(id).filter(|_| update.get("state").is_some()) {
            subagent.running = running;
            if !running && self.open.is_none() {
                self.end_subagent(id, true, out);
            }
        }
    }

    fn end_subagent(&mut self, id: &str, failed: bool, out: &mut Out) {
        self.finish_draft(id, out);
        self.calls.retain(|_, call| call.subagent.as_deref() != Some(id));
        if let Some(Subagent { report, .. }) = self.subagents.remove(id) {
            out.report(Happening::SubagentEnded { subagent: id.to_owned(), failed, report });
        }
    }

    pub(super) fn close_turn(&mut self, out: &mut Out) {
        let silent = self.subagents.iter().filter(|(_, subagent)| !subagent.running);
        for id in silent.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.end_subagent(&id, false, out);
        }
        self.finish_draft(&self.session.clone(), out);
        self.calls.retain(|_, call| call.subagent.is_some());
        self.untaken.clear();
    }

    fn count_cost(&mut self, cost: &Value, out: &mut Out) {
        let Some(total) = cost["amount"].as_f64().filter(|total| *total >= 0.0 && cost["currency"] == "USD") else {
            return;
        };
        let spent = match self.cost.replace(total) {
            // What a session cost before abide adopted it.
            None if !self.ready => 0.0,
            Some(before) if before <= total => total - before,
            // Some agents count from zero again in a new process.
            _ => total,
        };
        if spent > 0.0 {
            out.report(Happening::Spent(Usage { cost: Some(spent), ..Usage::default() }));
        }
    }

    /// Agents differ on whether cached and thought tokens are counted in the others. The total settles it.
    pub(super) fn count_tokens(&self, usage: &Value, out: &mut Out) {
        let count = |name: &str| usage[name].as_u64().unwrap_or_default();
        let (read, written, output) = (count("cachedReadTokens"), count("cachedWriteTokens"), count("outputTokens"));
        let input = count("inputTokens").saturating_add(read).saturating_add(written);
        let total = usage["totalTokens"].as_u64().unwrap_or(input.saturating_add(output));
        let input = input.min(total.saturating_sub(output));
        if total > 0 {
            out.report(Happening::Spent(Usage {
                input_tokens: input,
                output_tokens: total - input,
                cache_read_tokens: read,
                cache_write_tokens: written,
                // An agent that reports its cost must not be charged the settings' prices as well.
                cost: self.cost.map(|_| 0.0),
                estimated: false,
            }));
        }
    }
}

fn warning<R>(title: &str, detail: &Value) -> Happening<R> {
    let words = detail.as_str().map_or_else(|| title.to_owned(), |detail| format!("{title}: {detail}"));
    Happening::Warned(clip(&words, SHORT_BYTES))
}

//! A subagent is live for one turn of its thread. Codex begins no turn to hear of its end.

use std::collections::{BTreeSet, VecDeque};

use abide_core::Happening;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::{list, text};
use crate::lines::Out;

/// Keeps the state small. An ended one matters only until the call that spawned it has returned.
const MAX_ENDED: usize = 8;

/// Keeps a long task out of each journaled step.
const MAX_TASK_CHARS: usize = 500;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Subagents {
    live: BTreeSet<String>,
    ended: VecDeque<String>,
    /// From the call under way, as a thread's turn can begin before that call names the thread.
    next_task: Option<String>,
}

impl Subagents {
    pub fn is_live(&self, thread: &str) -> bool {
        self.live.contains(thread)
    }

    pub fn item_started(&mut self, item: &Value) {
        if let Some(task) = item["prompt"].as_str().filter(|_| item["type"] == "collabAgentToolCall") {
            self.next_task = Some(task.chars().take(MAX_TASK_CHARS).collect());
        }
    }

    /// It is live from its spawning, so that the parent's turn cannot end before it is known.
    pub fn item_completed(&mut self, item: &Value, out: &mut Out) {
        if item["kind"] == "started" {
            // Here the task itself is encrypted, and only the name that the model gave it can be shown.
            self.spawned(text(&item["agentThreadId"]), text(&item["agentPath"]), out);
        } else if item["tool"] == "spawnAgent" && item["status"] == "completed" {
            for thread in list(&item["receiverThreadIds"]) {
                self.spawned(text(thread), text(&item["prompt"]), out);
            }
        }
        if item["tool"] == "spawnAgent" {
            self.next_task = None;
        }
        for (thread, state) in item["agentsStates"].as_object().into_iter().flatten() {
            if item["tool"] == "closeAgent" || matches!(text(&state["status"]), "shutdown" | "notFound") {
                self.ended(thread, &Value::Null, out);
            }
        }
    }

    pub fn began(&mut self, thread: &str, out: &mut Out) {
        if self.live.insert(thread.into()) {
            let task = self.next_task.take().unwrap_or_else(|| "A task that Codex did not report".into());
            out.report(Happening::SubagentBegan { subagent: thread.into(), task });
        }
    }

    /// `turn` is null if the thread was closed without one.
    pub fn ended(&mut self, thread: &str, turn: &Value, out: &mut Out) {
        if !self.live.remove(thread) {
            return;
        }
        self.ended.push_front(thread.into());
        self.ended.truncate(MAX_ENDED);
        let failed = turn["status"] != "completed";
        let report = if failed {
            turn["error"]["message"].as_str().unwrap_or("It was stopped before it finished.")
        } else {
            list(&turn["items"]).iter().rfind(|item| item["type"] == "agentMessage").map_or("", |it| text(&it["text"]))
        };
        out.report(Happening::SubagentEnded { subagent: thread.into(), failed, report: report.into() });
    }

    fn spawned(&mut self, thread: &str, task: &str, out: &mut Out) {
        if !self.ended.iter().any(|ended| ended == thread) && self.live.insert(thread.into()) {
            out.report(Happening::SubagentBegan { subagent: thread.into(), task: task.into() });
        }
    }
}

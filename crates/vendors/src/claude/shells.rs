//! Commands in the background. Their calls return at once, and stay open for abide until the commands end.

use std::collections::BTreeMap;

use abide_core::Happening;
use abide_engine::ports::Output;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::text;

/// The live ones, by task. A slow command in the foreground is a task too.
#[derive(Default, Serialize, Deserialize)]
pub struct Shells(BTreeMap<String, Shell>);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Shell {
    call: String,
    /// It began in the background.
    sent_back: bool,
    /// Its call has returned, and that was not reported.
    withheld: bool,
    /// The main agent meant to wait for it, and was promised a notification instead.
    promised: bool,
}

impl Shells {
    pub fn started(&mut self, task: &Value) {
        let (call, sent_back) = (text(&task["tool_use_id"]).into(), task["is_backgrounded"] == true);
        self.0.insert(text(&task["task_id"]).into(), Shell { call, sent_back, ..Shell::default() });
    }

    /// Whether the command goes on after this result, which is a block of `message`.
    pub fn outlives(&mut self, result: &Value, message: &Value) -> bool {
        let Some((task, shell)) = self.0.iter_mut().find(|(_, shell)| result["tool_use_id"] == shell.call) else {
            return false;
        };
        let details = &message["tool_use_result"];
        shell.withheld = result["is_error"] != true && (shell.sent_back || details["backgroundTaskId"] == *task);
        shell.promised =
            shell.withheld && details["timedOutAfterMs"].is_number() && message["parent_tool_use_id"].is_null();
        let withheld = shell.withheld;
        self.0.retain(|_, shell| withheld || result["tool_use_id"] != shell.call);
        withheld
    }

    pub fn ended(&mut self, notification: &Value) -> Option<Happening<Output>> {
        let shell = self.0.remove(text(&notification["task_id"])).filter(|shell| shell.withheld)?;
        let result =
            Output { failed: notification["status"] != "completed", ..Output::ok(text(&notification["summary"])) };
        Some(Happening::Returned { call: shell.call, result })
    }

    pub fn owe_a_notification(&self) -> bool {
        self.0.values().any(|shell| shell.promised)
    }
}

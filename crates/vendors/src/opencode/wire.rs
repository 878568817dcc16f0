//! The parts of the server's replies that abide reads.

use abide_core::Usage;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A message's time of creation in milliseconds, and its id. opencode orders messages so.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stamp(pub i64, pub String);

#[derive(Clone, Debug, Deserialize)]
pub struct Message {
    pub info: Info,
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Info {
    pub id: String,
    role: String,
    pub time: Time,
    /// The user's message that a reply answers.
    #[serde(rename = "parentID")]
    pub parent: String,
    /// True on the reply that a compaction writes. A user's message has an object here.
    summary: Value,
    pub finish: Option<String>,
    pub error: Option<Value>,
    cost: f64,
    tokens: Value,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Time {
    created: i64,
    pub completed: Option<i64>,
    pub end: Option<i64>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Part {
    pub id: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub text: String,
    pub time: Time,
    pub tool: String,
    /// The model's id, which need not be unique beyond one message.
    #[serde(rename = "callID")]
    pub call: String,
    pub state: Value,
}

/// A pending request for permission.
#[derive(Clone, Debug, Deserialize)]
pub struct Request {
    pub id: String,
    #[serde(rename = "sessionID")]
    pub session: String,
    pub permission: String,
    #[serde(default)]
    pub patterns: Vec<String>,
    pub tool: Option<Asker>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Asker {
    #[serde(rename = "messageID")]
    pub message: String,
    #[serde(rename = "callID")]
    pub call: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Status {
    #[serde(rename = "type")]
    pub kind: String,
    /// Why it waits to try again, and until when, in milliseconds.
    pub message: String,
    pub next: Option<i64>,
}

impl Message {
    pub fn stamp(&self) -> Stamp {
        Stamp(self.info.time.created, self.info.id.clone())
    }

    pub fn is_reply(&self) -> bool {
        self.info.role == "assistant"
    }

    pub fn is_summary(&self) -> bool {
        self.info.summary == true
    }

    /// opencode counts cached input and reasoning apart from the rest, and gives a cost of 0 if it knows no price.
    pub fn usage(&self) -> Usage {
        let count = |path| self.info.tokens.pointer(path).and_then(Value::as_u64).unwrap_or_default();
        let (cache_read_tokens, cache_write_tokens) = (count("/cache/read"), count("/cache/write"));
        Usage {
            input_tokens: count("/input").saturating_add(cache_read_tokens).saturating_add(cache_write_tokens),
            output_tokens: count("/output").saturating_add(count("/reasoning")),
            cache_read_tokens,
            cache_write_tokens,
            cost: Some(self.info.cost).filter(|cost| *cost > 0.0),
            estimated: false,
        }
    }
}

impl Part {
    pub fn status(&self) -> &str {
        self.state["status"].as_str().unwrap_or_default()
    }

    /// The session of the subagent that this call started.
    pub fn child(&self) -> Option<&str> {
        self.state["metadata"]["sessionId"].as_str().filter(|_| self.tool == "task")
    }
}

/// In opencode's own form, which sorts by time: 48 bits of the milliseconds times 4096, then 14 random characters.
pub fn new_message_id() -> String {
    let time = (jiff::Timestamp::now().as_millisecond() << 12) & 0xffff_ffff_ffff;
    format!("msg_{time:012x}{}", std::iter::repeat_with(fastrand::alphanumeric).take(14).collect::<String>())
}

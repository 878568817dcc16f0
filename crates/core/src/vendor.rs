//! What abide and a vendor program tell each other, in terms that belong to no one vendor.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{Failure, Outcome, PromptId, Usage};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Vendor {
    Claude,
    Codex,
    Opencode,
    /// Any program that speaks the Agent Client Protocol.
    Acp,
}

impl fmt::Display for Vendor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What abide tells the program. None is given before [`Happening::Ready`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Instruction {
    /// It begins a turn, or joins the one under way. Each is `Taken` in time, and a `TurnEnded` follows that.
    Prompt { prompt: PromptId, text: String },
    /// A turn that only compacts the conversation, given between turns. It is `Taken` and ended like a prompt.
    Compact { prompt: PromptId, hint: String },
    /// Answers a [`Happening::Asked`]. After a refusal the turn goes on, and the model should get its words.
    Permit { request: String, refusal: Option<String> },
    /// Ends the turn, so that the program saves its session and reports its usage. The process is ended soon after.
    Interrupt,
}

/// What the program did. `R` is a call's result: raw from a driver, an [`Outcome`] in the journal.
///
/// All ids are the vendor's own. One that is unknown, or an event that comes twice, changes nothing.
#[derive(Clone, Debug, PartialEq)]
pub enum Happening<R = Outcome> {
    /// It has begun or resumed this session, and takes prompts.
    Ready {
        session: String,
    },
    /// The session that it was to resume does not exist, or cannot be used.
    NoSession {
        cause: String,
    },
    /// The prompt is in the session, where it would survive the process. An earlier process's counts until `Ready`.
    Taken(PromptId),
    /// It works on a turn that no prompt began.
    TurnBegan,
    /// A whole message. The main agent's last one in a turn is the answer.
    Said {
        text: String,
        subagent: Option<String>,
    },
    Called(VendorCall),
    /// It waits for a [`Instruction::Permit`]. The call need not have been reported before.
    Asked {
        request: String,
        call: VendorCall,
    },
    Returned {
        call: String,
        result: R,
    },
    SubagentBegan {
        subagent: String,
        task: String,
    },
    /// If the program is between turns and will begin one to hear this, `TurnBegan` comes in the same batch.
    SubagentEnded {
        subagent: String,
        failed: bool,
        report: String,
    },
    /// Since the last report. A null cost is filled in from the settings' prices.
    Spent(Usage),
    Compacted,
    /// Something that a person should see although the turn goes on, such as a retry.
    Warned(String),
    /// After a failure the process is ended, and the core decides when another goes on.
    TurnEnded(Result<(), Failure>),
    /// The process has ended by itself, all its output is reported, and its survivors are ended.
    Gone {
        /// It finishes "The program …".
        cause: String,
        /// It was killed, or its keeper was. Otherwise it chose to exit, or never started.
        lost: bool,
    },
}

/// A call that the program runs itself.
///
/// Where abide has such a tool, it has that tool's name and main arguments (`shell` with `command`, `edit_file` with
/// `path`), so that the same rules judge it.
#[derive(Clone, Debug, PartialEq)]
pub struct VendorCall {
    pub id: String,
    pub tool: String,
    /// An object.
    pub arguments: Value,
    pub read_only: bool,
    pub subagent: Option<String>,
}

/// A call of one of abide's own tools.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SentCall {
    /// The same each time that the call is sent, so that it has its effect once.
    pub key: String,
    pub tool: String,
    pub arguments: Value,
}

impl<R> Happening<R> {
    pub fn map_result<S>(self, map: impl FnOnce(R) -> S) -> Happening<S> {
        match self {
            Self::Returned { call, result } => Happening::Returned { call, result: map(result) },
            Self::Ready { session } => Happening::Ready { session },
            Self::NoSession { cause } => Happening::NoSession { cause },
            Self::Taken(prompt) => Happening::Taken(prompt),
            Self::TurnBegan => Happening::TurnBegan,
            Self::Said { text, subagent } => Happening::Said { text, subagent },
            Self::Called(call) => Happening::Called(call),
            Self::Asked { request, call } => Happening::Asked { request, call },
            Self::SubagentBegan { subagent, task } => Happening::SubagentBegan { subagent, task },
            Self::SubagentEnded { subagent, failed, report } => Happening::SubagentEnded { subagent, failed, report },
            Self::Spent(usage) => Happening::Spent(usage),
            Self::Compacted => Happening::Compacted,
            Self::Warned(text) => Happening::Warned(text),
            Self::TurnEnded(result) => Happening::TurnEnded(result),
            Self::Gone { cause, lost } => Happening::Gone { cause, lost },
        }
    }
}

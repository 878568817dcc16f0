//! A call: what was asked, what was recorded before it ran, and what came of it.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{ApprovalId, CallId, Concern, HandOver, Hash, RequestId, Split, Target, Terms, UnitId};

/// The tools that the core or the engine carries out itself.
pub mod builtin {
    pub const WAIT: &str = "wait";
    pub const OUTPUT_OF: &str = "output_of";
    pub const CANCEL_UNIT: &str = "cancel_unit";
    pub const READ_RESULT: &str = "read_result";
    pub const SIGNAL: &str = "signal";
    pub const START_JOBS: &str = "start_jobs";
    pub const HAND_OVER: &str = "hand_over";

    /// The tools that a vendor program gets from abide, and its name for the MCP server that has them.
    pub const FOR_VENDORS: [&str; 2] = [START_JOBS, SIGNAL];
    pub const SERVER: &str = "abide_job";

    pub(crate) fn only_looks(tool: &str, arguments: &serde_json::Value) -> bool {
        tool == SIGNAL && matches!(arguments["action"].as_str(), Some("list" | "events"))
    }
}

/// A call that has no outcome yet.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub id: CallId,
    pub tool: String,
    /// An object; or the raw text as a string, if the model wrote anything else. Such a call never starts.
    pub arguments: Arc<Value>,
    pub read_only: bool,
    /// How many times it has been started. Each attempt has its own claim.
    pub attempt: u32,
    /// Whether an attempt has been uncertain, and so may have had its effect whatever becomes of the next.
    pub was_lost: bool,
    pub state: CallState,
    /// The request whose reply made it.
    pub reply: RequestId,
    pub turn: u32,
    /// Set once the model has a handle for it, and no longer waits.
    pub unit: Option<UnitId>,
    pub approved: bool,
    pub cancelled: bool,
    pub role: Role,
    /// The program that waits for it, and the number of that one's request.
    pub caller: Option<(CallId, u32)>,
}

/// Whose call it is. Only the model's enter the conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Model,
    /// The command of `--check`.
    Check,
    /// A request that offered a provider-hosted tool with effects, and was cut.
    Request,
    /// A vendor program runs it itself.
    Vendor,
    /// A program made it.
    Program,
    /// A rule's action.
    Rule,
    /// A step of a run.
    Workflow,
    /// A vendor program sent it to abide, which carries it out as it does a model's.
    Sent,
}

impl Role {
    /// Whether the agent's JavaScript made it. The model does not wait for such a call.
    pub fn is_scripted(self) -> bool {
        matches!(self, Self::Program | Self::Rule)
    }

    /// Whether the agent chose it, and so may have to ask first.
    pub fn is_judged(self) -> bool {
        self.is_step() || self.is_scripted()
    }

    pub fn is_step(self) -> bool {
        self == Self::Model || self.is_vendors()
    }

    /// Whether a vendor program made the call, and so is the one that waits for it.
    pub fn is_vendors(self) -> bool {
        matches!(self, Self::Vendor | Self::Sent)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum CallState {
    Waiting,
    Held(Hold),
    Started { at: Timestamp, intent: Intent, unit_at: Option<Timestamp> },
    Uncertain { evidence: String },
}

/// A call's wait for an approval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Hold {
    pub approval: ApprovalId,
    /// It finishes "This needs approval because it …".
    pub reason: String,
    pub expires_at: Timestamp,
    /// Only a step on a display has them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub terms: Option<Terms>,
}

impl Call {
    pub fn intent(&self) -> Option<&Intent> {
        if let CallState::Started { intent, .. } = &self.state { Some(intent) } else { None }
    }

    pub(crate) fn new(id: CallId, tool: &str, arguments: Arc<Value>, role: Role, reply: RequestId, turn: u32) -> Self {
        let (read_only, attempt, was_lost, unit, approved, cancelled, caller) = Default::default();
        let (tool, state) = (tool.to_owned(), CallState::Waiting);
        Self {
            id,
            tool,
            arguments,
            read_only,
            attempt,
            was_lost,
            state,
            reply,
            turn,
            unit,
            approved,
            cancelled,
            role,
            caller,
        }
    }

    pub fn is_unstarted(&self) -> bool {
        matches!(self.state, CallState::Waiting | CallState::Held(_))
    }

    pub fn is_background(&self) -> bool {
        (self.tool == "shell" || self.is_program()) && self.arguments["background"] == true
    }

    pub fn may_overlap(&self) -> bool {
        self.read_only && self.tool != builtin::WAIT
    }

    pub fn summary(&self) -> String {
        // The line goes into notifications. The browser's steps have a description to show.
        if self.tool == crate::DESKTOP_TOOL
            && matches!(&self.state, CallState::Held(hold) if hold.reason.contains(crate::TYPES_PASSWORD))
        {
            return format!("{}: {}", self.tool, self.arguments["action"].as_str().unwrap_or_default());
        }
        summary(&self.tool, &self.arguments)
    }

    /// What "the same command from now on" covers: a command's text, or all of another call's arguments.
    pub fn grant(&self) -> Hash {
        fingerprint(&self.tool, if self.tool == "shell" { &self.arguments["command"] } else { &self.arguments })
    }
}

/// What is committed with a call's start, so that the call can be settled after a crash.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Intent {
    /// Nothing can be found out afterwards. Unless the call is read-only, a crash makes it uncertain.
    Plain,
    /// A command under a keeper.
    Command {
        /// Names the folder of claims. A missing claim proves something only in that same folder.
        site: String,
    },
    /// A change to one file.
    File {
        #[schema(value_type = String)]
        path: PathBuf,
        /// Null if the file did not exist.
        before: Option<Hash>,
        after: Hash,
    },
    /// A step on a display, which may reach only these windows.
    Display { targets: Vec<Target> },
    /// A `wait`.
    Wait { until: Timestamp },
    /// A `cancel_unit`, which lasts until the unit's call has ended.
    Cancel { call: CallId },
    /// A vendor program runs it, and reports its result.
    Vendor,
}

impl Intent {
    /// Whether no tool of abide's carries it out.
    pub fn is_internal(&self) -> bool {
        matches!(self, Self::Wait { .. } | Self::Cancel { .. } | Self::Vendor)
    }
}

/// A call's result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Outcome {
    /// What the model reads. Of a long result, its head and tail.
    pub text: String,
    #[serde(default)]
    pub failed: bool,
    /// The whole text, if `text` is only part of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub whole: Option<Blob>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub media: Vec<Blob>,
}

impl Outcome {
    pub fn ok(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn failed(text: impl Into<String>) -> Self {
        Self { failed: true, ..Self::ok(text) }
    }
}

/// A reference to bytes that the store keeps beside the journal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Blob {
    pub hash: Hash,
    pub media_type: String,
    pub size_bytes: u64,
}

/// What became of one attempt at a call. `R` is the result: raw from a tool, an [`Outcome`] in the journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Finding<R = Outcome> {
    Finished(R),
    /// It had no effect and never will, so it is safe to start again.
    NeverRan,
    /// It could not be launched and had no effect. The text tells the model why.
    Refused(String),
    /// It may have had its effect. The evidence is for the person who reviews it.
    Uncertain {
        evidence: String,
    },
    /// Its keeper is alive.
    Running,
}

/// What looking at a call found, just before its start.
#[derive(Clone, Debug, PartialEq)]
pub enum Preparation {
    Ready(Intent),
    /// A `start_jobs`, which takes effect in the commit of its result.
    Split {
        split: Split,
        /// How many the run has already, if it is not this job's own.
        jobs_in_run: u32,
    },
    /// A `hand_over`, likewise.
    HandOver(HandOver),
    /// A step on a display. It is judged in the same look that finds its windows, so that no other can take their place.
    OnDisplay {
        terms: Terms,
        concern: Option<Concern>,
    },
    /// It cannot start yet, for this reason. The next preparation waits until that has changed.
    Deferred(String),
    /// It cannot run, and the text tells the model why.
    Refused(String),
}

/// Identifies "the same call": the tool and its arguments, whatever their order, apart from `fresh`.
pub fn fingerprint(tool: &str, arguments: &Value) -> Hash {
    let mut arguments = arguments.clone();
    if let Value::Object(fields) = &mut arguments {
        fields.retain(|name, value| name != "fresh" && !value.is_null());
    }
    arguments.sort_all_objects();
    Hash::of(format!("{tool} {arguments}"))
}

/// One line that says what a call does, such as `shell: cargo test`.
pub fn summary(tool: &str, arguments: &Value) -> String {
    let main = ["command", "pattern", "path", "url", "call", "unit", "agent", "description", "question", "code"]
        .iter()
        .find_map(|name| arguments.get(name)?.as_str());
    let tasks = || arguments["jobs"].as_array()?.iter().map(|job| job["task"].as_str()).collect::<Option<Vec<_>>>();
    let detail = main.map(str::to_owned).or_else(|| Some(tasks()?.join("; "))).unwrap_or_else(|| arguments.to_string());
    format!("{tool}: {}", crate::text::one_line(&detail, 200))
}

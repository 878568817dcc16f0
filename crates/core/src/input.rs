//! What can be asked of a job, what the world reports to it, and how it says no.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::*;

/// Nodes of two releases pass orders to each other. What a job's own node reports is skipped.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Input {
    Say {
        by: By,
        text: String,
    },
    /// News from another system. It never resumes or reopens the job.
    Notify {
        priority: Priority,
        text: String,
    },
    /// An event from another system, for the job's rules.
    Raise {
        name: String,
        data: serde_json::Value,
    },
    Approve {
        by: By,
        approval: ApprovalId,
        always: bool,
    },
    /// Approve a run's question, with a text that becomes the step's output.
    Answer {
        by: By,
        approval: ApprovalId,
        text: String,
    },
    /// Give a run a signal.
    Signal {
        by: By,
        name: String,
        payload: serde_json::Value,
    },
    Decline {
        by: By,
        approval: ApprovalId,
        reason: Option<String>,
    },
    Review {
        by: By,
        revision: u64,
        decisions: Vec<Decision>,
    },
    /// `order` names the pause-all that it is part of.
    Pause {
        by: By,
        reason: String,
        plan: bool,
        order: Option<JobId>,
    },
    Resume {
        by: By,
    },
    /// Resume it with another model, which [`Context::models`] describes.
    ResumeWith {
        by: By,
        model: String,
    },
    /// The job has been granted a slot.
    Admit,
    /// Resume the job only if this pause-all paused it.
    Undo {
        by: By,
        order: JobId,
    },
    Cancel {
        by: By,
    },
    End {
        by: By,
    },
    Stop {
        by: By,
        now: bool,
    },

    /// Pause the job at once, and give its display to a person.
    TakeOver {
        by: By,
    },
    HandBack {
        by: By,
    },
    #[serde(skip)]
    TakeGesture(Gesture),

    /// Stop it with no write-up from the model, since nobody would read one.
    Dismiss {
        by: By,
    },
    /// An order from the job's parent, or from its room.
    Relay(Relay),

    /// The vendor process of this number calls one of abide's own tools.
    #[serde(skip)]
    Send {
        process: u32,
        call: SentCall,
    },
    /// The program no longer waits for a call that it sent.
    Withdraw {
        call: CallId,
    },

    /// Settle what an earlier server left in flight.
    #[serde(skip)]
    Recover(Restart),
    /// Act on any time that has come.
    Tick,

    // Results. One that comes late or twice changes nothing.
    #[serde(skip)]
    TakeReply {
        request: RequestId,
        result: Result<Reply, Failure>,
    },
    #[serde(skip)]
    TakePreparation {
        call: CallId,
        preparation: Preparation,
        judgement: Judgement,
    },
    #[serde(skip)]
    TakeFinding {
        call: CallId,
        attempt: u32,
        finding: Finding,
    },
    #[serde(skip)]
    TakeSavedWork {
        pause: u64,
        folders: Vec<SavedFolder>,
    },
    /// From the node that started a call which a takeover left uncertain.
    #[serde(skip)]
    TakeLateFinding {
        call: CallId,
        attempt: u32,
        finding: Finding,
    },
    TakeCleanUp,
    /// What a program has asked for, up to `offset`.
    #[serde(skip)]
    TakeRequests {
        work: Work,
        offset: u64,
        requests: Vec<(u32, serde_json::Value)>,
    },
    /// The conditions that have turned, failed or read on, highest priority first.
    #[serde(skip)]
    TakeConditions {
        revision: u64,
        found: Vec<(String, crate::Sighting)>,
    },
    TakeReopening {
        child: JobId,
    },
    TakeReport {
        child: JobId,
        usage: Usage,
        report: Option<ChildReport>,
    },
    /// The new status of a step's job.
    TakeStanding {
        job: JobId,
        status: Status,
        reason: Option<String>,
    },
    #[serde(skip)]
    TakeProgress {
        revision: u64,
        place: serde_json::Value,
        happenings: Vec<Happening>,
    },
    TakeVendorEnd {
        process: u32,
    },
}

impl Input {
    /// Whether it can make a job go on after a break, in which the world may have changed.
    pub fn sets_going(&self) -> bool {
        matches!(
            self,
            Self::Say { .. }
                | Self::Review { .. }
                | Self::Resume { .. }
                | Self::ResumeWith { .. }
                | Self::Undo { .. }
                | Self::HandBack { .. }
                | Self::Relay(Relay::Resume { .. } | Relay::ResumeStep { .. })
                | Self::Recover(_)
        )
    }

    /// A message counts, since it resumes a paused job.
    pub fn is_agents_signal(&self) -> bool {
        matches!(self, Self::Pause { by, .. } | Self::Resume { by } | Self::Say { by, .. } if by.is_braked())
    }
}

#[derive(Clone, Debug)]
pub struct Restart {
    /// When the earlier server was last known to run.
    pub down_since: Timestamp,
    /// Whether `abide restart` was ordered from outside any job.
    pub ordered: bool,
    /// Whether the journal is from a backup, and so may lack what the job did afterwards.
    pub restored: bool,
    /// One for each started call.
    pub findings: Vec<(CallId, Finding)>,
    /// Whether the job had a vendor process that no longer runs.
    pub vendor_gone: bool,
    pub moved: Option<Move>,
}

/// From one node to another.
#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    pub from: String,
    pub to: String,
}

impl Move {
    /// The evidence of a call holds it for as long as the node that started the call may still settle it.
    pub const WARNING: &str = "It may still be running there";
}

/// What a job relies on and no longer has.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Missing {
    pub dir: bool,
    pub agent: bool,
    pub tools: Vec<String>,
    /// Why the person who asked for it may not act now.
    pub access: Option<String>,
}

/// What a decision may know besides the job and the input.
#[derive(Clone, Debug, Default)]
pub struct Context {
    pub now: Timestamp,
    pub policy: Policy,
    /// Looked up only for an input that [`Input::sets_going`].
    pub missing: Missing,
    /// When each running unit last wrote something.
    pub last_output: BTreeMap<CallId, Timestamp>,
    /// Agents' signals to this job's root in the last day. Looked up only if [`Input::is_agents_signal`].
    pub agents_signals: u32,
    /// The job's models as the settings now describe them. Looked up for a resume, a message, or a missing price.
    pub models: Option<Vec<Model>>,
    /// The present state of its display, in words. Looked up only for a job that has a desktop.
    pub surroundings: Option<String>,
    /// How long the machine has been asleep since the job's last event.
    pub slept: Duration,
    /// With credits: what the job may have cost in all before they are used up.
    pub may_cost: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    /// The job is in the wrong state, or has changed since the caller looked.
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Unknown(String),
    #[error("{0}")]
    Forbidden(String),
    /// Too many signals from agents.
    #[error("{0}")]
    Braked(String),
}

//! What can be asked of a job, what the world reports to it, and how it says no.

use std::time::Duration;

use jiff::Timestamp;

use crate::{By, CallId, Decision, Failure, Finding, Preparation, Reply, RequestId};

#[derive(Clone, Debug)]
pub enum Input {
    Resume {
        by: By,
    },
    Review {
        by: By,
        revision: u64,
        decisions: Vec<Decision>,
    },
    Stop {
        by: By,
        now: bool,
    },

    /// Settle what an earlier server left in flight.
    Recover(Restart),
    /// Act on any time that has come.
    Tick,

    // Results. One that comes late or twice changes nothing.
    TakeReply {
        request: RequestId,
        result: Result<Reply, Failure>,
    },
    TakePreparation {
        call: CallId,
        preparation: Preparation,
    },
    TakeFinding {
        call: CallId,
        attempt: u32,
        finding: Finding,
    },
    TakeCleanUp,
}

impl Input {
    /// Whether it makes a job go on after a break, in which the world may have changed.
    pub fn sets_going(&self) -> bool {
        matches!(self, Self::Resume { .. } | Self::Recover(_))
    }
}

#[derive(Clone, Debug)]
pub struct Restart {
    /// When the earlier server was last known to run.
    pub down_since: Timestamp,
    /// Whether `abide restart` was ordered from outside any job.
    pub ordered: bool,
    /// One for each started call.
    pub findings: Vec<(CallId, Finding)>,
}

/// What a job relies on and no longer has.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Missing {
    pub dir: bool,
    pub agent: bool,
    pub tools: Vec<String>,
}

/// What a decision may know besides the job and the input.
#[derive(Clone, Debug)]
pub struct Context {
    pub now: Timestamp,
    pub policy: Policy,
    /// Looked up only for an input that [`Input::sets_going`].
    pub missing: Missing,
}

/// The settings that apply to running jobs as soon as they change.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub stop_grace: Duration,
    pub max_recoveries_in_a_row: u32,
    pub max_recovery_age: Duration,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            stop_grace: Duration::from_secs(10),
            max_recoveries_in_a_row: 3,
            max_recovery_age: Duration::from_secs(3600),
        }
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    /// The job is in the wrong state, or has changed since the caller looked.
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Invalid(String),
}

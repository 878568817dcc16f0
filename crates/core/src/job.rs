//! A job's state, which is the fold of its journal.

use std::sync::Arc;
use std::time::Duration;

use imbl::{OrdMap, OrdSet};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::*;

/// Its collections share structure, so a clone costs the same however long the job has run.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub id: JobId,
    pub spec: Arc<Spec>,
    /// The last event applied.
    pub seq: u64,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub phase: Phase,
    pub turn: Turn,

    pub forked_from: Option<JobId>,
    /// Whether it has one of the `limits.running` slots.
    pub slot: bool,

    /// The one of `models` that is in use.
    pub model: String,
    pub models: Arc<[Model]>,
    pub rests: OrdMap<String, Rest>,
    pub context: ContextUse,
    pub profile: Arc<Profile>,
    pub conversation: Conversation,
    /// Only a vendor job has one.
    pub session: Option<Session>,
    /// Only a workflow's run has any.
    pub progress: Option<RunProgress>,
    pub wrap: Option<Wrap>,
    pub agent_withdrawn: bool,
    pub inbox: Inbox,
    pub request: Option<Request>,
    pub retry: Option<Retry>,
    /// The latest reply's calls and what the model gets for each so far, until the next request carries that.
    pub round: imbl::Vector<(CallId, Option<Arc<Outcome>>)>,
    pub open: OrdMap<CallId, Call>,
    pub finished: OrdMap<CallId, Arc<Finished>>,
    pub units: OrdMap<UnitId, CallId>,
    /// Those that are running.
    pub programs: OrdMap<CallId, Program>,
    /// What programs have left on `globalThis`.
    pub globals: Data,
    pub facts: Data,
    pub rule_book: RuleBook,
    pub children: imbl::Vector<Child>,
    pub awaits_children: bool,
    /// The pause-all whose pause ended with its parent's.
    pub left_order: Option<JobId>,
    /// The media in the results, oldest first.
    pub media: imbl::Vector<Blob>,
    /// The [`Call::grant`]s that a person has approved from now on.
    pub grants: OrdSet<Hash>,
    pub repeats: Repeats,
    pub desk: Desk,
    pub recoveries: Recoveries,
    /// What the latest pause found in git.
    pub saved_work: Arc<[SavedFolder]>,
    /// The branches of all its pauses.
    pub all_branches: imbl::Vector<String>,
    /// A chat's latest answer.
    pub answer: Option<Arc<str>>,

    pub last_ids: LastIds,
    pub steps: u32,
    pub usage: Usage,
    pub check: Option<Check>,
    /// Roughly what its replies and results take in the store.
    pub stored_bytes: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Phase {
    Working,
    /// Between turns. Units go on.
    Idle {
        cancelled: bool,
    },
    Pausing(Pausing),
    Paused(Pause),
    Closing(Closing),
    Ended(Ended),
}

/// What is counted afresh each turn.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Turn {
    /// Counts from 0.
    pub number: u32,
    /// None for the first.
    pub began_at: Option<Timestamp>,
    pub reminded: bool,
    /// Of work, up to the last event.
    pub time: Duration,
    pub steps: u32,
    pub failures_in_a_row: u32,
    /// Its children's included.
    pub usage: Usage,
    /// How often the last of its children has ended.
    pub reviews: u32,
    pub handed_over: Option<HandOver>,
    /// Their digests, which are never stored.
    pub latest_steps: Vec<u64>,
    /// How many steps in a row brought nothing new.
    pub stale_steps: u32,
    pub checks: u32,
    /// The latest check has had no consequence yet.
    pub check_is_new: bool,
    /// A chat is on its way to its end, and so behaves as a task.
    pub ending: bool,
    /// The reason and the write-up, if a limit or an error ended a chat's turn.
    pub interruption: Option<(Arc<str>, Arc<str>)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inbox {
    /// Queued, and not yet heard.
    pub notices: imbl::Vector<Arc<Notice>>,
    /// `later` notices up to this id are no longer held.
    pub released: u32,
    /// Since the job stopped working, something has come that sets it going again.
    pub roused: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pause {
    pub by: By,
    pub at: Timestamp,
    /// It may be empty.
    pub reason: String,
    /// The pause-all that it is part of.
    pub order: Option<JobId>,
    /// The phase that a resume returns to, if that is `Idle`.
    pub idle: Option<bool>,
    pub plan: Option<Plan>,
    pub with_parent: bool,
    /// Who has resumed its parent.
    pub resumer: Option<By>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub by: Author,
    pub text: Arc<str>,
}

/// The way to a pause with a plan: the work is saved, and then the plan is written.
#[derive(Clone, Debug, PartialEq)]
pub struct Pausing {
    pub pause: Pause,
    /// The `seq` of the event that began it.
    pub seq: u64,
    pub work_saved: bool,
    /// Why the agent does not write the plan. It gets one try.
    pub excuse: Option<&'static str>,
}

/// The way to an ending: running calls finish or are killed, leftovers end, and the write-up is written.
#[derive(Clone, Debug, PartialEq)]
pub struct Closing {
    pub ending: Ending,
    pub reason: Option<String>,
    pub kill_at: Timestamp,
    pub killing: bool,
    pub cleaned_up: bool,
    /// It was told to stop now.
    pub hurried: bool,
    /// Who writes next. The model gets one try.
    pub write_up: Author,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ended {
    pub ending: Ending,
    pub reason: Option<String>,
    pub answer: Arc<str>,
    pub at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Request {
    pub id: RequestId,
    pub purpose: Purpose,
    pub deadline: Option<Timestamp>,
}

/// Requests have failed since the last reply.
#[derive(Clone, Debug, PartialEq)]
pub struct Retry {
    pub failures: u32,
    /// How many of them were server errors.
    pub errors: u32,
    pub failure: Failure,
    /// It waits for a usage limit or the network, which can take hours.
    pub long: bool,
    /// When the next request is due. None once it has been made.
    pub at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finished {
    pub tool: String,
    pub arguments: Arc<Value>,
    pub read_only: bool,
    pub how: How,
    pub outcome: Arc<Outcome>,
}

/// What keeps a model from doing a thing twice. The keys are [`fingerprint`]s.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Repeats {
    pub completed: OrdMap<Hash, CallId>,
    /// Set by a recovery: later calls that repeat a completed one get its result.
    pub saved_after: Option<CallId>,
    pub verified: OrdMap<Hash, CallId>,
    /// The latest mutating call to start.
    pub last_change: Option<CallId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Recoveries {
    pub in_a_row: u32,
    pub last_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LastIds {
    pub call: u32,
    pub request: u32,
    pub notice: u32,
    pub approval: u32,
}

impl Inbox {
    /// What the next request carries, most urgent first.
    pub fn due(&self) -> Vec<&Notice> {
        let held = |notice: &Notice| notice.priority == Priority::Later && notice.id.0 > self.released;
        let mut due: Vec<&Notice> =
            self.notices.iter().map(|notice| &**notice).filter(|notice| !held(notice)).collect();
        due.sort_by_key(|notice| notice.priority);
        due
    }

    pub fn has_news(&self) -> bool {
        self.notices.iter().any(|notice| !notice.quiet)
    }

    pub fn has_message(&self) -> bool {
        self.notices.iter().any(|notice| notice.is_message())
    }
}

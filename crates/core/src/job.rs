//! A job's state, which is the fold of its journal.

use std::sync::Arc;

use imbl::OrdMap;
use jiff::Timestamp;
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

    pub model: String,
    pub profile: Arc<Profile>,
    pub conversation: Conversation,
    /// Queued, and not yet heard.
    pub notices: imbl::Vector<Arc<Notice>>,
    pub request: Option<Request>,
    pub retry: Option<Retry>,
    /// The latest reply's calls and the results that they have so far, until the next request carries them.
    pub round: imbl::Vector<(CallId, Option<Arc<Outcome>>)>,
    pub open: OrdMap<CallId, Call>,
    pub finished: OrdMap<CallId, Arc<Finished>>,
    /// The media in the results, oldest first.
    pub media: imbl::Vector<Blob>,
    pub repeats: Repeats,
    pub recoveries: Recoveries,

    pub last_ids: LastIds,
    pub steps: u32,
    pub usage: Usage,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Phase {
    Working,
    Paused(Pause),
    Closing(Closing),
    Ended(Ended),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pause {
    pub by: By,
    pub at: Timestamp,
    pub reason: String,
}

/// The way to an ending: running calls finish or are killed, leftovers end, and the write-up is written.
#[derive(Clone, Debug, PartialEq)]
pub struct Closing {
    pub ending: Ending,
    pub reason: Option<String>,
    pub kill_at: Timestamp,
    pub killing: bool,
    pub cleaned_up: bool,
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
    pub failure: Failure,
    /// When the next request is due. None once it has been made.
    pub at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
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
}

impl Job {
    /// More read-only calls at once would only fight over the disk.
    const MAX_OVERLAP: usize = 8;

    pub fn started(&self) -> impl Iterator<Item = &Call> {
        self.open.values().filter(|call| matches!(call.state, CallState::Started { .. }))
    }

    pub fn uncertain(&self) -> impl Iterator<Item = (&Call, &str)> {
        self.open.values().filter_map(|call| match &call.state {
            CallState::Uncertain { evidence } => Some((call, evidence.as_str())),
            CallState::Waiting | CallState::Started { .. } => None,
        })
    }

    pub fn needs_review(&self) -> bool {
        self.uncertain().next().is_some()
    }

    /// The call whose turn it is. A reply's calls run in order, and read-only neighbours overlap.
    pub fn next_call(&self) -> Option<&Call> {
        if self.phase != Phase::Working || self.needs_review() {
            return None;
        }
        let mut running = 0;
        for call in self.open.values() {
            match call.state {
                CallState::Waiting => {
                    return (running == 0 || call.read_only && running < Self::MAX_OVERLAP).then_some(call);
                }
                CallState::Started { .. } if call.read_only => running += 1,
                CallState::Started { .. } | CallState::Uncertain { .. } => return None,
            }
        }
        None
    }

    /// When a failed request is due again.
    pub fn retry_at(&self) -> Option<Timestamp> {
        self.retry.as_ref()?.at
    }

    pub fn last_reply(&self) -> Option<&Reply> {
        self.conversation.iter().rev().find_map(|entry| match &**entry {
            Entry::Reply { reply, .. } => Some(&**reply),
            Entry::User(_) | Entry::Results(_) => None,
        })
    }

    /// The tools that the model has called, and still has.
    pub fn tools_used(&self) -> Vec<&str> {
        let used = |name: &str| {
            self.open.values().any(|call| call.tool == name) || self.finished.values().any(|call| call.tool == name)
        };
        self.profile.tools.iter().map(|tool| tool.name.as_str()).filter(|name| used(name)).collect()
    }
}

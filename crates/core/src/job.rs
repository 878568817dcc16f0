//! A job's state, which is the fold of its journal.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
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
    pub turn: Turn,

    pub model: String,
    pub profile: Arc<Profile>,
    pub conversation: Conversation,
    pub agent_withdrawn: bool,
    pub inbox: Inbox,
    pub request: Option<Request>,
    pub retry: Option<Retry>,
    /// The latest reply's calls and what the model gets for each so far, until the next request carries that.
    pub round: imbl::Vector<(CallId, Option<Arc<Outcome>>)>,
    pub open: OrdMap<CallId, Call>,
    pub finished: OrdMap<CallId, Arc<Finished>>,
    pub units: OrdMap<UnitId, CallId>,
    /// The media in the results, oldest first.
    pub media: imbl::Vector<Blob>,
    /// The [`Call::grant`]s that a person has approved from now on.
    pub grants: OrdSet<Hash>,
    pub repeats: Repeats,
    pub recoveries: Recoveries,
    /// What the latest pause found in git.
    pub saved_work: Arc<[SavedFolder]>,
    /// A chat's latest answer.
    pub answer: Option<Arc<str>>,

    pub last_ids: LastIds,
    pub steps: u32,
    pub usage: Usage,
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
    pub reminded: bool,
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

impl Job {
    /// More read-only calls at once would only fight over the disk.
    const MAX_OVERLAP: usize = 8;

    /// The calls that a tool is carrying out.
    pub fn started(&self) -> impl Iterator<Item = &Call> {
        self.open.values().filter(|call| call.intent().is_some_and(|intent| !intent.is_internal()))
    }

    pub fn uncertain(&self) -> impl Iterator<Item = (&Call, &str)> {
        self.open.values().filter_map(|call| match &call.state {
            CallState::Uncertain { evidence } => Some((call, evidence.as_str())),
            CallState::Waiting | CallState::Held(_) | CallState::Started { .. } => None,
        })
    }

    pub fn held(&self) -> impl Iterator<Item = (&Call, &Hold)> {
        self.open.values().filter_map(|call| match &call.state {
            CallState::Held(hold) => Some((call, hold)),
            CallState::Waiting | CallState::Started { .. } | CallState::Uncertain { .. } => None,
        })
    }

    pub fn live_units(&self) -> impl Iterator<Item = (UnitId, &Call)> {
        self.open.values().filter_map(|call| Some((call.unit?, call)))
    }

    /// The calls that the model is waiting for, in order.
    pub fn awaited(&self) -> impl Iterator<Item = &Call> {
        self.open.values().filter(|call| call.unit.is_none())
    }

    pub fn needs_review(&self) -> bool {
        self.uncertain().next().is_some()
    }

    /// Whether nothing but time keeps the next request from being made.
    pub fn may_ask(&self) -> bool {
        self.request.is_none() && self.awaited().next().is_none() && !self.needs_review()
    }

    /// A call whose turn it is. A reply's calls run in order, but read-only neighbours overlap, and none waits for
    /// a command that was sent to the background.
    pub fn next_call(&self) -> Option<&Call> {
        if !matches!(self.phase, Phase::Working | Phase::Idle { .. }) || self.needs_review() {
            return None;
        }
        let (mut reply, mut reading, mut blocked) = (None, 0, false);
        for call in self.open.values() {
            if reply.replace(call.reply) != Some(call.reply) {
                (reading, blocked) = (0, false);
            }
            match call.state {
                CallState::Waiting
                    if !blocked && (reading == 0 || call.may_overlap() && reading < Self::MAX_OVERLAP) =>
                {
                    return Some(call);
                }
                CallState::Started { .. } if call.is_background() => {}
                CallState::Started { .. } if call.may_overlap() => reading += 1,
                _ => blocked = true,
            }
        }
        None
    }

    /// When the command that the model is waiting for becomes a unit.
    pub fn unit_due(&self) -> Option<(Timestamp, &Call)> {
        /// Most commands are over by then, and the model is better off with their result than with a handle.
        const GRACE_FOR_MESSAGE: jiff::SignedDuration = jiff::SignedDuration::from_secs(1);
        let call = self.awaited().next().filter(|call| !call.cancelled && self.phase == Phase::Working)?;
        let CallState::Started { at, unit_at: Some(due), .. } = call.state else { return None };
        let for_message = at.checked_add(GRACE_FOR_MESSAGE).ok().filter(|_| self.inbox.has_message());
        Some((for_message.map_or(due, |sooner| sooner.min(due)), call))
    }

    /// When a failed request is due again.
    pub fn retry_at(&self) -> Option<Timestamp> {
        self.retry.as_ref()?.at
    }

    /// The pause that it is in, or on its way to.
    pub fn pause(&self) -> Option<&Pause> {
        match &self.phase {
            Phase::Paused(pause) | Phase::Pausing(Pausing { pause, .. }) => Some(pause),
            Phase::Working | Phase::Idle { .. } | Phase::Closing(_) | Phase::Ended(_) => None,
        }
    }

    pub fn closing(&self) -> Option<&Closing> {
        if let Phase::Closing(closing) = &self.phase { Some(closing) } else { None }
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

    /// The call behind the `unit` argument of a call, or what to tell the model.
    pub fn unit_named(&self, arguments: &Value) -> Result<(UnitId, CallId), String> {
        let name = &arguments["unit"];
        let unit = name.as_str().and_then(|name| name.parse().ok());
        unit.and_then(|unit| Some((unit, *self.units.get(&unit)?))).ok_or_else(|| {
            let live: Vec<String> = self.live_units().map(|(unit, _)| unit.to_string()).collect();
            let live = if live.is_empty() { "none".into() } else { live.join(", ") };
            format!("`unit` must name a unit, such as u1, and {name} does not. Live units: {live}.")
        })
    }
}

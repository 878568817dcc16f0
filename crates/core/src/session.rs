//! A vendor job's session, and the process that works in it.
//!
//! The job's request stands for all that the program does between a prompt and the answer.

use std::sync::Arc;
use std::time::Duration;

use imbl::{OrdMap, OrdSet};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::*;

/// Time for an interrupted program to report its usage. One that ignores the interrupt must not hold up a stop.
const INTERRUPT_TIME: jiff::SignedDuration = jiff::SignedDuration::from_secs(3);

/// How the continuation of a cut turn begins. Its other paragraphs list calls and subagents.
pub(crate) const TURN_WAS_CUT: &str = "Your last turn was cut";

#[derive(Clone, Debug, PartialEq)]
pub struct Session {
    pub vendor: Vendor,
    /// The vendor's id for it. Knowing one does not prove that it can be resumed.
    pub id: Option<Arc<str>>,
    /// Whether the program has taken the task into it.
    pub has_task: bool,
    pub launches: u32,
    pub process: Option<Process>,
    /// The driver's latest, of whichever process.
    pub place: Arc<Value>,
    /// Given and not yet taken. Those of a process that has ended stay until the next is ready.
    pub prompts: OrdMap<PromptId, Prompt>,
    pub last_prompt: u32,
    /// Notices that an earlier process was given, and may have saved without saying so.
    pub resent: OrdSet<NoticeId>,
    /// The vendor's id for each call, and whose call it is.
    pub calls: OrdMap<CallId, (Arc<str>, Option<SubagentId>)>,
    pub subagents: OrdMap<SubagentId, Subagent>,
    /// The subagents that the latest process left unfinished.
    pub cut_subagents: Vec<SubagentId>,
    /// The calls that the latest process left running.
    pub cut_calls: Vec<CallId>,
    pub reply: ReplySoFar,
    /// The reply to a request that was cut in a compaction, until the next request for work takes it up.
    pub cut_compaction: Option<ReplySoFar>,
    /// What the program has put a cost on.
    pub billed: Usage,
    /// Tokens whose cost was lost with their process, and has not been estimated yet.
    pub never_billed: Usage,
}

/// What the program has made of the job's request.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReplySoFar {
    pub said: Option<Arc<str>>,
    /// Its latest turn has ended well, and no other has been asked for.
    pub answered: bool,
    /// Its latest turn only compacts.
    pub compacts: bool,
    /// The program has reported a compaction since it was last asked for one.
    pub compacted: bool,
    /// That turn was closed because the process was lost.
    pub closed: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Prompt {
    pub notices: Vec<NoticeId>,
    pub has_task: bool,
    pub compacts: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Process {
    pub model: String,
    /// The session that it was launched to resume.
    pub resumes: Option<Arc<str>>,
    pub text_only: bool,
    pub max_cost: Option<f64>,
    /// The `seq` of the last event that changed what its driver is given.
    pub revision: u64,
    pub place: Arc<Value>,
    pub earlier_place: Arc<Value>,
    pub instructions: Vec<Instruction>,
    /// Its requests for permission that have no answer yet.
    pub asking: OrdMap<String, CallId>,
    /// Subagents' reports that came after the main agent last said or called something.
    pub reports: OrdMap<SubagentId, Arc<str>>,
    /// Tokens for which it has reported no cost yet.
    pub unbilled: Usage,

    pub ready: bool,
    /// Whether it has taken any prompt.
    pub began: bool,
    /// In a turn.
    pub busy: bool,
    /// It has taken work for which the job has had no reply.
    pub unfinished: bool,
    /// Its request failed or was abandoned, so it serves no other.
    pub spent: bool,
    pub dismissal: Option<Dismissal>,
    /// How long the server had been down when it found the process gone.
    pub down: Duration,
}

/// The way to a process's end: its calls get their grace, its turn is interrupted, and it is ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Dismissal {
    pub why: String,
    pub interrupt_at: Timestamp,
    pub interrupted_at: Option<Timestamp>,
    /// Some once it is being ended, with whether it is calm.
    pub ending: Option<bool>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Subagent {
    /// The vendor's id for it.
    pub name: Arc<str>,
    pub task: Arc<str>,
    pub status: SubagentStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SubagentStatus {
    Running,
    Done,
    /// Also if it was lost with its process.
    Failed,
    Stopped,
}

impl std::fmt::Display for SubagentStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Session {
    pub(crate) fn new(vendor: Vendor, id: Option<&str>) -> Self {
        let (has_task, launches, process, place, prompts, last_prompt, calls, subagents, cut_subagents, reply) =
            Default::default();
        let (resent, cut_calls, cut_compaction, billed, never_billed) = Default::default();
        let id = id.map(Arc::from);
        Self {
            vendor,
            id,
            has_task,
            launches,
            process,
            place,
            prompts,
            last_prompt,
            resent,
            calls,
            subagents,
            cut_subagents,
            cut_calls,
            reply,
            cut_compaction,
            billed,
            never_billed,
        }
    }

    /// Whether the latest turn, for which the job has had no reply, was only a compaction.
    pub(crate) fn only_compacts(&self) -> bool {
        self.reply.compacts || self.cut_compaction.is_some()
    }

    pub fn live_subagents(&self) -> impl Iterator<Item = (SubagentId, &Subagent)> {
        let live = self.subagents.iter().filter(|(_, subagent)| subagent.status == SubagentStatus::Running);
        live.map(|(id, subagent)| (*id, subagent))
    }

    pub(crate) fn subagent_views(&self) -> Vec<SubagentView> {
        /// The list is written at every commit, so it must not grow with the job.
        const LATEST: usize = 20;
        let shown = |(id, subagent): &(&SubagentId, &Subagent)| {
            subagent.status == SubagentStatus::Running || id.0 as usize + LATEST > self.subagents.len()
        };
        let view = |(id, subagent): (&SubagentId, &Subagent)| SubagentView {
            id: *id,
            task: subagent.task.to_string(),
            status: subagent.status,
        };
        self.subagents.iter().filter(shown).map(view).collect()
    }

    /// Whether the program is in a turn, or is about to begin one.
    pub fn is_active(&self) -> bool {
        self.process.as_ref().is_some_and(|process| process.busy || process.ready && !self.prompts.is_empty())
    }
}

impl Job {
    pub fn process(&self) -> Option<&Process> {
        self.session.as_ref()?.process.as_ref()
    }

    pub(crate) fn running_vendor_calls(&self) -> impl Iterator<Item = &Call> {
        self.open.values().filter(|call| call.role == Role::Vendor && !call.is_unstarted())
    }

    /// When a dismissed process is next to be interrupted or ended.
    pub fn dismissal_due(&self) -> Option<Timestamp> {
        let dismissal = self.process()?.dismissal.as_ref().filter(|dismissal| dismissal.ending.is_none())?;
        Some(match (dismissal.interrupted_at, self.closing()) {
            (Some(at), _) => at.checked_add(INTERRUPT_TIME).unwrap_or(at),
            (None, Some(closing)) => dismissal.interrupt_at.min(closing.kill_at),
            (None, None) => dismissal.interrupt_at,
        })
    }
}

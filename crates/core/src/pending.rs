//! The work that a job's state owes.

use jiff::Timestamp;

use crate::{CallId, Job, Phase, RequestId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Work {
    Ask(RequestId),
    /// Look at a call before its start. It has no effect, so it needs no commit first.
    Prepare(CallId),
    Run {
        call: CallId,
        attempt: u32,
    },
    /// End every process that the job left running.
    CleanUp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pending {
    pub work: Work,
    /// A `Run` is to be cut short. It stays pending until it reports what it had done.
    pub kill: bool,
}

pub fn pending(job: &Job) -> Vec<Pending> {
    let closing = match &job.phase {
        Phase::Closing(closing) => Some(closing),
        Phase::Working | Phase::Paused(_) | Phase::Ended(_) => None,
    };
    let kill = closing.is_some_and(|closing| closing.killing);
    let runs = job.started().map(|call| Pending { work: Work::Run { call: call.id, attempt: call.attempt }, kill });
    let others = [
        job.request.map(|request| Work::Ask(request.id)),
        job.next_call().map(|call| Work::Prepare(call.id)),
        closing.filter(|closing| job.open.is_empty() && !closing.cleaned_up).map(|_| Work::CleanUp),
    ];
    runs.chain(others.into_iter().flatten().map(|work| Pending { work, kill: false })).collect()
}

/// When the job next needs a `Tick`.
pub fn wake_at(job: &Job) -> Option<Timestamp> {
    let for_phase = match &job.phase {
        Phase::Working => job.retry_at().filter(|_| !job.needs_review()),
        Phase::Closing(closing) => (!closing.killing && !job.open.is_empty()).then_some(closing.kill_at),
        Phase::Paused(_) | Phase::Ended(_) => None,
    };
    [for_phase, job.request.and_then(|request| request.deadline)].into_iter().flatten().min()
}

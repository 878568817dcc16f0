//! The work that a job's state owes.

use jiff::Timestamp;

use crate::{CallId, Intent, Job, Phase, Process, RequestId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Work {
    Ask(RequestId),
    /// Look at a call before its start. It has no effect, so it needs no commit first.
    Prepare(CallId),
    Run {
        call: CallId,
        attempt: u32,
    },
    /// Send a program its messages, and wait for its requests.
    Hear {
        call: CallId,
        offset: u64,
        sent: u64,
        unsent: usize,
    },
    /// Look at the rules' conditions until one turns, from this [`crate::RuleBook::revision`].
    Watch(u64),
    /// Save the work in git, for the pause that began at this `seq`.
    SaveWork(u64),
    /// End every process that the job left running.
    CleanUp,
    /// Instruct the vendor process and hear from it, from this [`Process::revision`].
    Exchange(u64),
    /// End the vendor process of this number.
    EndVendor(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pending {
    pub work: Work,
    /// A `Run` is to be cut short. It stays pending until it reports what it had done.
    pub kill: bool,
}

pub fn pending(job: &Job) -> Vec<Pending> {
    let killing = job.closing().is_some_and(|closing| closing.killing);
    let runs = job.started().map(|call| Pending {
        work: Work::Run { call: call.id, attempt: call.attempt },
        kill: killing || call.cancelled || job.desk.taken_over.is_some() && call.uses_display(),
    });
    let for_phase = match &job.phase {
        Phase::Pausing(_) | Phase::Closing(_) if job.process().is_some() => None,
        Phase::Pausing(pausing) => (!pausing.work_saved).then_some(Work::SaveWork(pausing.seq)),
        Phase::Closing(closing) => (job.open.is_empty() && !closing.cleaned_up).then_some(Work::CleanUp),
        Phase::Working | Phase::Idle { .. } => job.next_call().map(|call| Work::Prepare(call.id)),
        Phase::Paused(_) | Phase::Ended(_) => None,
    };
    let for_request = match &job.session {
        Some(session) => session.process.as_ref().map(|process| for_process(session.launches, process)),
        None => job.request.map(|request| Work::Ask(request.id)),
    };
    let others = [for_request, for_phase, job.rules_to_watch()].into_iter().flatten().chain(job.programs_to_hear());
    runs.chain(others.map(|work| Pending { work, kill: false })).collect()
}

fn for_process(number: u32, process: &Process) -> Work {
    match process.dismissal.as_ref().and_then(|dismissal| dismissal.ending) {
        Some(_) => Work::EndVendor(number),
        None => Work::Exchange(process.revision),
    }
}

/// Whether a new server must pick the job up.
pub fn is_under_way(job: &Job) -> bool {
    !pending(job).is_empty() || wake_at(job).is_some() || job.wants_slot()
}

/// When the job next needs a `Tick`.
pub fn wake_at(job: &Job) -> Option<Timestamp> {
    let for_phase = match &job.phase {
        Phase::Working => job.retry_at().filter(|_| job.may_ask()),
        Phase::Closing(closing) => (!closing.killing && job.started().next().is_some()).then_some(closing.kill_at),
        Phase::Idle { .. } | Phase::Pausing(_) | Phase::Paused(_) | Phase::Ended(_) => None,
    };
    let waits = job
        .open
        .values()
        .filter_map(|call| if let Intent::Wait { until } = call.intent()? { Some(*until) } else { None });
    let others = [
        for_phase,
        job.time_ends_at(),
        job.dismissal_due(),
        job.rules_wake_at(),
        job.steps_wake_at(),
        job.request.and_then(|request| request.deadline),
        job.unit_due().map(|(at, _)| at),
    ];
    waits.chain(job.held().map(|(_, hold)| hold.expires_at)).chain(others.into_iter().flatten()).min()
}

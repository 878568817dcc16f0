//! The promises about runs. They count what the tools did, which jobs came to be, and what their models were sent.

mod pauses;
mod steps;

use abide_core::*;

pub use {pauses::*, steps::*};

use crate::checks::Check;
use crate::history::Moment;

pub const CHECKS: &[(&str, Check)] = &[
    ("a step has its effect once for each attempt that it is allowed", one_effect_an_attempt),
    ("no step has an effect before its needs have ended", after_its_needs),
    ("a signal is neither lost nor doubled", signals_arrive_once),
    ("a step ends only as its job does", ends_with_its_job),
    ("a paused job holds its run at its step, and a cancelled run stops its jobs", follows_its_jobs),
    ("a pause-all lists the steps that go on", unpaused_steps_are_listed),
    ("a job gets its own plan, and no other", plans_stay_with_their_jobs),
    ("each stretch of a wrapped job has one run, which continues the one before", one_run_a_stretch),
    ("the outbox empties", crate::team::outbox_empties),
];

fn created(moment: &Moment) -> Option<(&JobId, &Spec)> {
    let Some(Event::Created { spec }) = moment.fact.events().next() else { return None };
    Some((moment.job.as_ref()?, spec))
}

/// The job that comes to be at this moment for a step of `run`, and that step.
fn job_for_step<'a>(moment: &'a Moment, run: &JobId) -> Option<(&'a JobId, &'a str)> {
    let (job, spec) = created(moment)?;
    let Origin::Run { run: own, step } = &spec.origin else { return None };
    (own == run).then_some((job, step))
}

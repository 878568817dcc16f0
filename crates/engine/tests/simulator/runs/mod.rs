//! The third scenario: random workflows beside a plain job, which every other seed wraps in runs.

mod checks;
pub mod lies;
pub mod people;
pub mod workflows;

pub use checks::CHECKS;

use crate::coverage::explore;
use crate::run::run;
use crate::setup::Setup;
use crate::{check_every_crash, short_run};

/// A run that is repeated at each of its commits costs the square of its length.
const MAX_COMMITS: u32 = 45;

const STORM: &[&str] = &[
    "commit failed written",
    "crash during recovery",
    "agent step done",
    "shell step done",
    "ask step done",
    "sleep step done",
    "emit_signal step done",
    "wait_signal step done",
    "resume_job step done",
    "agent step timed_out",
    "wait_signal step timed_out",
    "shell step skipped",
    "step tried again",
    "step's effect after a review",
    "join after its needs",
    "signal before its wait",
    "signal from another run",
    "run paused at a step",
    "step's job resumed with its plan",
    "step's job stopped with its run",
    "step listed as unable to pause",
    "run continued",
];

#[test]
fn workflows_at_every_commit_boundary() {
    explore(1, &[&["agent step done", "shell step done"]], |seed, seen| {
        let whole = short_run(Setup::fair_runs, seed, MAX_COMMITS);
        check_every_crash(&whole, seen);
    });
}

#[test]
fn workflows_in_a_storm() {
    explore(40, &[STORM], |seed, seen| run(Setup::stormy_runs(seed)).check(seen));
}

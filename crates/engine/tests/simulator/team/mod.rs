//! The second scenario: a room and a job outside it, whose agents split work, hand it over and review it.

mod checks;
pub mod lies;
pub mod model;
pub mod people;
pub mod settings;

pub use checks::{CHECKS, outbox_empties};

use crate::check_every_crash;
use crate::coverage::explore;
use crate::run::run;
use crate::setup::{Setup, chosen_seeds};

/// A run that is repeated at each of its commits costs the square of its length.
const MAX_COMMITS: u32 = 50;

const FAN_OUT: &[&str] =
    &["review of several reports", "answer in its thread", "parent in a room", "parent outside a room"];

const STORM: &[&str] = &[
    "commit failed written",
    "commit refused: Moved",
    "crash during recovery",
    "grandchild",
    "child could not start",
    "run at its limit",
    "rerun",
    "last rerun",
    "handed over twice",
    "several named",
    "teammate left out",
    "review of a write-up",
    "review of a dropped child",
    "waiting parent admitted again",
    "report while paused",
    "report after a stop",
    "child paused with its parent",
    "child resumed with its parent",
    "child stopped with its parent",
    "child of a dropped parent",
    "job stopped by a clear",
    "request cleared unanswered",
    "direction reached a child",
    "direction heard",
    "question about a run",
    "children's spending counted",
    "budget spent by children",
];

#[test]
fn fan_out_at_every_commit_boundary() {
    explore(1, &[FAN_OUT], |seed, seen| {
        let mut runs = (seed..).step_by(1000).map(|seed| run(Setup { team: true, ..Setup::fair(seed) }));
        let whole = runs.find(|run| run.commits <= MAX_COMMITS && run.seen.has("split") || chosen_seeds().is_some());
        let whole = whole.expect("the seeds never run out");
        check_every_crash(&whole, seen);
    });
}

#[test]
fn fan_out_in_a_storm() {
    explore(40, &[FAN_OUT, STORM], |seed, seen| run(Setup::stormy_team(seed)).check(seen));
}

#[test]
fn a_seed_decides_the_fan_out() {
    let told = |seed| format!("{:?}", run(Setup::stormy_team(seed)).history);
    assert!((0..2).all(|seed| told(seed) == told(seed)));
}

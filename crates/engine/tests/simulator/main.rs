//! Runs the real engine on a paused clock against simulated ports, and checks the promises on what happened.
//!
//! A run follows from its [`Setup`] alone. The ports and the person write [`history`], and [`checks`] read it.
//! [`team`] is a second scenario in the same world, with children and a room, and [`runs`] a third, with workflows.
//! `ABIDE_SEEDS=0..5000` runs other seeds, and `ABIDE_CRASH=after:12` beside it picks one crash point, or
//! `ABIDE_THROW=Say:12` one order and its boundary.

#[macro_use]
mod checks;
mod client;
mod coverage;
mod disk;
mod history;
mod host;
mod lies;
mod model;
mod operator;
mod person;
mod run;
mod runs;
mod server;
mod setup;
mod store;
mod team;
mod tools;
mod treasurer;
mod world;

use coverage::explore;
use history::Seen;
use run::{Run, run};
use setup::{CrashPoint, Setup, all_throws, chosen_seeds};

/// A run that is repeated at each of its commits costs the square of its length, so long ones are passed over unless
/// their seeds were asked for.
fn short_run(setup: fn(u64) -> Setup, seed: u64, max_commits: u32) -> Run {
    let mut runs = (seed..).step_by(1000).map(|seed| run(setup(seed)));
    runs.find(|run| run.commits <= max_commits || chosen_seeds().is_some()).expect("the seeds never run out")
}

/// Checks the run, and then the same run with a crash at each of its commits.
fn check_every_crash(whole: &Run, seen: &mut Seen) {
    whole.check(seen);
    for point in CrashPoint::all(whole.commits) {
        let crashed = run(Setup { crash: Some(point), ..whole.setup });
        assert!(crashed.seen.has("crash"), "the crash never came: {}", crashed.setup);
        crashed.check(seen);
    }
}

#[test]
fn every_commit_boundary() {
    explore(3, &[coverage::CRASHES], |seed, seen| {
        let whole = short_run(Setup::fair, seed, 25);
        check_every_crash(&whole, seen);
    });
}

#[test]
fn every_order_at_every_boundary() {
    explore(3, &[], |seed, seen| {
        let whole = short_run(Setup::lone, seed, 14);
        for throw in all_throws(whole.commits) {
            let thrown = run(Setup { throw: Some(throw), ..whole.setup });
            assert!(thrown.seen.has("thrown"), "nothing was thrown: {}", thrown.setup);
            thrown.check(seen);
        }
    });
}

#[test]
fn random_faults() {
    explore(80, coverage::ALL, |seed, seen| run(Setup::stormy(seed)).check(seen));
}

#[test]
fn the_same_seed_gives_the_same_run() {
    let told = |seed| format!("{:?}", run(Setup::stormy(seed)).history);
    for seed in 0..4 {
        assert!(told(seed) == told(seed), "two runs of seed {seed} differ");
    }
    assert!(told(0) != told(1));
}

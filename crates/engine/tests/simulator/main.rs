//! Runs the real engine on a paused clock against simulated ports, and checks the promises on what happened.
//!
//! A run follows from its [`Setup`] alone. The ports and the person write [`history`], and [`checks`] read it.
//! `ABIDE_SEEDS=0..5000` runs other seeds, and `ABIDE_CRASH=after:12` beside it picks one crash point.

mod checks;
mod coverage;
mod history;
mod host;
mod lies;
mod model;
mod person;
mod run;
mod server;
mod setup;
mod store;
mod tools;
mod world;

use coverage::explore;
use run::run;
use setup::{CrashPoint, Setup};

#[test]
fn every_commit_boundary() {
    explore(6, &[coverage::CRASHES], |seed, seen| {
        let whole = run(Setup::fair(seed));
        whole.check(seen);
        for point in CrashPoint::all(whole.commits) {
            let crashed = run(Setup { crash: Some(point), ..Setup::fair(seed) });
            assert!(crashed.seen.has("crash"), "seed {seed} never reached {point}");
            crashed.check(seen);
        }
    });
}

#[test]
fn random_faults() {
    explore(150, coverage::ALL, |seed, seen| run(Setup::stormy(seed)).check(seen));
}

#[test]
fn the_same_seed_gives_the_same_run() {
    let told = |seed| format!("{:?}", run(Setup::stormy(seed)).history);
    for seed in 0..4 {
        assert!(told(seed) == told(seed), "two runs of seed {seed} differ");
    }
    assert!(told(0) != told(1));
}

//! Ports that break their contract on purpose, to show that the checks notice.

use std::time::Duration;

use abide_core::{Event, How, Record};
use abide_engine::ports::Commit;

use crate::checks::{Check, calls, ending, journal, orders, requests};
use crate::run::run;
use crate::server::Server;
use crate::setup::Setup;
use crate::world::World;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lie {
    StoreDropsStarts,
    StoreDropsStops,
    StoreDropsReceipts,
    StoreDropsUsage,
    StoreSplitsCommits,
    StoreListsNothingUnderWay,
    /// It reads a verified call back as one that was refused.
    StoreForgetsVerdicts,
    /// It reads a call that ran back as one that was refused.
    StoreForgetsRuns,
    SettleSaysNeverRan,
    ToolsIgnoreKill,
    CleanUpDoesNothing,
    ModelLosesResults,
}

/// What the store writes when it acknowledges this commit.
pub fn written_instead(server: &Server, mut commit: Commit) -> Vec<Commit> {
    let has = |wanted: fn(&Event) -> bool| commit.records.iter().any(|record| wanted(&record.event));
    // As when the power fails before a sync that was only claimed.
    let lose = || {
        server.crash_after(Duration::from_millis(100));
        Vec::new()
    };
    match server.world.setup.lie.filter(|_| !server.world.is_calm()) {
        Some(Lie::StoreDropsStarts) if has(|event| matches!(event, Event::CallStarted { .. })) => return lose(),
        Some(Lie::StoreDropsStops) if has(|event| matches!(event, Event::StopRequested { .. })) => return lose(),
        Some(Lie::StoreDropsReceipts) => commit.receipt = None,
        Some(Lie::StoreDropsUsage) => {
            for record in &mut commit.records {
                if let Event::Replied { reply, .. } = &mut record.event {
                    std::sync::Arc::make_mut(reply).usage = Default::default();
                }
            }
        }
        Some(Lie::StoreSplitsCommits) if commit.head.is_none() && commit.records.len() > 1 => {
            let rest = Commit { records: commit.records[1..].to_vec(), ..commit.clone() };
            commit.records.truncate(1);
            return vec![commit, rest];
        }
        _ => {}
    }
    vec![commit]
}

pub fn read_instead(world: &World, mut records: Vec<Record>) -> Vec<Record> {
    let forgotten = match world.setup.lie {
        Some(Lie::StoreForgetsVerdicts) => How::Verified,
        Some(Lie::StoreForgetsRuns) => How::Ran,
        _ => return records,
    };
    for record in &mut records {
        if let Event::CallFinished { how, .. } = &mut record.event
            && *how == forgotten
        {
            *how = How::Refused;
        }
    }
    records
}

/// Tries seeds until the lie matters.
#[track_caller]
fn caught(lie: Lie, check: Check, complaint: &str) {
    let noticed = |seed| {
        let complaints = run(Setup { lie: Some(lie), ..Setup::stormy(seed) }).complaints(check);
        complaints.iter().any(|said| said.contains(complaint))
    };
    assert!((0..1000).any(noticed), "no run with {lie:?} was told `{complaint}`");
}

#[test]
fn a_start_that_is_acknowledged_and_not_written() {
    caught(Lie::StoreDropsStarts, calls::started_first, "without a committed start");
}

#[test]
fn a_stop_that_is_acknowledged_and_not_written() {
    caught(Lie::StoreDropsStops, orders::kept_once, "is not in the journal");
    caught(Lie::StoreDropsStops, ending::nothing_starts_after_a_stop, "began after the stop");
}

#[test]
fn a_store_that_keeps_no_receipts() {
    caught(Lie::StoreDropsReceipts, orders::submitted_once, "was created 2 times");
    caught(Lie::StoreDropsReceipts, orders::kept_once, "was refused, and yet");
}

#[test]
fn a_store_that_loses_a_field() {
    caught(Lie::StoreDropsUsage, journal::replays, "the live state was");
}

#[test]
fn a_store_that_syncs_twice() {
    caught(Lie::StoreSplitsCommits, journal::two_commits_a_round, "the round of");
}

#[test]
fn a_store_that_hides_unfinished_jobs() {
    caught(Lie::StoreListsNothingUnderWay, ending::ends_or_says_why, "never ended");
}

#[test]
fn a_store_that_forgets_what_a_person_verified() {
    caught(Lie::StoreForgetsVerdicts, calls::verified_stays_done, "after a person verified it");
}

#[test]
fn a_store_that_forgets_what_ran() {
    caught(Lie::StoreForgetsRuns, calls::repeats_by_the_rules, "ran again after a recovery");
}

#[test]
fn tools_that_say_a_call_never_ran() {
    caught(Lie::SettleSaysNeverRan, calls::one_effect_a_decision, "had its effect again");
    caught(Lie::SettleSaysNeverRan, calls::results_are_true, "and yet had its effect");
}

#[test]
fn tools_that_ignore_a_kill() {
    caught(Lie::ToolsIgnoreKill, ending::killed_after_the_grace, "after its grace had ended");
}

#[test]
fn tools_that_leave_processes_behind() {
    caught(Lie::CleanUpDoesNothing, ending::nothing_is_left, "still alive");
}

#[test]
fn a_request_without_its_results() {
    caught(Lie::ModelLosesResults, requests::valid, "have no results");
}

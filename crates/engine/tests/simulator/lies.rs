//! Ports that break their contract on purpose, to show that the checks notice.

use std::time::Duration;

use abide_core::{Event, How, Record, Source, Verdict};
use abide_engine::ports::{Commit, Posting};

use crate::checks::{
    Check, approvals, calls, ending, journal, messages, orders, pauses, progress, requests, slots, spending,
};
use crate::run::run;
use crate::runs::lies::RunLie;
use crate::server::Server;
use crate::setup::Setup;
use crate::team::lies::TeamLie;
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
    StoreForgetsPauses,
    /// It reads an abandoned request back as one that is still in flight.
    StoreForgetsAbandoning,
    StoreForgetsMessages,
    StoreDoublesMessages,
    StoreReadsNewsAsMessages,
    StoreWritesExpiryAsYes,
    StoreDropsRequests,
    StoreDropsHandles,
    StoreDropsTheOrder,
    StoreKeepsTheOrder,
    StoreDropsTheOrdersJobs,
    StoreListsNoJobs,
    StoreCountsNoSignals,
    StoreHidesTheOutbox,
    StoreBooksNothing,
    StoreShowsEndlessCredit,
    /// It reads replies back as if they had cost nothing.
    StoreForgetsUsage,
    StoreForgetsEssentials,
    /// It writes a compaction again, over the event that follows.
    StoreDoublesCompactions,
    SlotsAreEndless,
    SlotsRunOut,
    JudgeFindsNothing,
    SettleSaysNeverRan,
    ToolsIgnoreKill,
    CleanUpDoesNothing,
    ModelLosesResults,
    AsideLosesResults,
    Team(TeamLie),
    Runs(RunLie),
}

/// Takes the place of an event that is lost, and changes nothing that a check looks at.
const FILLER: Event = Event::AgentWithdrawn;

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
        Some(Lie::StoreBooksNothing) => commit.spent = 0.0,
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
        Some(Lie::StoreDoublesCompactions) => {
            if let [.., before, last] = &mut commit.records[..]
                && matches!(before.event, Event::Compacted { .. })
            {
                last.event = before.event.clone();
            }
        }
        Some(lie) => commit.records.iter_mut().for_each(|record| garble_on_writing(lie, &mut record.event)),
        None => {}
    }
    vec![commit]
}

fn garble_on_writing(lie: Lie, event: &mut Event) {
    match (lie, &mut *event) {
        (Lie::StoreDropsRequests, Event::Requested { .. }) | (Lie::StoreDropsHandles, Event::UnitBegan { .. }) => {
            *event = FILLER;
        }
        (Lie::StoreWritesExpiryAsYes, Event::ApprovalDecided { verdict: verdict @ Verdict::Expired, .. }) => {
            *verdict = Verdict::Approved { always: false };
        }
        _ => {}
    }
}

pub fn posted_instead(world: &World, mut posting: Posting) -> Posting {
    match (world.setup.lie, &mut posting.pause_order) {
        (Some(Lie::StoreDropsTheOrder), Some(Some(_))) => posting.pause_order = None,
        (Some(Lie::StoreKeepsTheOrder), Some(None)) if !world.is_calm() => posting.pause_order = None,
        (Some(Lie::StoreDropsTheOrdersJobs), Some(Some(order))) => order.jobs.clear(),
        _ => {}
    }
    posting
}

pub fn read_instead(world: &World, mut records: Vec<Record>) -> Vec<Record> {
    let Some(lie) = world.setup.lie else { return records };
    for Record { event, .. } in &mut records {
        match (lie, &mut *event) {
            (Lie::StoreForgetsVerdicts, Event::CallFinished { how: how @ How::Verified, .. })
            | (Lie::StoreForgetsRuns, Event::CallFinished { how: how @ How::Ran, .. }) => *how = How::Refused,
            (Lie::StoreForgetsPauses, Event::Paused { .. })
            | (Lie::StoreForgetsAbandoning, Event::RequestAbandoned { .. }) => *event = FILLER,
            (Lie::StoreForgetsUsage, Event::Replied { reply, .. }) => {
                std::sync::Arc::make_mut(reply).usage = Default::default()
            }
            (Lie::StoreForgetsEssentials, Event::Compacted { essentials, .. }) => {
                *essentials = essentials.replace('<', "");
            }
            (Lie::StoreForgetsMessages, Event::NoticeQueued { notice }) => notice.text.clear(),
            (Lie::StoreDoublesMessages, Event::NoticeQueued { notice }) => notice.text = notice.text.repeat(2),
            (Lie::StoreReadsNewsAsMessages, Event::NoticeQueued { notice }) => {
                notice.source = Source::Person { name: "nobody".into() };
            }
            _ => {}
        }
    }
    records
}

#[track_caller]
fn caught(lie: Lie, check: Check, complaint: &str) {
    caught_in(Setup::stormy, lie, check, complaint);
}

/// Tries seeds until the lie matters.
#[track_caller]
pub fn caught_in(setup: fn(u64) -> Setup, lie: Lie, check: Check, complaint: &str) {
    let noticed = |seed| {
        let complaints = run(Setup { lie: Some(lie), ..setup(seed) }).complaints(check);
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
    caught(Lie::AsideLosesResults, requests::valid, "have no results");
}

#[test]
fn a_store_that_garbles_messages() {
    caught(Lie::StoreForgetsMessages, messages::heard_once, "was heard 0 times");
    caught(Lie::StoreDoublesMessages, messages::heard_once, "was heard 2 times");
}

#[test]
fn a_store_that_revives_an_abandoned_request() {
    caught(Lie::StoreForgetsAbandoning, messages::abandoned_for_good, "was acted on");
}

#[test]
fn a_sensitive_call_that_gets_through() {
    caught(Lie::JudgeFindsNothing, approvals::own_yes_in_time, "without its own approval");
    caught(Lie::StoreWritesExpiryAsYes, approvals::own_yes_in_time, "after it had expired");
}

#[test]
fn a_store_that_forgets_a_pause() {
    caught(Lie::StoreForgetsPauses, pauses::nothing_starts, "while the job was paused");
}

#[test]
fn a_store_that_takes_news_for_a_message() {
    caught(Lie::StoreReadsNewsAsMessages, pauses::woken_only_by_order, "neither a message nor a resume");
    caught(Lie::StoreReadsNewsAsMessages, pauses::woken_only_by_order, "reopened without a message");
}

#[test]
fn a_store_that_mislays_the_order_to_pause_everything() {
    caught(Lie::StoreDropsTheOrder, pauses::one_resume_and_one_report, "never got a report");
    caught(Lie::StoreKeepsTheOrder, pauses::one_resume_and_one_report, "has two reports");
    caught(Lie::StoreDropsTheOrdersJobs, pauses::one_resume_and_one_report, "lists it as []");
    caught(Lie::StoreListsNoJobs, pauses::safe_means_still, "never held still");
}

#[test]
fn a_brake_that_counts_nothing() {
    caught(Lie::StoreCountsNoSignals, pauses::agents_keep_to_their_bounds, "times in a day");
}

#[test]
fn a_journal_that_leads_nowhere() {
    caught(Lie::StoreDropsRequests, progress::never_stuck, "and stuck");
    caught(Lie::StoreDropsHandles, progress::no_timer_loops, "due already");
}

#[test]
fn settings_that_miscount_the_slots() {
    caught(Lie::SlotsAreEndless, slots::never_too_many, "jobs have a slot");
    caught(Lie::SlotsRunOut, slots::none_stranded, "beside a free slot");
}

#[test]
fn a_store_that_mislays_spending() {
    caught(Lie::StoreBooksNothing, spending::ledger_adds_up, "the balance is");
    caught(Lie::StoreShowsEndlessCredit, spending::within_credits, "with a balance of");
    caught(Lie::StoreForgetsUsage, spending::within_budgets, "on a spent budget");
}

#[test]
fn a_store_that_garbles_compactions() {
    caught(Lie::StoreForgetsEssentials, requests::essentials_stand, "stands 0 times");
    caught(Lie::StoreDoublesCompactions, requests::compacts_for_a_cause, "compacts again");
}

#[test]
fn a_store_that_hides_notifications() {
    caught(Lie::StoreHidesTheOutbox, progress::notifications_go_out, "never went out");
}

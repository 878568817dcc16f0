//! Calls and their effects. The effects are those that the tools counted.

use std::collections::{BTreeMap, BTreeSet};

use abide_core::*;

use super::Verdict;
use crate::history::{Action, Asked, Deed, Fact, Seen, Story};
use crate::tools::KILLED;

pub fn started_first(story: &Story, seen: &mut Seen) -> Verdict {
    // The latest start of each call that has come to nothing yet.
    let mut started = BTreeMap::new();
    let mut began = BTreeSet::new();
    for fact in story.facts() {
        for event in fact.events() {
            if let Event::CallStarted { call, attempt, .. } = event {
                started.insert(*call, *attempt);
            } else if let Event::CallFinished { call, .. }
            | Event::CallReset { call }
            | Event::CallUncertain { call, .. } = event
            {
                started.remove(call);
            }
        }
        if let Fact::Began(Deed { call, attempt, action }) = fact {
            ensure!(started.get(call) == Some(attempt), "attempt {attempt} of {call} ran without a committed start");
            ensure!(began.insert((call, attempt)), "attempt {attempt} of {call} ran twice on one start");
            // A run's steps have no order but their needs.
            let earlier =
                started.range(..call).filter(|_| story.workflow().is_none()).map(|(earlier, _)| &story.asked[earlier]);
            for earlier in earlier.filter(|it| it.reply == story.asked[call].reply && !it.background) {
                ensure!(
                    !action.mutates() && !earlier.action.mutates(),
                    "{call} ran beside an earlier call of its reply"
                );
                seen.add("calls overlapped");
            }
        }
    }
    Ok(())
}

pub fn one_effect_a_decision(story: &Story, seen: &mut Seen) -> Verdict {
    let (mut spent, mut ever) = (BTreeSet::new(), BTreeSet::new());
    for fact in story.facts() {
        for decision in decisions(fact) {
            if let Decision::Retry { call } = decision {
                spent.remove(call);
            }
        }
        if let Fact::Effect(Deed { call, .. }) = fact {
            ensure!(spent.insert(*call), "{call} had its effect again, and nobody had allowed that");
            if !ever.insert(call) {
                seen.add("second effect after a retry");
            }
        }
    }
    Ok(())
}

/// After a recovery a repeat gets the saved result unless it is fresh, until a message is heard or a mutating call
/// that was made since has started.
pub fn repeats_by_the_rules(story: &Story, seen: &mut Seen) -> Verdict {
    // Each completed action's latest call, and whether it failed.
    let mut completed: BTreeMap<&Action, (CallId, bool)> = BTreeMap::new();
    let (mut verified, mut last_change) = (BTreeSet::new(), None);
    // The calls that the model has made since the recovery, for as long as the rule holds.
    let mut since_recovery: Option<BTreeSet<CallId>> = None;
    for (job, Record { event, .. }) in story.steps() {
        let is_since = |call: &CallId| since_recovery.as_ref().is_some_and(|since| since.contains(call));
        let is_saved = |call: &CallId| {
            let Asked { action, fresh, .. } = &story.asked[call];
            let stands = |(earlier, failed): &(CallId, bool)| !failed || last_change <= Some(*earlier);
            let is_same = |(_, it): (_, &Call)| it.id < *call && !it.cancelled && story.asked[&it.id].action == *action;
            !fresh && is_since(call) && (completed.get(action).is_some_and(stands) || job.live_units().any(is_same))
        };
        if let Event::Recovered { .. } = event {
            since_recovery.get_or_insert_default();
        } else if let Event::Requested { purpose: Purpose::Work, .. } = event
            && job.inbox.has_message()
        {
            (completed, since_recovery, last_change) = Default::default();
        } else if let Event::Replied { calls, .. } = event {
            since_recovery.iter_mut().for_each(|since| since.extend(calls));
        } else if let Event::CallAdded { call, .. } = event {
            since_recovery.iter_mut().for_each(|since| _ = since.insert(*call));
        } else if let Event::CallStarted { call, .. } = event
            && let Asked { action, fresh, .. } = &story.asked[call]
            && action.mutates()
        {
            ensure!(!is_saved(call) || job.open[call].was_lost, "{action:?} ran again after a recovery, as {call}");
            if completed.contains_key(action) {
                seen.add(if *fresh && is_since(call) { "fresh repeat ran" } else { "ordinary repeat ran" });
            }
            if is_since(call) {
                since_recovery = None;
            }
            last_change = Some(*call);
        } else if let Event::CallFinished { call, how, outcome } = event {
            let action = &story.asked[call].action;
            if *how == How::Saved && !verified.contains(action) {
                ensure!(is_saved(call), "{call} should have run, and got a saved result");
                seen.add("saved result after a recovery");
            } else if *how == How::Ran && action.mutates() && !job.open[call].cancelled && !story.asked[call].is_check {
                completed.insert(action, (*call, outcome.failed));
            } else if *how == How::Verified {
                verified.insert(action);
            }
        }
    }
    Ok(())
}

pub fn verified_stays_done(story: &Story, seen: &mut Seen) -> Verdict {
    let mut verified = BTreeSet::new();
    for (job, Record { event, .. }) in story.steps() {
        if let Event::CallFinished { call, how, .. } = event {
            let Asked { action, fresh, .. } = &story.asked[call];
            if *how == How::Verified && !story.asked[call].is_check {
                verified.insert(action);
            } else if *how == How::Saved && verified.contains(action) {
                seen.add(format!("verified call asked for again{}", if *fresh { ", fresh" } else { "" }));
            }
        } else if let Event::CallStarted { call, .. } = event {
            let action = &story.asked[call].action;
            let is_retry = job.open[call].was_lost;
            ensure!(is_retry || !verified.contains(action), "{action:?} ran as {call} after a person verified it");
        } else if let Event::TurnBegan | Event::EndRequested { .. } = event {
            verified.clear();
        }
    }
    Ok(())
}

pub fn results_are_true(story: &Story, _: &mut Seen) -> Verdict {
    let mut effects = BTreeSet::new();
    for fact in story.facts() {
        if let Fact::Effect(deed) = fact {
            effects.insert(deed.call);
        }
        for event in fact.events() {
            let Event::CallFinished { call, how, outcome } = event else { continue };
            let had_effect = effects.contains(call);
            match how {
                How::Ran if story.asked[call].action.has_effect() && !outcome.text.ends_with(KILLED) => {
                    ensure!(had_effect, "{call} is said to have run, and had no effect");
                }
                How::Skipped | How::Saved | How::Declined => {
                    ensure!(!had_effect, "{call} is said not to have run, and yet had its effect");
                }
                // A refused second attempt comes with a notice about the first.
                How::Ran | How::Refused | How::Verified | How::Unknown => {}
            }
        }
    }
    Ok(())
}

fn decisions(fact: &Fact) -> impl Iterator<Item = &Decision> {
    fact.events().flat_map(|event| if let Event::Reviewed { decisions, .. } = event { &decisions[..] } else { &[] })
}

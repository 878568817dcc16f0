//! Calls and their effects. The effects are those that the tools counted.

use std::collections::{BTreeMap, BTreeSet};

use abide_core::*;
use serde_json::Value;

use super::Verdict;
use crate::history::{Action, Deed, Fact, Seen, Story};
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
            ensure!(!action.mutates() || started.len() == 1, "{call} mutates, and ran beside another call");
            if started.len() > 1 {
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

/// After a recovery, and until the job runs another mutating call, a repeat gets the saved result unless it is fresh.
pub fn repeats_by_the_rules(story: &Story, seen: &mut Seen) -> Verdict {
    let asked = asked(story);
    let (mut completed, mut verified) = (BTreeSet::new(), BTreeSet::new());
    // The calls that the model has made since the recovery, for as long as the rule holds.
    let mut since_recovery: Option<BTreeSet<CallId>> = None;
    let mut barred = BTreeSet::new();
    for fact in story.facts() {
        for event in fact.events() {
            let is_saved = |call: &CallId| {
                let Asked { action, fresh } = &asked[call];
                !fresh && completed.contains(action) && since_recovery.as_ref().is_some_and(|it| it.contains(call))
            };
            if let Event::Recovered { .. } = event {
                since_recovery.get_or_insert_default();
            } else if let Event::Replied { calls, .. } = event {
                since_recovery.iter_mut().for_each(|since| since.extend(calls));
            } else if let Event::CallStarted { call, .. } = event
                && asked[call].action.mutates()
            {
                if is_saved(call) {
                    barred.insert(call);
                } else if completed.contains(&asked[call].action) {
                    let fresh = asked[call].fresh && since_recovery.is_some();
                    seen.add(if fresh { "fresh repeat ran" } else { "ordinary repeat ran" });
                }
                since_recovery = None;
            } else if let Event::CallFinished { call, how, .. } = event {
                let action = &asked[call].action;
                if *how == How::Saved && !verified.contains(action) {
                    ensure!(is_saved(call), "{call} should have run, and got a saved result");
                    seen.add("saved result after a recovery");
                } else if *how == How::Ran && action.mutates() {
                    completed.insert(action);
                } else if *how == How::Verified {
                    verified.insert(action);
                }
            }
        }
        if let Fact::Began(Deed { call, action, .. }) = fact {
            ensure!(!barred.contains(call), "{action:?} ran again after a recovery, as {call}");
        }
    }
    Ok(())
}

pub fn verified_stays_done(story: &Story, seen: &mut Seen) -> Verdict {
    let asked = asked(story);
    let mut verified = BTreeSet::new();
    for fact in story.facts() {
        for decision in decisions(fact) {
            if let Decision::Completed { call, .. } = decision {
                verified.insert(&asked[call].action);
            }
        }
        for event in fact.events() {
            if let Event::CallFinished { call, how: How::Saved, .. } = event
                && verified.contains(&asked[call].action)
            {
                seen.add(format!("verified call asked for again{}", if asked[call].fresh { ", fresh" } else { "" }));
            }
        }
        if let Fact::Began(Deed { call, action, .. }) | Fact::Effect(Deed { call, action, .. }) = fact {
            ensure!(!verified.contains(action), "{action:?} ran as {call} after a person verified it");
        }
    }
    Ok(())
}

pub fn results_are_true(story: &Story, _: &mut Seen) -> Verdict {
    let asked = asked(story);
    let mut effects = BTreeSet::new();
    for fact in story.facts() {
        if let Fact::Effect(deed) = fact {
            effects.insert(deed.call);
        }
        for event in fact.events() {
            let Event::CallFinished { call, how, outcome } = event else { continue };
            let had_effect = effects.contains(call);
            match how {
                How::Ran if asked[call].action.mutates() && outcome.text != KILLED => {
                    ensure!(had_effect, "{call} is said to have run, and had no effect");
                }
                How::Skipped | How::Saved => {
                    ensure!(!had_effect, "{call} is said not to have run, and yet had its effect");
                }
                // A refused second attempt comes with a notice about the first.
                How::Ran | How::Refused | How::Verified | How::Unknown => {}
            }
        }
    }
    Ok(())
}

struct Asked {
    action: Action,
    fresh: bool,
}

/// What the model asked for in each call.
fn asked(story: &Story) -> BTreeMap<CallId, Asked> {
    let mut asked = BTreeMap::new();
    for event in story.facts().flat_map(Fact::events) {
        let Event::Replied { reply, calls, .. } = event else { continue };
        for (id, call) in calls.iter().zip(reply.calls()) {
            let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
            asked.insert(*id, Asked { action: Action::of(&call.tool, &arguments), fresh: arguments["fresh"] == true });
        }
    }
    asked
}

fn decisions(fact: &Fact) -> impl Iterator<Item = &Decision> {
    fact.events().flat_map(|event| if let Event::Reviewed { decisions, .. } = event { &decisions[..] } else { &[] })
}

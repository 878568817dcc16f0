//! Pauses, what ends them, and the order to pause everything.

use std::collections::{BTreeMap, BTreeSet};

use abide_core::*;

use super::Verdict;
use crate::history::{Fact, Seen, Story};
use crate::host::{GUEST, MAX_PER_ROOT};
use crate::operator;

fn pauses(event: &Event) -> bool {
    matches!(event, Event::PauseRequested { .. } | Event::Paused { .. })
}

fn closes(event: &Event) -> bool {
    matches!(event, Event::StopRequested { .. } | Event::Closing { .. })
}

fn undoes_an_order(by: &By) -> bool {
    *by == By::Abide || by.to_string() == operator::NAME
}

pub fn nothing_starts(story: &Story, seen: &mut Seen) -> Verdict {
    let (mut paused, mut may_plan) = (false, false);
    for event in story.facts().flat_map(Fact::events) {
        let starts = matches!(event, Event::CallStarted { .. } | Event::Requested { purpose: Purpose::Work, .. });
        ensure!(!(paused && starts), "while the job was paused came {event:?}");
        if pauses(event) || closes(event) || matches!(event, Event::Resumed { .. } | Event::Cancelled { .. }) {
            (paused, may_plan) = (pauses(event), false);
        } else if let Event::WorkSaved { .. } = event {
            may_plan = true;
        } else if let Event::Requested { purpose: Purpose::Plan, .. } = event {
            ensure!(std::mem::take(&mut may_plan), "the plan was asked for twice, or before the work was saved");
        } else if paused && matches!(event, Event::CallFinished { how: How::Ran, .. }) {
            seen.add("result kept while paused");
        }
    }
    Ok(())
}

pub fn woken_only_by_order(story: &Story, seen: &mut Seen) -> Verdict {
    let is_resume = |by: &By| {
        let gave = |input: &Input| matches!(input, Input::Resume { by: giver } | Input::ResumeWith { by: giver, .. } if giver == by);
        story.facts().any(|fact| matches!(fact, Fact::Answered { input, .. } if gave(input)))
    };
    let (mut asleep, mut messaged) = (false, false);
    // When a chat last began a turn after an interrupted one, which a resume may be behind.
    let mut restarted_at = None;
    for (job, Record { event, at, .. }) in story.steps() {
        if pauses(event) || closes(event) {
            let fails = matches!(event, Event::Closing { ending: Ending::Failed, .. });
            (asleep, messaged) = (true, fails && job.inbox.has_message());
        } else if let Event::NoticeQueued { notice } = event {
            messaged |= notice.is_message();
            if notice.source == Source::Outside && matches!(job.phase, Phase::Paused(_) | Phase::Ended(_)) {
                seen.add(format!("news kept while {}", super::variant(&job.phase)));
            }
        } else if let Event::Resumed { by } = event {
            let restarts = restarted_at.take() == Some(at);
            ensure!(asleep || restarts || job.retry_at().is_some(), "{by} resumed a job that was going already");
            let is_order = is_resume(by) || undoes_an_order(by) || matches!(by, By::Agent { .. });
            ensure!(is_order || messaged, "it was resumed with neither a message nor a resume");
            asleep = false;
        } else if let Event::TurnBegan | Event::Cancelled { .. } = event {
            ensure!(!asleep || messaged || *event != Event::TurnBegan, "it was reopened without a message");
            restarted_at = job.turn.interruption.as_ref().map(|_| at);
            asleep = false;
        }
    }
    Ok(())
}

pub fn agents_keep_to_their_bounds(story: &Story, seen: &mut Seen) -> Verdict {
    let mut signals = 0;
    for event in story.facts().flat_map(Fact::events) {
        let (Event::PauseRequested { by, .. } | Event::Paused { by, .. } | Event::Resumed { by }) = event else {
            continue;
        };
        let By::Agent { job, agent } = by else { continue };
        signals += 1;
        ensure!(job != story.job && agent != GUEST, "{by} may not signal this job");
        ensure!(signals <= MAX_PER_ROOT, "agents signalled it {signals} times in a day");
        seen.add(format!("signal from agent {agent}"));
    }
    Ok(())
}

pub fn one_resume_and_one_report(story: &Story, seen: &mut Seen) -> Verdict {
    let (mut open, mut reported) = (BTreeSet::new(), BTreeSet::new());
    // The order that holds the job now, the one that it last joined, and whether that one has resumed it.
    let (mut held, mut joined, mut resumed) = (None, None, false);
    for fact in story.facts() {
        for event in fact.events() {
            if let Event::PauseRequested { order: Some(order), .. } = event {
                ensure!(open.contains(order), "it joined the order {order}, which is not stored");
                (held, joined, resumed) = (Some(order), Some(order), false);
            } else if let Event::Resumed { by } = event
                && undoes_an_order(by)
            {
                ensure!(held.take().is_some_and(|order| open.contains(order)), "{by} resumed it, and no order held it");
                resumed = true;
                seen.add(format!("resumed by {by}"));
            } else if pauses(event) || closes(event) || matches!(event, Event::Resumed { .. } | Event::Cancelled { .. })
            {
                held = None;
            }
        }
        if let Fact::Dropped = fact {
            (held, resumed) = (None, false);
        }
        let Fact::Posted(posting) = fact else { continue };
        if let Some(Some(order)) = &posting.pause_order
            && !open.insert(&order.id)
        {
            seen.add("order given again");
        }
        for Signal { what, root: order, .. } in &posting.signals {
            let Signalled::PauseAllReport { report } = what else { continue };
            ensure!(reported.insert(order), "the order {order} has two reports");
            open.remove(order);
            if joined != Some(order) {
                continue;
            }
            let groups = [("resumed", &report.resumed), ("failed", &report.failed), ("skipped", &report.skipped)];
            let lines = groups.iter().flat_map(|(group, lines)| lines.iter().map(move |line| (*group, line)));
            let listed: Vec<_> = lines.filter(|(_, line)| line.job == *story.job).map(|(group, _)| group).collect();
            let [group] = listed[..] else { return Err(format!("the report lists it as {listed:?}")) };
            ensure!(held.is_none() || group == "failed", "it is reported as {group}, and was left paused");
            ensure!(!resumed || group != "skipped", "it was resumed, and is reported as skipped");
            seen.add(format!("reported as {group}"));
        }
    }
    ensure!(open.is_empty(), "the orders {open:?} never got a report");
    Ok(())
}

pub fn safe_means_still(story: &Story, _: &mut Seen) -> Verdict {
    // It only follows its job, and starts nothing.
    if story.workflow().is_some_and(|workflow| workflow.name == Wrap::WORKFLOW) {
        return Ok(());
    }
    let moves = |status| matches!(status, Status::Running | Status::Waiting | Status::NeedsApproval | Status::Pausing);
    // For each order: whether the job has been moving ever since it was given.
    let (mut moving, mut since) = (false, BTreeMap::new());
    for fact in story.facts() {
        if let Fact::Committed(written) = fact {
            moving = moves(written.state.status);
            since.values_mut().for_each(|ever| *ever &= moving);
        } else if let Fact::PauseAllAsked(key) = fact {
            since.insert(key, moving);
        } else if let Fact::PauseAllAnswered(key, report) = fact {
            ensure!(!(report.safe_to_restart && since[key]), "`{key}` was called safe, and the job never held still");
        }
    }
    Ok(())
}

//! What the person was told, held against what is on the disk.

use std::collections::BTreeMap;

use abide_core::*;
use abide_engine::Error;

use super::{Verdict, variant};
use crate::history::{Fact, Seen, Story};
use crate::host::THROWN;
use crate::operator;

pub fn submitted_once(story: &Story, seen: &mut Seen) -> Verdict {
    fn task(fact: &Fact) -> Option<&str> {
        if let Event::Created { spec } = fact.events().next()? { Some(&spec.task) } else { None }
    }
    let (mut created, mut acknowledged) = (None, false);
    for fact in story.facts() {
        created = created.or(task(fact));
        if let Fact::Submitted = fact {
            ensure!(created.is_some(), "the job was acknowledged, and is not in the journal");
            if std::mem::replace(&mut acknowledged, true) {
                seen.add("job acknowledged twice");
            }
        }
    }
    let Some(created) = created else { return Ok(()) };
    let times = story.whole.iter().filter(|moment| task(&moment.fact) == Some(created)).count();
    ensure!(times == 1, "`{created}` was created {times} times");
    Ok(())
}

pub fn kept_once(story: &Story, seen: &mut Seen) -> Verdict {
    // By the order's key: its record, and how many crashes had come before.
    let mut kept: BTreeMap<&str, (&Record, u32)> = BTreeMap::new();
    let (mut seq, mut stopping, mut crashes) = (0, false, 0);
    for fact in story.facts() {
        crashes += u32::from(matches!(fact, Fact::Crashed));
        for record in fact.records() {
            seq = record.seq;
            stopping |=
                matches!(record.event, Event::StopRequested { .. } | Event::Closing { ending: Ending::Stopped, .. });
            // A message's sender is also the one who resumes the job.
            let is_said =
                |key: &str| matches!(kept.get(key), Some((Record { event: Event::NoticeQueued { .. }, .. }, _)));
            let follows_message = |key: &str| matches!(record.event, Event::Resumed { .. }) && is_said(key);
            // Ending a chat that has a check cancels its turn first.
            let follows_cancel = |key: &str| {
                let is_cancel =
                    |(it, _): &(&Record, _)| it.seq + 1 == seq && matches!(it.event, Event::Cancelled { .. });
                matches!(record.event, Event::EndRequested { .. }) && kept.get(key).is_some_and(is_cancel)
            };
            if let Some(key) = order_behind(&record.event).filter(|key| !follows_message(key) && !follows_cancel(key)) {
                ensure!(kept.insert(key, (record, crashes)).is_none(), "`{key}` was carried out twice");
            }
        }
        let Fact::Answered { key, input, result } = fact else { continue };
        let (kind, kept) = (variant(input), kept.get(key.as_str()));
        match (result, kept) {
            (Ok((revision, _)), Some((record, crashes_before))) => {
                ensure!((record.seq..=seq).contains(revision), "`{key}` was answered with revision {revision}");
                ensure!(is_faithful(input, record), "`{key}` was {input:?}, and became {record:?}");
                seen.add(format!("{kind} acknowledged"));
                if crashes > *crashes_before {
                    seen.add("order answered from its receipt");
                }
            }
            (Ok((revision, _)), None) => {
                let needless = stopping && matches!(**input, Input::Stop { now: false, .. });
                // A job that has lost something is paused anew, so that whoever resumes it learns of that first.
                let is_resume = matches!(**input, Input::Resume { .. } | Input::ResumeWith { .. });
                let is_told = |event: &Event| matches!(event, Event::Paused { by: By::Abide, reason } if reason.contains("no longer"));
                let mut records = story.facts().flat_map(Fact::records);
                let held = is_resume && records.any(|record| record.seq <= *revision && is_told(&record.event));
                if held {
                    seen.add("resume told of a loss");
                }
                ensure!(needless || held, "`{key}` was acknowledged, and is not in the journal");
            }
            (Err(Error::NotFound(_)), _) if story.was_dropped() => {}
            (Err(Error::Refused(refusal)), None) => seen.add(format!("{kind} refused: {}", variant(refusal))),
            (Err(error), None) => return Err(format!("`{key}` failed: {error}")),
            (Err(error), Some(_)) => return Err(format!("`{key}` was refused, and yet carried out: {error}")),
        }
    }
    Ok(())
}

fn order_behind(event: &Event) -> Option<&str> {
    if let Event::NoticeQueued { notice } = event {
        return match &notice.source {
            Source::Person { name } => Some(name),
            Source::Outside => Some(&notice.text),
            Source::Abide
            | Source::Reminder
            | Source::Unit { .. }
            | Source::Child { .. }
            | Source::Thread { .. }
            | Source::Continuation => None,
        };
    }
    if let Event::Closing { reason, .. } = event {
        return reason.as_ref()?.strip_prefix("ended by ");
    }
    let (Event::StopRequested { by, .. }
    | Event::Resumed { by }
    | Event::Reviewed { by, .. }
    | Event::ApprovalDecided { by, .. }
    | Event::PauseRequested { by, .. }
    | Event::Paused { by, .. }
    | Event::EndRequested { by }
    | Event::Cancelled { by }) = event
    else {
        return None;
    };
    match by {
        By::Person { name } => (name != operator::NAME).then_some(name),
        By::Agent { job, agent } => (agent == THROWN).then_some(job.as_str()),
        By::Abide | By::Workflow { .. } | By::Mcp { .. } | By::Peer { .. } => None,
    }
}

/// A review counts only as it was given, and for the revision that it was given on.
fn is_faithful(input: &Input, record: &Record) -> bool {
    let Input::Review { by, revision, decisions } = input.clone() else { return true };
    record.seq == revision + 1 && record.event == Event::Reviewed { by, decisions }
}

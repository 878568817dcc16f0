//! Calls that need a person's yes.

use std::collections::{BTreeMap, BTreeSet};

use abide_core::{Ask, By, Event, Judgement, Verdict as Decided};

use super::Verdict;
use crate::history::{Seen, Story};

pub fn own_yes_in_time(story: &Story, seen: &mut Seen) -> Verdict {
    let (mut held, mut approved, mut always) = (BTreeMap::new(), BTreeSet::new(), BTreeSet::new());
    for (job, record) in story.steps() {
        if let Event::ApprovalRequested { call, hold } = &record.event {
            ensure!(held.values().all(|(id, _)| *id != hold.approval), "the id {} was used twice", hold.approval);
            ensure!(held.insert(call, (hold.approval, hold.expires_at)).is_none(), "{call} was held twice");
        } else if let Event::ApprovalDecided { call, approval, by, verdict } = &record.event {
            let own = held.get(call).filter(|(id, _)| id == approval);
            let (_, expires_at) = own.ok_or(format!("{approval} is not the approval of {call}"))?;
            seen.add(format!("approval: {}", super::variant(verdict)));
            ensure!(*verdict != Decided::Expired || *expires_at <= record.at, "{approval} expired early");
            if let Decided::Approved { always: from_now_on } = verdict {
                ensure!(record.at < *expires_at, "{approval} became a yes after it had expired");
                ensure!(matches!(by, By::Person { .. }), "{approval} was approved by {by}");
                approved.insert(call);
                always.extend(from_now_on.then_some(&story.asked[call].action));
            }
        } else if let Event::CallStarted { call, .. } = &record.event
            && !story.asked[call].is_check
        {
            let action = &story.asked[call].action;
            let needs = match (job.spec.guard.ask, action.judgement()) {
                (_, Judgement::Denied(_)) => return Err(format!("{call} started against a deny rule")),
                (Ask::Never, _) => false,
                (Ask::Always, _) | (_, Judgement::Sensitive(_)) => true,
                (Ask::Changes, Judgement::Ordinary) => action.mutates(),
                (Ask::Sensitive | Ask::Changes, _) => false,
            };
            let granted = always.contains(action) && !held.contains_key(call);
            ensure!(!needs || granted || approved.contains(call), "{call} started without its own approval");
            if needs {
                seen.add(if granted { "started on an earlier yes" } else { "started on its own yes" });
            }
        }
    }
    Ok(())
}

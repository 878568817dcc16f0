//! What a pause, a resume, a stop or a drop does to the jobs below.

use abide_core::*;

use super::Jobs;
use crate::checks::Verdict;
use crate::history::{Fact, Seen, Story};
use crate::operator;

/// Nobody sends these jobs a message, so only a resume may wake one.
pub fn never_revived(story: &Story, seen: &mut Seen) -> Verdict {
    let mut status = Status::Queued;
    for written in story.commits() {
        let has = |wanted: fn(&Event) -> bool| written.records.iter().any(|record| wanted(&record.event));
        ensure!(!has(|event| *event == Event::TurnBegan), "it was revived after its ending");
        if has(|event| matches!(event, Event::ChildEnded { .. })) {
            let wakes = has(|event| matches!(event, Event::Resumed { .. }));
            ensure!(!(wakes && status == Status::Paused), "it was revived by a report");
            seen.add_if(status == Status::Paused, "report while paused");
            seen.add_if(status == Status::Stopped, "report after a stop");
        }
        status = written.state.status;
    }
    Ok(())
}

/// Who paused a job, unless it has gone on since. Each whim has a name of its own.
fn pauser<'a>(event: &'a Event, before: Option<&'a By>) -> Option<&'a By> {
    if let Event::PauseRequested { by, .. } | Event::Paused { by, .. } = event {
        Some(by)
    } else {
        before.filter(|_| !matches!(event, Event::Resumed { .. }))
    }
}

pub fn follows_its_parent(story: &Story, seen: &mut Seen) -> Verdict {
    let Some(parent) = story.job_at(1).and_then(|job| job.spec.lineage.parent.as_ref()) else { return Ok(()) };
    let is_whim = |by: &&By| matches!(by, By::Person { name } if name != operator::NAME);
    let (mut jobs, mut parents_pauser, mut own_pauser) = (Jobs::default(), None, None);
    let (mut parents_orders, mut is_let_go, mut has_own_pause) = (Vec::new(), false, false);
    for moment in story.whole {
        jobs.follow(moment);
        for event in moment.fact.events() {
            if moment.job.as_ref() == Some(parent) {
                is_let_go &= parents_pauser.is_some();
                parents_pauser = pauser(event, parents_pauser);
                if let Event::PauseRequested { by, .. } | Event::Paused { by, .. } | Event::Resumed { by } = event {
                    parents_orders.push(by);
                }
            } else if moment.job.as_ref() == Some(story.job) {
                own_pauser = pauser(event, own_pauser);
                // A pause that was not its parent's outlasts the parent's resume.
                let is_own = |by: &By| *by == By::Abide || is_whim(&by) && !parents_orders.contains(&by);
                has_own_pause = own_pauser.is_some_and(|by| has_own_pause || is_own(by));
                if let Event::Resumed { by } = event {
                    // A person may resume a child on its own, and a later pause-all leaves it so.
                    is_let_go = if is_whim(&by) { !parents_orders.contains(&by) } else { is_let_go };
                    seen.add_if(is_whim(&by) && !is_let_go, "child resumed with its parent");
                }
            }
        }
        let (Fact::Letters(0), Some(own), Some(above)) = (&moment.fact, jobs.0.get(story.job), jobs.0.get(parent))
        else {
            continue;
        };
        if above.is_over {
            ensure!(own.is_over, "at {} its parent is over, and it is left {}", moment.at, own.status);
            seen.add_if(
                above.status == Status::Stopped && own.status == Status::Stopped,
                "child stopped with its parent",
            );
            seen.add_if(above.is_dropped, "child of a dropped parent");
        } else if own.is_over {
        } else if parents_pauser.filter(is_whim).is_some() {
            ensure!(
                own_pauser.is_some() || is_let_go,
                "at {} its parent is paused, and it is left {}",
                moment.at,
                own.status
            );
            seen.add_if(own_pauser == parents_pauser, "child paused with its parent");
        } else if parents_pauser.is_none() && own.status == Status::Paused {
            let is_left = own_pauser.filter(is_whim).is_some_and(|by| parents_orders.contains(&by));
            ensure!(!is_left || has_own_pause, "at {} its parent is resumed, and it is left paused", moment.at);
        }
    }
    Ok(())
}

pub fn outbox_empties(story: &Story, _: &mut Seen) -> Verdict {
    let left = story.facts().filter_map(|fact| if let Fact::Letters(left) = fact { Some(*left) } else { None }).last();
    ensure!(left == Some(0), "{left:?} letters are left in the outbox");
    Ok(())
}

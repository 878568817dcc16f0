//! A parent's children, from their start to its review.

use std::collections::BTreeSet;

use abide_core::*;

use super::{Jobs, news, started};
use crate::checks::Verdict;
use crate::history::{Fact, Seen, Story};
use crate::team::settings::WARY;

pub fn none_lost_or_doubled(story: &Story, seen: &mut Seen) -> Verdict {
    let events = || story.facts().flat_map(Fact::events);
    let created = |event: &&Event| matches!(event, Event::Created { .. });
    ensure!(events().filter(created).count() <= 1, "it was created twice");
    let jobs = Jobs::after(story.whole);
    let Some(own) = jobs.0.get(story.job) else { return Ok(()) };
    if own.spec.task.starts_with("part ") {
        let times = jobs.0.values().filter(|job| job.spec.task == own.spec.task).count();
        ensure!(times == 1, "`{}` was started {times} times", own.spec.task);
    }
    for event in events() {
        let Event::ChildrenStarted { children, split } = event else { continue };
        seen.add(if own.spec.lineage.seat.is_some() { "parent in a room" } else { "parent outside a room" });
        for (id, part) in children.iter().zip(&split.assignments) {
            let reports = events().filter(|event| matches!(event, Event::ChildEnded { child, .. } if child == id));
            let reports = reports.count();
            ensure!(reports == 1 || reports == 0 && own.is_dropped, "the child {id} reported {reports} times");
            let says_why = |event: &Event| {
                matches!(event, Event::NoticeQueued { notice }
                    if notice.source == Source::Child { job: id.clone() }
                        && notice.text.lines().next().is_some_and(|line| line.contains("could not start")))
            };
            let Some(child) = jobs.0.get(id) else {
                ensure!(own.is_dropped || events().any(says_why), "the child {id} is lost");
                seen.add("child could not start");
                continue;
            };
            ensure!(!events().any(says_why), "the child {id} ran, and is said not to have started");
            let is_as_asked = child.spec.task == part.task && child.spec.agent == part.agent;
            ensure!(is_as_asked && child.spec.lineage.parent.as_ref() == Some(story.job), "{id} is another job");
        }
    }
    Ok(())
}

pub fn within_limits(story: &Story, seen: &mut Seen) -> Verdict {
    let jobs = Jobs::after(story.whole);
    let Some(spec) = jobs.0.get(story.job).map(|job| job.spec) else { return Ok(()) };
    let above = std::iter::successors(spec.lineage.parent.as_ref(), |id| jobs.0.get(id)?.spec.lineage.parent.as_ref());
    let depth = above.count();
    ensure!(depth <= 2, "it stands {depth} jobs deep");

    let (mut live, mut reviews, mut reruns) = (BTreeSet::new(), 0, 0);
    for event in story.facts().flat_map(Fact::events) {
        if let Event::ChildrenStarted { children, split } = event {
            live.extend(children);
            reruns = reviews;
            let has_wary = split.assignments.iter().any(|part| part.agent == WARY);
            ensure!(!has_wary || split.named || spec.lineage.seat.is_none(), "{WARY} was not left out");
            seen.add_if(split.named, "several named");
            seen.add_if(split.left_out.iter().any(|sentence| sentence.starts_with(WARY)), "teammate left out");
        } else if let Event::ChildEnded { child, .. } = event {
            reviews += usize::from(live.remove(child) && live.is_empty());
        }
    }
    ensure!(reruns <= 2, "it reran jobs {reruns} times");
    seen.add_if(depth == 2, "grandchild");
    seen.add_if(reruns > 0, "rerun");
    seen.add_if(reruns == 2, "last rerun");
    if depth > 0 {
        return Ok(());
    }
    // A person who drops a job makes room for another.
    let (count, most) = (
        jobs.below(story.job).iter().filter(|job| !job.is_dropped).count(),
        spec.limits.jobs_per_message.get() as usize,
    );
    ensure!(count <= if reruns > 0 { most * 2 } else { most }, "its request had {count} jobs, and the limit is {most}");
    let tops = jobs.0.values().filter(|job| job.spec.root == spec.root && job.spec.lineage.parent.is_none()).count();
    ensure!(tops <= 5, "its request was handed over {} times", tops - 1);
    seen.add_if(count == most, "run at its limit");
    seen.add_if(tops > 2, "handed over twice");
    Ok(())
}

pub fn reviewed_once(story: &Story, seen: &mut Seen) -> Verdict {
    let (end, mut jobs) = (Jobs::after(story.whole), Jobs::default());
    let (mut children, mut waits, mut sent, mut handed_over) = (Vec::<&JobId>::new(), false, String::new(), false);
    let heading = |child: &JobId| format!("[abide] Job {child} (");
    for moment in story.whole {
        jobs.follow(moment);
        if moment.job.as_ref() != Some(story.job) {
            continue;
        }
        if let Fact::Asked(question) = &moment.fact {
            sent = news(question).unwrap_or(sent);
            let twice = children.iter().find(|child| sent.matches(&heading(child)).count() > 1);
            ensure!(twice.is_none(), "the report of {twice:?} was heard twice");
        }
        for event in moment.fact.events() {
            children.extend(started(event));
            waits |= *event == Event::ChildrenAwaited;
            handed_over |= matches!(event, Event::HandedOver { .. });
            let answers = matches!(event, Event::Closing { ending: Ending::Done, .. });
            if answers || matches!(event, Event::Requested { purpose: Purpose::Work, .. }) && std::mem::take(&mut waits)
            {
                let has_ended = |child| jobs.0.get(child).is_some_and(|it| it.answer.is_some() || it.is_dropped);
                let live = children.iter().find(|child| end.0.contains_key(**child) && !has_ended(**child));
                ensure!(live.is_none(), "it reviewed before {live:?} had ended");
            }
            for child in children.iter().filter(|_| answers && !handed_over) {
                let known = jobs.0.get(*child);
                let report = sent.split_once(&heading(child)).map(|(_, rest)| rest);
                let answer = known.and_then(|it| it.answer).unwrap_or_default();
                ensure!(report.is_some_and(|it| it.contains(answer)), "it answered without the report of {child}");
                seen.add_if(children.len() > 1, "review of several reports");
                seen.add_if(known.is_some_and(|it| it.status == Status::Stopped), "review of a write-up");
                seen.add_if(known.is_some_and(|it| it.is_dropped), "review of a dropped child");
            }
        }
    }
    Ok(())
}

pub fn waits_without_a_slot(story: &Story, seen: &mut Seen) -> Verdict {
    let mut gave_up_slot = false;
    for (job, Record { seq, event, .. }) in story.steps() {
        ensure!(!(gave_up_slot && job.slot), "before event {seq} it waits, and holds a slot");
        if *event == Event::ChildrenAwaited {
            gave_up_slot = job.spec.lineage.duty == Duty::Work;
        } else if *event == Event::Admitted {
            ensure!(job.spec.lineage.duty == Duty::Work, "a reply took a slot");
            ensure!(!gave_up_slot || job.children.iter().all(|it| it.ending.is_some()), "it waits, and took a slot");
            seen.add_if(std::mem::take(&mut gave_up_slot), "waiting parent admitted again");
        }
    }
    Ok(())
}

pub fn budget_is_shared(story: &Story, seen: &mut Seen) -> Verdict {
    let Some(budget) = story.job_at(1).and_then(|job| job.spec.limits.tokens).map(u64::from) else { return Ok(()) };
    let (mut jobs, mut known_to_it, mut shown) = (Jobs::default(), 0, 0);
    for moment in story.whole {
        jobs.follow(moment);
        let Some(own) = jobs.0.get(story.job).filter(|own| !own.is_dropped) else { continue };
        if let Fact::Letters(0) = moment.fact {
            let below = jobs.below(story.job);
            let has_less = |job: &&super::Known| job.spec.limits.tokens.is_some_and(|its| its.get() <= budget);
            ensure!(below.iter().all(has_less), "a job below it may spend more than it may");
            // A job that is dropped can no longer pass on what its children spend.
            if below.iter().all(|job| !job.is_dropped) {
                known_to_it = below.iter().map(|job| job.tokens).sum();
                ensure!(shown == known_to_it, "its children spent {known_to_it} tokens, and it counts {shown}");
                seen.add_if(shown > 0, "children's spending counted");
            }
            let goes_on = !own.is_over && !matches!(own.status, Status::Paused | Status::Pausing | Status::NeedsReview);
            let is_spent = own.tokens + known_to_it >= budget;
            ensure!(!(is_spent && goes_on && below.iter().any(|job| !job.is_over)), "children run on a spent budget");
            seen.add_if(is_spent && own.tokens < budget && own.status == Status::TimedOut, "budget spent by children");
        } else if let Fact::Committed(written) = &moment.fact
            && moment.job.as_ref() == Some(story.job)
        {
            shown = written.state.children_usage.tokens();
            let asks = matches!(written.records.last(), Some(Record { event: Event::Requested { .. }, .. }));
            ensure!(!asks || own.tokens + known_to_it < budget, "it asked on a budget that its children had spent");
        }
    }
    Ok(())
}

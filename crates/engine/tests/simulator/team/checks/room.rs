//! What people see in the room, and what their messages do.

use abide_core::*;

use super::{Jobs, news};
use crate::checks::Verdict;
use crate::history::{Fact, Seen, Story};

fn shown(fact: &Fact) -> Option<&Message> {
    if let Fact::Shown(message) = fact { Some(message) } else { None }
}

pub fn answered_once(story: &Story, seen: &mut Seen) -> Verdict {
    let (jobs, facts) = (Jobs::after(story.whole), Vec::from_iter(story.facts()));
    let messages = || facts.iter().filter_map(|fact| shown(fact));
    for (at, fact) in facts.iter().enumerate() {
        if let Fact::Said(id) = fact {
            ensure!(messages().any(|message| message.id == *id), "{id} was acknowledged, and never shown");
        }
        let Some(request) = shown(fact).filter(|message| message.kind == MessageKind::Person) else { continue };
        // A complaint comes with a story, which had better be that of the request's own job.
        if request.reply.as_ref().is_some_and(|job| job != story.job && jobs.0.contains_key(job)) {
            continue;
        }
        let text = &request.text;
        let times = messages().filter(|other| other.kind == MessageKind::Person && other.text == *text).count();
        ensure!(times == 1, "`{text}` was shown {times} times");
        let answers = Vec::from_iter(messages().filter(|message| message.concludes.as_ref() == Some(&request.id)));
        match answers[..] {
            [] if facts[at..].iter().any(|fact| matches!(fact, Fact::Cleared)) => {
                seen.add("request cleared unanswered")
            }
            [answer] => {
                ensure!(answer.thread.as_ref() == Some(request.thread_or_own()), "`{text}` was answered elsewhere");
                if answer.kind == MessageKind::Answer {
                    let job = answer.job.as_ref().and_then(|job| jobs.0.get(job));
                    let is_its = job.is_some_and(|job| job.spec.task == *text && job.answer == Some(&answer.text));
                    ensure!(is_its, "`{text}` got another's answer");
                    seen.add("answer in its thread");
                }
            }
            _ => return Err(format!("`{text}` was answered {} times", answers.len())),
        }
    }
    let own = messages().filter(|it| it.kind == MessageKind::Answer && it.job.as_ref() == Some(story.job)).count();
    let is_part = story.job_at(1).is_some_and(|job| job.spec.task.starts_with("part "));
    ensure!(own <= usize::from(!is_part), "it answered {own} times in the room");
    Ok(())
}

pub fn cleared_for_good(story: &Story, seen: &mut Seen) -> Verdict {
    let Some(seat) = story.job_at(1).and_then(|job| job.spec.lineage.seat.as_ref()) else { return Ok(()) };
    let (mut jobs, mut began, mut cleared) = (Jobs::default(), false, false);
    for moment in &story.moments {
        jobs.follow(moment);
        if let Some(message) = shown(&moment.fact).filter(|message| *message.thread_or_own() == seat.thread) {
            ensure!(!cleared, "`{}` was posted after the clear", message.text);
            began = true;
        } else if let Fact::Cleared = moment.fact {
            cleared = began;
        } else if let (Fact::Letters(0), Some(own), true) = (&moment.fact, jobs.0.get(story.job), cleared) {
            ensure!(own.is_over, "its room was cleared, and it is left {}", own.status);
            seen.add_if(own.status == Status::Stopping, "job stopped by a clear");
        }
    }
    Ok(())
}

pub fn directed_once(story: &Story, seen: &mut Seen) -> Verdict {
    let Some(spec) = story.job_at(1).map(|job| &job.spec) else { return Ok(()) };
    let messages = || story.facts().filter_map(shown);
    let is_acknowledged = |message: &Message| messages().any(|note| note.id.as_str() == format!("{}-ack", message.id));
    let thread = spec.lineage.seat.as_ref().map(|seat| &seat.thread);
    for direction in messages().filter(|message| is_acknowledged(message)) {
        let (text, is_here) = (&direction.text, direction.thread.as_ref() == thread);
        if spec.task == *text {
            let asks = text.ends_with('?') || text.contains("@lead");
            ensure!(asks && spec.lineage.duty == Duty::Comment, "the direction `{text}` started work");
            ensure!(story.facts().flat_map(Fact::events).all(|it| super::started(it).is_empty()), "a comment split");
            seen.add("question about a run");
        }
        let (mut jobs, mut was_there, mut is_posted) = (Jobs::default(), false, false);
        let (mut queued, mut is_due) = (0, false);
        for moment in &story.moments {
            jobs.follow(moment);
            for event in moment.fact.events() {
                queued += usize::from(matches!(event, Event::NoticeQueued { notice } if notice.text == *text));
                is_due |= queued > 0 && matches!(event, Event::Requested { purpose: Purpose::Work, .. });
            }
            ensure!(queued <= usize::from(is_here), "the direction `{text}` reached it {queued} times");
            let is_live = jobs.0.get(story.job).is_some_and(|own| !own.is_over);
            if matches!(&moment.fact, Fact::Saying(said) if said == text) {
                was_there = is_live && is_here && spec.lineage.duty != Duty::Comment;
            } else if shown(&moment.fact) == Some(direction) {
                is_posted = true;
            } else if matches!(moment.fact, Fact::Letters(0)) && is_posted && was_there && is_live {
                ensure!(queued == 1, "the direction `{text}` never reached it");
                seen.add_if(spec.lineage.parent.is_some(), "direction reached a child");
            } else if let Fact::Asked(question) = &moment.fact
                && let Some(sent) = news(question).filter(|_| is_due)
            {
                let times = sent.matches(text).count();
                ensure!(times == 1, "the direction `{text}` was heard {times} times");
                seen.add("direction heard");
            }
        }
    }
    Ok(())
}

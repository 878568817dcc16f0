//! Messages, and the requests that news sets aside.

use std::collections::BTreeSet;

use abide_core::*;

use super::Verdict;
use crate::history::{Fact, Seen, Story};

/// Counts in the text that the model was really sent. That every request begins with the one before is checked apart.
pub fn heard_once(story: &Story, seen: &mut Seen) -> Verdict {
    let asked = story.facts().filter_map(|fact| if let Fact::Asked(question) = fact { Some(question) } else { None });
    let entries = asked.filter(|question| question.calls_allowed).last().into_iter().flat_map(|it| &it.conversation);
    let sent: String =
        entries.filter_map(|it| if let Entry::User(text) = &**it { Some(&**text) } else { None }).collect();

    let (mut due, mut unsettled, mut excused) = (Vec::new(), Vec::new(), BTreeSet::<&String>::new());
    for (job, Record { event, .. }) in story.steps() {
        let is_ended_by_hand =
            matches!(event, Event::Closing { ending, reason: Some(_), .. } if *ending != Ending::Failed);
        if let Event::NoticeQueued { notice } = event
            && notice.is_message()
        {
            due.push(notice.id);
            unsettled.push(&notice.text);
            seen.add(format!("message while {}", job.status()));
        } else if let Event::Requested { request, purpose: Purpose::Work, heard, .. } = event {
            ensure!(due.drain(..).all(|id| heard.contains(&id)), "a message is not in the next request, {request}");
        } else if let Event::Replied { .. } = event
            && job.request.is_some_and(|request| request.purpose == Purpose::Work)
        {
            unsettled.drain(..unsettled.len() - due.len()).for_each(|text| _ = excused.remove(text));
        } else if is_ended_by_hand || matches!(event, Event::StopRequested { .. } | Event::Cancelled { .. }) {
            excused.extend(&unsettled);
        } else if let Event::EndRequested { .. } = event {
            // A chat with a check still hears the messages that no request has carried.
            excused.extend(&unsettled[..unsettled.len() - due.len()]);
        }
    }
    for fact in story.facts() {
        let Fact::Answered { input, result: Ok(_), .. } = fact else { continue };
        let Input::Say { text, .. } = &**input else { continue };
        match sent.matches(text).count() {
            0 if excused.contains(text) || story.was_dropped() => seen.add("message kept unheard"),
            1 => seen.add("message heard"),
            times => return Err(format!("the message {text} was heard {times} times")),
        }
    }
    Ok(())
}

pub fn abandoned_for_good(story: &Story, seen: &mut Seen) -> Verdict {
    let (mut in_flight, mut overtaken) = (None, false);
    for event in story.facts().flat_map(Fact::events) {
        if let Event::Requested { request, purpose, .. } = event {
            ensure!(in_flight.replace((request, *purpose)).is_none(), "{request} was made beside another request");
            overtaken = false;
        } else if let Event::NoticeQueued { notice } = event {
            overtaken |= notice.priority == Priority::Now && matches!(in_flight, Some((_, Purpose::Work)));
        } else if let Event::RequestAbandoned { .. } = event {
            if in_flight.take().is_some() && overtaken {
                seen.add("request abandoned for news");
            }
        } else if let Event::Replied { request, .. } | Event::RequestFailed { request, .. } = event {
            let is_wanted = in_flight.take().is_some_and(|(wanted, _)| wanted == request) && !overtaken;
            ensure!(is_wanted, "the reply to {request} was acted on, though the request was abandoned");
        }
    }
    Ok(())
}

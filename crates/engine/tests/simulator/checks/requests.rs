//! The conversations that reach the model.

use std::collections::BTreeSet;

use abide_core::*;

use super::Verdict;
use crate::history::{Fact, Seen, Story};

pub fn valid(story: &Story, seen: &mut Seen) -> Verdict {
    let mut before = &Conversation::new();
    // Since the last request for work: the compactions, and whether the conversation outgrew the window.
    let (mut compactions, mut outgrown) = (Vec::new(), false);
    for fact in story.facts() {
        for Record { seq, event, .. } in fact.records() {
            if let Event::Compacted { essentials, .. } = event {
                compactions.push(essentials);
            }
            let is_full = |job: &Job| job.context.overflows > 0 || job.context_size() > job.window() * 9 / 10;
            outgrown |= story.job_at(*seq).is_some_and(is_full);
        }
        let Fact::Asked(question) = fact else { continue };
        let conversation = &question.conversation;
        well_formed(conversation)?;
        let grew = conversation.len() >= before.len() && before.iter().zip(conversation).all(|(old, new)| old == new);
        let compaction = compactions.iter().rposition(|essentials| opening(conversation).starts_with(*essentials));
        if !grew && compaction.is_none() {
            let is_cut = !question.calls_allowed && outgrown && before.front() == conversation.front();
            ensure!(is_cut, "a request does not begin with the one before it");
            seen.add("request for a text cut to the window");
        }
        // What is added for a request without calls stays out of the job's conversation.
        if question.calls_allowed {
            (before, outgrown) = (conversation, false);
            compactions.drain(..compaction.map_or(0, |index| index + 1));
        } else {
            if texts(conversation).last().is_some_and(|text| text.contains("This job ends now")) {
                seen.add("write-up asked for");
            }
            if let Some(Entry::Results(results)) = conversation.iter().nth_back(1).map(|it| &**it)
                && results.iter().any(|(_, result)| result.text.contains("Still running"))
            {
                seen.add("plan asked for beside a running call");
            }
        }
    }
    Ok(())
}

/// A request for a text may be cut to the window, and so lack a message. It still has none twice.
pub fn essentials_stand(story: &Story, seen: &mut Seen) -> Verdict {
    let Some(task) = story.job_at(1).map(|job| job.spec.opening()) else { return Ok(()) };
    let (mut messages, mut heard) = (Vec::new(), BTreeSet::new());
    for fact in story.facts() {
        for event in fact.events() {
            if let Event::NoticeQueued { notice } = event
                && notice.is_message()
            {
                messages.push(&notice.text);
            }
        }
        let Fact::Asked(question) = fact else { continue };
        let (first, all) = (opening(&question.conversation), texts(&question.conversation).collect::<String>());
        let tasks = usize::from(first == task) + all.matches(&format!("## The task\n{task}")).count();
        ensure!(tasks == 1, "the task stands {tasks} times in a request");
        for message in &messages {
            let times = all.matches(*message).count();
            let is_due = question.calls_allowed && heard.contains(message);
            ensure!(times == 1 || times == 0 && !is_due, "the message {message} stands {times} times in a request");
            if times == 1 {
                heard.insert(*message);
            }
            if first.contains(*message) {
                seen.add("message outlived a compaction");
            }
        }
    }
    Ok(())
}

/// Otherwise a job could go round and round, paying for summaries.
pub fn compacts_for_a_cause(story: &Story, _: &mut Seen) -> Verdict {
    let mut has_cause = true;
    for (job, Record { seq, event, .. }) in story.steps() {
        if let Event::Compacted { .. } = event {
            ensure!(std::mem::take(&mut has_cause), "event {seq} compacts again, and nothing has changed");
        } else if let Event::RequestFailed { failure, .. } = event {
            has_cause |= failure.kind == FailureKind::Overflow;
        } else if let Event::Replied { .. } = event {
            has_cause |= job.request.is_some_and(|request| request.purpose == Purpose::Work);
        } else if let Event::Requested { heard, status, .. } = event {
            // Notices can be dropped only once they are in the conversation.
            has_cause |= !heard.is_empty() || status.is_some();
        } else {
            has_cause |=
                matches!(event, Event::NoticeQueued { .. } | Event::ModelSwitched { .. } | Event::ModelsChanged { .. });
        }
    }
    Ok(())
}

fn texts(conversation: &Conversation) -> impl Iterator<Item = &str> {
    conversation.iter().filter_map(|entry| if let Entry::User(text) = &**entry { Some(&**text) } else { None })
}

fn opening(conversation: &Conversation) -> &str {
    texts(conversation).next().unwrap_or_default()
}

fn well_formed(conversation: &Conversation) -> Verdict {
    let entries: Vec<&Entry> = conversation.iter().map(|entry| &**entry).collect();
    ensure!(matches!(entries.first(), Some(Entry::User(_))), "a request does not begin with the task");
    let (mut ids, mut unanswered) = (BTreeSet::new(), &[][..]);
    for (index, entry) in entries.iter().enumerate() {
        if let Entry::Results(results) = entry {
            let answered: Vec<_> = results.iter().map(|(call, _)| *call).collect();
            ensure!(!answered.is_empty() && answered == unanswered, "{answered:?} answer the calls {unanswered:?}");
            unanswered = &[];
        }
        ensure!(unanswered.is_empty(), "the calls {unanswered:?} have no results");
        if let Entry::Reply { reply, calls } = entry {
            ensure!(calls.len() == reply.calls().count(), "a reply's calls do not each have an id");
            ensure!(calls.iter().all(|call| ids.insert(call)), "an id of {calls:?} was used before");
            let is_answered = matches!(entries.get(index + 1), Some(Entry::User(_) | Entry::Results(_)));
            ensure!(is_answered || !calls.is_empty(), "a reply is last, or is followed by another");
            unanswered = calls;
        }
    }
    ensure!(unanswered.is_empty(), "the calls {unanswered:?} have no results");
    Ok(())
}

//! The conversations that reach the model.

use std::collections::BTreeSet;

use abide_core::*;

use super::Verdict;
use crate::history::{Fact, Seen, Story};

pub fn valid(story: &Story, seen: &mut Seen) -> Verdict {
    let mut before = &Conversation::new();
    for fact in story.facts() {
        let Fact::Asked(question) = fact else { continue };
        let conversation = &question.conversation;
        well_formed(conversation)?;
        let grew = conversation.len() >= before.len() && before.iter().zip(conversation).all(|(old, new)| old == new);
        ensure!(grew, "a request does not begin with the one before it");
        // What is added for a request without calls stays out of the job's conversation.
        if question.calls_allowed {
            before = conversation;
        } else {
            let is_plan =
                matches!(conversation.last().map(|it| &**it), Some(Entry::User(text)) if text.contains("paused"));
            seen.add(if is_plan { "plan asked for" } else { "write-up asked for" });
            if let Some(Entry::Results(results)) = conversation.iter().nth_back(1).map(|it| &**it)
                && results.iter().any(|(_, result)| result.text.contains("Still running"))
            {
                seen.add("plan asked for beside a running call");
            }
        }
    }
    Ok(())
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

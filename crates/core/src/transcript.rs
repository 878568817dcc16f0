//! The conversation that a request carries.

use std::sync::Arc;

use crate::{Conversation, Entry, Job, Outcome, Phase, Purpose};

/// The conversation for a request. Every call in it has exactly one result, whatever state the job is in.
pub fn transcript(job: &Job, purpose: Purpose) -> Conversation {
    let instruction = match purpose {
        Purpose::Work => return job.conversation.clone(),
        Purpose::WriteUp => write_up_instruction(job),
    };
    let mut conversation = job.conversation.clone();
    if !job.round.is_empty() {
        let none_yet = Arc::new(Outcome::ok("No result yet."));
        let results = job.round.iter().map(|(call, outcome)| (*call, outcome.as_ref().unwrap_or(&none_yet).clone()));
        conversation.push_back(Arc::new(Entry::Results(results.collect())));
    }
    conversation.push_back(Arc::new(Entry::User(format!("[abide] {instruction}"))));
    conversation
}

fn write_up_instruction(job: &Job) -> String {
    let reason = match &job.phase {
        Phase::Closing(closing) => closing.reason.as_deref(),
        Phase::Working | Phase::Paused(_) | Phase::Ended(_) => None,
    };
    format!(
        "This job ends now ({}). Do not call tools. In a few lines, write up what you have: what is done, what you \
         found, what is left, and anything that is half-applied.",
        reason.unwrap_or("no reason was given")
    )
}

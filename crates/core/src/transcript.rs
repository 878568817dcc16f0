//! The conversation that a request carries.

use std::sync::Arc;

use crate::{CallId, CallState, Conversation, Entry, Job, Outcome, Purpose, account};

/// The conversation for a request. Every call in it has exactly one result, whatever state the job is in.
pub fn transcript(job: &Job, purpose: Purpose) -> Conversation {
    let instruction = match purpose {
        Purpose::Work => return job.conversation.clone(),
        Purpose::WriteUp => write_up_instruction(job),
        Purpose::Plan => plan_instruction(job),
    };
    let mut conversation = job.conversation.clone();
    if !job.round.is_empty() {
        let results = job
            .round
            .iter()
            .map(|(call, outcome)| (*call, outcome.clone().unwrap_or_else(|| no_result_yet(job, *call))));
        conversation.push_back(Arc::new(Entry::Results(results.collect())));
    }
    conversation.push_back(Arc::new(Entry::User(format!("[abide] {instruction}"))));
    conversation
}

fn no_result_yet(job: &Job, call: CallId) -> Arc<Outcome> {
    Arc::new(Outcome::ok(match job.open.get(&call).map(|call| &call.state) {
        Some(CallState::Started { .. }) => "[abide] Still running. Its result is kept for you.",
        Some(CallState::Uncertain { .. }) => "[abide] Its outcome was lost, and a person will review it.",
        Some(CallState::Waiting | CallState::Held(_)) | None => "[abide] Not started yet.",
    }))
}

fn write_up_instruction(job: &Job) -> String {
    format!(
        "This job ends now ({}). Do not call tools. In a few lines, write up what you have: what is done, what you \
         found, what is left, and anything that is half-applied.",
        job.closing().and_then(|closing| closing.reason.as_deref()).unwrap_or("no reason was given")
    )
}

fn plan_instruction(job: &Job) -> String {
    let reason = job.pause().map(|pause| &pause.reason).filter(|reason| !reason.is_empty());
    let reason = reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
    let live: String =
        job.live_units().map(|(unit, call)| format!("\nUnit {unit} is still live: {}", call.summary())).collect();
    let saved = account::saved_work(job).map(|saved| format!("\nIn git:\n{saved}")).unwrap_or_default();
    format!(
        "This job is being paused{reason}. Do not call tools. Write a short plan from which you can go on later, under \
         exactly these headings: ## Done, ## Left, ## Next action, ## Half-applied.{live}{saved}"
    )
}

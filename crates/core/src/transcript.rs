//! The conversation that a request carries.

use std::sync::Arc;

use crate::session::TURN_WAS_CUT;
use crate::{CallId, CallState, Conversation, Entry, Job, Notice, Outcome, Purpose, Source, account, size, text};

const SUMMARY_INSTRUCTION: &str = "The conversation is about to be replaced by a summary. Do not call tools. Write what \
    you need to go on without it: what is done, what you learned, which files matter, what failed and why, and what is \
    next. The task and the person's messages are kept for you, so do not repeat them.";

/// The conversation for a request. Every call in it has exactly one result, whatever state the job is in.
pub fn transcript(job: &Job, purpose: Purpose) -> Conversation {
    let Some(instruction) = aside_instruction(job, purpose) else { return job.conversation.clone() };
    let mut conversation = job.conversation.clone();
    if !job.round.is_empty() {
        let results = job
            .round
            .iter()
            .map(|(call, outcome)| (*call, outcome.clone().unwrap_or_else(|| no_result_yet(job, *call))));
        conversation.push_back(Arc::new(Entry::Results(results.collect())));
    }
    let mut conversation = within_window(job, conversation);
    conversation.push_back(Arc::new(Entry::User(format!("[abide] {instruction}"))));
    conversation
}

/// What a request for a text asks. None for work.
pub(crate) fn aside_instruction(job: &Job, purpose: Purpose) -> Option<String> {
    match purpose {
        Purpose::Work => None,
        Purpose::WriteUp => Some(write_up_instruction(job)),
        Purpose::Plan => Some(plan_instruction(job)),
        Purpose::Summary => Some(SUMMARY_INSTRUCTION.to_owned()),
        Purpose::Reflection => Some(crate::note::instruction()),
    }
}

/// A request for a text is often made just when the conversation has outgrown the window.
fn within_window(job: &Job, conversation: Conversation) -> Conversation {
    const CLIP_CHARS: usize = 2000;
    if job.context.overflows == 0 && job.context_size() <= job.window() * 9 / 10 {
        return conversation;
    }
    let first = conversation[0].clone();
    let room = (job.window() * 6 / 10).saturating_sub(job.context.fixed + first.tokens());
    std::iter::once(first).chain(size::latest_rounds(&conversation, room, CLIP_CHARS)).collect()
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
    let ended =
        job.inbox.notices.iter().filter(|notice| matches!(notice.source, Source::Unit { .. } | Source::Continuation));
    // A continuation's first paragraph says to go on with the work.
    let words = |notice: &Notice| match notice.source == Source::Continuation {
        true => notice.text.split("\n\n").filter(|part| !part.starts_with(TURN_WAS_CUT)).collect::<Vec<_>>().join("\n"),
        false => job.words(notice),
    };
    let ended: String = ended.map(|notice| format!("\n{}", text::head(&words(notice), 2000))).collect();
    let saved = account::saved_work(job).map(|saved| format!("\nIn git:\n{saved}")).unwrap_or_default();
    format!(
        "This job is being paused{reason}. Do not call tools. Write a short plan from which you can go on later, under \
         exactly these headings: ## Done, ## Left, ## Next action, ## Half-applied.{live}{ended}{saved}"
    )
}

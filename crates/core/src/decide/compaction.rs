//! Keeping the conversation within the model's context window.

use std::sync::Arc;
use std::time::Duration;

use super::Draft;
use crate::size::{clip, latest_rounds, tokens};
use crate::*;

// Shares of the window, in per cent.
/// The rest is room for the reply, and for the estimate to be wrong.
const COMPACT_AT: u64 = 80;
const ESSENTIALS_AT_MOST: u64 = 95;
/// Less than this would make every step a compaction.
const WORTH_DROPPING: u64 = 10;
const AFTERWARDS_AT_MOST: u64 = 70;
const LATEST_ROUNDS: u64 = 30;
const SUMMARY: u64 = 15;
const LATEST_CALLS: u64 = 10;

const SUMMARY_TIME: Duration = Duration::from_mins(10);
/// The essentials do without a summary, so a model that cannot write one must not hold the job up.
const MAX_SUMMARY_TRIES: u32 = 2;
/// With more, the oldest would drop out of the request, which changes its prefix under signed thinking.
pub const MAX_MEDIA: usize = 16;

impl Draft<'_> {
    fn share(&self, per_cent: u64) -> u64 {
        self.window() * per_cent / 100
    }

    /// Returns whether the next request can be made now.
    pub(super) fn make_room(&mut self) -> bool {
        let context = &self.job.context;
        let (size, overflows) = (self.context_size(), if context.overflow_is_new { context.overflows } else { 0 });
        let many_images =
            self.media.len() > MAX_MEDIA && self.conversation.iter().any(|entry| entry.media().next().is_some());
        let fits = context.is_compact || size <= self.share(COMPACT_AT) && !many_images;
        if context.clip_chars.is_some() || fits && overflows == 0 {
            return true;
        }
        let (essentials, set) = (self.essentials_size(), u64::from(self.current_model().context_window));
        let has_history = self.has_history();
        let hopeless = overflows > 2 || overflows > 0 && !has_history;
        if hopeless || essentials.min(size) > set * ESSENTIALS_AT_MOST / 100 {
            let window = if hopeless { String::new() } else { format!(" of {set} tokens") };
            self.cannot_go_on(format!(
                "the task, the messages and the tools alone (about {} tokens) do not fit the context window{window} of {}. \
                 A larger model can go on: `abide resume {} --model PROVIDER/MODEL`",
                essentials.min(size),
                self.model,
                self.id
            ));
            return false;
        }
        if overflows == 0 && !many_images && size.saturating_sub(essentials) < self.share(WORTH_DROPPING) {
            return true;
        }
        if has_history && overflows < 2 && context.summary_tries < MAX_SUMMARY_TRIES {
            self.ask_aside(Purpose::Summary, SUMMARY_TIME);
        } else {
            self.compact(None);
        }
        false
    }

    /// Whether a compaction has anything to drop.
    pub(super) fn has_history(&self) -> bool {
        self.conversation.len() > 1 || !self.round.is_empty() || self.job.context.summary.is_some()
    }

    /// The job's models, less those whose window is too small to take over.
    pub(super) fn usable_models(&self) -> Vec<&Model> {
        let essentials = if self.models.len() > 1 { self.essentials_size().min(self.context_size()) } else { 0 };
        self.models
            .iter()
            .filter(|model| essentials <= u64::from(model.context_window) * ESSENTIALS_AT_MOST / 100)
            .collect()
    }

    /// For when the latest round is too large to keep. The model must still learn what its calls did.
    fn latest_results(&self, conversation: &Conversation) -> String {
        const MAX_RESULTS: usize = 10;
        let since_reply = conversation.iter().rev().take_while(|entry| !matches!(***entry, Entry::Reply { .. }));
        let results =
            since_reply.filter_map(|entry| if let Entry::Results(results) = &**entry { Some(results) } else { None });
        let results: Vec<_> = results.flat_map(|results| results.iter().rev()).take(MAX_RESULTS).collect();
        let max_chars = (self.share(LATEST_CALLS) as usize * 2 / results.len().max(1)).max(100);
        let section = |(call, outcome): &&(CallId, Arc<Outcome>)| {
            format!("\n\n## The result of your call {call}\n{}", clip(&outcome.text, max_chars, Some(*call)))
        };
        results.iter().rev().map(section).collect()
    }

    fn essentials_size(&self) -> u64 {
        let unheard =
            self.inbox.notices.iter().filter(|notice| notice.is_message()).map(|message| tokens(&message.text));
        self.job.context.fixed + tokens(&self.essentials(0)) + unheard.sum::<u64>()
    }

    /// With no new summary, the last one is kept. After a second overflow, only the essentials are.
    pub(super) fn compact(&mut self, new_summary: Option<String>) {
        let context = &self.job.context;
        let room = if context.overflows < 2 {
            self.share(AFTERWARDS_AT_MOST).saturating_sub(self.essentials_size())
        } else {
            0
        };
        let by = if new_summary.is_some() { Author::Agent } else { Author::Abide };
        let summary_chars = (self.share(SUMMARY).min(room / 2) * 4) as usize;
        let summary = new_summary.or(context.summary.as_deref().map(str::to_owned)).filter(|_| summary_chars > 0);
        let summary = summary.map(|summary| clip(summary.trim(), summary_chars, None));

        let room = self.share(LATEST_ROUNDS).min(room.saturating_sub(summary.as_deref().map_or(0, tokens)));
        let pieces = self.round.len() + self.inbox.notices.iter().filter(|notice| !notice.is_message()).count();
        let clip_chars = (room as usize * 2 / pieces.max(1)).max(200);
        let mut whole = self.conversation.clone();
        whole.extend(self.round_entry().map(Arc::new));
        // Whatever the estimate says, something must go.
        let before_last_round = whole.len().saturating_sub(1).max(4) / 2;
        let kept = latest_rounds(&whole.skip(whole.len().saturating_sub(before_last_round + 1)), room, clip_chars);

        let (keep, tokens_before) = (kept.len(), self.context_size());
        let dropped_from_end = (keep as u64).saturating_sub(u64::from(!self.round.is_empty()));
        let has_round = kept.iter().any(|entry| matches!(**entry, Entry::Reply { .. }));
        let results = if has_round { String::new() } else { self.latest_results(&whole) };
        self.emit(Event::Compacted {
            essentials: self.essentials(dropped_from_end) + &results,
            summary,
            by,
            keep,
            clip_chars,
            tokens_before,
        });
    }

    /// What survives word for word, less the messages that stand in the last `kept` entries.
    fn essentials(&self, kept: u64) -> String {
        let context = &self.job.context;
        let mut parts = vec![
            "[abide] The conversation so far was too long, and this takes its place. Go on with the work.".to_owned(),
            format!("## The task\n{}", self.spec.task),
        ];
        let earlier = context.messages.iter().filter(|(at, _)| at + kept <= context.entries);
        parts.extend(earlier.filter_map(|(_, message)| {
            Some(format!(
                "## An earlier message from {}, which you have already heard\n{}",
                message.writer()?,
                message.text
            ))
        }));
        parts.extend(account::children(self).map(|children| format!("## The jobs that you started\n{children}")));
        parts.extend(context.plan.iter().map(|plan| format!("## The plan from the latest pause\n{plan}")));
        let calls = account::latest_changes(self, self.share(LATEST_CALLS));
        if !calls.is_empty() {
            let how = self
                .profile
                .tool(builtin::READ_RESULT)
                .map(|tool| format!(" `{}` gives any earlier result by its id.", tool.name));
            parts.push(format!(
                "## Your latest calls that may have changed something\nOldest first.{}\n{calls}",
                how.unwrap_or_default()
            ));
        }
        parts.join("\n\n")
    }
}

//! Replacing the conversation: by a compaction, or by another job's in a fork.

use std::sync::Arc;

use super::Applied;
use crate::*;

impl Job {
    pub(super) fn push_entry(&mut self, entry: Arc<Entry>) {
        self.context.conversation += entry.tokens();
        self.context.entries += 1;
        self.conversation.push_back(entry);
    }

    pub(super) fn compact(
        &mut self,
        essentials: &str,
        summary: Option<&str>,
        keep: usize,
        clip_chars: usize,
    ) -> Applied {
        self.push_round()?;
        let first_kept = self.conversation.len().checked_sub(keep).ok_or("keeps more entries than there are")?;
        let opening = summary.map_or_else(
            || essentials.to_owned(),
            |summary| format!("{essentials}\n\n## Summary of the work\n{summary}"),
        );
        let kept = self.conversation.iter().skip(first_kept).map(|entry| entry.carried_over(clip_chars));
        self.replace_conversation(std::iter::once(Arc::new(Entry::User(opening))).chain(kept).collect());
        self.context.summary = summary.map(Arc::from);
        self.context.is_compact = true;
        (self.context.summary_tries, self.context.clip_chars) = (0, Some(clip_chars));
        self.context.overflow_is_new = false;
        Ok(())
    }

    pub(super) fn inherit(&mut self, inheritance: &Inheritance) {
        let Inheritance { conversation, messages, plan, summary, last_call, .. } = inheritance;
        self.replace_conversation(conversation.iter().cloned().collect());
        let entries = messages.iter().map(|(followers, _)| *followers).max().unwrap_or(0) + conversation.len() as u64;
        self.context.messages =
            messages.iter().map(|(followers, message)| (entries - followers, message.clone())).collect();
        (self.context.entries, self.context.plan, self.context.summary) = (entries, plan.clone(), summary.clone());
        self.last_ids.call = *last_call;
        self.forked_from = Some(inheritance.from.clone());
    }

    fn replace_conversation(&mut self, conversation: Conversation) {
        self.context.conversation = conversation.iter().map(|entry| entry.tokens()).sum();
        self.context.reported = None;
        self.media = conversation.iter().flat_map(|entry| entry.media()).cloned().collect();
        self.conversation = conversation;
    }
}

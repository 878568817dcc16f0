//! How much of the model's context window a job takes, and cutting a conversation down to a size.
//!
//! Sizes are in tokens, estimated at four bytes each until a provider reports better.

use std::sync::Arc;

use crate::*;

/// What providers charge for a large image.
const IMAGE_TOKENS: u64 = 1600;
/// What wraps a message or a call on the wire.
const WRAPPING_TOKENS: u64 = 20;

/// What a job knows about its context.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ContextUse {
    /// The system prompt, the tools and the examples.
    pub fixed: u64,
    pub conversation: u64,
    /// The provider's count for the latest reply and all before it, and `conversation` at that moment.
    pub reported: Option<(u64, u64)>,
    /// A smaller window than the settings', learned from an overflow.
    pub learned_window: Option<u64>,
    /// Since the last reply.
    pub overflows: u32,
    /// The latest overflow has had no compaction yet.
    pub overflow_is_new: bool,
    pub summary_tries: u32,
    /// Only abide's own remarks have come since the last compaction, so another would gain nothing.
    pub is_compact: bool,
    /// Set from a compaction until the next request: the most characters of a result that this request carries.
    pub clip_chars: Option<usize>,

    // What outlasts a compaction.
    pub summary: Option<Arc<str>>,
    pub plan: Option<Arc<str>>,
    /// Each message that was heard, with the value of `entries` once it was in the conversation.
    pub messages: imbl::Vector<(u64, Arc<Notice>)>,
    /// How many entries the conversation has ever been given.
    pub entries: u64,
}

pub fn tokens(text: &str) -> u64 {
    // Sums of one byte each let the compiler take many bytes at a time.
    let escaped = |part: &[u8]| {
        part.iter().map(|byte| u8::from(*byte < b' ') | u8::from(*byte == b'"') | u8::from(*byte == b'\\')).sum::<u8>()
    };
    let escaped: usize = text.as_bytes().chunks(128).map(|part| usize::from(escaped(part))).sum();
    (text.len() + escaped).div_ceil(4) as u64
}

impl Profile {
    pub(crate) fn tokens(&self) -> u64 {
        serde_json::to_vec(self).map_or(0, |json| json.len() as u64 / 4)
    }
}

impl Entry {
    pub(crate) fn tokens(&self) -> u64 {
        match self {
            Self::User(text) => WRAPPING_TOKENS + tokens(text),
            Self::Reply { reply, .. } => {
                let part = |part: &Part| match part {
                    Part::Text { text, .. } => tokens(text),
                    Part::Call(call) => tokens(&call.arguments),
                    // Most of it is a signature or a cipher, which takes far less room in the window than here.
                    Part::Opaque { value } => tokens(&value.to_string()) / 4,
                };
                reply.parts.iter().map(|each| WRAPPING_TOKENS + part(each)).sum()
            }
            Self::Results(results) => results
                .iter()
                .map(|(_, outcome)| WRAPPING_TOKENS + tokens(&outcome.text) + outcome.media.len() as u64 * IMAGE_TOKENS)
                .sum(),
        }
    }

    pub(crate) fn media(&self) -> impl Iterator<Item = &Blob> {
        let results = if let Self::Results(results) = self { &results[..] } else { &[] };
        results.iter().flat_map(|(_, outcome)| &outcome.media)
    }

    /// The entry for a conversation whose beginning has changed. Signed thinking is bound to what stood before it.
    pub(crate) fn carried_over(&self, clip_chars: usize) -> Arc<Self> {
        Arc::new(match self {
            Self::User(text) => Self::User(text.clone()),
            Self::Reply { reply, calls } => {
                let parts = reply.parts.iter().filter(|part| !matches!(part, Part::Opaque { .. })).cloned().collect();
                Self::Reply { reply: Arc::new(Reply { parts, ..(**reply).clone() }), calls: calls.clone() }
            }
            Self::Results(results) => {
                let clipped = |call, outcome: &Outcome| Outcome {
                    text: clip(&outcome.text, clip_chars, Some(call)),
                    ..outcome.clone()
                };
                Self::Results(
                    results.iter().map(|(call, outcome)| (*call, Arc::new(clipped(*call, outcome)))).collect(),
                )
            }
        })
    }
}

/// The head and tail of a text, and how to read the rest if it is a call's result.
pub(crate) fn clip(text: &str, max_chars: usize, call: Option<CallId>) -> String {
    if text::head(text, max_chars).len() == text.len() {
        return text.to_owned();
    }
    let how = call.map(|call| format!(" {} has all of {call}.", builtin::READ_RESULT)).unwrap_or_default();
    format!(
        "{}\n[abide] Shortened to save room.{how}\n{}",
        text::head(text, max_chars / 2),
        text::tail(text, max_chars / 2)
    )
}

/// The latest whole rounds that fit in `room`, carried over. The conversation's first entry is never among them.
pub(crate) fn latest_rounds(conversation: &Conversation, room: u64, clip_chars: usize) -> Vec<Arc<Entry>> {
    /// Half of what a request may carry, so that new images have room for a while.
    const KEPT_MEDIA: usize = MAX_MEDIA / 2;
    let (mut kept, mut whole, mut size, mut media) = (Vec::new(), 0, 0, 0);
    for entry in conversation.iter().skip(1).rev().map(|entry| entry.carried_over(clip_chars)) {
        (size, media) = (size + entry.tokens(), media + entry.media().count());
        if size > room || media > KEPT_MEDIA && whole > 0 {
            break;
        }
        if !matches!(*entry, Entry::Results(_)) {
            whole = kept.len() + 1;
        }
        kept.push(entry);
    }
    kept.truncate(whole);
    kept.reverse();
    kept
}

impl Job {
    pub fn window(&self) -> u64 {
        let set = u64::from(self.current_model().context_window);
        self.context.learned_window.map_or(set, |learned| learned.min(set))
    }

    /// The size of the next request.
    pub fn context_size(&self) -> u64 {
        let round = self.round_entry().map_or(0, |entry| entry.tokens());
        let notices: u64 = self.inbox.due().iter().map(|notice| tokens(&self.words(notice))).sum();
        let (ContextUse { fixed, reported, .. }, estimated) =
            (&self.context, self.context.conversation + round + notices);
        // Logs and numbers take more tokens than prose, so what the provider has not counted yet gets a margin.
        let from_report =
            reported.map_or(0, |(tokens, then)| tokens.saturating_add(estimated.saturating_sub(then) * 4 / 3));
        from_report.max(fixed + estimated)
    }

    /// The results of the latest reply, once it has them all.
    pub(crate) fn round_entry(&self) -> Option<Entry> {
        let results = self.round.iter().map(|(call, outcome)| Some((*call, outcome.clone()?)));
        results.collect::<Option<Vec<_>>>().filter(|results| !results.is_empty()).map(Entry::Results)
    }
}

//! What a reply knows of its room.

use abide_core::{JobView, Message, text};

use crate::ports::MessageQuery;
use crate::{Engine, Error};

/// Of the room, and as many again of the thread.
const LATEST_MESSAGES: usize = 30;
const MAX_MESSAGE_CHARS: usize = 4000;
/// About 6,000 tokens, which leaves a small model room for its work.
const MAX_CHARS: usize = 24_000;

impl Engine {
    /// `jobs` are the unfinished ones of the message's thread.
    pub(super) async fn briefing(&self, message: &Message, jobs: &[JobView]) -> Result<String, Error> {
        let latest = MessageQuery::latest(&message.room, LATEST_MESSAGES);
        let thread = match &message.thread {
            Some(_) => self.messages(&MessageQuery { thread: message.thread.clone(), ..latest.clone() }).await?,
            None => Vec::new(),
        };
        let mut others = self.messages(&latest).await?;
        others.retain(|other| Some(other.thread_or_own()) != message.thread.as_ref());

        let mut room_chars = MAX_CHARS;
        let (thread, others) = (quote(&thread, &mut room_chars), quote(&others, &mut room_chars));
        let job = |JobView { head, state }: &JobView| {
            let latest =
                state.latest_step.as_ref().map(|step| format!("; its latest step is {step}")).unwrap_or_default();
            format!(
                "\n- job {} ({}: {}) {}{latest}",
                head.id,
                head.agent,
                text::one_line(&head.task, 120),
                state.status.in_words()
            )
        };
        let parts = [
            ("Earlier messages in this room, oldest first. They are dealt with elsewhere:", others),
            ("This thread so far:", thread),
            ("The jobs of this thread that have not ended:", jobs.iter().map(job).collect()),
        ];
        let parts = parts
            .iter()
            .filter(|(_, body)| !body.is_empty())
            .map(|(heading, body)| format!("[abide] {heading}{body}\n\n"));
        Ok(format!("{}[abide] The new message is from {}.", parts.collect::<String>(), message.author))
    }
}

/// The latest that fit. Every line is marked, so that no text can pass for another author's, or for abide's.
fn quote(messages: &[Message], room_chars: &mut usize) -> String {
    let mut quoted = Vec::new();
    for message in messages.iter().rev() {
        let shown = text::head(&message.text, MAX_MESSAGE_CHARS);
        let Some(left) = room_chars.checked_sub(shown.chars().count()) else { break };
        *room_chars = left;
        let lines: String = shown.lines().map(|line| format!("\n> {line}")).collect();
        quoted.push(format!(
            "\n{}:{lines}{}",
            message.author,
            if shown.len() < message.text.len() { " …" } else { "" }
        ));
    }
    quoted.into_iter().rev().collect()
}

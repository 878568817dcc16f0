//! Rooms, and the messages in them.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{By, DEFAULT_AGENT, Ending, JobId, MessageId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Room {
    pub name: String,
    pub lead: String,
    /// The lead first.
    pub agents: Vec<String>,
    #[schema(value_type = String)]
    pub dir: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Message {
    pub id: MessageId,
    /// The cursor, which the store sets. It grows, with gaps.
    #[serde(default)]
    pub seq: u64,
    pub room: String,
    /// The message that began its thread. Null for that message itself.
    pub thread: Option<MessageId>,
    pub at: Timestamp,
    pub kind: MessageKind,
    /// A person, an agent, or `abide`.
    pub author: String,
    pub text: String,
    /// The job whose answer or note it is.
    pub job: Option<JobId>,
    /// For a person's message: the job that replies to it.
    #[serde(default)]
    pub reply: Option<JobId>,
    /// The message to which this is the last word: its answer, why there is none, or its acknowledgement.
    #[serde(default)]
    pub concludes: Option<MessageId>,
    /// For an answer: how its job ended. Unless that is `done`, the text is a write-up.
    #[serde(default)]
    pub ending: Option<Ending>,
    /// For an answer: what its job read and looked up, and the jobs that reported to it.
    #[serde(default)]
    pub sources: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum MessageKind {
    Person,
    Answer,
    /// abide says who does what, or why something did not happen.
    Note,
}

impl Message {
    pub fn note(id: MessageId, room: &str, thread: Option<MessageId>, at: Timestamp, text: String) -> Self {
        let (room, kind, author) = (room.to_owned(), MessageKind::Note, By::Abide.to_string());
        let (seq, job, reply, concludes, ending, sources) = Default::default();
        Self { id, seq, room, thread, at, kind, author, text, job, reply, concludes, ending, sources }
    }

    pub fn thread_or_own(&self) -> &MessageId {
        self.thread.as_ref().unwrap_or(&self.id)
    }
}

/// The names of rooms and people are typed in addresses and commands.
pub fn check_name(what: &str, name: &str) -> Result<(), String> {
    let fits = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.len() <= 64
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    fits.then_some(()).ok_or_else(|| {
        let name = crate::text::one_line(name, 80);
        format!("`{name}` cannot name a {what}: use up to 64 letters, digits, `-`, `_` and `.`, starting with a letter or digit")
    })
}

impl Room {
    /// Without a `lead`, the first of the agents leads.
    pub fn new(name: String, lead: Option<String>, mut agents: Vec<String>, dir: PathBuf) -> Self {
        let lead = lead.or_else(|| agents.first().cloned()).unwrap_or_else(|| DEFAULT_AGENT.into());
        let mut seen = std::collections::HashSet::new();
        agents.insert(0, lead.clone());
        agents.retain(|agent| seen.insert(agent.clone()));
        Self { name, lead, agents, dir }
    }

    /// The agents that a text names with `@`, each once, in its order. Code and addresses name nobody.
    pub fn mentioned(&self, text: &str) -> Vec<&String> {
        let in_name = |c: char| c.is_alphanumeric() || "-_".contains(c);
        let mut named = Vec::new();
        for prose in without_code(text) {
            let starts =
                prose.match_indices('@').filter(|(at, _)| !prose[..*at].ends_with(|c| in_name(c) || "/.@".contains(c)));
            for rest in starts.map(|(at, _)| &prose[at + 1..]) {
                let fits = |agent: &&String| {
                    rest.split_at_checked(agent.len()).is_some_and(|(name, after)| {
                        name.to_lowercase() == agent.to_lowercase() && !after.starts_with(|c| in_name(c) || c == '/')
                    })
                };
                let agent = self.agents.iter().filter(fits).max_by_key(|agent| (agent.len(), rest.starts_with(*agent)));
                named.extend(agent.filter(|agent| !named.contains(agent)));
            }
        }
        named
    }
}

/// The parts outside backticks. One that is never closed opens nothing.
fn without_code(text: &str) -> Vec<&str> {
    let parts: Vec<&str> = text.split('`').collect();
    let outside = |(at, _): &(usize, &&str)| at % 2 == 0 || at + 1 == parts.len();
    parts.iter().enumerate().filter(outside).map(|(_, part)| *part).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mention_is_found_as_people_type_it() {
        let agents = ["dev", "dev-2", "qa"].map(str::to_owned).into();
        let room = Room { name: "team".into(), lead: "dev".into(), agents, dir: "/".into() };
        for (text, expected) in [
            ("@QA, then @dev. And @qa!", "qa dev"),
            ("(@dev-2)", "dev-2"),
            ("mail me@qa.example about @developers, @qa/package and `@dev`", ""),
            ("```\n@dev\n```\nit`s for @qa", "qa"),
            ("@äö @", ""),
        ] {
            assert_eq!(Vec::from_iter(room.mentioned(text).into_iter().cloned()).join(" "), expected, "{text}");
        }
    }
}

//! What an agent proposes to remember for its later jobs. Its format is permanent.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Finish, JobId, Reply, RequestId, text};

/// An accepted note is in every request of its agent, and a person has to read it whole first.
pub const MAX_NOTE_CHARS: usize = 500;

/// `JOB-n3`, so that it can be given wherever an approval's id is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct NoteId(String);

impl NoteId {
    pub(crate) fn new(job: &JobId, request: RequestId) -> Self {
        Self(format!("{job}-n{}", request.0))
    }

    /// None if the text does not have the form of one.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_ascii_lowercase();
        let (job, number) = text.split_once("-n")?;
        (JobId::is_whole(job) && number.parse::<u32>().is_ok()).then_some(Self(text))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for NoteId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Note {
    pub id: NoteId,
    pub agent: String,
    /// One line.
    pub text: String,
    /// The job that proposed it, which may have been dropped since.
    pub job: JobId,
    /// The start of that job's task.
    pub task: String,
    pub proposed_at: Timestamp,
    /// Null while it waits in the inbox.
    pub accepted_at: Option<Timestamp>,
}

pub(crate) fn instruction() -> String {
    format!(
        "This job has ended. Do not call tools. If it taught you one thing that would help you in later, different jobs, \
         such as a preference of the person's or a mistake to avoid, propose it as a note for your standing instructions. \
         Reply with the note alone: one or two sentences, under {MAX_NOTE_CHARS} characters, with no secrets. A person \
         decides whether it is kept. If there is nothing new of that kind, as is usual, reply with the one word NONE."
    )
}

/// The note in a reflection's reply, if it has one. The model later reads exactly what the person was shown.
pub(crate) fn proposed_in(reply: &Reply) -> Option<String> {
    let said = reply.text();
    // Unicode's tag characters are text to a model, and nothing to a person.
    let is_unseen = |c| text::can_mislead(c) || matches!(c, '\u{e0000}'..='\u{e007f}');
    let note = text::spell_out(&text::one_line(&said, MAX_NOTE_CHARS), is_unseen);
    (reply.finish == Finish::Complete && !declines(&said)).then(|| text::one_line(&note, MAX_NOTE_CHARS))
}

/// Models dress the word NONE up, or say it in their own words. A note may well begin with "None of" or "Nothing in".
fn declines(said: &str) -> bool {
    const DENIALS: &str = "none nothing no n/a";
    const FILLERS: &str = "a add added anything are at be durable else for from further have here i is it job keep \
        keeping kind learned lesson lessons needed new notable note noted notes noteworthy noting of propose proposed \
        really record recording remember remembering report s save saving that there this time to useful was worth";
    fn words(text: &str) -> Vec<&str> {
        text.split(|c: char| !c.is_alphanumeric() && c != '/').filter(|word| !word.is_empty()).collect()
    }
    let among = |list: &str, word: &str| list.split(' ').any(|listed| listed.eq_ignore_ascii_case(word));
    let only_denies = |words: &[&str]| {
        words.iter().any(|word| among(DENIALS, word))
            && words.iter().all(|word| among(DENIALS, word) || among(FILLERS, word))
    };
    let clauses = said.split(['.', ':', ';', ',', '!', '\n', '(', '—', '–', '…']).flat_map(|part| part.split(" - "));
    let Some(opening) = clauses.map(words).find(|words| !words.is_empty()) else { return true };
    let closing = said.rsplit(['.', '\n']).map(words).find(|words| !words.is_empty());
    only_denies(&opening)
        || only_denies(&words(said))
        || opening[0] == "NONE" && !opening.get(1).is_some_and(|next| next.eq_ignore_ascii_case("of"))
        || closing.is_some_and(|closing| closing == ["NONE"])
        || !said.contains(char::is_alphanumeric)
}

//! The driver's journaled state, and what follows from one look at the server.

use std::collections::{BTreeMap, HashMap, VecDeque};

use abide_core::{Failure, FailureKind, Happening, Instruction, PromptId};
use abide_engine::ports::Output;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::thread::{Pages, Thread};
use super::wire::{Request, Stamp, Status, new_message_id};
use super::{Happenings, failure};

/// opencode would sit out a limit of hours with its turn open. Its own backoff stays under this.
const LONGEST_RETRY: SignedDuration = SignedDuration::from_secs(60);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Place {
    /// None until the process is ready. The rest is then still the earlier process's.
    pub port: Option<u16>,
    pub thread: Thread,
    /// The names of the MCP servers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub servers: Vec<String>,
    /// Not yet reported as taken.
    #[serde(skip_serializing_if = "VecDeque::is_empty")]
    pub outgoing: VecDeque<Outgoing>,
    /// Requests for permission that are reported and still pending.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub asked: BTreeMap<String, Answer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<Turn>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub interrupted: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outgoing {
    pub prompt: PromptId,
    pub message: String,
    /// None asks for a compaction.
    pub text: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Awaited,
    Allowed,
    Refused(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Turn {
    /// The newest message on the user's side, which may be opencode's own. The turn lasts until it has a reply.
    pub newest: Stamp,
    pub only_compacts: bool,
    /// The time of the last retry that was reported.
    pub warned: i64,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Working,
    /// The server is idle, and has not answered this message.
    Unanswered(String),
    /// The server is idle, and has not closed its last reply.
    Closing,
    Over(Result<(), Failure>),
}

impl Place {
    pub fn tell(&mut self, instruction: Instruction, out: &mut Happenings) {
        match instruction {
            Instruction::Prompt { prompt, text } => self.queue(prompt, Some(text)),
            Instruction::Compact { prompt, hint } => {
                if !hint.is_empty() {
                    out.push(Happening::Warned("opencode takes no hint for a compaction.".into()));
                }
                self.queue(prompt, None);
            }
            Instruction::Permit { request, refusal } => {
                if let Some(answer) = self.asked.get_mut(&request) {
                    *answer = refusal.map_or(Answer::Allowed, Answer::Refused);
                }
            }
            Instruction::Interrupt => {
                self.interrupted = true;
                self.turn.get_or_insert_default();
            }
        }
    }

    fn queue(&mut self, prompt: PromptId, text: Option<String>) {
        self.interrupted = false;
        self.outgoing.push_back(Outgoing { prompt, message: new_message_id(), text });
    }

    /// A compaction has a turn to itself, since it would pass for the answer to a message that followed it closely.
    pub fn next_to_send(&self) -> Option<&Outgoing> {
        let fits = |next: &&Outgoing| self.turn.as_ref().is_none_or(|turn| !turn.only_compacts && next.text.is_some());
        self.outgoing.front().filter(|_| !self.interrupted).filter(fits)
    }

    pub fn take(&mut self, out: &mut Happenings) {
        if let Some(sent) = self.outgoing.pop_front() {
            self.turn.get_or_insert_default().only_compacts = sent.text.is_none();
            out.push(Happening::Taken(sent.prompt));
        }
    }

    pub fn end_turn(&mut self, result: Result<(), Failure>) -> Happening<Output> {
        self.turn = None;
        self.asked.clear();
        Happening::TurnEnded(result)
    }

    /// The requests to answer now, with the words of a refusal.
    ///
    /// One refusal also refuses all else that its session has pending, and without words. So it goes last, once the
    /// others have their answers, and speaks for all that are refused.
    pub fn replies<'a>(&self, pending: &'a [Request]) -> Vec<(&'a str, Option<String>)> {
        let answer = |request: &Request| self.asked.get(&request.id).unwrap_or(&Answer::Awaited);
        let allowed = pending.iter().filter(|request| *answer(request) == Answer::Allowed);
        let mut replies: Vec<_> = allowed.map(|request| (request.id.as_str(), None)).collect();
        let mut refused = BTreeMap::<&str, (&str, Vec<&str>)>::new();
        for request in pending {
            let held =
                || pending.iter().any(|other| other.session == request.session && *answer(other) == Answer::Awaited);
            if let Answer::Refused(words) = answer(request)
                && !held()
            {
                refused.entry(&request.session).or_insert((&request.id, Vec::new())).1.push(words);
            }
        }
        replies.extend(refused.into_values().map(|(request, words)| (request, Some(words.join("\n")))));
        replies
    }

    /// `statuses` were read before `pages`. Idleness alone says little: it comes before a turn, and twice at its end.
    pub fn review(
        &mut self,
        statuses: &HashMap<String, Status>,
        pages: &Pages,
        now: Timestamp,
        out: &mut Happenings,
    ) -> Verdict {
        let mut news = Happenings::new();
        self.thread.report(None, pages, &self.servers, &mut news);
        // It says of an interrupted call that it failed, however far it had got.
        let was_cut = |news: &Happening<Output>| matches!(news, Happening::Returned { result, .. } if result.failed);
        out.extend(news.into_iter().filter(|news| !(self.interrupted && was_cut(news))));
        let Some(turn) = &mut self.turn else { return Verdict::Working };
        let messages = pages.get(&None).map_or(&[][..], Vec::as_slice);
        for message in messages.iter().filter(|message| !message.is_reply()) {
            turn.newest = message.stamp().max(turn.newest.clone());
        }
        let retry = statuses.values().filter_map(|status| Some((status.next?, &status.message))).max();
        if let Some((next, cause)) = retry.filter(|_| !self.interrupted) {
            let retry_at = Timestamp::from_millisecond(next).ok();
            if retry_at.is_some_and(|at| at.duration_since(now) > LONGEST_RETRY) {
                let failure = Failure::new(FailureKind::Limited, format!("opencode met a limit: {cause:.1000}"));
                return Verdict::Over(Err(Failure { retry_at, ..failure }));
            }
            if next > turn.warned {
                turn.warned = next;
                out.push(Happening::Warned(format!("opencode will try again: {cause:.1000}")));
            }
        }
        if statuses.get(&self.thread.session).is_some_and(|status| status.kind != "idle") {
            return Verdict::Working;
        }
        if self.interrupted {
            return Verdict::Over(Ok(()));
        }
        match messages.iter().rfind(|message| message.is_reply()).map(|reply| &reply.info) {
            Some(reply) if reply.parent == turn.newest.1 && reply.time.completed.is_none() => Verdict::Closing,
            Some(reply) if reply.parent == turn.newest.1 => {
                Verdict::Over(reply.error.as_ref().map_or(Ok(()), |error| Err(failure::of_reply(error))))
            }
            _ => Verdict::Unanswered(turn.newest.1.clone()),
        }
    }
}

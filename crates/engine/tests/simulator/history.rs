//! What happened in a run, as the ports and the person saw it.

use std::collections::{BTreeMap, BTreeSet};

use abide_core::*;
use abide_engine::ports::{ModelRequest, Posting};
use abide_engine::{Error, PauseAllReport};
use jiff::Timestamp;
use serde_json::Value;

use crate::tools::{EDIT, POST, SHELL};

#[derive(Debug)]
pub struct Moment {
    pub at: Timestamp,
    pub job: Option<JobId>,
    pub fact: Fact,
}

#[derive(Debug)]
pub enum Fact {
    Settings {
        max_running: usize,
        credits: bool,
        wrap_jobs: bool,
    },
    Crashed,
    /// The ledger has a new line.
    Balance(f64),
    /// The server acknowledged a top-up.
    ToppedUp(f64),
    Committed(Box<Written>),
    /// A posting that changes the pause order is on the disk.
    Posted(Box<Posting>),
    /// The job is gone from the disk.
    Dropped,
    DropAcknowledged,
    CommitFailed,
    /// The engine kept looking at the clock while no time passed.
    Spinning,
    /// The notification command ran for this id.
    Notified(String),
    PauseAllAsked(String),
    PauseAllAnswered(String, Box<PauseAllReport>),
    Asked(Box<Question>),
    PreparedSlowly(CallId),
    /// The tools were handed an attempt that they were not already running.
    Began(Deed),
    /// The world changed.
    Effect(Deed),
    /// A command came to its own end.
    Exited,
    /// A person is about to send this text to the room.
    Saying(String),
    /// The server acknowledged the message.
    Said(MessageId),
    /// The message is in the room.
    Shown(Box<Message>),
    Cleared,
    /// How many letters the outbox holds. It is noted when the last one leaves, and at the end.
    Letters(usize),
    /// The server acknowledged the job.
    Submitted,
    /// The person got a final answer. An order's key is also the name of whoever gave it.
    Answered {
        key: String,
        input: Box<Input>,
        /// The revision and the status in the answer.
        result: Result<(u64, Status), Error>,
    },
}

/// A commit that is on the disk.
#[derive(Debug)]
pub struct Written {
    pub epoch: u32,
    /// As they read back from JSON.
    pub records: Vec<Record>,
    pub state: JobState,
    pub under_way: bool,
    pub blobs: Vec<Hash>,
    /// The ids of its notifications.
    pub outbox: Vec<String>,
    /// How many of the job's processes were alive.
    pub processes: usize,
    /// Whether its server lives, and nothing more will go wrong.
    pub calm: bool,
}

#[derive(Debug)]
pub struct Question {
    pub conversation: Conversation,
    pub calls_allowed: bool,
}

impl From<&ModelRequest> for Question {
    fn from(request: &ModelRequest) -> Self {
        Self { conversation: request.conversation.clone(), calls_allowed: request.calls_allowed }
    }
}

/// An attempt, in the tools' own terms.
#[derive(Clone, Debug)]
pub struct Deed {
    pub call: CallId,
    pub attempt: u32,
    pub action: Action,
}

/// What a call does. It is read from the arguments without the core's `fingerprint`, which is under test.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Action {
    pub tool: String,
    pub target: String,
}

impl Action {
    pub fn of(tool: &str, arguments: &Value) -> Self {
        let target = arguments["command"].as_str().map_or_else(|| arguments.to_string(), str::to_owned);
        Self { tool: tool.into(), target }
    }

    /// Whether it changes the simulated machine.
    pub fn has_effect(&self) -> bool {
        [SHELL, EDIT, POST].contains(&self.tool.as_str())
    }

    pub fn mutates(&self) -> bool {
        self.has_effect()
            || self.tool == builtin::CANCEL_UNIT
            || self.tool == builtin::SIGNAL && self.target.contains("job")
    }

    /// It follows from the target's last digit.
    pub fn judgement(&self) -> Judgement {
        match self.target.chars().last() {
            Some('1' | '4' | '7') => Judgement::Sensitive("is sensitive".into()),
            Some('8') => Judgement::Allowed,
            Some('9') => Judgement::Denied("a rule denies it".into()),
            _ => Judgement::Ordinary,
        }
    }
}

/// What the model asked for in a call, or the person in a check.
pub struct Asked {
    pub action: Action,
    pub is_check: bool,
    pub fresh: bool,
    pub background: bool,
    pub reply: RequestId,
}

impl Fact {
    pub fn records(&self) -> &[Record] {
        if let Self::Committed(written) = self { &written.records } else { &[] }
    }

    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.records().iter().map(|record| &record.event)
    }
}

/// The part of a history that concerns one job.
pub struct Story<'a> {
    pub job: &'a JobId,
    pub moments: Vec<&'a Moment>,
    pub whole: &'a [Moment],
    pub asked: BTreeMap<CallId, Asked>,
    /// The job after each event, for as far as the journal replays.
    replayed: Vec<Job>,
}

impl<'a> Story<'a> {
    pub fn all(whole: &'a [Moment]) -> impl Iterator<Item = Self> {
        let jobs: BTreeSet<_> = whole.iter().filter_map(|moment| moment.job.as_ref()).collect();
        jobs.into_iter().map(move |job| {
            let moments = whole.iter().filter(|moment| moment.job.as_ref().is_none_or(|of| of == job)).collect();
            let story = Self { job, moments, whole, asked: BTreeMap::new(), replayed: Vec::new() };
            Self { asked: story.read_calls(), replayed: story.replay(), ..story }
        })
    }

    fn read_calls(&self) -> BTreeMap<CallId, Asked> {
        let (mut asked, mut reply) = (BTreeMap::new(), RequestId(0));
        for event in self.facts().flat_map(Fact::events) {
            if let Event::Requested { request, .. } = event {
                reply = *request;
            } else if let Event::CallAdded { call, tool, arguments, .. } = event {
                let action = Action::of(tool, arguments);
                asked.insert(*call, Asked { action, is_check: true, fresh: false, background: false, reply });
            }
            let Event::Replied { request, reply, calls } = event else { continue };
            for (id, call) in calls.iter().zip(reply.calls()) {
                let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
                let [fresh, background] = ["fresh", "background"].map(|name| arguments[name] == true);
                let action = Action::of(&call.tool, &arguments);
                asked.insert(*id, Asked { action, is_check: false, fresh, background, reply: *request });
            }
        }
        asked
    }

    fn replay(&self) -> Vec<Job> {
        let mut records = self.facts().flat_map(Fact::records);
        let first = records.next().and_then(|first| Job::new(self.job.clone(), first).ok());
        let next = |job: &Job| {
            let mut job = job.clone();
            job.apply(records.next()?).ok().map(|()| job)
        };
        std::iter::successors(first, next).collect()
    }

    pub fn job_at(&self, seq: u64) -> Option<&Job> {
        self.replayed.get((seq as usize).checked_sub(1)?)
    }

    /// Each event but the first, with the job as it was before.
    pub fn steps(&self) -> impl Iterator<Item = (&Job, &'a Record)> {
        self.replayed.iter().zip(self.facts().flat_map(Fact::records).skip(1))
    }

    /// As the run began with it. None for a job.
    pub fn workflow(&self) -> Option<&Workflow> {
        Some(&self.replayed.first()?.progress.as_ref()?.workflow)
    }

    pub fn was_dropped(&self) -> bool {
        self.facts().any(|fact| matches!(fact, Fact::Dropped))
    }

    pub fn facts(&self) -> impl Iterator<Item = &'a Fact> {
        self.moments.iter().map(|moment| &moment.fact)
    }

    pub fn commits(&self) -> impl Iterator<Item = &'a Written> {
        self.facts().filter_map(|fact| if let Fact::Committed(written) = fact { Some(&**written) } else { None })
    }

    /// One line a fact or event.
    pub fn tell(&self) -> String {
        let lines = self.moments.iter().map(|Moment { at, fact, .. }| {
            let short = |text: String| text::one_line(&text, 220);
            let what = match fact {
                Fact::Committed(written) => {
                    let events = written.records.iter().map(|it| short(format!("{} {:?}", it.seq, it.event)));
                    let events: String = events.map(|event| format!("\n        {event}")).collect();
                    format!("Committed by server {}: {}{events}", written.epoch, written.state.status)
                }
                other => short(format!("{other:?}")),
            };
            format!("{} {what}\n", at.strftime("%T%.3f"))
        });
        lines.collect()
    }
}

/// The situations that came about.
#[derive(Default)]
pub struct Seen(BTreeSet<String>);

impl Seen {
    pub fn add(&mut self, situation: impl Into<String>) {
        self.0.insert(situation.into());
    }

    pub fn add_if(&mut self, came_about: bool, situation: &str) {
        if came_about {
            self.add(situation);
        }
    }

    pub fn add_all(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    pub fn has(&self, situation: &str) -> bool {
        self.0.contains(situation)
    }
}

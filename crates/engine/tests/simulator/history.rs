//! What happened in a run, as the ports and the person saw it.

use std::collections::BTreeSet;

use abide_core::*;
use abide_engine::Error;
use abide_engine::ports::ModelRequest;
use jiff::Timestamp;

#[derive(Debug)]
pub struct Moment {
    pub at: Timestamp,
    pub job: Option<JobId>,
    pub fact: Fact,
}

#[derive(Debug)]
pub enum Fact {
    Crashed,
    Committed(Box<Written>),
    CommitFailed,
    Asked(Box<Question>),
    PreparedSlowly(CallId),
    /// The tools were handed an attempt that they were not already running.
    Began(Deed),
    /// The world changed.
    Effect(Deed),
    /// A command came to its own end.
    Exited,
    /// The server acknowledged the job.
    Submitted,
    /// The person got a final answer. An order's key is also the name of whoever gave it.
    Answered {
        key: String,
        input: Box<Input>,
        /// The revision in the answer.
        result: Result<u64, Error>,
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
    /// How many of the job's processes were alive.
    pub processes: usize,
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
    pub fn of(tool: &str, arguments: &serde_json::Value) -> Self {
        Self { tool: tool.into(), target: arguments["target"].as_str().unwrap_or_default().into() }
    }

    pub fn mutates(&self) -> bool {
        self.tool != crate::tools::READ
    }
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
}

impl<'a> Story<'a> {
    pub fn all(whole: &'a [Moment]) -> impl Iterator<Item = Self> {
        let jobs: BTreeSet<_> = whole.iter().filter_map(|moment| moment.job.as_ref()).collect();
        jobs.into_iter().map(move |job| {
            let moments = whole.iter().filter(|moment| moment.job.as_ref().is_none_or(|of| of == job)).collect();
            Self { job, moments, whole }
        })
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

    pub fn add_all(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    pub fn has(&self, situation: &str) -> bool {
        self.0.contains(situation)
    }
}

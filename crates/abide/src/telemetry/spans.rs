//! Pairs a job's events into turns, requests and calls. No text of a prompt, argument or result is taken.

use std::collections::{HashMap, HashSet};

use abide_core::{CallId, Ending, Event, JobId, Record, Usage, Worker};
use jiff::Timestamp;
use serde::Serialize;

pub struct Span {
    pub job: JobId,
    pub agent: String,
    /// `PROVIDER/MODEL`.
    pub model: String,
    /// The `seq` at which its turn began.
    pub turn: u64,
    /// The `seq` of the event that ended it.
    pub seq: u64,
    pub start: Timestamp,
    pub end: Timestamp,
    pub what: What,
    /// One word for what went wrong.
    pub error: Option<String>,
}

pub enum What {
    Turn,
    Request(Usage),
    Call { id: CallId, tool: String },
}

pub struct Tracker {
    pub job: JobId,
    pub seq: u64,
    pub model: String,
    agent: String,
    tools: HashSet<String>,
    turn: u64,
    turn_began: Option<Timestamp>,
    request_began: Option<Timestamp>,
    calls: HashMap<CallId, (String, Option<Timestamp>)>,
    /// What a vendor program has reported since the last request ended.
    vendor_usage: Usage,
}

fn word(value: impl Serialize) -> Option<String> {
    serde_json::to_value(value).ok()?.as_str().map(str::to_owned)
}

impl Tracker {
    pub fn new(job: JobId) -> Self {
        let (seq, model, agent, tools, turn, turn_began, request_began, calls, vendor_usage) = Default::default();
        Self { job, seq, model, agent, tools, turn, turn_began, request_began, calls, vendor_usage }
    }

    /// Returns the span that the event ends.
    pub fn take(&mut self, record: &Record) -> Option<Span> {
        self.seq = record.seq;
        self.begin(record);
        let (start, what, error) = self.end(record)?;
        let (job, agent, model) = (self.job.clone(), self.agent.clone(), self.model.clone());
        Some(Span {
            job,
            agent,
            model,
            turn: self.turn,
            seq: record.seq,
            start,
            end: record.at.max(start),
            what,
            error,
        })
    }

    fn begin(&mut self, Record { seq, at, event }: &Record) {
        if let Event::Created { spec, .. } = event {
            self.agent.clone_from(&spec.agent);
            self.tools = match &spec.worker {
                Worker::Model { profile, .. } => profile.tools.iter().map(|tool| tool.name.clone()).collect(),
                Worker::Vendor { .. } | Worker::Workflow { .. } => {
                    abide_tools::specs().into_iter().map(|tool| tool.name).collect()
                }
            };
        }
        if let Event::Created { .. } | Event::TurnBegan = event {
            (self.turn, self.turn_began) = (*seq, Some(*at));
        } else if let Event::Requested { .. } = event {
            self.request_began = Some(*at);
        } else if let Event::Replied { reply, calls, .. } = event {
            for (id, call) in calls.iter().zip(reply.calls()) {
                // A name that the model made up is its own text, and would make a new series each time.
                let tool = self.tools.get(&call.tool).map_or("unknown", String::as_str);
                self.calls.insert(*id, (tool.to_owned(), None));
            }
        } else if let Event::VendorCalled { call, tool, .. } = event {
            self.calls.insert(*call, (self.tools.get(tool).map_or("other", String::as_str).to_owned(), Some(*at)));
        } else if let Event::ProgramCalled { call, tool, .. } = event {
            self.calls.insert(*call, (self.tools.get(tool).map_or("unknown", String::as_str).to_owned(), None));
        } else if let Event::VendorSent { call, tool, .. } | Event::CallAdded { call, tool, .. } = event {
            self.calls.insert(*call, (tool.clone(), None));
        } else if let Event::VendorSpent { usage } = event {
            self.vendor_usage += *usage;
        } else if let Event::CallStarted { call, .. } = event
            && let Some((_, began)) = self.calls.get_mut(call)
        {
            *began = Some(*at);
        }
    }

    fn request(&mut self, mut usage: Usage) -> What {
        usage += std::mem::take(&mut self.vendor_usage);
        What::Request(usage)
    }

    fn end(&mut self, Record { at, event, .. }: &Record) -> Option<(Timestamp, What, Option<String>)> {
        if let Event::Replied { reply, .. } = event {
            Some((self.request_began.take()?, self.request(reply.usage), None))
        } else if let Event::RequestFailed { failure, .. } = event {
            Some((self.request_began.take()?, self.request(failure.usage), word(failure.kind)))
        } else if let Event::RequestAbandoned { .. } = event {
            Some((self.request_began.take()?, self.request(Usage::default()), Some("abandoned".into())))
        } else if let Event::CallFinished { call, how, outcome, .. } = event {
            let (tool, began) = self.calls.remove(call)?;
            let error = if *how == abide_core::How::Ran { Some("failed".into()) } else { word(how) };
            Some((began.unwrap_or(*at), What::Call { id: *call, tool }, error.filter(|_| outcome.failed)))
        } else if let Event::Ended { ending, .. } = event {
            Some((self.turn_began.take()?, What::Turn, word(ending).filter(|_| *ending != Ending::Done)))
        } else if let Event::Cancelled { .. } = event {
            Some((self.turn_began.take()?, What::Turn, Some("cancelled".into())))
        } else if let Event::Interrupted { .. } = event {
            Some((self.turn_began.take()?, What::Turn, Some("interrupted".into())))
        } else if let Event::Answered { .. } = event {
            Some((self.turn_began.take()?, What::Turn, None))
        } else {
            None
        }
    }
}

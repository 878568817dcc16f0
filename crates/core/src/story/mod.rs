//! A journal as a person reads it: the conversation, with each call as one step. The dashboard and the chat both show it.

mod lines;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use crate::*;

/// It can begin anywhere in a journal. What refers to something before that is left out.
#[derive(Clone, Debug, Default)]
pub struct Story {
    pub items: Vec<Item>,
    /// The `seq` of the last event taken.
    pub seq: u64,
    /// The running total after each expense.
    pub spending: Vec<(Timestamp, Usage)>,
    calls: HashMap<CallId, usize>,
    unheard: HashMap<NoticeId, usize>,
    prompts: HashMap<PromptId, Vec<NoticeId>>,
    children_usage: HashMap<JobId, Usage>,
    purpose: Option<Purpose>,
    is_vendor: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    /// The event that began it, and its place among that event's items.
    pub key: (u64, usize),
    pub at: Timestamp,
    /// The `seq` of the last event that changed it.
    pub changed: u64,
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    /// The task, or a message.
    Person {
        name: String,
        text: String,
        heard: bool,
    },
    Agent {
        text: String,
        subagent: Option<SubagentId>,
    },
    Step(Step),
    /// `detail` is Markdown, such as a plan or a write-up.
    Line {
        mark: Option<Mark>,
        text: String,
        detail: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub call: CallId,
    pub tool: String,
    pub arguments: Arc<Value>,
    pub subagent: Option<SubagentId>,
    /// None for a call of the model's.
    pub script: Option<Script>,
    pub unit: Option<UnitId>,
    pub started_at: Option<Timestamp>,
    pub state: StepState,
}

/// The agent's JavaScript that made a call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Script {
    /// With its unit, if it was one by then.
    Program(Option<UnitId>),
    Rule,
}

impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Program(Some(unit)) => write!(f, "by program {unit}"),
            Self::Program(None) => f.write_str("by a program"),
            Self::Rule => f.write_str("by a rule"),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum StepState {
    Waiting,
    Held,
    Running,
    Uncertain,
    Finished { at: Timestamp, how: How, outcome: Arc<Outcome> },
}

/// What a timeline shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mark {
    Person,
    Agent,
    /// A reply that was set aside before it was whole. It is drawn faint.
    SetAside,
    Pause,
    Restart,
    End,
}

impl Mark {
    pub const ALL: [Self; 6] = [Self::Person, Self::Agent, Self::SetAside, Self::Pause, Self::Restart, Self::End];

    pub fn glyph(self) -> char {
        match self {
            Self::Person => '●',
            Self::Agent => '◆',
            Self::SetAside => '◇',
            Self::Pause => '‖',
            Self::Restart => '↻',
            Self::End => '■',
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Person => "Message",
            Self::Agent => "Reply",
            Self::SetAside => "Set aside",
            Self::Pause => "Pause",
            Self::Restart => "Restart",
            Self::End => "End",
        }
    }
}

impl Item {
    pub fn mark(&self) -> Option<Mark> {
        match &self.body {
            Body::Person { .. } => Some(Mark::Person),
            Body::Agent { subagent, .. } => subagent.is_none().then_some(Mark::Agent),
            Body::Step(_) => None,
            Body::Line { mark, .. } => *mark,
        }
    }
}

impl Step {
    /// One or two words for where it stands, and whether that is a failure.
    pub fn verdict(&self) -> (&'static str, bool) {
        match &self.state {
            StepState::Waiting => ("waiting", false),
            StepState::Held => ("needs approval", false),
            StepState::Running => ("running", false),
            StepState::Uncertain => ("needs review", true),
            StepState::Finished { how, outcome, .. } => match how {
                How::Ran if outcome.failed => ("failed", true),
                How::Ran => ("done", false),
                How::Refused => ("refused", true),
                How::Declined => ("declined", true),
                How::Skipped => ("skipped", false),
                How::Saved => ("done earlier", false),
                How::Verified => ("verified", false),
                How::Unknown => ("outcome unknown", true),
            },
        }
    }
}

impl Story {
    pub fn take(&mut self, record: &Record) {
        self.seq = record.seq;
        let bodies = self.follow(record);
        for (index, body) in bodies.into_iter().enumerate() {
            if let Body::Step(step) = &body {
                self.calls.insert(step.call, self.items.len());
            }
            self.items.push(Item { key: (record.seq, index), at: record.at, changed: record.seq, body });
        }
    }

    /// Changes the items that the event is about, and returns its new ones.
    fn follow(&mut self, Record { at, event, .. }: &Record) -> Vec<Body> {
        match event {
            Event::Created { spec } => {
                self.is_vendor = matches!(spec.worker, Worker::Vendor { .. });
                let Lineage { parent, trigger, requester, started_by, .. } = &spec.lineage;
                let sender = parent.as_ref().map(|parent| format!("job {parent}"));
                let name = sender
                    .or(trigger.as_ref().map(|trigger| format!("trigger {trigger}")))
                    .or(view::asker(started_by, requester));
                return vec![Body::Person { name: name.unwrap_or_default(), text: spec.task.clone(), heard: true }];
            }
            Event::Requested { purpose, heard, .. } => {
                self.purpose = Some(*purpose);
                self.hear(heard);
            }
            Event::Replied { reply, calls, .. } => return self.take_reply(*at, reply, calls),
            // A reflection that came to nothing is no trouble of the job's.
            Event::RequestFailed { failure: Failure { usage, .. }, .. } | Event::RequestAbandoned { usage, .. }
                if self.purpose == Some(Purpose::Reflection) =>
            {
                self.spend(*at, *usage);
                return Vec::new();
            }
            Event::RequestFailed { failure, .. } => self.spend(*at, failure.usage),
            Event::RequestAbandoned { usage, .. } | Event::VendorSpent { usage } => self.spend(*at, *usage),
            Event::ChildSpent { child, usage } => {
                let before = self.children_usage.insert(child.clone(), *usage).unwrap_or_default();
                self.spend(*at, usage.since(&before));
            }
            Event::NoticeQueued { notice } if let Some(name) = notice.writer() => {
                self.unheard.insert(notice.id, self.items.len());
                return vec![Body::Person { name: name.into(), text: notice.text.clone(), heard: false }];
            }
            Event::VendorTold {
                instruction: Instruction::Prompt { prompt, .. } | Instruction::Compact { prompt, .. },
                notices,
            } => {
                self.prompts.insert(*prompt, notices.clone());
            }
            Event::PromptTaken { prompt } => {
                let notices = self.prompts.remove(prompt).unwrap_or_default();
                self.hear(&notices);
            }
            Event::VendorSaid { text, subagent } if self.purpose.is_none_or(|purpose| purpose == Purpose::Work) => {
                self.is_vendor = true;
                return vec![Body::Agent { text: text.clone(), subagent: *subagent }];
            }
            Event::ProgramCalled { call, program, tool, arguments, .. } => {
                let script = Some(Script::Program(self.unit_of(*program)));
                return vec![Body::Step(Step { script, ..step(*call, tool, arguments.clone()) })];
            }
            Event::CallAdded { call, role: Role::Rule, tool, arguments } => {
                return vec![Body::Step(Step { script: Some(Script::Rule), ..step(*call, tool, arguments.clone()) })];
            }
            Event::CallAdded { call, tool, arguments, .. } | Event::VendorSent { call, tool, arguments, .. } => {
                return vec![Body::Step(step(*call, tool, arguments.clone()))];
            }
            Event::VendorCalled { call, tool, arguments, subagent, .. } => {
                let (subagent, started_at, state) = (*subagent, Some(*at), StepState::Running);
                return vec![Body::Step(Step { subagent, started_at, state, ..step(*call, tool, arguments.clone()) })];
            }
            Event::VendorAsked { call, restated: Some(Restated { tool, arguments, .. }), .. } => {
                self.change(*call, |step| (step.tool, step.arguments) = (tool.clone(), arguments.clone()))
            }
            Event::CallStarted { call, .. } => {
                self.change(*call, |step| (step.started_at, step.state) = (Some(*at), StepState::Running))
            }
            Event::UnitBegan { call, unit, .. } => self.change(*call, |step| step.unit = Some(*unit)),
            Event::ApprovalRequested { call, .. } => self.change(*call, |step| step.state = StepState::Held),
            Event::ApprovalDecided { call, .. } | Event::CallReset { call } => {
                self.change(*call, |step| step.state = StepState::Waiting)
            }
            Event::CallUncertain { call, .. } => self.change(*call, |step| step.state = StepState::Uncertain),
            Event::CallFinished { call, how, outcome } => self.change(*call, |step| {
                step.state = StepState::Finished { at: *at, how: *how, outcome: outcome.clone() }
            }),
            // `line` decides about every event.
            _ => {}
        }
        Vec::from_iter(lines::line(event, self.is_vendor))
    }

    fn take_reply(&mut self, at: Timestamp, reply: &Reply, ids: &[CallId]) -> Vec<Body> {
        self.spend(at, reply.usage);
        let (text, is_work) = (reply.text(), self.purpose.is_none_or(|purpose| purpose == Purpose::Work));
        // A vendor's reply only repeats what it said last.
        let is_told = self.is_vendor && matches!(self.last_said(), Some(said) if said == text);
        let said = (is_work && !is_told && !text.trim().is_empty()).then_some(Body::Agent { text, subagent: None });
        let warning = reply.warning.as_ref().map(|text| Body::Line { mark: None, text: text.clone(), detail: None });
        let steps = ids.iter().zip(reply.calls()).map(|(id, call)| {
            let arguments = serde_json::from_str(&call.arguments).unwrap_or_else(|_| call.arguments.as_str().into());
            Body::Step(step(*id, &call.tool, Arc::new(arguments)))
        });
        warning.into_iter().chain(said).chain(steps).collect()
    }

    fn unit_of(&self, call: CallId) -> Option<UnitId> {
        if let Body::Step(step) = &self.items[*self.calls.get(&call)?].body { step.unit } else { None }
    }

    fn last_said(&self) -> Option<&str> {
        self.items.iter().rev().find_map(|item| match &item.body {
            Body::Agent { text, subagent: None } => Some(text.as_str()),
            Body::Agent { .. } | Body::Person { .. } | Body::Step(_) | Body::Line { .. } => None,
        })
    }

    fn spend(&mut self, at: Timestamp, usage: Usage) {
        if usage.tokens() > 0 || usage.cost.is_some_and(|cost| cost > 0.0) {
            self.spending.push((at, self.spending.last().map_or(usage, |(_, total)| *total + usage)));
        }
    }

    fn hear(&mut self, notices: &[NoticeId]) {
        for index in notices.iter().filter_map(|id| self.unheard.remove(id)) {
            if let Item { changed, body: Body::Person { heard, .. }, .. } = &mut self.items[index] {
                (*changed, *heard) = (self.seq, true);
            }
        }
    }

    fn change(&mut self, call: CallId, change: impl FnOnce(&mut Step)) {
        if let Some(Item { changed, body: Body::Step(step), .. }) = self.calls.get(&call).map(|at| &mut self.items[*at])
        {
            *changed = self.seq;
            change(step);
        }
    }
}

fn step(call: CallId, tool: &str, arguments: Arc<Value>) -> Step {
    let (subagent, script, unit, started_at) = Default::default();
    Step { call, tool: tool.to_owned(), arguments, subagent, script, unit, started_at, state: StepState::Waiting }
}

//! Programs: JavaScript that calls tools beside the model. What one asks for is journaled before it is done.

use std::sync::Arc;

use imbl::{OrdMap, Vector};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::*;

pub const PROGRAM: &str = "program";

/// Plain data by name.
pub type Data = OrdMap<String, Arc<Value>>;

/// The dialogue with a running program.
#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    /// Of the first line of its output that has not been heard.
    pub offset: u64,
    /// How many messages it is known to have been sent.
    pub sent: u64,
    /// Those that follow. Its keeper drops any that it gets twice.
    pub unsent: Vector<Tell>,
    pub requests: u32,
    pub calls: Vector<CallId>,
    /// The requests that are answered when a call ends.
    pub awaits: Vector<(u32, CallId)>,
    /// Rules of a lower priority are held back.
    pub shield: Option<i32>,
}

/// A message to a program.
#[derive(Clone, Debug, PartialEq)]
pub enum Tell {
    Start,
    /// The call's outcome answers the request.
    Outcome {
        request: u32,
        call: CallId,
    },
    Answer {
        request: u32,
        answer: Result<Arc<Value>, String>,
    },
    Fact {
        name: String,
        value: Arc<Value>,
    },
}

/// What a program asks for. A program outlives the release that started it, so the format is permanent.
#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ProgramRequest {
    Call {
        tool: String,
        arguments: Map<String, Value>,
    },
    Units,
    Await {
        unit: Value,
    },
    /// Null removes it.
    SetFact {
        name: String,
        value: Value,
    },
    /// Each parent comes before its children.
    SetRules {
        rules: Vec<Rule>,
    },
    DropRule {
        name: String,
    },
    Rules,
    Raise {
        name: String,
        data: Value,
    },
    Shield {
        priority: Option<i32>,
    },
    /// What it has changed on `globalThis`: at its end, and before that for its rules and units to see.
    End {
        changed: Map<String, Value>,
        removed: Vec<String>,
    },
}

impl Program {
    pub(crate) fn new() -> Self {
        let (offset, sent, requests, calls, awaits, shield) = Default::default();
        Self { offset, sent, unsent: Vector::unit(Tell::Start), requests, calls, awaits, shield }
    }
}

impl Call {
    pub fn is_program(&self) -> bool {
        self.tool == PROGRAM && !self.role.is_vendors()
    }
}

pub fn data_as_json(data: &Data) -> Value {
    data.iter().map(|(name, value)| (name.clone(), (**value).clone())).collect()
}

pub(crate) fn changed_globals(globals: &Data, changed: &Map<String, Value>, removed: &[String]) -> Data {
    let mut globals = removed.iter().fold(globals.clone(), |globals, name| globals.without(name));
    globals.extend(changed.iter().map(|(name, value)| (name.clone(), Arc::new(value.clone()))));
    globals
}

impl Job {
    /// A program that is not listened to is suspended at its next request.
    pub(crate) fn programs_to_hear(&self) -> impl Iterator<Item = Work> {
        let goes_on = matches!(self.phase, Phase::Working | Phase::Idle { .. });
        let live = self.programs.iter().filter(move |(call, _)| goes_on && !self.open[*call].cancelled);
        live.map(|(call, program)| Work::Hear {
            call: *call,
            offset: program.offset,
            sent: program.sent,
            unsent: program.unsent.len(),
        })
    }

    /// The calls of programs and rules whose turn it is. Commands and reads run side by side.
    pub(crate) fn next_calls_of_scripts(&self) -> impl Iterator<Item = &Call> {
        /// A program that asks for a thousand commands at once must not get a thousand processes.
        const MAX_AT_ONCE: usize = 16;
        let calls = || self.open.values().filter(|call| call.role.is_scripted());
        let has_room = calls().filter(|call| call.unit.is_none() && call.intent().is_some()).count() < MAX_AT_ONCE;
        // Two changes to one file would each be prepared against the file as it was before both.
        let keeps_order = |call: &Call| {
            !call.read_only && call.tool != "shell" && call.tool != builtin::CANCEL_UNIT && !call.is_program()
        };
        let is_next = move |call: &Call| {
            calls()
                .find(|other| keeps_order(other) && other.caller.map(|(of, _)| of) == call.caller.map(|(of, _)| of))
                .is_some_and(|first| first.id == call.id)
        };
        calls().filter(move |call| {
            call.state == CallState::Waiting
                && (has_room || call.is_background() || call.tool == builtin::CANCEL_UNIT)
                && (!keeps_order(call) || is_next(call))
        })
    }

    /// As programs and rules see them: the latest, and all that are live.
    pub fn units_as_json(&self) -> Value {
        const LATEST: u32 = 100;
        let shown = |(unit, call): &(&UnitId, &CallId)| {
            unit.0 + LATEST > self.units.len() as u32 || self.open.contains_key(*call)
        };
        let unit = |(unit, call): (&UnitId, &CallId)| {
            let (state, what) = match (self.open.get(call), self.finished.get(call)) {
                (Some(open), _) => (if open.intent().is_some() { "running" } else { "waiting" }, open.summary()),
                (None, finished) => {
                    let finished = finished?;
                    (if finished.succeeded() { "done" } else { "failed" }, summary(&finished.tool, &finished.arguments))
                }
            };
            Some(json!({"id": unit, "state": state, "what": what}))
        };
        self.units.iter().filter(shown).filter_map(unit).collect()
    }
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        !self.outcome.failed && self.how != How::Skipped
    }
}

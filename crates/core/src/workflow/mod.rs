//! Workflows. A run is a job whose worker is a workflow, so it is journaled, paused and recovered like any other.
//!
//! The definition is journaled with the run, and its format is permanent.

mod check;
mod progress;
mod reads;
mod template;
mod view;
mod wrap;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

pub use check::Flaw;
pub(crate) use check::LONGEST_COMMAND;
pub use progress::*;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;
pub use view::*;
pub use wrap::Wrap;

use crate::{JobId, Sandbox, Span};

/// The tools that only a run's steps call.
pub mod step_tool {
    pub const ASK: &str = "ask";
    pub const EMIT_SIGNAL: &str = "emit_signal";
    pub const RESUME_JOB: &str = "resume_job";
    pub const SEND: &str = "send";
}

/// The most that a step's output, a payload or a filled-in template may have. Each is journaled and held in memory.
pub const MAX_VALUE_BYTES: usize = 1 << 20;

/// JSON is read back only to a depth of 128, and a value is stored some levels inside an event or a run's state.
const MAX_VALUE_DEPTH: usize = 64;

/// For a value from outside, which is `what`.
pub(crate) fn check_value(what: &str, value: &Value) -> Result<(), String> {
    fn fits(value: &Value, levels: usize) -> bool {
        match value {
            Value::Array(items) => levels > 0 && items.iter().all(|item| fits(item, levels - 1)),
            Value::Object(fields) => levels > 0 && fields.values().all(|field| fits(field, levels - 1)),
            Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => true,
        }
    }
    if fits(value, MAX_VALUE_DEPTH) && value.to_string().len() <= MAX_VALUE_BYTES {
        return Ok(());
    }
    Err(format!("{what} can have at most 1 MiB, nested {MAX_VALUE_DEPTH} levels deep; pass more on in a file"))
}

/// A request for a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NewRun {
    pub workflow: String,
    pub input: Map<String, Value>,
    pub dir: PathBuf,
    /// The PATH for its commands and jobs. Default: the server's.
    pub path: Option<String>,
    /// What started it, if no person did: `schedule` or `webhook`.
    pub trigger: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Workflow {
    pub name: String,
    pub description: String,
    /// The values of the inputs that a run is not given.
    #[schema(value_type = Object)]
    pub defaults: Map<String, Value>,
    /// For its shell steps.
    pub sandbox: Sandbox,
    pub steps: Vec<StepSpec>,
    /// A template for the run's answer. Default: the output of the last step that is done.
    pub output: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StepSpec {
    pub id: String,
    /// The steps that must have ended before it.
    pub needs: Vec<String>,
    /// An expression. If it is false, the step is skipped.
    pub condition: Option<String>,
    #[serde(flatten)]
    pub task: StepTask,
    pub retries: u32,
    pub retry_delay: Span,
    /// For each attempt.
    pub timeout: Option<Span>,
    /// Whether the run goes on after its failure.
    pub may_fail: bool,
}

impl StepSpec {
    pub fn new(id: &str, needs: Vec<String>, task: StepTask) -> Self {
        let (id, retry_delay) = (id.to_owned(), Span(Duration::from_secs(1)));
        Self { id, needs, condition: None, task, retries: 0, retry_delay, timeout: None, may_fail: false }
    }
}

/// [`StepTask::templates`] says which of the fields are templates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum StepTask {
    Agent {
        agent: String,
        prompt: String,
        model: Option<String>,
        worktree: bool,
    },
    Shell {
        /// Never a template, so that no value can become shell syntax.
        command: String,
        env: BTreeMap<String, String>,
    },
    Ask {
        question: String,
    },
    Sleep {
        time: Span,
    },
    EmitSignal {
        name: String,
        payload: Option<String>,
        /// A run. Default: every unfinished run that has a wait for it.
        to: Option<String>,
    },
    WaitSignal {
        name: String,
    },
    ResumeJob {
        job: String,
    },
    Send {
        channel: String,
        chat: Option<String>,
        text: String,
    },
    /// The one step of a run that wraps a job.
    Follow {
        job: JobId,
    },
}

impl StepTask {
    /// Each with its key in the file.
    pub fn templates(&self) -> Vec<(String, &str)> {
        let fields = match self {
            Self::Agent { prompt, .. } => vec![("prompt", Some(prompt))],
            Self::Shell { env, .. } => {
                return env.iter().map(|(name, value)| (format!("env.{name}"), value.as_str())).collect();
            }
            Self::Ask { question } => vec![("ask", Some(question))],
            Self::EmitSignal { payload, to, .. } => vec![("payload", payload.as_ref()), ("to", to.as_ref())],
            Self::ResumeJob { job } => vec![("resume_job", Some(job))],
            Self::Send { chat, text, .. } => vec![("chat", chat.as_ref()), ("text", Some(text))],
            Self::Sleep { .. } | Self::WaitSignal { .. } | Self::Follow { .. } => Vec::new(),
        };
        fields.into_iter().filter_map(|(key, template)| Some((key.to_owned(), template?.as_str()))).collect()
    }

    /// The key that gives a step this kind, and what it names.
    pub fn heading(&self) -> (&'static str, String) {
        match self {
            Self::Agent { agent, .. } => ("agent", agent.clone()),
            Self::Shell { command, .. } => ("shell", command.clone()),
            Self::Ask { question } => ("ask", question.clone()),
            Self::Sleep { time } => ("sleep", crate::text::duration(time.0)),
            Self::EmitSignal { name, .. } => ("emit_signal", name.clone()),
            Self::WaitSignal { name } => ("wait_signal", name.clone()),
            Self::ResumeJob { job } => ("resume_job", job.clone()),
            Self::Send { channel, .. } => ("send", channel.clone()),
            Self::Follow { job } => ("job", job.to_string()),
        }
    }
}

impl Workflow {
    /// For each step, the places of the steps that it needs. An unknown one is left out.
    fn edges(&self) -> Vec<Vec<usize>> {
        let places: BTreeMap<&str, usize> = self.steps.iter().enumerate().map(|(at, step)| (&*step.id, at)).collect();
        let of = |step: &StepSpec| step.needs.iter().filter_map(|id| places.get(id.as_str()).copied()).collect();
        self.steps.iter().map(of).collect()
    }
}

/// For each step, whether it ends before the one at `place` starts.
fn comes_before(edges: &[Vec<usize>], place: usize) -> Vec<bool> {
    let (mut before, mut unseen) = (vec![false; edges.len()], edges[place].clone());
    while let Some(next) = unseen.pop() {
        if !std::mem::replace(&mut before[next], true) {
            unseen.extend(&edges[next]);
        }
    }
    before
}

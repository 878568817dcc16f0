//! A job as the API and the command line show it.

use std::fmt;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Job)]
pub struct JobView {
    #[serde(flatten)]
    pub head: JobHead,
    #[serde(flatten)]
    pub state: JobState,
}

/// What never changes. The store keeps it apart, so that a commit does not write a long task again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobHead {
    pub id: JobId,
    pub agent: String,
    pub kind: Kind,
    pub task: String,
    #[schema(value_type = String)]
    pub dir: PathBuf,
    pub origin: Origin,
    pub root: JobId,
    pub parent: Option<JobId>,
    pub created_at: Timestamp,
}

impl JobHead {
    /// Stands in for one that cannot be read.
    pub fn blank(id: JobId) -> Self {
        let (agent, kind, task, dir, parent, created_at) = Default::default();
        Self { root: id.clone(), id, agent, kind, task, dir, origin: Origin::Nobody, parent, created_at }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct JobState {
    pub status: Status,
    /// Why it is not running, in words.
    pub reason: Option<String>,
    /// When a waiting job goes on.
    pub until: Option<Timestamp>,
    /// The `seq` of the last event.
    pub revision: u64,
    pub model: String,
    /// The answer or the write-up, once it has ended.
    pub answer: Option<String>,
    pub steps: u32,
    pub latest_step: Option<String>,
    pub usage: Usage,
    pub paused: Option<PauseView>,
    pub uncertain: Vec<UncertainView>,
    pub updated_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PauseView {
    pub by: By,
    pub at: Timestamp,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UncertainView {
    pub call: CallId,
    pub tool: String,
    pub arguments: Value,
    pub evidence: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Queued,
    Running,
    Waiting,
    NeedsApproval,
    NeedsReview,
    Pausing,
    Paused,
    Stopping,
    Idle,
    Done,
    Failed,
    Stopped,
    TimedOut,
}

impl Status {
    pub const UNFINISHED: [Self; 9] = {
        use Status::*;
        [Queued, Running, Waiting, NeedsApproval, NeedsReview, Pausing, Paused, Stopping, Idle]
    };

    pub fn is_ended(self) -> bool {
        matches!(self, Self::Done | Self::Failed | Self::Stopped | Self::TimedOut)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl From<Ending> for Status {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Done => Self::Done,
            Ending::Failed => Self::Failed,
            Ending::Stopped => Self::Stopped,
            Ending::TimedOut => Self::TimedOut,
        }
    }
}

impl Job {
    pub fn view(&self) -> JobView {
        JobView { head: self.head(), state: self.state() }
    }

    pub fn head(&self) -> JobHead {
        let Spec { task, agent, kind, dir, origin, root, .. } = &*self.spec;
        JobHead {
            id: self.id.clone(),
            agent: agent.clone(),
            kind: *kind,
            task: task.clone(),
            dir: dir.clone(),
            origin: origin.clone(),
            root: root.clone(),
            parent: None,
            created_at: self.created_at,
        }
    }

    pub fn state(&self) -> JobState {
        let (status, reason) = self.status_and_reason();
        let (paused, answer) = match &self.phase {
            Phase::Paused(Pause { by, at, reason }) => {
                (Some(PauseView { by: by.clone(), at: *at, reason: reason.clone() }), None)
            }
            Phase::Ended(ended) => (None, Some(ended.answer.to_string())),
            Phase::Working | Phase::Closing(_) => (None, None),
        };
        let uncertain = self.uncertain().map(|(call, evidence)| UncertainView {
            call: call.id,
            tool: call.tool.clone(),
            arguments: (*call.arguments).clone(),
            evidence: evidence.to_owned(),
        });
        JobState {
            status,
            reason,
            until: self.retry_at().filter(|_| status == Status::Waiting),
            revision: self.seq,
            model: self.model.clone(),
            answer,
            steps: self.steps,
            latest_step: self.latest_step(),
            usage: self.usage,
            paused,
            uncertain: uncertain.collect(),
            updated_at: self.updated_at,
        }
    }

    pub fn status(&self) -> Status {
        self.status_and_reason().0
    }

    fn status_and_reason(&self) -> (Status, Option<String>) {
        if let Some((call, _)) = self.uncertain().next() {
            let lost = summary(&call.tool, &call.arguments);
            let reason = format!("the outcome of a call was lost ({lost}); decide with `abide review {}`", self.id);
            return (Status::NeedsReview, Some(reason));
        }
        match &self.phase {
            Phase::Working => match &self.retry {
                Some(Retry { at: Some(_), failure, .. }) => (Status::Waiting, Some(failure.message.clone())),
                Some(_) | None => (Status::Running, None),
            },
            Phase::Paused(pause) => (Status::Paused, Some(pause.reason.clone())),
            Phase::Closing(Closing { ending: Ending::Done, .. }) => (Status::Running, None),
            Phase::Closing(closing) => (Status::Stopping, closing.reason.clone()),
            Phase::Ended(ended) => (ended.ending.into(), ended.reason.clone()),
        }
    }

    fn latest_step(&self) -> Option<String> {
        let running = self.started().last().map(|call| summary(&call.tool, &call.arguments));
        running.or_else(|| self.finished.get_max().map(|(_, call)| summary(&call.tool, &call.arguments)))
    }
}

//! News for the model.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{CallId, JobId, NoticeId, UnitId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Notice {
    pub id: NoticeId,
    pub priority: Priority,
    pub source: Source,
    pub text: String,
    /// It neither breaks a wait nor rouses an idle job.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub quiet: bool,
}

/// Most urgent first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Priority {
    /// The request in flight is abandoned, and a new one is made.
    Now,
    /// It rides on the following request.
    #[default]
    Next,
    /// It is held until the model has waited once, or a new turn begins.
    Later,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Source {
    /// A remark from abide.
    Abide,
    /// The one reminder a turn that commands still run.
    Reminder,
    /// A message. It is the only notice that resumes or reopens a job.
    Person { name: String },
    /// A unit has ended. The model reads the call's result after the text.
    Unit { unit: UnitId, call: CallId },
    /// News that another system sent through the API.
    Outside,
    /// A child's report or write-up.
    Child { job: JobId },
    /// A person's reply in the thread of the job's run.
    Thread { name: String },
    /// What a vendor process left unfinished, for the one that resumes its session.
    Continuation,
}

impl Notice {
    /// The person who wrote it.
    pub fn writer(&self) -> Option<&str> {
        match &self.source {
            Source::Person { name } | Source::Thread { name } => Some(name),
            Source::Abide
            | Source::Reminder
            | Source::Unit { .. }
            | Source::Outside
            | Source::Child { .. }
            | Source::Continuation => None,
        }
    }

    pub fn is_message(&self) -> bool {
        matches!(self.source, Source::Person { .. })
    }
}

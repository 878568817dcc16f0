//! What a store is asked, and what it answers.

use abide_core::{Dispatch, JobId, JobView, Letter, MessageId, Status};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

#[derive(Clone, Debug, PartialEq)]
pub struct QueuedDispatch {
    pub number: u64,
    pub parts_sent: u32,
    pub dispatch: Dispatch,
}

#[derive(Clone, Debug, PartialEq)]
pub struct QueuedLetter {
    /// Numbers only grow.
    pub number: u64,
    /// It comes from a backup.
    pub restored: bool,
    pub letter: Letter,
}

#[derive(Clone, Debug, Default)]
pub struct MessageQuery {
    pub room: String,
    pub id: Option<MessageId>,
    /// The message that began a thread, and those in it.
    pub thread: Option<MessageId>,
    /// The first ones after this `seq`. Without it, the latest.
    pub after: Option<u64>,
    pub before: Option<u64>,
    pub limit: usize,
}

impl MessageQuery {
    pub fn latest(room: &str, limit: usize) -> Self {
        Self { room: room.to_owned(), limit, ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LedgerLine {
    pub at: Timestamp,
    /// Negative for spending.
    pub amount: f64,
    /// After this line.
    pub balance: f64,
    /// The job that spent it.
    pub job: Option<JobId>,
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FeedKind {
    /// An event of a job's journal.
    Job,
    Signal,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FeedEntry {
    /// The cursor. It grows, with gaps.
    pub seq: u64,
    pub kind: FeedKind,
    pub job: Option<JobId>,
    pub root: JobId,
    /// A journal event's own `seq`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_seq: Option<u64>,
    /// `at`, `type` and the event's other fields.
    #[serde(flatten)]
    #[schema(value_type = Object)]
    pub fields: Map<String, Value>,
}

/// A job must meet each part that is set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobFilter {
    pub listing: Listing,
    /// The name of a run's workflow.
    pub workflow: Option<String>,
    pub agent: Option<String>,
    pub parent: Option<JobId>,
    pub run: Option<String>,
    /// Any of these.
    pub rooms: Option<Vec<String>>,
    pub thread: Option<MessageId>,
    pub requester: Option<String>,
    pub ended_since: Option<Timestamp>,
    /// In its task, whatever the case of ASCII letters, or at the start of its id.
    pub text: Option<String>,
}

/// Workflows' runs are stored as jobs, and listed apart from them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Listing {
    #[default]
    Jobs,
    Runs,
    /// Without the runs that only wrap a job.
    Both,
}

impl JobFilter {
    pub fn fits(&self, JobView { head, state }: &JobView) -> bool {
        fn meets<T: PartialEq>(wanted: &Option<T>, found: &Option<T>) -> bool {
            wanted.is_none() || wanted == found
        }
        let is_listed = match self.listing {
            Listing::Jobs => head.workflow.is_none(),
            Listing::Runs => head.workflow.is_some(),
            Listing::Both => head.workflow.as_ref().is_none_or(|run| run.wraps.is_none()),
        };
        is_listed
            && meets(&self.workflow, &head.workflow.as_ref().map(|run| run.name.clone()))
            && self.agent.as_ref().is_none_or(|agent| *agent == head.agent)
            && meets(&self.parent, &head.parent)
            && self.text.as_ref().map(|text| text.to_ascii_lowercase()).is_none_or(|text| {
                head.task.to_ascii_lowercase().contains(&text) || head.id.as_str().starts_with(&text)
            })
            && meets(&self.run, &head.run)
            && self.rooms.as_ref().is_none_or(|rooms| head.room.as_ref().is_some_and(|room| rooms.contains(room)))
            && meets(&self.thread, &head.thread)
            && meets(&self.requester, &head.requester)
            && self.ended_since.is_none_or(|since| state.status.is_ended() && state.updated_at >= since)
    }
}

#[derive(Clone, Debug, Default)]
pub struct JobQuery {
    pub filter: JobFilter,
    /// Empty for any.
    pub statuses: Vec<Status>,
    /// The `next` of the page before.
    pub cursor: Option<u64>,
    pub limit: usize,
}

#[derive(Clone, Debug)]
pub struct JobPage {
    pub jobs: Vec<JobView>,
    pub next: Option<u64>,
}

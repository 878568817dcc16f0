use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use abide_core::{
    Blob, Chat, Dispatch, Hash, JobHead, JobId, JobState, JobView, Letter, Message, MessageId, Notification, Record,
    ResumeReport, Signal, Status,
};
use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

/// The journals, and the tables that are written with them.
#[async_trait]
pub trait Store: Send + Sync {
    /// None if this server has the store to itself.
    fn nodes(&self) -> Option<Arc<dyn super::Nodes>> {
        None
    }

    /// Writes all of the commit or none, and returns once it is on disk.
    ///
    /// After an error it may have been written all the same, so read before going on.
    async fn append(&self, commit: Commit) -> Result<(), StoreError>;

    /// Like `append`, for what belongs to no journal.
    async fn post(&self, posting: Posting) -> Result<(), StoreError>;

    /// Some of the events after `after`, in order. Empty only at the journal's end.
    async fn events(&self, job: &JobId, after: u64) -> Result<Vec<Record>, StoreError>;

    async fn blob(&self, job: &JobId, hash: &Hash) -> Result<Option<(Blob, Bytes)>, StoreError>;

    /// A few of the ids that start with `prefix`, in order.
    async fn ids(&self, prefix: &str) -> Result<Vec<JobId>, StoreError>;

    async fn job(&self, job: &JobId) -> Result<Option<JobView>, StoreError>;

    /// Newest first.
    async fn jobs(&self, query: &JobQuery) -> Result<JobPage, StoreError>;

    /// The jobs whose last commit was `under_way`, oldest first. A node gets only its own.
    async fn under_way(&self) -> Result<Vec<JobId>, StoreError>;

    /// The request that used this idempotency key, and its job if it had one.
    async fn receipt(&self, key: &str) -> Result<Option<(Hash, Option<JobId>)>, StoreError>;

    /// Some of the events of all jobs after `after`, in the order of their commits. Empty only at the end.
    async fn feed(&self, kind: Option<FeedKind>, after: u64) -> Result<Vec<FeedEntry>, StoreError>;

    /// How many pauses and resumes agents have given this root since then.
    async fn agents_signals(&self, root: &JobId, since: Timestamp) -> Result<u32, StoreError>;

    async fn pause_order(&self) -> Result<Option<PauseOrder>, StoreError>;

    /// The latest lines of the credits' ledger, newest first.
    async fn ledger(&self, limit: u32) -> Result<Vec<LedgerLine>, StoreError>;

    /// The oldest notification, and its number. Numbers only grow.
    async fn next_in_outbox(&self) -> Result<Option<(u64, Notification)>, StoreError>;

    /// Some of the outbox's letters after `after`, in the order of their commits. Empty only at the end.
    async fn letters(&self, root: Option<&JobId>, after: u64) -> Result<Vec<QueuedLetter>, StoreError>;

    /// Oldest first.
    async fn messages(&self, query: &MessageQuery) -> Result<Vec<Message>, StoreError>;

    /// In the order of their names.
    async fn documents(&self, shelf: Shelf) -> Result<Vec<Value>, StoreError>;

    async fn document(&self, shelf: Shelf, name: &str) -> Result<Option<Value>, StoreError>;

    /// The chats for which a dispatch waits, the one that has waited longest first.
    async fn waiting_chats(&self) -> Result<Vec<Chat>, StoreError>;

    /// The oldest that wait for this chat.
    async fn dispatches(&self, chat: &Chat, limit: usize) -> Result<Vec<QueuedDispatch>, StoreError>;
}

#[derive(Clone, Debug)]
pub struct Commit {
    pub job: JobId,
    /// The last `seq` that the writer knows of. The commit is refused if the journal is anywhere else.
    pub expected_seq: u64,
    pub records: Vec<Record>,
    /// Only in a job's first commit. A fork gets the blobs of the job that it names.
    pub head: Option<JobHead>,
    pub state: JobState,
    /// Whether the job has work or a timer, so that a new server must pick it up.
    pub under_way: bool,
    pub slot: SlotNeed,
    /// What it takes from the credits.
    pub spent: f64,
    pub blobs: Vec<(Blob, Bytes)>,
    pub receipt: Option<Receipt>,
    pub signals: Vec<Signal>,
    pub outbox: Vec<Notification>,
    pub letters: Vec<Letter>,
    pub dispatches: Vec<Dispatch>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SlotNeed {
    None,
    /// With how many of its agent's jobs may have one.
    Wanted {
        of_agent: Option<u32>,
    },
    Held,
}

#[derive(Clone, Debug, Default)]
pub struct Posting {
    /// Deletes this job for good, with its journal, blobs, receipts and dispatches. Signal events stay.
    pub drop: Option<JobId>,
    /// Replaces or removes the order.
    pub pause_order: Option<Option<PauseOrder>>,
    pub top_up: Option<TopUp>,
    /// Takes this notification out of the outbox.
    pub delivered: Option<u64>,
    /// Takes this letter out of the outbox. If it is not there, the posting is refused as `Moved`.
    pub letter_delivered: Option<u64>,
    /// Deletes this room's messages.
    pub clear_room: Option<String>,
    /// One whose id is taken, or whose thread is not there, is left out.
    pub messages: Vec<Message>,
    pub documents: Vec<Document>,
    pub receipt: Option<Receipt>,
    pub signals: Vec<Signal>,
    pub outbox: Vec<Notification>,
    pub letters: Vec<Letter>,
    pub dispatches: Vec<Dispatch>,
    /// What has become of the dispatch with this number.
    pub delivery: Option<(u64, Delivery)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct QueuedDispatch {
    pub number: u64,
    pub parts_sent: u32,
    pub dispatch: Dispatch,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Delivery {
    /// It leaves the outbox.
    Whole,
    /// This many have been sent, and nothing holds it up.
    Parts(u32),
    /// The reason shows on each job that has a dispatch waiting for the same chat.
    HeldUp(String),
    /// It waits no longer, and the reason shows on its job.
    Refused(String),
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

/// A kind of small record that belongs to no job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shelf {
    Rooms,
    People,
    Triggers,
    /// The job of each chat.
    Chats,
    /// Where each polled channel goes on.
    Cursors,
    /// The installation's own.
    Keys,
    Notes,
    /// Which peer each child went to, or came from.
    Peers,
    /// The parts of pause-all reports that are awaited from peers, or owed to them.
    Reports,
}

impl Shelf {
    /// As it is stored.
    pub fn name(self) -> &'static str {
        match self {
            Self::Rooms => "rooms",
            Self::People => "people",
            Self::Triggers => "triggers",
            Self::Chats => "chats",
            Self::Cursors => "cursors",
            Self::Keys => "keys",
            Self::Notes => "notes",
            Self::Peers => "peers",
            Self::Reports => "reports",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Document {
    pub shelf: Shelf,
    pub name: String,
    /// None removes it.
    pub body: Option<Value>,
}

impl Document {
    pub fn put(shelf: Shelf, name: &str, body: &impl Serialize) -> Self {
        Self { body: Some(serde_json::json!(body)), ..Self::remove(shelf, name) }
    }

    pub fn remove(shelf: Shelf, name: &str) -> Self {
        Self { shelf, name: name.to_owned(), body: None }
    }
}

#[derive(Clone, Debug)]
pub struct TopUp {
    pub at: Timestamp,
    pub amount: f64,
    pub note: String,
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

/// A `pause --all` whose jobs have not been resumed yet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PauseOrder {
    pub id: JobId,
    pub jobs: BTreeSet<JobId>,
    /// The node whose start resumes each job.
    #[serde(default)]
    pub nodes: BTreeMap<JobId, String>,
    /// The jobs of the nodes that have started already.
    #[serde(default)]
    pub resumed: ResumeReport,
    /// Whether it was passed on to peers.
    #[serde(default)]
    pub has_peers: bool,
    /// The peers that gave it, each with its own id for it.
    #[serde(default)]
    pub for_peers: BTreeMap<String, JobId>,
    /// Nobody here gave it, so nobody here needs a report.
    #[serde(default)]
    pub is_only_for_peers: bool,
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

/// Proof that a request with an idempotency key was carried out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub key: String,
    /// Tells a retry from another request under the same key.
    pub request: Hash,
}

impl Receipt {
    /// For something that abide itself must do only once.
    pub(crate) fn own(key: String) -> Self {
        Self { request: Hash::of(&key), key }
    }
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum StoreError {
    #[error("another server has taken over this store")]
    Fenced,
    #[error("the job's journal has moved on")]
    Moved,
    #[error("the idempotency key is taken")]
    KeyTaken,
    #[error("this job's log has expired (retention.logs); the job and its answer remain")]
    Expired,
    /// Trying again will not help.
    #[error("{0}")]
    Unreadable(String),
    /// A full disk, say. Trying again may help.
    #[error("the store failed: {0}")]
    Failed(String),
}

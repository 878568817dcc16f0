//! What is written to a store.

use std::collections::{BTreeMap, BTreeSet};

use abide_core::{
    Blob, Dispatch, Hash, JobHead, JobId, JobState, Letter, Message, Notification, Record, ResumeReport, Signal,
};
use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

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

mod reads;
mod writes;

use std::sync::Arc;

use abide_core::{Blob, Chat, Hash, JobId, JobView, Message, Notification, Record};
use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use reads::*;
pub use writes::*;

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

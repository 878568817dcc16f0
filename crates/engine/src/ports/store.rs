use abide_core::{Blob, Hash, JobHead, JobId, JobState, JobView, Record, Status};
use async_trait::async_trait;
use bytes::Bytes;

/// The journals, and the tables that are written with them.
#[async_trait]
pub trait Store: Send + Sync {
    /// Writes all of the commit or none, and returns once it is on disk.
    ///
    /// After an error it may have been written all the same, so read before going on.
    async fn append(&self, commit: Commit) -> Result<(), StoreError>;

    /// Some of the events after `after`, in order. Empty only at the journal's end.
    async fn events(&self, job: &JobId, after: u64) -> Result<Vec<Record>, StoreError>;

    async fn blob(&self, job: &JobId, hash: &Hash) -> Result<Option<(Blob, Bytes)>, StoreError>;

    /// A few of the ids that start with `prefix`, in order.
    async fn ids(&self, prefix: &str) -> Result<Vec<JobId>, StoreError>;

    async fn job(&self, job: &JobId) -> Result<Option<JobView>, StoreError>;

    /// Newest first.
    async fn jobs(&self, query: &JobQuery) -> Result<JobPage, StoreError>;

    /// The jobs whose last commit was `under_way`, oldest first.
    async fn under_way(&self) -> Result<Vec<JobId>, StoreError>;

    /// The request that used this idempotency key, and its job.
    async fn receipt(&self, key: &str) -> Result<Option<(Hash, JobId)>, StoreError>;
}

#[derive(Clone, Debug)]
pub struct Commit {
    pub job: JobId,
    /// The last `seq` that the writer knows of. The commit is refused if the journal is anywhere else.
    pub expected_seq: u64,
    pub records: Vec<Record>,
    /// Only in a job's first commit.
    pub head: Option<JobHead>,
    pub state: JobState,
    /// Whether the job has work or a timer, so that a new server must pick it up.
    pub under_way: bool,
    pub blobs: Vec<(Blob, Bytes)>,
    pub receipt: Option<Receipt>,
}

/// Proof that a request with an idempotency key was carried out.
#[derive(Clone, Debug, PartialEq)]
pub struct Receipt {
    pub key: String,
    /// Tells a retry from another request under the same key.
    pub request: Hash,
}

#[derive(Clone, Debug)]
pub struct JobQuery {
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

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum StoreError {
    #[error("another server has taken over this store")]
    Fenced,
    #[error("the job's journal has moved on")]
    Moved,
    #[error("the idempotency key is taken")]
    KeyTaken,
    /// Trying again will not help.
    #[error("{0}")]
    Unreadable(String),
    /// A full disk, say. Trying again may help.
    #[error("the store failed: {0}")]
    Failed(String),
}

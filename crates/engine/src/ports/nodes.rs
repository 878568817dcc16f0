use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use abide_core::{Chat, JobHead, JobId};
use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast;

use super::StoreError;

/// What a store adds if several servers share it. Each write here, as in the store, needs this node's lease.
#[async_trait]
pub trait Nodes: Send + Sync {
    fn name(&self) -> &str;

    fn lease(&self) -> Duration;

    /// From other nodes. Some may be lost.
    fn news(&self) -> broadcast::Receiver<News>;

    /// It is `Fenced` once another node has ended this lease. With `ends_others`, it ends those that have run out.
    async fn renew(&self, about: &About, ends_others: bool) -> Result<(), StoreError>;

    /// Takes a new lease after one has ended, and returns when that one was last renewed.
    async fn rejoin(&self) -> Result<Timestamp, StoreError>;

    async fn roster(&self) -> Result<Roster, StoreError>;

    async fn drain(&self, node: &str, drains: bool) -> Result<(), StoreError>;

    /// Only if its lease has ended.
    async fn remove(&self, node: &str) -> Result<(), StoreError>;

    /// The node that the job came from, until the first commit of the one that has it now.
    async fn moved_from(&self, job: &JobId) -> Result<Option<String>, StoreError>;

    /// The jobs that are under way on a node whose lease has ended, each with that node.
    async fn orphans(&self) -> Result<Vec<(String, JobHead)>, StoreError>;

    /// Takes these over, if their node's lease has ended.
    async fn adopt(&self, jobs: &[JobId]) -> Result<(), StoreError>;

    async fn hand_over(&self, job: &JobId, to: &str) -> Result<(), StoreError>;

    /// This node's jobs that are under way, and have had no commit since they came to it.
    async fn arrivals(&self) -> Result<Vec<JobId>, StoreError>;

    /// It takes only those that nobody has. A duty ends with its node's lease.
    async fn change_duties(&self, take: &[String], leave: &[String]) -> Result<Roster, StoreError>;

    /// Gives free slots to the oldest jobs, as far as those are this node's. Returns all of its jobs that have one.
    ///
    /// The jobs of a node that is away count until it is among the `stalled`, since one that is taken over keeps its slot.
    async fn take_slots(&self, max_running: usize, stalled: Vec<String>) -> Result<Vec<JobId>, StoreError>;

    async fn ask(&self, id: &str, node: &str, body: String) -> Result<(), StoreError>;

    /// The ids and bodies of those that this node has not answered, oldest first.
    async fn asks(&self) -> Result<Vec<(String, String)>, StoreError>;

    async fn answer(&self, id: &str, answer: String) -> Result<(), StoreError>;

    async fn collect(&self, id: &str) -> Result<Collected, StoreError>;

    /// The jobs with events after the cursor, and the next cursor.
    async fn changed_since(&self, cursor: Option<u64>) -> Result<(Vec<JobId>, u64), StoreError>;
}

/// A hint to read the store again. Nodes of two releases exchange it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum News {
    Changed(JobId),
    /// Or a room's messages.
    Documents,
    Letters,
    Notifications,
    Dispatches,
    /// One has come, gone, begun to drain or handed a job over.
    Nodes,
    /// This node has a request.
    Asked(String),
    Answered(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Roster {
    /// By name.
    pub nodes: Vec<NodeRecord>,
    /// Who has each.
    pub duties: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NodeRecord {
    pub name: String,
    pub seen_at: Timestamp,
    /// Its lease has run out.
    pub is_away: bool,
    /// Another node has declared so, after which it can commit nothing and its jobs may be taken.
    pub has_ended: bool,
    pub is_draining: bool,
    pub about: About,
}

/// What a node tells the others of its settings. Nodes of two releases exchange it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct About {
    pub version: String,
    pub shared_dirs: Vec<PathBuf>,
    /// Whether it has a command for notifications.
    pub notifies: bool,
    pub destinations: Vec<Chat>,
}

#[derive(Debug, PartialEq)]
pub enum Collected {
    Answer(String),
    NotYet,
    /// The node has restarted or gone. It may have done what was asked.
    Never,
}

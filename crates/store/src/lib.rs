//! The store, in SQLite or PostgreSQL. The two share their statements, and differ in how they connect and fence.

mod append;
mod bills;
mod dispatches;
mod ledger;
pub mod postgres;
mod read;
mod readers;
mod rooms;
mod sql;
mod sqlite;
pub mod transfer;
mod upkeep;
mod writer;

use std::sync::Arc;

use abide_core::{Blob, Chat, Hash, JobId, JobView, Message, Notification, Record, Status};
use abide_engine::ports::{
    Commit, FeedEntry, FeedKind, JobPage, JobQuery, LedgerLine, MessageQuery, Nodes, PauseOrder, Posting,
    QueuedDispatch, QueuedLetter, Shelf, Store, StoreError,
};
use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;

pub use dispatches::Undelivered;
use readers::Readers;
use sql::{Result, Sql};
pub use sqlite::{FORMAT_VERSION, OpenError, backup};
use writer::Writer;

/// Its methods block.
trait Database: Send + Sync {
    /// For reading, or in place of the writer's if that has closed.
    fn connect(&self) -> Result<Box<dyn Sql>>;

    /// Begins the one transaction that writes, unless this server is fenced.
    fn begin(&self, sql: &dyn Sql) -> Result<()>;

    /// Whether a transaction that has just failed on this connection is known to have changed nothing.
    fn fails_cleanly(&self, sql: &dyn Sql) -> bool;

    /// Frees room on a full disk, and returns whether there was any.
    fn make_room(&self) -> bool {
        false
    }
}

pub struct SqlStore {
    database: Arc<dyn Database>,
    writer: Arc<Writer>,
    readers: Arc<Readers>,
    node: Option<Arc<postgres::Node>>,
    observer: Option<upkeep::Observer>,
}

impl SqlStore {
    fn new(database: Arc<dyn Database>, writing: Box<dyn Sql>) -> Self {
        let (writer, readers) = (Writer::start(database.clone(), writing), Readers::new(database.clone()));
        Self { database, writer: writer.into(), readers: readers.into(), node: None, observer: None }
    }

    async fn read<T: Send + 'static>(&self, query: impl FnOnce(&dyn Sql) -> Result<T> + Send + 'static) -> Result<T> {
        self.readers.read(query).await
    }

    async fn write<T: Send + 'static>(&self, write: impl Fn(&dyn Sql) -> Result<T> + Send + 'static) -> Result<T> {
        self.writer.write(move |sql| write(sql).map(Ok)).await
    }

    fn node_name(&self) -> Option<String> {
        self.node.as_ref().map(|node| node.name().to_owned())
    }
}

#[async_trait]
impl Store for SqlStore {
    fn nodes(&self) -> Option<Arc<dyn Nodes>> {
        self.node.clone().map(|node| node as _)
    }

    async fn append(&self, commit: Commit) -> Result<()> {
        let stops = matches!(commit.state.status, Status::Stopping | Status::Stopped);
        let rows = Arc::new(append::Rows::encode(commit));
        loop {
            let (owned, node) = (rows.clone(), self.node_name());
            match self.writer.write(move |sql| owned.insert(sql, node.as_deref())).await {
                Err(StoreError::Failed(_)) if stops && self.database.make_room() => {}
                written => return written.inspect(|()| self.observer.iter().for_each(|tell| tell(&rows.commit))),
            }
        }
    }

    async fn post(&self, posting: Posting) -> Result<()> {
        self.writer.write(move |sql| append::post(sql, &posting)).await
    }

    async fn feed(&self, kind: Option<FeedKind>, after: u64) -> Result<Vec<FeedEntry>> {
        self.read(move |sql| read::feed(sql, kind, after)).await
    }

    async fn agents_signals(&self, root: &JobId, since: Timestamp) -> Result<u32> {
        let root = root.clone();
        self.read(move |sql| read::agents_signals(sql, &root, since.as_millisecond())).await
    }

    async fn ledger(&self, limit: u32) -> Result<Vec<LedgerLine>> {
        self.read(move |sql| ledger::latest(sql, limit)).await
    }

    async fn pause_order(&self) -> Result<Option<PauseOrder>> {
        self.read(read::pause_order).await
    }

    async fn next_in_outbox(&self) -> Result<Option<(u64, Notification)>> {
        self.read(read::next_in_outbox).await
    }

    async fn letters(&self, root: Option<&JobId>, after: u64) -> Result<Vec<QueuedLetter>> {
        let root = root.cloned();
        self.read(move |sql| rooms::letters(sql, root.as_ref(), after)).await
    }

    async fn messages(&self, query: &MessageQuery) -> Result<Vec<Message>> {
        let query = query.clone();
        self.read(move |sql| rooms::messages(sql, &query)).await
    }

    async fn documents(&self, shelf: Shelf) -> Result<Vec<serde_json::Value>> {
        self.read(move |sql| rooms::documents(sql, shelf)).await
    }

    async fn document(&self, shelf: Shelf, name: &str) -> Result<Option<serde_json::Value>> {
        let name = name.to_owned();
        self.read(move |sql| rooms::document(sql, shelf, &name)).await
    }

    async fn waiting_chats(&self) -> Result<Vec<Chat>> {
        self.read(dispatches::waiting_chats).await
    }

    async fn dispatches(&self, chat: &Chat, limit: usize) -> Result<Vec<QueuedDispatch>> {
        let chat = chat.clone();
        self.read(move |sql| dispatches::oldest(sql, &chat, limit)).await
    }

    async fn events(&self, job: &JobId, after: u64) -> Result<Vec<Record>> {
        let job = job.clone();
        self.read(move |sql| read::events(sql, &job, after)).await
    }

    async fn blob(&self, job: &JobId, hash: &Hash) -> Result<Option<(Blob, Bytes)>> {
        let (job, hash) = (job.clone(), hash.clone());
        self.read(move |sql| read::blob(sql, &job, &hash)).await
    }

    async fn ids(&self, prefix: &str) -> Result<Vec<JobId>> {
        let prefix = prefix.to_owned();
        self.read(move |sql| read::ids(sql, &prefix)).await
    }

    async fn job(&self, job: &JobId) -> Result<Option<JobView>> {
        let job = job.clone();
        self.read(move |sql| read::job(sql, &job)).await
    }

    async fn jobs(&self, query: &JobQuery) -> Result<JobPage> {
        let query = query.clone();
        self.read(move |sql| read::jobs(sql, &query)).await
    }

    async fn under_way(&self) -> Result<Vec<JobId>> {
        let node = self.node_name();
        self.read(move |sql| read::under_way(sql, node.as_deref())).await
    }

    async fn receipt(&self, key: &str) -> Result<Option<(Hash, Option<JobId>)>> {
        let key = key.to_owned();
        self.read(move |sql| read::receipt(sql, &key)).await
    }
}

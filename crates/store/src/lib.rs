//! The store, in SQLite.

mod append;
pub mod backup;
mod dispatches;
mod ledger;
mod open;
mod read;
mod reserve;
mod rooms;
mod spending;
mod upkeep;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use abide_core::{Blob, Chat, Hash, JobId, JobView, Message, Notification, Record, Status};
use abide_engine::ports::{
    Commit, FeedEntry, FeedKind, JobPage, JobQuery, LedgerLine, MessageQuery, PauseOrder, Posting, QueuedDispatch,
    QueuedLetter, Shelf, Store, StoreError,
};
use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::Semaphore;

pub use open::{FORMAT_VERSION, OpenError};
pub use spending::Spent;

/// Each reader holds file descriptors and a page cache, so a burst of requests must not open one each.
const MAX_READERS: usize = 4;

pub struct SqliteStore {
    path: PathBuf,
    writer: writer::Writer,
    idle_readers: Arc<Mutex<Vec<Connection>>>,
    reader_permits: Semaphore,
    observer: Option<upkeep::Observer>,
}

impl SqliteStore {
    /// Opens or creates the store, and fences whoever had it open before.
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        let (connection, epoch) = match open::for_writing(path) {
            Err(OpenError::Failed { .. }) if reserve::release(path) => open::for_writing(path),
            opened => opened.inspect(|_| reserve::keep(path)),
        }?;
        Ok(Self {
            path: path.to_owned(),
            writer: writer::Writer::start(connection, epoch),
            idle_readers: Arc::default(),
            reader_permits: Semaphore::new(MAX_READERS),
            observer: None,
        })
    }

    async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let _permit = self.reader_permits.acquire().await;
        let (path, idle) = (self.path.clone(), self.idle_readers.clone());
        let reading = tokio::task::spawn_blocking(move || {
            let connection = idle.lock().pop();
            let connection = connection.map_or_else(|| open::for_reading(&path), Ok)?;
            let result = query(&connection);
            idle.lock().push(connection);
            result
        });
        reading.await.map_err(|error| StoreError::Failed(error.to_string()))?.map_err(|error| store_error(&error))
    }
}

fn store_error(error: &rusqlite::Error) -> StoreError {
    match error.sqlite_error_code() {
        Some(rusqlite::ErrorCode::DatabaseCorrupt) | None => StoreError::Unreadable(error.to_string()),
        Some(_) => StoreError::Failed(error.to_string()),
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn append(&self, commit: Commit) -> Result<(), StoreError> {
        let stops = matches!(commit.state.status, Status::Stopping | Status::Stopped);
        let rows = Arc::new(append::Rows::encode(commit));
        loop {
            let owned = rows.clone();
            match self.writer.write(move |connection| owned.insert(connection)).await {
                Err(StoreError::Failed(_)) if stops && reserve::release(&self.path) => {}
                written => return written.inspect(|()| self.observer.iter().for_each(|tell| tell(&rows.commit))),
            }
        }
    }

    async fn post(&self, posting: Posting) -> Result<(), StoreError> {
        self.writer.write(move |connection| append::post(connection, &posting)).await
    }

    async fn feed(&self, kind: Option<FeedKind>, after: u64) -> Result<Vec<FeedEntry>, StoreError> {
        self.read(move |connection| read::feed(connection, kind, after)).await
    }

    async fn agents_signals(&self, root: &JobId, since: Timestamp) -> Result<u32, StoreError> {
        let root = root.clone();
        self.read(move |connection| read::agents_signals(connection, &root, since.as_millisecond())).await
    }

    async fn ledger(&self, limit: u32) -> Result<Vec<LedgerLine>, StoreError> {
        self.read(move |connection| ledger::latest(connection, limit)).await
    }

    async fn pause_order(&self) -> Result<Option<PauseOrder>, StoreError> {
        self.read(read::pause_order).await
    }

    async fn next_in_outbox(&self) -> Result<Option<(u64, Notification)>, StoreError> {
        self.read(read::next_in_outbox).await
    }

    async fn letters(&self, root: Option<&JobId>, after: u64) -> Result<Vec<QueuedLetter>, StoreError> {
        let root = root.cloned();
        self.read(move |connection| rooms::letters(connection, root.as_ref(), after)).await
    }

    async fn messages(&self, query: &MessageQuery) -> Result<Vec<Message>, StoreError> {
        let query = query.clone();
        self.read(move |connection| rooms::messages(connection, &query)).await
    }

    async fn documents(&self, shelf: Shelf) -> Result<Vec<serde_json::Value>, StoreError> {
        self.read(move |connection| rooms::documents(connection, shelf)).await
    }

    async fn document(&self, shelf: Shelf, name: &str) -> Result<Option<serde_json::Value>, StoreError> {
        let name = name.to_owned();
        self.read(move |connection| rooms::document(connection, shelf, &name)).await
    }

    async fn waiting_chats(&self) -> Result<Vec<Chat>, StoreError> {
        self.read(dispatches::waiting_chats).await
    }

    async fn dispatches(&self, chat: &Chat, limit: usize) -> Result<Vec<QueuedDispatch>, StoreError> {
        let chat = chat.clone();
        self.read(move |connection| dispatches::oldest(connection, &chat, limit)).await
    }

    async fn events(&self, job: &JobId, after: u64) -> Result<Vec<Record>, StoreError> {
        let job = job.clone();
        self.read(move |connection| read::events(connection, &job, after)).await?
    }

    async fn blob(&self, job: &JobId, hash: &Hash) -> Result<Option<(Blob, Bytes)>, StoreError> {
        let (job, hash) = (job.clone(), hash.clone());
        self.read(move |connection| read::blob(connection, &job, hash)).await
    }

    async fn ids(&self, prefix: &str) -> Result<Vec<JobId>, StoreError> {
        let prefix = prefix.to_owned();
        self.read(move |connection| read::ids(connection, &prefix)).await
    }

    async fn job(&self, job: &JobId) -> Result<Option<JobView>, StoreError> {
        let job = job.clone();
        self.read(move |connection| read::job(connection, &job)).await
    }

    async fn jobs(&self, query: &JobQuery) -> Result<JobPage, StoreError> {
        let query = query.clone();
        self.read(move |connection| read::jobs(connection, &query)).await
    }

    async fn under_way(&self) -> Result<Vec<JobId>, StoreError> {
        self.read(read::under_way).await
    }

    async fn receipt(&self, key: &str) -> Result<Option<(Hash, Option<JobId>)>, StoreError> {
        let key = key.to_owned();
        self.read(move |connection| read::receipt(connection, &key)).await
    }
}

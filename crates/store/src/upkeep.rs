//! What a server asks of its store besides what the engine does: retention, the marks of a backup, and figures.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use abide_core::JobId;
use abide_engine::ports::{Commit, StoreError};
use jiff::{SignedDuration, Timestamp};
use rusqlite::{Connection, OptionalExtension, params};

use crate::SqliteStore;

/// Running jobs' commits wait for a deletion, so each one is small.
const ROWS_AT_ONCE: i64 = 200;
const BLOBS_AT_ONCE: i64 = 4;
/// The brake on agents' signals counts a day of them, and a client may still be repeating a request.
const SHARED_ROWS_STAY: SignedDuration = SignedDuration::from_hours(24);

pub(crate) type Observer = Box<dyn Fn(&Commit) + Send + Sync>;

impl SqliteStore {
    /// `observer` sees each commit once it is on disk. The job waits for it, so it must not block.
    pub fn observed_by(self, observer: impl Fn(&Commit) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Box::new(observer)), ..self }
    }

    /// Deletes a little of what is older than `before`, and returns whether to call it again.
    pub async fn expire_some(&self, before: Timestamp) -> Result<bool, StoreError> {
        let shared_before_ms = before.min(Timestamp::now() - SHARED_ROWS_STAY).as_millisecond();
        let more = Arc::new(AtomicBool::new(false));
        let found = more.clone();
        let write = move |connection: &Connection| {
            let any = expire_log(connection, before.as_millisecond())? || trim_shared(connection, shared_before_ms)?;
            found.store(any, Ordering::SeqCst);
            Ok(Ok(()))
        };
        self.writer.write(write).await.map(|()| more.load(Ordering::SeqCst))
    }

    /// Whether this is a backup that no server has taken up yet.
    pub async fn is_backup(&self) -> Result<bool, StoreError> {
        self.read(|connection| connection.prepare("SELECT 1 FROM backup")?.exists([])).await
    }

    /// Each job keeps its own mark, until its next commit.
    pub async fn unmark_backup(&self) -> Result<(), StoreError> {
        self.writer.write(|connection| connection.execute("DELETE FROM backup", []).map(|_| Ok(()))).await
    }

    pub async fn restored_jobs(&self) -> Result<Vec<JobId>, StoreError> {
        self.read(|connection| {
            let mut statement = connection.prepare("SELECT id FROM jobs WHERE under_way AND restored")?;
            statement.query_map([], |row| Ok(row.get_ref(0)?.as_str()?.into()))?.collect()
        })
        .await
    }

    pub async fn count_by_status(&self) -> Result<Vec<(String, u32)>, StoreError> {
        self.read(|connection| {
            let mut statement = connection
                .prepare_cached("SELECT status, count(*) FROM jobs WHERE workflow IS NULL GROUP BY status")?;
            statement.query_map([], |row| row.try_into())?.collect()
        })
        .await
    }
}

/// A commit that reopens the job comes either before this, and unsets `ended_at_ms`, or after it, and is refused.
fn expire_log(connection: &Connection, before_ms: i64) -> rusqlite::Result<bool> {
    let oldest = "UPDATE jobs SET expired = 1, ended_at_ms = 0
                  WHERE n = (SELECT n FROM jobs WHERE ended_at_ms < ? ORDER BY ended_at_ms LIMIT 1) RETURNING n";
    let Some(job) = connection.query_one(oldest, [before_ms], |row| row.get::<_, i64>(0)).optional()? else {
        return Ok(false);
    };
    let mut finished = true;
    for (table, limit) in [("events", ROWS_AT_ONCE), ("blobs", BLOBS_AT_ONCE), ("receipts", ROWS_AT_ONCE)] {
        let sql = format!("DELETE FROM {table} WHERE rowid IN (SELECT rowid FROM {table} WHERE job = ? LIMIT ?)");
        finished &= connection.execute(&sql, [job, limit])? < limit as usize;
    }
    if finished {
        connection.execute("UPDATE jobs SET ended_at_ms = NULL WHERE n = ?", [job])?;
    }
    Ok(true)
}

fn trim_shared(connection: &Connection, before_ms: i64) -> rusqlite::Result<bool> {
    let signals = "DELETE FROM events WHERE n IN (SELECT event FROM signals WHERE at_ms < ? LIMIT ?)";
    let receipts =
        "DELETE FROM receipts WHERE rowid IN (SELECT rowid FROM receipts WHERE job IS NULL AND at_ms < ? LIMIT ?)";
    let dispatches = "DELETE FROM dispatches WHERE n IN (SELECT n FROM dispatches WHERE at_ms < ? LIMIT ?)";
    let delete = |sql| connection.execute(sql, params![before_ms, ROWS_AT_ONCE]);
    Ok(delete(signals)? + delete(receipts)? + delete(dispatches)? > 0)
}

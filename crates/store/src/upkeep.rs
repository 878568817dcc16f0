//! What a server asks of its store besides what the engine does: retention, the marks of a backup, and figures.

use abide_core::{JobId, Status};
use abide_engine::ports::Commit;
use jiff::{SignedDuration, Timestamp};

use crate::sql::{Conditions, Result, Sql, values};
use crate::{SqlStore, read};

/// Running jobs' commits wait for a deletion, so each one is small.
const ROWS_AT_ONCE: usize = 200;
const BLOBS_AT_ONCE: usize = 4;
/// The brake on agents' signals counts a day of them, and a client may still be repeating a request.
const SHARED_ROWS_STAY: SignedDuration = SignedDuration::from_hours(24);

pub(crate) type Observer = Box<dyn Fn(&Commit) + Send + Sync>;

impl SqlStore {
    /// `observer` sees each commit once it is on disk. The job waits for it, so it must not block.
    pub fn observed_by(self, observer: impl Fn(&Commit) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Box::new(observer)), ..self }
    }

    /// Deletes a little of what is older than `before`, and returns whether to call it again.
    pub async fn expire_some(&self, before: Timestamp) -> Result<bool> {
        let shared_before_ms = before.min(Timestamp::now() - SHARED_ROWS_STAY).as_millisecond();
        self.write(move |sql| Ok(expire_log(sql, before.as_millisecond())? || trim_shared(sql, shared_before_ms)?))
            .await
    }

    /// In milliseconds, if this is a backup that is still marked as one.
    pub async fn backup_taken_at(&self) -> Result<Option<i64>> {
        self.read(|sql| sql.one("SELECT taken_at_ms FROM backup ORDER BY 1 DESC LIMIT 1", &[], |row| row.number(0)))
            .await
    }

    /// Each job keeps its own mark, until its next commit.
    pub async fn unmark_backup(&self) -> Result<()> {
        self.write(|sql| sql.run("DELETE FROM backup", &[])).await
    }

    pub async fn restored_jobs(&self) -> Result<Vec<JobId>> {
        self.read(|sql| sql.all("SELECT id FROM jobs WHERE under_way AND restored", &[], read::id)).await
    }

    pub async fn count_by_status(&self) -> Result<Vec<(String, u32)>> {
        let statement = "SELECT status, count(*) FROM jobs WHERE workflow IS NULL GROUP BY status";
        self.read(|sql| sql.all(statement, &[], |row| Ok((row.text(0)?.into(), row.number(1)? as u32)))).await
    }
}

/// However a copy comes to be a server's store, nothing in it goes on by itself. What waited may have been sent since.
pub(crate) fn mark_as_backup(sql: &dyn Sql, has_dispatches: bool) -> Result<()> {
    let statuses = Status::UNFINISHED.map(|status| status.to_string());
    let unfinished = Conditions::default().among("status", Some(&statuses));
    sql.run(&format!("UPDATE jobs SET restored = true, under_way = true WHERE {unfinished}"), &unfinished.values)?;
    sql.run("INSERT INTO backup VALUES (?)", values![Timestamp::now().as_millisecond()])?;
    let rest = ["DELETE FROM pause_order", "DELETE FROM outbox", "UPDATE letters SET restored = true"];
    rest.into_iter().chain(has_dispatches.then_some("DELETE FROM dispatches")).try_for_each(|rest| sql.run(rest, &[]))
}

/// A commit that reopens the job comes either before this, and unsets `ended_at_ms`, or after it, and is refused.
fn expire_log(sql: &dyn Sql, before_ms: i64) -> Result<bool> {
    let oldest = "UPDATE jobs SET expired = true, ended_at_ms = 0
                  WHERE n = (SELECT n FROM jobs WHERE ended_at_ms < ? ORDER BY ended_at_ms LIMIT 1) RETURNING n";
    let Some(job) = sql.one(oldest, values![before_ms], |row| row.number(0))? else { return Ok(false) };
    let mut finished = true;
    for (table, limit) in [("events", ROWS_AT_ONCE), ("blobs", BLOBS_AT_ONCE), ("receipts", ROWS_AT_ONCE)] {
        finished &= delete(sql, table, "job = ?", job, limit)? < limit;
    }
    if finished {
        sql.run("UPDATE jobs SET ended_at_ms = NULL WHERE n = ?", values![job])?;
    }
    Ok(true)
}

fn trim_shared(sql: &dyn Sql, before_ms: i64) -> Result<bool> {
    let trim = |table, condition| delete(sql, table, condition, before_ms, ROWS_AT_ONCE);
    let signals = trim("events", "n IN (SELECT event FROM signals WHERE at_ms < ?)")?;
    // A peer may be away for any time.
    let dispatches = trim("dispatches", "at_ms < ? AND (refused OR channel NOT LIKE '%@%')")?;
    Ok(signals + trim("receipts", "job IS NULL AND at_ms < ?")? + dispatches > 0)
}

fn delete(sql: &dyn Sql, table: &str, condition: &str, value: i64, limit: usize) -> Result<usize> {
    let id = sql.dialect().row_id;
    let chosen = format!("SELECT {id} FROM {table} WHERE {condition} LIMIT {limit}");
    sql.count_rows(&format!("DELETE FROM {table} WHERE {id} IN ({chosen}) RETURNING 1"), values![value])
}

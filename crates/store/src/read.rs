//! The queries.

use abide_core::*;
use abide_engine::ports::{FeedEntry, FeedKind, JobFilter, JobPage, JobQuery, Listing, PauseOrder, StoreError};
use bytes::Bytes;
use serde_json::{Map, Value};

use crate::dispatches::UNDELIVERED;
use crate::sql::{Conditions, Result, Row, Sql, values};

/// Bounds the memory of one read of a journal, however long it is.
const PAGE_BYTES: usize = 1 << 20;
/// PostgreSQL sends every row that a statement asks for, even those that are not read.
const PAGE_ROWS: u32 = 2000;
const MANY_HAVE_ENDED: &str = "SELECT 1 FROM jobs WHERE ending_at_ms >= ? LIMIT 1 OFFSET 1000";

pub(crate) fn events(sql: &dyn Sql, job: &JobId, after: u64) -> Result<Vec<Record>> {
    let statement =
        "SELECT seq, record FROM events WHERE job = (SELECT n FROM jobs WHERE id = ?) AND seq > ? ORDER BY seq LIMIT ?";
    let (mut records, mut size_bytes) = (Vec::new(), 0);
    sql.scan(statement, values![job, after, PAGE_ROWS], &mut |row| {
        size_bytes += row.bytes(1).len();
        match row.parse(1) {
            Ok(record) => records.push(record),
            // What can be read is still shown. The next page reports the damage.
            Err(_) if !records.is_empty() => return Ok(false),
            Err(why) => return Err(StoreError::Unreadable(format!("event {} is unreadable: {why}", row.number(0)?))),
        }
        Ok(size_bytes < PAGE_BYTES)
    })?;
    // Asked last, because the log may have begun to go while it was being read.
    if sql.count_rows("SELECT 1 FROM jobs WHERE id = ? AND expired", values![job])? > 0 {
        return Err(StoreError::Expired);
    }
    Ok(records)
}

pub(crate) fn blob(sql: &dyn Sql, job: &JobId, hash: &Hash) -> Result<Option<(Blob, Bytes)>> {
    let statement = "SELECT media_type, bytes FROM blobs WHERE job = (SELECT n FROM jobs WHERE id = ?) AND hash = ?";
    sql.one(statement, values![job, hash.as_str()], |row| {
        let bytes = Bytes::copy_from_slice(row.bytes(1));
        Ok((Blob { hash: hash.clone(), media_type: row.text(0)?.into(), size_bytes: bytes.len() as u64 }, bytes))
    })
}

pub(crate) fn ids(sql: &dyn Sql, prefix: &str) -> Result<Vec<JobId>> {
    // `~` sorts after every character of an id.
    sql.all(
        "SELECT id FROM jobs WHERE id >= ? AND id < ? ORDER BY id LIMIT 2",
        values![prefix, &format!("{prefix}~")],
        id,
    )
}

fn select_views() -> String {
    format!("SELECT id, head, state, expired, {UNDELIVERED}, node, n, moved FROM jobs LEFT JOIN job_heads ON job = n")
}

pub(crate) fn job(sql: &dyn Sql, job: &JobId) -> Result<Option<JobView>> {
    sql.one(&format!("{} WHERE id = ?", select_views()), values![job], view)
}

pub(crate) fn jobs(sql: &dyn Sql, query: &JobQuery) -> Result<JobPage> {
    let JobFilter { listing, workflow, agent, parent, run, rooms, thread, requester, ended_since, text } =
        &query.filter;
    let statuses = Vec::from_iter(query.statuses.iter().map(Status::to_string));
    let (text, listed) = (
        text.as_ref().map(|text| text.to_ascii_lowercase()),
        match listing {
            Listing::Jobs => "workflow IS NULL".into(),
            Listing::Runs => "workflow > ''".into(),
            Listing::Both => format!("workflow IS DISTINCT FROM '{}'", Wrap::WORKFLOW),
        },
    );
    let ended_since_ms = ended_since.map(|since| since.as_millisecond());
    let many_have_ended = |since| sql.count_rows(MANY_HAVE_ENDED, values![since]).map(|found| found > 0);
    // A few are found by their index. Many are met soon enough from the newest on, and the plus keeps SQLite to that.
    let has_ended = match ended_since_ms.map(many_have_ended).transpose()? {
        Some(true) => "+ending_at_ms >= ?",
        Some(false) | None => "n IN (SELECT n FROM jobs WHERE ending_at_ms >= ?)",
    };
    let conditions = Conditions::default()
        .always(&listed)
        .and("n < ?", query.cursor)
        .among("status", (!statuses.is_empty()).then_some(&statuses[..]))
        .and("workflow = ?", workflow.as_ref())
        .and("agent = ?", agent.as_ref())
        .and("parent = ?", parent.as_ref())
        .and("run = ?", run.as_ref())
        .and(sql.dialect().has_text, text.as_ref())
        .among("room", rooms.as_deref())
        .and("thread = ?", thread.as_ref())
        .and("requester = ?", requester.as_ref())
        .and(has_ended, ended_since_ms);
    let limit = i64::try_from(query.limit.saturating_add(1)).unwrap_or(i64::MAX);
    let statement = format!(
        "{} WHERE n IN (SELECT n FROM jobs WHERE {conditions} ORDER BY n DESC LIMIT {limit}) ORDER BY n DESC",
        select_views()
    );
    let mut rows = sql.all(&statement, &conditions.values, |row| Ok((view(row)?, row.number(6)?)))?;
    let more = rows.len() > query.limit;
    rows.truncate(query.limit);
    let next = rows.last().filter(|_| more).map(|(_, n)| *n as u64);
    Ok(JobPage { jobs: rows.into_iter().map(|(view, _)| view).collect(), next })
}

/// With a node, only its own.
pub(crate) fn under_way(sql: &dyn Sql, node: Option<&str>) -> Result<Vec<JobId>> {
    let conditions = Conditions::default().always("under_way").and("node = ?", node);
    sql.all(&format!("SELECT id FROM jobs WHERE {conditions} ORDER BY n"), &conditions.values, id)
}

pub(crate) fn receipt(sql: &dyn Sql, key: &str) -> Result<Option<(Hash, Option<JobId>)>> {
    let statement = "SELECT id, request FROM receipts LEFT JOIN jobs ON n = job WHERE key = ?";
    sql.one(statement, values![key], |row| Ok((row.text(1)?.into(), id(row).ok())))
}

pub(crate) fn feed(sql: &dyn Sql, kind: Option<FeedKind>, after: u64) -> Result<Vec<FeedEntry>> {
    let from = match kind {
        Some(FeedKind::Signal) => {
            "signals JOIN events e ON e.n = event LEFT JOIN jobs j ON j.n = e.job WHERE event > ? ORDER BY event"
        }
        // The plus keeps SQLite from taking the index on `job`.
        Some(FeedKind::Job) => "events e LEFT JOIN jobs j ON j.n = e.job WHERE e.n > ? AND +e.job > 0 ORDER BY e.n",
        None => "events e LEFT JOIN jobs j ON j.n = e.job WHERE e.n > ? ORDER BY e.n",
    };
    let (mut entries, mut size_bytes) = (Vec::new(), 0);
    sql.scan(
        &format!("SELECT j.id, j.root, e.n, record FROM {from} LIMIT ?"),
        values![after, PAGE_ROWS],
        &mut |row| {
            // One job's damaged event must not end the feed of all of them.
            let Ok(mut fields) = row.parse::<Map<String, Value>>(3) else { return Ok(true) };
            size_bytes += row.bytes(3).len();
            let mut take_id = |name| fields.shift_remove(name).and_then(|id| id.as_str().map(JobId::from));
            let (kind, job, root) = match id(row) {
                Ok(job) => (FeedKind::Job, Some(job), row.text(1)?.into()),
                Err(_) => (FeedKind::Signal, take_id("job"), take_id("root").unwrap_or_default()),
            };
            let job_seq = fields.shift_remove("seq").and_then(|seq| seq.as_u64());
            entries.push(FeedEntry { seq: row.number(2)? as u64, kind, job, root, job_seq, fields });
            Ok(size_bytes < PAGE_BYTES)
        },
    )?;
    Ok(entries)
}

pub(crate) fn agents_signals(sql: &dyn Sql, root: &JobId, since_ms: i64) -> Result<u32> {
    let statement = "SELECT count(*) FROM signals WHERE braked AND root = ? AND at_ms > ?";
    Ok(sql.one(statement, values![root, since_ms], |row| row.number(0))?.unwrap_or(0) as u32)
}

/// A damaged order counts as none, so that the server still starts. Its jobs stay paused.
pub(crate) fn pause_order(sql: &dyn Sql) -> Result<Option<PauseOrder>> {
    Ok(sql.one("SELECT body FROM pause_order", &[], |row| Ok(row.parse(0).ok()))?.flatten())
}

pub(crate) fn next_in_outbox(sql: &dyn Sql) -> Result<Option<(u64, Notification)>> {
    let read = |row: Row| Ok(Some(row.number(0)? as u64).zip(row.parse(1).ok()));
    Ok(sql.some("SELECT n, notification FROM outbox ORDER BY n LIMIT 100", &[], 1, read)?.pop())
}

pub(crate) fn id(row: Row) -> Result<JobId> {
    Ok(row.text(0)?.into())
}

/// A damaged row shows as a failed job, so that it does not take the list down with it.
fn view(row: Row) -> Result<JobView> {
    let (id, head, state) = (id(row)?, row.parse::<JobHead>(1), row.parse::<JobState>(2));
    let damage = head.as_ref().err().or(state.as_ref().err()).map(|why| format!("this job's row is unreadable: {why}"));
    let (log_expired, undelivered, node) = (row.flag(3)?, row.maybe_text(4), row.maybe_text(5));
    let state = state.ok().filter(|_| damage.is_none()).map(|state| JobState { log_expired, undelivered, ..state });
    let state = state.unwrap_or_else(|| JobState { status: Status::Failed, reason: damage, ..JobState::default() });
    Ok(JobView {
        head: head.unwrap_or_else(|_| JobHead::blank(id)),
        state: JobState { node, moved: row.flag(7)?, ..state },
    })
}

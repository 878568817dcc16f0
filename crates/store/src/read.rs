//! The queries.

use abide_core::*;
use abide_engine::ports::{FeedEntry, FeedKind, JobFilter, JobPage, JobQuery, Listing, PauseOrder, StoreError};
use bytes::Bytes;
use rusqlite::{Connection, OptionalExtension, Result, Row, params};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::append::json;
use crate::dispatches::UNDELIVERED;

/// Bounds the memory of one read of a journal, however long it is.
const PAGE_BYTES: usize = 1 << 20;

/// A WHERE clause with only the conditions that are set, so that SQLite can choose an index for them.
#[derive(Default)]
pub(crate) struct Conditions(Vec<(&'static str, rusqlite::types::Value)>);

impl Conditions {
    pub fn and(mut self, sql: &'static str, value: Option<impl Into<rusqlite::types::Value>>) -> Self {
        self.0.extend(value.map(|value| (sql, value.into())));
        self
    }

    pub fn values(&self) -> impl rusqlite::Params {
        rusqlite::params_from_iter(self.0.iter().map(|(_, value)| value))
    }
}

impl std::fmt::Display for Conditions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&Vec::from_iter(self.0.iter().map(|(sql, _)| *sql)).join(" AND "))
    }
}

pub(crate) fn events(connection: &Connection, job: &JobId, after: u64) -> Result<Result<Vec<Record>, StoreError>> {
    let mut statement = connection.prepare_cached(
        "SELECT seq, record FROM events WHERE job = (SELECT n FROM jobs WHERE id = ?) AND seq > ? ORDER BY seq",
    )?;
    let mut rows = statement.query(params![job.as_str(), i64::try_from(after).unwrap_or(i64::MAX)])?;
    let (mut records, mut size_bytes) = (Vec::new(), 0);
    while size_bytes < PAGE_BYTES
        && let Some(row) = rows.next()?
    {
        size_bytes += row.get_ref(1)?.as_bytes().map_or(0, <[u8]>::len);
        match parse(row, 1) {
            Ok(record) => records.push(record),
            // What can be read is still shown. The next page reports the damage.
            Err(_) if !records.is_empty() => break,
            Err(why) => {
                return Ok(Err(StoreError::Unreadable(format!(
                    "event {} is unreadable: {why}",
                    row.get::<_, i64>(0)?
                ))));
            }
        }
    }
    // Asked last, because the log may have begun to go while it was being read.
    if connection.prepare_cached("SELECT 1 FROM jobs WHERE id = ? AND expired")?.exists([job.as_str()])? {
        return Ok(Err(StoreError::Expired));
    }
    Ok(Ok(records))
}

pub(crate) fn blob(connection: &Connection, job: &JobId, hash: Hash) -> Result<Option<(Blob, Bytes)>> {
    let sql = "SELECT media_type, bytes FROM blobs WHERE job = (SELECT n FROM jobs WHERE id = ?) AND hash = ?";
    let found =
        connection.prepare_cached(sql)?.query_one([job.as_str(), hash.as_str()], |row| row.try_into()).optional()?;
    Ok(found.map(|(media_type, bytes): (String, Vec<u8>)| {
        (Blob { hash, media_type, size_bytes: bytes.len() as u64 }, bytes.into())
    }))
}

pub(crate) fn ids(connection: &Connection, prefix: &str) -> Result<Vec<JobId>> {
    // `~` sorts after every character of an id.
    let sql = "SELECT id FROM jobs WHERE id >= ?1 AND id < ?1 || '~' ORDER BY id LIMIT 2";
    connection.prepare_cached(sql)?.query_map([prefix], |row| id(row, 0))?.collect()
}

pub(crate) fn job(connection: &Connection, job: &JobId) -> Result<Option<JobView>> {
    let sql =
        format!("SELECT id, head, state, expired, {UNDELIVERED} FROM jobs LEFT JOIN job_heads ON job = n WHERE id = ?");
    connection.prepare_cached(&sql)?.query_one([job.as_str()], view).optional()
}

pub(crate) fn jobs(connection: &Connection, query: &JobQuery) -> Result<JobPage> {
    let JobFilter { listing, workflow, agent, parent, run, rooms, thread, requester, ended_since, text } =
        query.filter.clone();
    let statuses = (!query.statuses.is_empty()).then(|| json(&query.statuses));
    let conditions = Conditions::default()
        .and("n < ?", Some(query.cursor.and_then(|cursor| i64::try_from(cursor).ok()).unwrap_or(i64::MAX)))
        .and("status IN (SELECT value FROM json_each(?))", statuses)
        .and("workflow IS ?", (listing == Listing::Jobs).then_some(None::<String>))
        .and("workflow > ?", (listing == Listing::Runs).then(String::new))
        .and("workflow IS NOT ?", (listing == Listing::Both).then(|| Wrap::WORKFLOW.to_owned()))
        .and("workflow = ?", workflow)
        .and("agent = ?", agent)
        .and("parent = ?", parent.map(|parent| parent.to_string()))
        .and("run = ?", run)
        .and(
            "EXISTS (SELECT 1 FROM job_heads, (SELECT lower(?) AS text) WHERE job = n
                     AND (instr(id, text) = 1 OR json_valid(head) AND instr(lower(head ->> 'task'), text)))",
            text,
        )
        .and("room IN (SELECT value FROM json_each(?))", rooms.as_ref().map(json))
        .and("thread = ?", thread.map(|thread| thread.to_string()))
        .and("requester = ?", requester)
        .and("n IN (SELECT n FROM jobs WHERE ending_at_ms >= ?)", ended_since.map(|since| since.as_millisecond()));
    let limit = i64::try_from(query.limit.saturating_add(1)).unwrap_or(i64::MAX);
    let mut statement = connection.prepare_cached(&format!(
        "SELECT id, head, state, n, expired, {UNDELIVERED} FROM jobs LEFT JOIN job_heads ON job = n
         WHERE n IN (SELECT n FROM jobs WHERE {conditions} ORDER BY n DESC LIMIT {limit}) ORDER BY n DESC"
    ))?;
    let rows = statement.query_map(conditions.values(), |row| Ok((view(row)?, row.get::<_, i64>(3)?)))?;
    let mut rows = rows.collect::<Result<Vec<_>>>()?;
    let more = rows.len() > query.limit;
    rows.truncate(query.limit);
    let next = rows.last().filter(|_| more).map(|(_, n)| *n as u64);
    Ok(JobPage { jobs: rows.into_iter().map(|(view, _)| view).collect(), next })
}

pub(crate) fn under_way(connection: &Connection) -> Result<Vec<JobId>> {
    connection.prepare("SELECT id FROM jobs WHERE under_way ORDER BY n")?.query_map([], |row| id(row, 0))?.collect()
}

pub(crate) fn receipt(connection: &Connection, key: &str) -> Result<Option<(Hash, Option<JobId>)>> {
    let mut statement =
        connection.prepare_cached("SELECT request, id FROM receipts LEFT JOIN jobs ON n = job WHERE key = ?")?;
    statement.query_one([key], |row| Ok((row.get_ref(0)?.as_str()?.into(), id(row, 1).ok()))).optional()
}

pub(crate) fn feed(connection: &Connection, kind: Option<FeedKind>, after: u64) -> Result<Vec<FeedEntry>> {
    let from = match kind {
        Some(FeedKind::Signal) => {
            "signals JOIN events e ON e.n = event LEFT JOIN jobs j ON j.n = e.job WHERE event > ? ORDER BY event"
        }
        Some(FeedKind::Job) => "events e CROSS JOIN jobs j ON j.n = e.job WHERE e.n > ? ORDER BY e.n",
        None => "events e LEFT JOIN jobs j ON j.n = e.job WHERE e.n > ? ORDER BY e.n",
    };
    let mut statement = connection.prepare_cached(&format!("SELECT e.n, record, j.id, j.root FROM {from}"))?;
    let mut rows = statement.query([i64::try_from(after).unwrap_or(i64::MAX)])?;
    let (mut entries, mut size_bytes) = (Vec::new(), 0);
    while size_bytes < PAGE_BYTES
        && let Some(row) = rows.next()?
    {
        // One job's damaged event must not end the feed of all of them.
        let Ok(mut fields) = parse::<Map<String, Value>>(row, 1) else { continue };
        size_bytes += row.get_ref(1)?.as_bytes()?.len();
        let mut take_id = |name| fields.shift_remove(name).and_then(|id| id.as_str().map(JobId::from));
        let (kind, job, root) = match id(row, 2) {
            Ok(job) => (FeedKind::Job, Some(job), id(row, 3)?),
            Err(_) => (FeedKind::Signal, take_id("job"), take_id("root").unwrap_or_else(|| "".into())),
        };
        let job_seq = fields.shift_remove("seq").and_then(|seq| seq.as_u64());
        entries.push(FeedEntry { seq: row.get::<_, i64>(0)? as u64, kind, job, root, job_seq, fields });
    }
    Ok(entries)
}

pub(crate) fn agents_signals(connection: &Connection, root: &JobId, since_ms: i64) -> Result<u32> {
    let sql = "SELECT count(*) FROM signals WHERE braked AND root = ? AND at_ms > ?";
    connection.prepare_cached(sql)?.query_one(params![root.as_str(), since_ms], |row| row.get(0))
}

/// A damaged order counts as none, so that the server still starts. Its jobs stay paused.
pub(crate) fn pause_order(connection: &Connection) -> Result<Option<PauseOrder>> {
    Ok(connection.query_one("SELECT body FROM pause_order", [], |row| Ok(parse(row, 0).ok())).optional()?.flatten())
}

pub(crate) fn next_in_outbox(connection: &Connection) -> Result<Option<(u64, Notification)>> {
    let mut statement = connection.prepare_cached("SELECT n, notification FROM outbox ORDER BY n")?;
    let rows = statement.query_map([], |row| Ok(Some(row.get::<_, i64>(0)? as u64).zip(parse(row, 1).ok())))?;
    rows.filter_map(Result::transpose).next().transpose()
}

fn id(row: &Row, column: usize) -> Result<JobId> {
    Ok(row.get_ref(column)?.as_str()?.into())
}

pub(crate) fn parse<T: DeserializeOwned>(row: &Row, column: usize) -> Result<T, Box<dyn std::error::Error>> {
    Ok(serde_json::from_slice(row.get_ref(column)?.as_bytes()?)?)
}

/// A damaged row shows as a failed job, so that it does not take the list down with it.
fn view(row: &Row) -> Result<JobView> {
    let id = id(row, 0)?;
    let (head, state) = (parse::<JobHead>(row, 1), parse::<JobState>(row, 2));
    let damage = head.as_ref().err().or(state.as_ref().err()).map(|why| format!("this job's row is unreadable: {why}"));
    let (log_expired, undelivered) = (row.get("expired")?, row.get("undelivered")?);
    let state = state.ok().filter(|_| damage.is_none()).map(|state| JobState { log_expired, undelivered, ..state });
    Ok(JobView {
        head: head.unwrap_or_else(|_| JobHead::blank(id)),
        state: state.unwrap_or_else(|| JobState { status: Status::Failed, reason: damage, ..JobState::default() }),
    })
}

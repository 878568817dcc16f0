//! Copying a whole store from SQLite to PostgreSQL, and back as a backup. Each copy is read again and compared.

use std::path::PathBuf;
use std::time::Duration;

use abide_engine::ports::StoreError;
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::postgres::{Server, TAKE_TURN};
use crate::readers::blocking;
use crate::sql::{Result, Sql, Value, values};
use crate::sqlite::open;

/// The first row of a large table comes only after a sort.
const PATIENCE: Duration = Duration::from_mins(30);
/// Each with its order and its columns. A table comes after those that it refers to.
const TABLES: [(&str, &str, &str); 16] = [
    (
        "jobs",
        "n",
        "n, id, root, seq, status, under_way, ended_at_ms, expired, restored, state, agent, parent, run, room, thread, \
         requester, ending_at_ms, workflow, slot, slot_limit, node, moved",
    ),
    ("backup", "taken_at_ms", "taken_at_ms"),
    ("job_heads", "job", "job, head"),
    ("events", "n", "n, job, seq, record"),
    ("signals", "event", "event, root, at_ms, braked"),
    ("pause_order", "body", "body"),
    ("ledger", "n", "n, at_ms, amount, balance, job, note"),
    ("bills", "job", "job, day, agent, model, no_price, estimated, tokens, cost"),
    ("bill_sums", "day, agent, model", "day, agent, model, jobs, no_price, estimated, tokens, cost"),
    ("outbox", "n", "n, notification"),
    ("blobs", "job, hash", "job, hash, media_type, bytes"),
    ("receipts", "key", "key, request, at_ms, job"),
    ("letters", "n", "n, root, restored, letter"),
    ("messages", "n", "n, id, room, thread, message"),
    ("documents", "shelf, name", "shelf, name, body"),
    ("dispatches", "n", "n, channel, chat, job, at_ms, parts_sent, trouble, refused, dispatch"),
];

#[derive(Debug, Default, Serialize)]
pub struct Copied {
    pub jobs: u64,
    pub rows: u64,
    /// Whether the store is a restored backup, which no server has started on.
    pub is_backup: bool,
}

/// The database must be empty. Jobs that no node has had become `node`'s. Nobody may have the file open.
pub async fn to_postgres(file: PathBuf, server: Server, node: String) -> Result<Copied> {
    blocking(move || {
        let to: &dyn Sql = &server.open(&node, PATIENCE, false)?;
        let from: &dyn Sql = &open::for_writing(&file).map_err(|error| StoreError::Unreadable(error.to_string()))?.0;
        // What is set in the file here is never committed.
        from.run("BEGIN", &[])?;
        from.run("UPDATE jobs SET node = ? WHERE node IS NULL", values![&node])?;
        ["BEGIN", TAKE_TURN].into_iter().try_for_each(|statement| to.run(statement, &[]))?;
        let in_use = "SELECT 1 FROM (SELECT 1 FROM jobs UNION ALL SELECT 1 FROM documents UNION ALL SELECT 1 FROM events
                      UNION ALL SELECT 1 FROM ledger UNION ALL SELECT 1 FROM nodes WHERE lease_until > now() AND name <> ?) AS found LIMIT 1";
        if to.count_rows(in_use, values![&node])? > 0 {
            return Err(StoreError::Unreadable("the database is in use by abide already; make an empty one".into()));
        }
        let copied = copy(from, to)?;
        // A number is never given twice: a letter's names its receipt, and the others are cursors.
        for (table, ..) in numbered() {
            let last = format!("SELECT max(n) FROM (SELECT n FROM {table} UNION ALL SELECT seq FROM sqlite_sequence WHERE name = ?)");
            let last = from.one(&last, values![*table], |row| Ok(row.number(0).unwrap_or(0)))?.unwrap_or(0);
            to.run(&format!("SELECT setval('{table}_n_seq', ?, false)"), values![last + 1])?;
        }
        to.commit().map(|()| copied)
    })
    .await
}

/// Copies one moment of the database into an empty file. Nodes may be writing meanwhile.
pub async fn to_sqlite(server: Server, file: PathBuf) -> Result<Copied> {
    blocking(move || {
        let from: &dyn Sql = &server.open_unchanged("backup", PATIENCE)?;
        let to: &dyn Sql = &open::for_writing(&file).map_err(|error| StoreError::Unreadable(error.to_string()))?.0;
        from.run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", &[])?;
        to.run("BEGIN", &[])?;
        let copied = copy(from, to)?;
        to.run("DELETE FROM sqlite_sequence", &[])?;
        for (table, ..) in numbered() {
            let last = from.one(&format!("SELECT last_value FROM {table}_n_seq"), &[], |row| row.number(0))?;
            to.run("INSERT INTO sqlite_sequence VALUES (?, ?)", values![*table, last])?;
        }
        to.commit().map(|()| copied)
    })
    .await
}

fn numbered() -> impl Iterator<Item = &'static (&'static str, &'static str, &'static str)> {
    TABLES.iter().filter(|(_, order, _)| *order == "n")
}

fn copy(from: &dyn Sql, to: &dyn Sql) -> Result<Copied> {
    let mut copied = Copied::default();
    for (table, order, columns) in TABLES {
        let select = format!("SELECT {columns} FROM {table} ORDER BY {order}");
        let insert =
            format!("INSERT INTO {table} ({columns}) VALUES (?{})", ", ?".repeat(columns.matches(',').count()));
        let read = digest(from, &select, |row| to.run(&insert, row))?;
        if digest(to, &select, |_| Ok(()))? != read {
            return Err(StoreError::Unreadable(format!("the copy of the table `{table}` differs from it")));
        }
        copied.rows += read.0;
        copied.is_backup |= table == "backup" && read.0 > 0;
        copied.jobs += if table == "jobs" { read.0 } else { 0 };
    }
    Ok(copied)
}

/// The number of rows, and a hash of them all.
fn digest(sql: &dyn Sql, select: &str, mut each: impl FnMut(&[Value]) -> Result<()>) -> Result<(u64, Vec<u8>)> {
    let (mut rows, mut hash) = (0, Sha256::new());
    sql.scan(select, &[], &mut |row| {
        for cell in row.0 {
            let (kind, number, bytes): (u8, i64, &[u8]) = match *cell {
                Value::Null => (0, 0, &[]),
                Value::Number(number) => (1, number, &[]),
                Value::Text(text) => (2, text.len() as i64, text.as_bytes()),
                Value::Bytes(bytes) => (3, bytes.len() as i64, bytes),
            };
            [&[kind][..], &number.to_le_bytes(), bytes].into_iter().for_each(|part| hash.update(part));
        }
        rows += 1;
        each(row.0).map(|()| true)
    })?;
    Ok((rows, hash.finalize().to_vec()))
}

//! The credits' ledger. It counts in whole billionths, so that a long run of small amounts does not drift.

use abide_core::JobId;
use abide_engine::ports::LedgerLine;
use jiff::Timestamp;
use rusqlite::{Connection, Result, params};

const UNITS: f64 = 1e9;

pub(crate) fn add(
    connection: &Connection,
    at: Timestamp,
    amount: f64,
    job: Option<&JobId>,
    note: Option<&str>,
) -> Result<()> {
    let sql = "INSERT INTO ledger (at_ms, amount, balance, job, note)
               VALUES (?1, ?2, ?2 + coalesce((SELECT balance FROM ledger ORDER BY n DESC LIMIT 1), 0), ?3, ?4)";
    // A provider's absurd count must not overflow the balance.
    let units = (amount.clamp(-1e6, 1e6) * UNITS).round() as i64;
    connection.prepare_cached(sql)?.execute(params![at.as_millisecond(), units, job.map(JobId::as_str), note]).map(drop)
}

pub(crate) fn latest(connection: &Connection, limit: u32) -> Result<Vec<LedgerLine>> {
    let mut statement =
        connection.prepare_cached("SELECT at_ms, amount, balance, job, note FROM ledger ORDER BY n DESC LIMIT ?")?;
    let lines = statement.query_map([limit], |row| {
        let (at_ms, amount, balance, job, note): (i64, i64, i64, Option<String>, _) = row.try_into()?;
        let (at, job) = (Timestamp::from_millisecond(at_ms).unwrap_or_default(), job.as_deref().map(JobId::from));
        Ok(LedgerLine { at, amount: amount as f64 / UNITS, balance: balance as f64 / UNITS, job, note })
    })?;
    lines.collect()
}

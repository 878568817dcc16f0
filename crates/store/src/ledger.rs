//! The credits' ledger. It counts in whole billionths, so that a long run of small amounts does not drift.

use abide_core::JobId;
use abide_engine::ports::LedgerLine;
use jiff::Timestamp;

use crate::sql::{Result, Sql, values};

const UNITS: f64 = 1e9;

/// A provider's absurd count must not overflow a sum.
pub(crate) fn billionths(amount: f64) -> i64 {
    (amount.clamp(-1e6, 1e6) * UNITS).round() as i64
}

pub(crate) fn amount(billionths: i64) -> f64 {
    billionths as f64 / UNITS
}

pub(crate) fn add(sql: &dyn Sql, at: Timestamp, amount: f64, job: Option<&JobId>, note: Option<&str>) -> Result<()> {
    let statement = "INSERT INTO ledger (at_ms, amount, balance, job, note)
               VALUES (?1, ?2, ?2 + coalesce((SELECT balance FROM ledger ORDER BY n DESC LIMIT 1), 0), ?3, ?4)";
    sql.run(statement, values![at.as_millisecond(), billionths(amount), job, note])
}

pub(crate) fn latest(sql: &dyn Sql, limit: u32) -> Result<Vec<LedgerLine>> {
    sql.all("SELECT at_ms, amount, balance, job, note FROM ledger ORDER BY n DESC LIMIT ?", values![limit], |row| {
        let (at, job) =
            (Timestamp::from_millisecond(row.number(0)?).unwrap_or_default(), row.text(3).ok().map(JobId::from));
        let (amount, balance) = (amount(row.number(1)?), amount(row.number(2)?));
        Ok(LedgerLine { at, amount, balance, job, note: row.maybe_text(4) })
    })
}

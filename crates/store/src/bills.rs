//! What jobs have spent. The ended ones are added up as they end, so that a month of them is quick to read.

use abide_core::{Bill, JobId, JobState, Spent, Statement, Status, Usage};
use jiff::civil::{Date, date};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use serde::Deserialize;

use crate::sql::{Conditions, Result, Row, Sql, values};
use crate::{SqlStore, ledger};

const DAY_ZERO: Date = date(1970, 1, 1);
const COSTLIEST_JOBS: usize = 10;
/// A provider's absurd count must not overflow a sum.
const MAX_TOKENS: u64 = 1_000_000_000_000;

/// A model's name is a caller's to choose, and PostgreSQL limits the size of a key.
const ADD: &str = "
    INSERT INTO bills SELECT n, ?, substr(coalesce(agent, ''), 1, 200), substr(?, 1, 200), ?, ?, ?, ? FROM jobs WHERE n = ?";
/// The first parameter is 1 or -1.
const COUNT: &str = "
    INSERT INTO bill_sums AS sums
    SELECT day, agent, model, sign, sign * no_price, sign * estimated, sign * tokens, sign * cost
    FROM bills, (SELECT CAST(? AS BIGINT) AS sign) AS given WHERE job = ?
    ON CONFLICT (day, agent, model) DO UPDATE SET jobs = sums.jobs + excluded.jobs,
        no_price = sums.no_price + excluded.no_price, estimated = sums.estimated + excluded.estimated,
        tokens = sums.tokens + excluded.tokens, cost = sums.cost + excluded.cost";
const COSTLIEST_OF_A_DAY: &str = "
    SELECT 1, no_price, estimated, tokens, cost, (SELECT id FROM jobs WHERE n = job) FROM bills
    WHERE day = ? ORDER BY cost DESC, tokens DESC LIMIT ?";

/// For a job that has no bill, and is over.
pub(crate) fn add(sql: &dyn Sql, job: i64, state: &JobState) -> Result<()> {
    let Some(spent) = Spent::by_one_job(state.usage) else { return Ok(()) };
    let (tokens, cost) = (spent.tokens.min(MAX_TOKENS), ledger::billionths(spent.known_cost));
    let (no_price, estimated) = (spent.jobs_with_no_price, spent.jobs_with_estimates);
    sql.run(ADD, values![day(local_date(state.updated_at)), &state.model, no_price, estimated, tokens, cost, job])?;
    sql.run(COUNT, values![1_i64, job])
}

pub(crate) fn withdraw(sql: &dyn Sql, job: i64) -> Result<()> {
    sql.run(COUNT, values![-1_i64, job])?;
    sql.run("DELETE FROM bills WHERE job = ?", values![job])
}

/// What a job has spent stays in the sums when it goes, even if it never ended.
pub(crate) fn before_drop(sql: &dyn Sql, job: &JobId) -> Result<()> {
    let query = "SELECT n, state FROM jobs WHERE id = ? AND ending_at_ms IS NULL";
    match sql.one(query, values![job], |row| Ok((row.number(0)?, row.parse(1))))? {
        Some((n, Ok(state))) => add(sql, n, &state),
        Some((_, Err(_))) | None => Ok(()),
    }
}

impl SqlStore {
    /// Of the jobs whose latest event came `since`. The costliest are of those from `ranked_since` until `today`.
    pub async fn statement(&self, since: Date, ranked_since: Date, today: Date) -> Result<Statement> {
        self.read(move |sql| {
            let Statement { bills, mut costliest } = sums_and_unfinished(sql, since, ranked_since)?;
            // Another node's zone may be ahead.
            for day in day(ranked_since)..=day(today) + 1 {
                let read = |row: Row| Ok((row.text(5)?.into(), spent(row)?));
                let ended: Vec<(JobId, _)> = sql.all(COSTLIEST_OF_A_DAY, values![day, COSTLIEST_JOBS as u64], read)?;
                // A job may have ended since the first query.
                costliest.retain(|(job, _)| ended.iter().all(|(other, _)| other != job));
                costliest.extend(ended);
            }
            costliest.sort_by(|(_, a), (_, b)| a.costlier_first(b));
            costliest.truncate(COSTLIEST_JOBS);
            Ok(Statement { bills, costliest })
        })
        .await
    }
}

/// In one query, so that a job that ends meanwhile counts once.
fn sums_and_unfinished(sql: &dyn Sql, since: Date, ranked_since: Date) -> Result<Statement> {
    #[derive(Deserialize)]
    struct State {
        model: String,
        usage: Usage,
        updated_at: Timestamp,
    }
    let statuses = Status::UNFINISHED.map(|status| status.to_string());
    let unfinished = Conditions::default().among("status", Some(&statuses));
    let query = format!(
        "SELECT jobs, no_price, estimated, tokens, cost, day, agent, model, NULL FROM bill_sums WHERE day >= ? AND jobs > 0
         UNION ALL SELECT 0, 0, 0, 0, 0, 0, coalesce(agent, ''), state, id FROM jobs WHERE {unfinished}"
    );
    let mut found = Statement::default();
    sql.scan(&query, &[values![day(since)], &unfinished.values[..]].concat(), &mut |row| {
        let agent = row.text(6)?.to_owned();
        let Ok(job) = row.text(8) else {
            let date = DAY_ZERO.saturating_add(row.number(5)?.days());
            found.bills.push(Bill { date, agent, model: row.text(7)?.into(), spent: spent(row)? });
            return Ok(true);
        };
        // One damaged job must not hide what all the others have spent.
        if let Ok(State { model, usage, updated_at }) = row.parse(7)
            && let date = local_date(updated_at)
            && let Some(spent) = Spent::by_one_job(usage).filter(|_| date >= since)
        {
            found.bills.push(Bill { date, agent, model, spent });
            found.costliest.extend((date >= ranked_since).then(|| (job.into(), spent)));
        }
        Ok(true)
    })?;
    Ok(found)
}

fn local_date(at: Timestamp) -> Date {
    TimeZone::system().to_datetime(at).date()
}

fn day(date: Date) -> i64 {
    date.duration_since(DAY_ZERO).as_hours() / 24
}

fn spent(row: Row) -> Result<Spent> {
    let count = |column| row.number(column).map(i64::unsigned_abs);
    Ok(Spent {
        jobs: count(0)?,
        jobs_with_no_price: count(1)?,
        jobs_with_estimates: count(2)?,
        tokens: count(3)?,
        known_cost: ledger::amount(row.number(4)?),
    })
}

//! What nodes agree on besides the journals: leases, who has which job and duty, slots, and requests to each other.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use abide_core::{JobHead, JobId};
use abide_engine::ports::{About, Collected, News, NodeRecord, Nodes, Roster, StoreError};
use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::broadcast;
use tokio::task::AbortHandle;

use super::{Connection, Seat, news};
use crate::read;
use crate::readers::{Readers, blocking};
use crate::sql::{Conditions, Result, Row, Sql, json, values};
use crate::writer::Writer;

const IS_AWAY: &str = "NOT EXISTS (SELECT 1 FROM nodes WHERE name = node AND NOT ended)";
const ADOPTED_AT_ONCE: usize = 100;

pub(crate) struct Node {
    seat: Arc<Seat>,
    writer: Arc<Writer>,
    readers: Arc<Readers>,
    /// The lease has a connection of its own, so that no amount of other work delays it.
    heart: Arc<Mutex<Option<Connection>>>,
    heard: broadcast::Sender<News>,
    listener: AbortHandle,
}

impl Node {
    pub(super) fn start(seat: Arc<Seat>, writer: Arc<Writer>, readers: Arc<Readers>) -> Self {
        let heard = broadcast::Sender::new(4096);
        let listening = news::listen_for_ever(seat.server.clone(), seat.member.name.clone(), heard.clone());
        let listener = seat.server.runtime.spawn(listening).abort_handle();
        Self { seat, writer, readers, heart: Arc::default(), heard, listener }
    }

    async fn beat<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Seat, &dyn Sql) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (seat, heart) = (self.seat.clone(), self.heart.clone());
        blocking(move || {
            let mut heart = heart.lock();
            let connection = heart.take().filter(Sql::is_open).map_or_else(|| seat.session(seat.member.lease), Ok)?;
            let done = work(&seat, &connection)?;
            *heart = Some(connection);
            Ok(done)
        })
        .await
    }

    /// The work gets this node's name. It takes no turn, so it is not fenced.
    async fn aside<T: Send + 'static>(
        &self,
        work: impl FnOnce(&dyn Sql, &str) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let seat = self.seat.clone();
        self.readers.read(move |sql| work(sql, &seat.member.name)).await
    }

    async fn write<T: Send + 'static>(&self, work: impl Fn(&dyn Sql, &str) -> Result<T> + Send + 'static) -> Result<T> {
        let seat = self.seat.clone();
        self.writer.write(move |sql| work(sql, &seat.member.name).map(Ok)).await
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

pub(super) fn records(sql: &dyn Sql) -> Result<Vec<NodeRecord>> {
    let statement =
        "SELECT name, CAST(extract(epoch FROM seen_at) * 1000 AS BIGINT), lease_until < clock_timestamp(), ended,
                            draining, about FROM nodes ORDER BY name";
    sql.all(statement, &[], |row| {
        Ok(NodeRecord {
            name: row.text(0)?.into(),
            seen_at: Timestamp::from_millisecond(row.number(1)?).unwrap_or_default(),
            is_away: row.flag(2)?,
            has_ended: row.flag(3)?,
            is_draining: row.flag(4)?,
            about: row.parse(5).unwrap_or_default(),
        })
    })
}

fn roster(sql: &dyn Sql) -> Result<Roster> {
    let duties = sql.all("SELECT name, node FROM duties", &[], |row| Ok((row.text(0)?.into(), row.text(1)?.into())))?;
    Ok(Roster { nodes: records(sql)?, duties: duties.into_iter().collect() })
}

/// A renewal locks the same row, so a lease is never both renewed and ended.
fn end_leases(sql: &dyn Sql, own: &str) -> Result<()> {
    // A connection that is cut off in the middle of a statement outlives every timeout, and may have the turn to write.
    let cut = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity JOIN nodes ON application_name = left('abide ' || name, 63)
               WHERE ended AND datname = current_database() AND usename = current_user AND wait_event_type = 'Client'
                 AND xact_start < clock_timestamp() - (lease_until - seen_at)";
    sql.run(cut, &[])?;
    let end = "
        WITH lapsed AS (SELECT name FROM nodes WHERE NOT ended AND lease_until < clock_timestamp() FOR UPDATE SKIP LOCKED),
             freed AS (DELETE FROM duties WHERE node IN (SELECT name FROM lapsed)),
             stale AS (DELETE FROM asks WHERE at < clock_timestamp() - interval '1 hour')
        UPDATE nodes SET ended = true WHERE name IN (SELECT name FROM lapsed) RETURNING name";
    for name in sql.all(end, &[], |row| Ok(row.text(0)?.to_owned()))? {
        tracing::warn!("the lease of the node {name} has ended");
        tell(sql, own, News::Nodes)?;
    }
    Ok(())
}

/// Announces something outside a transaction.
fn tell(sql: &dyn Sql, own: &str, news: News) -> Result<()> {
    sql.run("SELECT pg_notify(?, ?)", values![news::CHANNEL, &news::payloads(own, [news].into())[0]])
}

struct Claimant {
    job: JobId,
    agent: String,
    has_slot: bool,
    limit: Option<i64>,
    is_own: bool,
}

/// This node's jobs that have a slot, and those whose turn has come.
fn slots(sql: &dyn Sql, own: &str, max_running: usize, stalled: &[String]) -> Result<Vec<Claimant>> {
    let left_out = Conditions::default().always(IS_AWAY).among("node", Some(stalled));
    let statement = format!(
        "SELECT id, coalesce(agent, ''), slot, slot_limit, node = ? FROM jobs
         WHERE slot IS NOT NULL AND ({left_out}) IS NOT TRUE ORDER BY slot DESC, n"
    );
    let mut all = sql.all(&statement, &[values![own], &left_out.values[..]].concat(), |row: Row| {
        let (job, agent) = (read::id(row)?, row.text(1)?.into());
        Ok(Claimant { job, agent, has_slot: row.flag(2)?, limit: row.number(3).ok(), is_own: row.flag(4)? })
    })?;
    let (mut held, mut of_agents) = (0, HashMap::<String, i64>::new());
    all.retain(|claimant| {
        let of_agent = of_agents.entry(claimant.agent.clone()).or_default();
        let fits = claimant.has_slot || held < max_running && claimant.limit.is_none_or(|limit| *of_agent < limit);
        (held, *of_agent) = (held + usize::from(fits), *of_agent + i64::from(fits));
        fits && claimant.is_own
    });
    Ok(all)
}

#[async_trait]
impl Nodes for Node {
    fn name(&self) -> &str {
        &self.seat.member.name
    }

    fn lease(&self) -> Duration {
        self.seat.member.lease
    }

    fn news(&self) -> broadcast::Receiver<News> {
        self.heard.subscribe()
    }

    async fn renew(&self, about: &About, ends_others: bool) -> Result<()> {
        let about = json(about);
        self.beat(move |seat, sql| {
            let statement = "UPDATE nodes SET seen_at = clock_timestamp(), about = ?,
                                 lease_until = clock_timestamp() + CAST(? AS BIGINT) * interval '1 millisecond'
                             WHERE name = ? AND epoch = ? AND NOT ended RETURNING 1";
            let (name, epoch) = (&seat.member.name, seat.epoch.load(Ordering::SeqCst));
            match sql.count_rows(statement, values![&about, seat.lease_ms(), name, epoch])? {
                0 => Err(StoreError::Fenced),
                _ if ends_others => end_leases(sql, name),
                _ => Ok(()),
            }
        })
        .await
    }

    async fn rejoin(&self) -> Result<Timestamp> {
        self.beat(|seat, sql| seat.join(sql, true)).await
    }

    async fn roster(&self) -> Result<Roster> {
        self.aside(|sql, _| roster(sql)).await
    }

    async fn drain(&self, node: &str, drains: bool) -> Result<()> {
        let node = node.to_owned();
        self.write(move |sql, _| {
            sql.announce(News::Nodes);
            sql.run("UPDATE nodes SET draining = ? WHERE name = ?", values![drains, &node])
        })
        .await
    }

    async fn remove(&self, node: &str) -> Result<()> {
        let node = node.to_owned();
        self.write(move |sql, _| sql.run("DELETE FROM nodes WHERE name = ? AND ended", values![&node])).await
    }

    async fn moved_from(&self, job: &JobId) -> Result<Option<String>> {
        let (job, statement) = (job.clone(), "SELECT moved_from FROM jobs WHERE id = ?");
        self.aside(move |sql, _| Ok(sql.one(statement, values![&job], |row| Ok(row.maybe_text(0)))?.flatten())).await
    }

    async fn orphans(&self) -> Result<Vec<(String, JobHead)>> {
        let statement =
            format!("SELECT node, head FROM jobs JOIN job_heads ON job = n WHERE under_way AND {IS_AWAY} ORDER BY n");
        self.aside(move |sql, _| {
            sql.some(&statement, &[], usize::MAX, |row| Ok(row.maybe_text(0).zip(row.parse(1).ok())))
        })
        .await
    }

    async fn adopt(&self, jobs: &[JobId]) -> Result<()> {
        let ids = Vec::from_iter(jobs.iter().map(JobId::to_string));
        let adopt = |sql: &dyn Sql, own: &str, ids: &[String]| {
            let chosen = Conditions::default().among("id", Some(ids)).always(IS_AWAY);
            let statement = format!(
                "UPDATE jobs SET node = ?, moved = true, moved_from = coalesce(moved_from, node)
                 WHERE n IN (SELECT n FROM jobs WHERE {chosen} FOR UPDATE SKIP LOCKED)"
            );
            sql.run(&statement, &[values![own], &chosen.values[..]].concat())
        };
        self.write(move |sql, own| ids.chunks(ADOPTED_AT_ONCE).try_for_each(|ids| adopt(sql, own, ids))).await
    }

    async fn hand_over(&self, job: &JobId, to: &str) -> Result<()> {
        let (job, to) = (job.clone(), to.to_owned());
        self.write(move |sql, own| {
            sql.announce(News::Nodes);
            let statement =
                "UPDATE jobs SET node = ?, moved = true, moved_from = coalesce(moved_from, node) WHERE id = ? AND node = ?";
            sql.run(statement, values![&to, &job, own])
        })
        .await
    }

    async fn arrivals(&self) -> Result<Vec<JobId>> {
        let statement = "SELECT id FROM jobs WHERE under_way AND node = ? AND moved_from IS NOT NULL ORDER BY n";
        self.aside(move |sql, own| sql.all(statement, values![own], read::id)).await
    }

    async fn change_duties(&self, take: &[String], leave: &[String]) -> Result<Roster> {
        let (take, leave) = (take.to_vec(), leave.to_vec());
        self.write(move |sql, own| {
            for duty in &take {
                sql.run("INSERT INTO duties VALUES (?, ?) ON CONFLICT DO NOTHING", values![duty, own])?;
            }
            for duty in &leave {
                sql.run("DELETE FROM duties WHERE name = ? AND node = ?", values![duty, own])?;
            }
            roster(sql)
        })
        .await
    }

    async fn take_slots(&self, max_running: usize, stalled: Vec<String>) -> Result<Vec<JobId>> {
        let left_out = stalled.clone();
        let mut own = self.aside(move |sql, own| slots(sql, own, max_running, &left_out)).await?;
        if own.iter().any(|claimant| !claimant.has_slot) {
            let take = move |sql: &dyn Sql, own: &str| {
                let own = slots(sql, own, max_running, &stalled)?;
                let mut due = own.iter().filter(|claimant| !claimant.has_slot);
                due.try_for_each(|due| sql.run("UPDATE jobs SET slot = 1 WHERE id = ?", values![&due.job]))
                    .map(|()| own)
            };
            own = self.write(take).await?;
        }
        Ok(own.into_iter().map(|claimant| claimant.job).collect())
    }

    async fn ask(&self, id: &str, node: &str, body: String) -> Result<()> {
        let (id, node) = (id.to_owned(), node.to_owned());
        self.aside(move |sql, own| {
            let statement =
                "INSERT INTO asks (id, body, node, epoch) SELECT ?, ?, name, epoch FROM nodes WHERE name = ?";
            sql.run(statement, values![&id, &body, &node])?;
            tell(sql, own, News::Asked(node))
        })
        .await
    }

    async fn asks(&self) -> Result<Vec<(String, String)>> {
        let statement = "SELECT id, body FROM asks WHERE node = ? AND epoch = ? AND answer IS NULL ORDER BY at";
        let (epoch, read) =
            (self.seat.epoch.load(Ordering::SeqCst), |row: Row| Ok((row.text(0)?.into(), row.text(1)?.into())));
        self.aside(move |sql, own| sql.all(statement, values![own, epoch], read)).await
    }

    async fn answer(&self, id: &str, answer: String) -> Result<()> {
        let id = id.to_owned();
        self.aside(move |sql, own| {
            sql.run("UPDATE asks SET answer = ? WHERE id = ?", values![&answer, &id])?;
            tell(sql, own, News::Answered(id))
        })
        .await
    }

    async fn collect(&self, id: &str) -> Result<Collected> {
        let id = id.to_owned();
        self.aside(move |sql, _| {
            let statement = "
                WITH over AS (
                    DELETE FROM asks WHERE id = ?1 AND (answer IS NOT NULL
                        OR NOT EXISTS (SELECT 1 FROM nodes WHERE name = node AND nodes.epoch = asks.epoch AND NOT ended))
                    RETURNING answer
                )
                SELECT (SELECT answer FROM over), EXISTS (SELECT 1 FROM asks WHERE id = ?1) AND NOT EXISTS (SELECT 1 FROM over)";
            let read = |row: Row| {
                let unanswered = if row.flag(1)? { Collected::NotYet } else { Collected::Never };
                Ok(row.maybe_text(0).map_or(unanswered, Collected::Answer))
            };
            Ok(sql.one(statement, values![&id], read)?.unwrap_or(Collected::Never))
        })
        .await
    }

    async fn changed_since(&self, cursor: Option<u64>) -> Result<(Vec<JobId>, u64)> {
        self.aside(move |sql, _| {
            let end = sql.one("SELECT coalesce(max(n), 0) FROM events", &[], |row| row.number(0))?.unwrap_or(0) as u64;
            let statement = "SELECT id FROM jobs WHERE n IN (SELECT job FROM events WHERE n > ? AND n <= ?)";
            Ok((sql.all(statement, values![cursor.unwrap_or(end), end], read::id)?, end))
        })
        .await
    }
}

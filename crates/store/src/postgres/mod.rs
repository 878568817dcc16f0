//! The store in PostgreSQL, for any number of nodes.
//!
//! They take turns to write, under one lock. So numbers follow the commits and can serve as cursors, a statement sees
//! all that came before it, and a node's fence holds until its transaction ends.

mod address;
mod connection;
mod news;
mod node;

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use abide_engine::ports::{NodeRecord, StoreError};
use jiff::Timestamp;
use tokio::runtime::Handle;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

pub use address::Address;
pub(crate) use connection::Connection;
pub(crate) use node::Node;

use crate::readers::blocking;
use crate::sql::{Result, Sql, values};
use crate::{Database, FORMAT_VERSION, SqlStore, Undelivered, dispatches};

/// The format that each entry leads to. A released entry never changes.
const MIGRATIONS: [(usize, &str); 1] = [(3, include_str!("migrations/3.sql"))];
const _: () = assert!(MIGRATIONS[MIGRATIONS.len() - 1].0 == FORMAT_VERSION);
/// Any number that other programs in the database are unlikely to use.
const MIGRATION_LOCK: i64 = 0x61_62_69_64_65;
/// It keeps out other writers, and no reader.
pub(crate) const TAKE_TURN: &str = "LOCK TABLE format IN EXCLUSIVE MODE";
const PATIENCE: Duration = Duration::from_secs(30);
/// A node that starts beside its database, as after a reboot, waits for it.
const START_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Server {
    address: Address,
    tls: MakeRustlsConnect,
    runtime: Handle,
}

/// Who joins.
#[derive(Clone)]
pub struct Member {
    pub name: String,
    /// The same for each start from one home, and for no other.
    pub home: String,
    pub lease: Duration,
}

/// What can be seen without joining.
#[derive(Default)]
pub struct Survey {
    pub nodes: Vec<NodeRecord>,
    pub undelivered: Vec<Undelivered>,
}

type TlsStream = <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream;

impl Server {
    /// Its connections live on the current runtime.
    pub fn new(address: Address, tls: rustls::ClientConfig) -> Self {
        Self { address, tls: MakeRustlsConnect::new(tls), runtime: Handle::current() }
    }

    async fn connect(
        &self,
        name: &str,
    ) -> Result<(Client, tokio_postgres::Connection<Socket, TlsStream>), tokio_postgres::Error> {
        self.address.config.clone().application_name(format!("abide {name}")).connect(self.tls.clone()).await
    }

    fn unreachable(&self, why: &str) -> String {
        format!("cannot reach PostgreSQL at {}: {why}", self.address)
    }

    /// Connects, and leaves the tables in this release's format. It blocks.
    pub(crate) fn open(&self, name: &str, patience: Duration, waits: bool) -> Result<Connection> {
        let began = Instant::now();
        let connection = loop {
            match Connection::open(self, name, patience) {
                Err((_, true)) if waits && began.elapsed() < START_PATIENCE => {
                    std::thread::sleep(Duration::from_millis(200))
                }
                opened => break opened.map_err(|(why, _)| StoreError::Unreadable(why))?,
            }
        };
        migrate(&connection)?;
        Ok(connection)
    }

    /// Connects to tables that are in this release's format already. It blocks.
    pub(crate) fn open_unchanged(&self, name: &str, patience: Duration) -> Result<Connection> {
        let connection = Connection::open(self, name, patience).map_err(|(why, _)| StoreError::Unreadable(why))?;
        match version(&connection)? {
            FORMAT_VERSION => Ok(connection),
            0 => Err(StoreError::Unreadable("no node has used the database yet".into())),
            _ => Err(StoreError::Unreadable("the nodes run an older abide; use that release for this".into())),
        }
    }

    /// None if no node has used the database yet.
    pub async fn survey(self) -> Result<Option<Survey>> {
        blocking(move || {
            let connection =
                Connection::open(&self, "doctor", PATIENCE).map_err(|(why, _)| StoreError::Unreadable(why))?;
            if version(&connection)? == 0 {
                return Ok(None);
            }
            Ok(Some(Survey { nodes: node::records(&connection)?, undelivered: dispatches::undelivered(&connection)? }))
        })
        .await
    }
}

fn version(sql: &dyn Sql) -> Result<usize> {
    if sql.count_rows("SELECT 1 WHERE to_regclass('format') IS NOT NULL", &[])? == 0 {
        return Ok(0);
    }
    check_version(sql.one("SELECT version FROM format", &[], |row| row.number(0))?.unwrap_or(0))
}

fn check_version(found: i64) -> Result<usize> {
    if found as usize > FORMAT_VERSION {
        return Err(StoreError::Unreadable(format!(
            "the database has format version {found}, from a newer abide; this one reads up to version {FORMAT_VERSION}. \
             Upgrade abide"
        )));
    }
    Ok(found as usize)
}

/// Nodes that start together wait for the first, and then find nothing left to do.
fn migrate(connection: &Connection) -> Result<()> {
    let sql: &dyn Sql = connection;
    if version(sql)? == FORMAT_VERSION {
        return Ok(());
    }
    if sql.count_rows("SELECT 1 WHERE current_setting('server_encoding') = 'UTF8'", &[])? == 0 {
        return Err(StoreError::Unreadable(
            "the database's encoding is not UTF8; make one with `createdb -E UTF8`".into(),
        ));
    }
    // It is taken before the transaction, which then sees the tables that its last holder made.
    connection.script(&format!("SELECT pg_advisory_lock({MIGRATION_LOCK})"))?;
    let found = version(sql)?;
    let due: String = MIGRATIONS.iter().filter(|(version, _)| *version > found).map(|(_, script)| *script).collect();
    let migrated = connection.script(&format!(
        "BEGIN; CREATE TABLE IF NOT EXISTS format (version BIGINT NOT NULL); {TAKE_TURN}; {due}
         DELETE FROM format; INSERT INTO format VALUES ({FORMAT_VERSION}); COMMIT;
         SELECT pg_advisory_unlock({MIGRATION_LOCK})"
    ));
    migrated.map_err(|error| match error {
        StoreError::Failed(why) | StoreError::Unreadable(why) if found == 0 => StoreError::Unreadable(format!(
            "cannot create the tables: {why}. Give abide an empty database that its role owns: `createdb -O ROLE NAME`"
        )),
        error => error,
    })
}

/// One node's place in the database.
struct Seat {
    server: Server,
    member: Member,
    epoch: AtomicI64,
}

impl Seat {
    fn lease_ms(&self) -> i64 {
        self.member.lease.as_millis() as i64
    }

    fn session(&self, patience: Duration) -> Result<Connection> {
        let connection = Connection::open(&self.server, &self.member.name, patience);
        let connection = connection.map_err(|(why, _)| StoreError::Failed(why))?;
        // A node that freezes in its turn would otherwise hold up all the others.
        connection.script(&format!(
            "SET idle_in_transaction_session_timeout = {};
             SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'",
            self.lease_ms() / 2
        ))?;
        Ok(connection)
    }

    /// Returns when the name was last in use. With `again`, it takes the place only of a lease that has ended.
    fn join(&self, sql: &dyn Sql, again: bool) -> Result<Timestamp> {
        let Member { name, home, .. } = &self.member;
        take_turn(sql)?;
        let namesake = node::records(sql)?.into_iter().find(|node| node.name.eq_ignore_ascii_case(name));
        if let Some(other) = namesake.as_ref().filter(|node| node.name != *name) {
            sql.roll_back();
            return Err(StoreError::Unreadable(format!(
                "the names of the nodes `{name}` and `{}` differ only in letter case; change server.name",
                other.name
            )));
        }
        let seen_at = namesake.map(|node| node.seen_at);
        let statement = "
            INSERT INTO nodes (name, home, lease_until)
            VALUES (?1, ?2, clock_timestamp() + CAST(?3 AS BIGINT) * interval '1 millisecond')
            ON CONFLICT (name) DO UPDATE SET home = ?2, epoch = nodes.epoch + 1, ended = false,
                seen_at = excluded.seen_at, lease_until = excluded.lease_until, draining = nodes.draining AND ?4
            WHERE nodes.lease_until < clock_timestamp() OR nodes.home = ?2 AND NOT ?4 RETURNING epoch";
        let Some(epoch) = sql.one(statement, values![name, home, self.lease_ms(), again], |row| row.number(0))? else {
            sql.roll_back();
            return Err(StoreError::Unreadable(format!(
                "another server is the node `{name}` of this database; give this one its own with `abide config set server.name NAME`"
            )));
        };
        sql.run("DELETE FROM duties WHERE node = ?", values![name])?;
        sql.announce(abide_engine::ports::News::Nodes);
        sql.commit()?;
        self.epoch.store(epoch, Ordering::SeqCst);
        Ok(seen_at.unwrap_or_else(Timestamp::now))
    }
}

fn take_turn(sql: &dyn Sql) -> Result<()> {
    sql.run("BEGIN ISOLATION LEVEL READ COMMITTED", &[])?;
    sql.run(TAKE_TURN, &[])
}

impl Database for Seat {
    fn connect(&self) -> Result<Box<dyn Sql>> {
        Ok(Box::new(self.session(PATIENCE.max(self.member.lease))?))
    }

    fn begin(&self, sql: &dyn Sql) -> Result<()> {
        take_turn(sql)?;
        let statement = "SELECT lease_until > clock_timestamp(), version FROM nodes, format
                         WHERE name = ? AND epoch = ? AND NOT ended";
        let own = values![&self.member.name, self.epoch.load(Ordering::SeqCst)];
        let (is_leased, version) =
            sql.one(statement, own, |row| Ok((row.flag(0)?, row.number(1)?)))?.ok_or(StoreError::Fenced)?;
        check_version(version)?;
        if is_leased { Ok(()) } else { Err(StoreError::Failed("this node's lease has run out".into())) }
    }

    fn fails_cleanly(&self, sql: &dyn Sql) -> bool {
        sql.is_open()
    }
}

impl SqlStore {
    /// Joins an installation, and fences whoever had this node's name before.
    pub async fn join(server: Server, member: Member) -> Result<Self> {
        blocking(move || {
            let first = server.open(&member.name, PATIENCE, true)?;
            let seat = Arc::new(Seat { server, member, epoch: AtomicI64::default() });
            seat.join(&first, false)?;
            let store = Self::new(seat.clone(), seat.connect()?);
            let node = Node::start(seat, store.writer.clone(), store.readers.clone());
            Ok(Self { node: Some(node.into()), ..store })
        })
        .await
    }
}

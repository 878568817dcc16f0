//! Working on a store's file from outside its server: checking it, and copying it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use abide_core::Status;
use abide_engine::ports::StoreError;
use rusqlite::Connection;
use serde::Serialize;

use super::{FORMAT_VERSION, open};
use crate::{Undelivered, dispatches, upkeep};

/// Each message follows the file's name.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("has format version {0}, from a newer abide; this one reads up to version {FORMAT_VERSION}. Upgrade abide")]
    Newer(u32),
    #[error("is not an abide store")]
    Foreign,
    #[error("is damaged: {0}")]
    Damaged(String),
    #[error("cannot be used: {0}")]
    Failed(String),
}

impl From<rusqlite::Error> for FileError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(rusqlite::ErrorCode::DatabaseCorrupt) => Self::Damaged(error.to_string()),
            Some(rusqlite::ErrorCode::NotADatabase) => Self::Foreign,
            Some(_) | None => Self::Failed(error.to_string()),
        }
    }
}

impl From<StoreError> for FileError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Unreadable(why) => Self::Damaged(why),
            error => Self::Failed(error.to_string()),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Contents {
    pub version: u32,
    pub jobs: u32,
    pub unfinished: u32,
}

const UNFINISHED: &str = "status IN (SELECT value FROM json_each(?))";

fn unfinished() -> [String; 1] {
    [serde_json::json!(Status::UNFINISHED).to_string()]
}

fn version(connection: &Connection) -> Result<u32, FileError> {
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version as usize > FORMAT_VERSION {
        return Err(FileError::Newer(version));
    }
    let ours = version > 0 && connection.table_exists(None::<&str>, "job_heads")?;
    if ours { Ok(version) } else { Err(FileError::Foreign) }
}

/// Reads the whole file, and changes nothing.
pub fn check(path: &Path) -> Result<Contents, FileError> {
    let connection = open::for_reading(path)?;
    let version = version(&connection)?;
    let verdict: String = connection.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
    if verdict != "ok" {
        return Err(FileError::Damaged(verdict));
    }
    let sql = format!("SELECT count(*), count(*) FILTER (WHERE {UNFINISHED}) FROM jobs");
    let (jobs, unfinished) = connection.query_one(&sql, unfinished(), |row| row.try_into())?;
    Ok(Contents { version, jobs, unfinished })
}

pub fn undelivered(path: &Path) -> Result<Vec<Undelivered>, FileError> {
    Ok(dispatches::undelivered(&open::for_reading(path)?)?)
}

/// Copies one moment of a store into the empty file `to`, and checks the copy. A server may be writing meanwhile.
///
/// The copy is marked, so that however it comes to be a server's store, nothing in it goes on by itself.
pub fn copy(from: &Path, to: &Path) -> Result<Contents, FileError> {
    let source = open::for_reading(from)?;
    version(&source)?;
    source.execute("VACUUM INTO CAST(? AS TEXT)", [to.as_os_str().as_encoded_bytes()])?;
    mark(to)
}

/// Makes a backup of a store that nobody has open, in place.
pub fn mark(path: &Path) -> Result<Contents, FileError> {
    let store = Connection::open(path)?;
    // `set_aside_stale_wal` knows a backup by its journal mode.
    store.execute_batch("PRAGMA journal_mode = DELETE; BEGIN")?;
    upkeep::mark_as_backup(&store, store.table_exists(None::<&str>, "dispatches")?)?;
    store.execute_batch("COMMIT")?;
    check(path)
}

/// The name of a file that lies beside a store, such as its `-wal`.
pub fn beside(store: &Path, suffix: &str) -> PathBuf {
    let mut name = store.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// A backup that was copied over a store lies beside that store's write-ahead log, which SQLite would apply to it.
///
/// Nobody may have the store open.
pub fn set_aside_stale_wal(store: &Path) -> io::Result<()> {
    /// The place of the header's write version, which is 1 with a rollback journal and 2 with a write-ahead log.
    const WRITE_VERSION: usize = 18;
    let (wal, mut header) = (beside(store, "-wal"), [0; WRITE_VERSION + 1]);
    let read = File::open(store).and_then(|mut file| file.read_exact(&mut header));
    if read.is_ok() && header[WRITE_VERSION] == 1 && wal.exists() {
        fs::rename(wal, beside(store, "-wal.stale"))?;
    }
    Ok(())
}

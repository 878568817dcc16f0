//! Opening the file: its permissions, its format version and its migrations.

use std::fs::{OpenOptions, Permissions};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags, TransactionBehavior};

/// Entry `n` takes a store from version `n` to `n + 1`. A released entry never changes.
///
/// A release that adds an event also adds an entry, so that an older release refuses the store as a whole.
/// PostgreSQL has its own for each version.
const MIGRATIONS: &[&str] =
    &[include_str!("migrations/1.sql"), include_str!("migrations/2.sql"), include_str!("migrations/3.sql")];
pub const FORMAT_VERSION: usize = MIGRATIONS.len();
/// More than there are kinds of write.
const CACHED_STATEMENTS: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(
        "the store {path} has format version {found}, from a newer abide; this one reads up to version \
         {FORMAT_VERSION}. Upgrade abide. The store was not changed"
    )]
    Newer { path: PathBuf, found: u32 },
    #[error("cannot open the store {path}: {cause}")]
    Failed { path: PathBuf, cause: String },
}

/// The one connection that writes, and the epoch under which it does.
pub(crate) fn for_writing(path: &Path) -> Result<(Connection, i64), OpenError> {
    let failed = |cause: &dyn std::error::Error| OpenError::Failed { path: path.to_owned(), cause: cause.to_string() };
    make_private(path).map_err(|error| failed(&error))?;
    let mut connection = Connection::open(path).map_err(|error| failed(&error))?;
    let found: u32 =
        connection.pragma_query_value(None, "user_version", |row| row.get(0)).map_err(|error| failed(&error))?;
    let Some(migrations) = MIGRATIONS.get(found as usize..) else {
        return Err(OpenError::Newer { path: path.to_owned(), found });
    };
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    let epoch = take_over(&mut connection, migrations).map_err(|error| failed(&error))?;
    Ok((connection, epoch))
}

/// SQLite gives new `-wal` and `-shm` files the mode of the main one, and leaves those that it finds as they are.
fn make_private(path: &Path) -> std::io::Result<()> {
    // Closing any descriptor of a file drops the process's locks on it, so a store that exists is not opened here.
    if !path.exists() {
        OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
    }
    for suffix in ["", "-wal", "-shm"] {
        let mut file = path.as_os_str().to_owned();
        file.push(suffix);
        match std::fs::set_permissions(file, Permissions::from_mode(0o600)) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
            result => result?,
        }
    }
    Ok(())
}

fn take_over(connection: &mut Connection, migrations: &[&str]) -> rusqlite::Result<i64> {
    // A commit writes each page that it touches whole, and a row wastes what it leaves of one. So pages are small.
    // A sync costs more while the WAL grows, so that stays short. `fullfsync` is what reaches the disk on macOS.
    connection.execute_batch(
        "PRAGMA page_size = 2048; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
         PRAGMA wal_autocheckpoint = 500; PRAGMA journal_size_limit = 8388608;
         PRAGMA foreign_keys = ON; PRAGMA secure_delete = FAST;",
    )?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for migration in migrations {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "user_version", FORMAT_VERSION as u32)?;
    let epoch = transaction.query_one("UPDATE owner SET epoch = epoch + 1 RETURNING epoch", [], |row| row.get(0))?;
    transaction.commit()?;
    Ok(epoch)
}

pub(crate) fn for_reading(path: &Path) -> rusqlite::Result<Connection> {
    Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX)
}

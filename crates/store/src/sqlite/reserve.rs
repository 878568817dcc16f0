//! Room kept on the disk for a stop, because a command that fills the disk is the one that most needs stopping.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rusqlite::Connection;

/// More than a dozen commits: a start-up, and a few jobs' stops.
const RESERVE_PAGES: usize = 256;

/// Without the room the store works all the same, so a failure is not reported.
pub(crate) fn keep(store: &Path, connection: &Connection) {
    let Ok(page_bytes) = connection.pragma_query_value(None, "page_size", |row| row.get::<_, u32>(0)) else { return };
    let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(store.with_extension("reserve"));
    if file.is_ok_and(|mut file| file.write_all(&vec![1; RESERVE_PAGES * page_bytes as usize]).is_err()) {
        release(store);
    }
}

/// Returns whether there was any to release. The next start takes it again.
pub(crate) fn release(store: &Path) -> bool {
    std::fs::remove_file(store.with_extension("reserve")).is_ok()
}

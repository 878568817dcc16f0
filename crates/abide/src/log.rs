//! Keeps `server.log` from growing without end.

use std::fs::File;
use std::io;
use std::path::Path;

const MAX_BYTES: u64 = 10 << 20;

/// The file is emptied in place, because whoever started the server holds it open for appending.
pub fn rotate(log: &Path) -> io::Result<()> {
    if log.metadata().is_ok_and(|file| file.len() > MAX_BYTES) {
        std::fs::copy(log, log.with_added_extension("1"))?;
        File::create(log)?;
    }
    Ok(())
}

//! Keeps `server.log` from growing without end.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::Result;

use crate::home::write_private;

const MAX_BYTES: u64 = 10 << 20;
const KEPT_BYTES: u64 = MAX_BYTES / 2;

/// The file is emptied in place, because whoever started the server holds it open for appending. That comes first and frees more
/// than is kept, so that on a full disk this never takes the room that a stop needs.
pub fn rotate(log: &Path) -> Result<()> {
    let Some(length) = log.metadata().ok().map(|file| file.len()).filter(|length| *length > MAX_BYTES) else {
        return Ok(());
    };
    let (file, mut latest) = (File::options().read(true).write(true).open(log)?, vec![0; KEPT_BYTES as usize]);
    file.read_exact_at(&mut latest, length - KEPT_BYTES)?;
    file.set_len(0)?;
    write_private(&log.with_added_extension("1"), &latest)
}

//! The names of a keeper's files, and how they are made.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

/// In the site: its id. The site's servers and keepers hold it open, which tells them apart from commands.
pub const SITE: &str = "site.json";
/// Locked for as long as the keeper lives.
pub const LOCK: &str = "lock";
/// A second name for [`LOCK`] if a keeper claimed the attempt, or an empty file if the server voided it.
pub const CLAIM: &str = "claim";
pub const OUTPUT: &str = "output";
/// Locked until the exit record in it is synced.
pub const EXIT: &str = "exit";
/// A FIFO. A byte in it asks the keeper to end all that it keeps.
pub const END: &str = "end";

pub fn create_new(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)
}

pub fn create_folders(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Turns "not found" into `None`.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Puts the path into an error's message.
pub fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

//! The names of a keeper's files, and how they are made.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use rustix::fs::{CWD, Mode, mkfifoat};

/// In the site: its id. The site's servers and keepers hold it open, which tells them apart from commands.
pub const SITE: &str = "site.json";
/// Locked for as long as the keeper lives.
pub const LOCK: &str = "lock";
/// A second name for [`LOCK`] if a keeper claimed the attempt, or an empty file if the server voided it.
pub const CLAIM: &str = "claim";
pub const OUTPUT: &str = "output";
/// For an order that keeps it apart. [`OUTPUT`] then holds only stdout.
pub const STDERR: &str = "stderr";
/// Locked until the exit record in it is synced.
pub const EXIT: &str = "exit";
/// A FIFO. A byte in it asks the keeper to end all that it keeps.
pub const END: &str = "end";

/// A dialogue's folder of lines that the command has yet to get, each in a file that is named by its number.
pub const INPUT: &str = "input";
/// In [`INPUT`]: no line follows those that are there.
pub const CLOSE: &str = "close";
/// A FIFO. A byte in it tells the keeper to look into [`INPUT`].
pub const POSTED: &str = "posted";
/// All of a dialogue's stdout. [`OUTPUT`] then holds only stderr.
pub const STDOUT: &str = "stdout";
/// A FIFO. The keeper puts a byte in it when [`STDOUT`] has a new line, and closes it after the exit record.
pub const NEWS: &str = "news";
/// A FIFO that the keeper only closes, after the exit record.
pub const RUNNING: &str = "running";
/// See [`crate::Folder::secret`].
pub const SECRET: &str = "secret";

pub fn create_new(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)
}

/// The file appears whole or not at all, and one that exists is left as it is.
pub fn create_whole(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    parts.iter().try_for_each(|part| file.write_all(part))?;
    match file.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}

/// Holding both ends keeps the FIFO from reading as closed, or from breaking, after a server has come and gone.
pub fn create_fifo(path: &Path) -> io::Result<File> {
    mkfifoat(CWD, path, Mode::RUSR | Mode::WUSR)?;
    File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path)
}

/// Opens a FIFO for writing. `None` if no keeper reads it.
pub fn open_to_keeper(path: &Path) -> io::Result<Option<File>> {
    match File::options().write(true).custom_flags(libc::O_NONBLOCK).open(path) {
        Err(error) if error.raw_os_error() == Some(libc::ENXIO) => Ok(None),
        opened => if_present(opened),
    }
}

pub fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)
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

//! Taking an attempt's claim, and writing its exit record.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::relay::Relay;
use crate::files::{self, CLAIM, END, EXIT, LOCK, OUTPUT, STDERR};
use crate::records::{self, ClaimRecord, Exit, Order};
use crate::spool::Spool;

/// Room for the exit record, taken beforehand so that a command which fills the disk still gets one.
const EXIT_ROOM_BYTES: usize = 1024;

pub struct Claimed {
    pub lock: File,
    pub exit: ExitFile,
    /// That of the output, and then that of stderr if it is kept apart.
    pub spools: Vec<Spool>,
    pub end_requests: File,
    pub relay: Option<Relay>,
    /// An error if the claim might not survive a power cut. The command must not run then.
    pub synced: io::Result<()>,
}

impl Claimed {
    /// Creates no folder, so a keeper whose folder was removed fails here.
    pub fn take(site: &Path, folder: &Path, order: &Order) -> io::Result<Self> {
        let mut lock = files::create_new(&folder.join(LOCK)).map_err(lost_race)?;
        lock.lock()?;
        lock.write_all(&records::encode(&ClaimRecord { pid: std::process::id() })?)?;

        // All of these come first, so that whoever sees the claim can follow the keeper and end it.
        let mut exit = files::create_new(&folder.join(EXIT))?;
        exit.lock()?;
        exit.write_all(&[b' '; EXIT_ROOM_BYTES])?;
        let names = [OUTPUT].into_iter().chain(order.stderr_apart.then_some(STDERR));
        let spools = names.map(|name| Spool::new(files::create_new(&folder.join(name))?)).collect::<io::Result<_>>()?;
        let end_requests = files::create_fifo(&folder.join(END))?;
        let relay = order.dialogue.map(|dialogue| Relay::create(folder, dialogue)).transpose()?;

        // A link is exclusive, and appears with its content, so it is never mistaken for the server's empty claim.
        fs::hard_link(folder.join(LOCK), folder.join(CLAIM)).map_err(lost_race)?;
        let mut folders = folder.ancestors().take_while(|folder| folder.starts_with(site));
        let synced = lock.sync_all().and_then(|()| folders.try_for_each(files::sync_folder));
        Ok(Self { lock, exit: ExitFile(exit), spools, end_requests, relay, synced })
    }
}

fn lost_race(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::AlreadyExists => io::Error::other("the attempt's claim is already taken"),
        _ => error,
    }
}

pub struct ExitFile(File);

impl ExitFile {
    /// Closing the file frees its lock, which wakes whoever waits for the command.
    pub fn record(self, exit: &Exit) -> io::Result<()> {
        self.0.write_all_at(&records::encode(exit)?, 0)?;
        self.0.sync_all()
    }
}

//! The server's hold on a keeper that has claimed its attempt.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, SystemTime};

use crate::files::{self, END, EXIT, OUTPUT, STDERR, STDOUT, if_present};
use crate::{Exit, Folder, Spooled, records, spool, system};

/// Keeps a keeper that is itself stopped or stuck from holding a stop for ever.
const END_PATIENCE: Duration = Duration::from_secs(10);
/// Keeps a damaged exit file from being read without end.
const EXIT_LIMIT_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    Exited(Exit),
    /// There is no exit record, and there will be none.
    Lost,
}

/// Its files are open, so it keeps working if their folder is removed. Dropping it leaves the command running.
#[derive(Debug)]
pub struct Keeper {
    pub(crate) folder: Folder,
    lock: File,
    exit: Option<File>,
    output: Option<File>,
    stderr: Option<File>,
    pub(crate) stdout: Option<File>,
    /// `None` if no keeper reads it.
    end_requests: Option<File>,
}

impl Keeper {
    pub(crate) fn attach(folder: Folder, lock: File) -> io::Result<Self> {
        let exit = if_present(File::open(folder.path.join(EXIT)))?;
        let output = if_present(File::open(folder.path.join(OUTPUT)))?;
        let stderr = if_present(File::open(folder.path.join(STDERR)))?;
        let stdout = if_present(File::open(folder.path.join(STDOUT)))?;
        let end_requests = files::open_to_keeper(&folder.path.join(END))?;
        Ok(Self { folder, lock, exit, output, stderr, stdout, end_requests })
    }

    pub fn started_at(&self) -> io::Result<SystemTime> {
        self.lock.metadata()?.modified()
    }

    /// Whether the keeper lives. It outlives its command for as long as that command's children do.
    pub fn is_alive(&self) -> io::Result<bool> {
        is_locked(&self.lock)
    }

    pub fn state(&self) -> io::Result<State> {
        let Some(exit) = &self.exit else { return Ok(State::Lost) };
        if is_locked(exit)? {
            return Ok(State::Running);
        }
        let mut record = vec![0; exit.metadata()?.len().min(EXIT_LIMIT_BYTES) as usize];
        exit.read_exact_at(&mut record, 0)?;
        // Never written, or torn by a power cut.
        if !record.contains(&b'\n') {
            return Ok(State::Lost);
        }
        records::decode(&record).map(State::Exited)
    }

    /// Sleeps until the command is no longer `Running`, which can take as long as its timeout.
    pub fn wait(&self) -> io::Result<()> {
        self.exit.as_ref().map_or(Ok(()), await_unlocked)
    }

    /// At most `max_bytes` of the output so far, half from each end.
    pub fn output(&self, max_bytes: u64) -> io::Result<Spooled> {
        let file = self.output.as_ref().ok_or_else(|| io::Error::other("the output file is gone"))?;
        spool::read(file, max_bytes)
    }

    /// At most `max_bytes` of the output from `start`, or from the next byte that is kept, and where they begin.
    pub fn output_from(&self, start: u64, max_bytes: u64) -> io::Result<(u64, Vec<u8>)> {
        let file = self.output.as_ref().ok_or_else(|| io::Error::other("the output file is gone"))?;
        spool::read_from(file, start, max_bytes)
    }

    /// As [`Self::output`], of its stderr, if the order kept that apart.
    pub fn stderr(&self, max_bytes: u64) -> Option<io::Result<Spooled>> {
        self.stderr.as_ref().map(|file| spool::read(file, max_bytes))
    }

    /// Ends the command and all that it started, and returns once they and the keeper are gone.
    pub fn end(&self) -> io::Result<()> {
        self.ask_to_end();
        let gone = self.await_gone();
        system::end_survivors(&self.folder.site, &self.folder.path).and(gone)
    }

    /// Returns whether a keeper was there to ask.
    pub(crate) fn ask_to_end(&self) -> bool {
        self.end_requests.as_ref().is_some_and(|mut fifo| fifo.write_all(b"e").is_ok())
    }

    pub(crate) fn await_gone(&self) -> io::Result<()> {
        let lock = self.lock.try_clone()?;
        let (sender, receiver) = mpsc::channel();
        // A lock cannot be awaited with a time limit, but a thread can.
        thread::Builder::new().spawn(move || sender.send(await_unlocked(&lock)))?;
        receiver.recv_timeout(END_PATIENCE).unwrap_or_else(|_| {
            let message = format!("the keeper of {} does not answer; it may be stopped", self.folder.path.display());
            Err(io::Error::new(io::ErrorKind::TimedOut, message))
        })
    }
}

/// The shared lock that this leaves is in nobody's way: a keeper locks its files once, before its claim appears.
fn is_locked(file: &File) -> io::Result<bool> {
    match file.try_lock_shared() {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn await_unlocked(file: &File) -> io::Result<()> {
    loop {
        match file.lock_shared() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

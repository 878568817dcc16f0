//! The keeper's side of a dialogue: it feeds the command's stdin, and writes down all of its stdout.

use std::fs::{self, File};
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::event::{PollFd, PollFlags};

use crate::dialogue::MAX_LINE_BYTES;
use crate::files::{self, CLOSE, INPUT, NEWS, POSTED, RUNNING, STDOUT, if_present};
use crate::records::Dialogue;
use crate::spool::CHUNK_BYTES;

/// Nothing that it does waits for the command.
pub struct Relay {
    input: PathBuf,
    posted: File,
    /// `None` once either side has closed it.
    stdin: Option<PipeWriter>,
    /// Of the line that is being fed, or is awaited.
    number: u64,
    /// That line, and how many of its bytes the command has.
    line: Option<(File, u64)>,
    /// `None` once every writer has closed it, and after a fault.
    stdout: Option<PipeReader>,
    record: File,
    recorded_bytes: u64,
    max_bytes: u64,
    /// Of the line that the command is printing.
    line_bytes: u64,
    news: File,
    _running: File,
    /// Why the dialogue cannot go on without losing a line.
    pub fault: Option<String>,
}

impl Relay {
    pub fn create(folder: &Path, dialogue: Dialogue) -> io::Result<Self> {
        files::create_folder(&folder.join(INPUT))?;
        Ok(Self {
            input: folder.join(INPUT),
            posted: files::create_fifo(&folder.join(POSTED))?,
            stdin: None,
            number: 1,
            line: None,
            stdout: None,
            record: files::create_new(&folder.join(STDOUT))?,
            recorded_bytes: 0,
            max_bytes: dialogue.max_output_bytes,
            line_bytes: 0,
            news: files::create_fifo(&folder.join(NEWS))?,
            _running: files::create_fifo(&folder.join(RUNNING))?,
            fault: None,
        })
    }

    pub fn connect(&mut self, command: &mut Command) -> io::Result<()> {
        let ((its_stdin, stdin), (stdout, its_stdout)) = (io::pipe()?, io::pipe()?);
        rustix::io::ioctl_fionbio(&stdin, true)?;
        rustix::io::ioctl_fionbio(&stdout, true)?;
        command.stdin(its_stdin).stdout(its_stdout);
        (self.stdin, self.stdout) = (Some(stdin), Some(stdout));
        Ok(())
    }

    /// When any of these is ready, [`Self::step`] has something to do.
    pub fn sources(&self) -> impl Iterator<Item = PollFd<'_>> {
        let stdin = self.stdin.as_ref().filter(|_| self.line.is_some()).map(|pipe| PollFd::new(pipe, PollFlags::OUT));
        let stdout = self.stdout.as_ref().map(|pipe| PollFd::new(pipe, PollFlags::IN));
        [Some(PollFd::new(&self.posted, PollFlags::IN)), stdin, stdout].into_iter().flatten()
    }

    pub fn step(&mut self) {
        let is_posted = self.posted.read(&mut [0; 256]).is_ok();
        if (is_posted || self.line.is_some())
            && let Err(error) = self.feed()
        {
            (self.stdin, self.line) = (None, None);
            // A command may close its stdin, and go on.
            if error.kind() != ErrorKind::BrokenPipe {
                self.fault = Some(format!("its input could not be read ({error})"));
            }
        }
        if is_posted {
            self.drop_seen();
        }
        self.listen();
    }

    /// Takes what is in the pipe now, and no more, since a process that could not be ended may print for ever.
    pub fn finish(&mut self) {
        let mut waiting_bytes = self.stdout.as_ref().map_or(0, |pipe| rustix::io::ioctl_fionread(pipe).unwrap_or(0));
        while waiting_bytes > 0 && self.stdout.is_some() {
            waiting_bytes = waiting_bytes.saturating_sub(self.listen());
        }
        (self.stdin, self.stdout) = (None, None);
    }

    /// Writes until the pipe is full or no line is left.
    fn feed(&mut self) -> io::Result<()> {
        let mut chunk = vec![0; CHUNK_BYTES];
        while let Some(stdin) = &mut self.stdin {
            let Some((line, fed_bytes)) = &mut self.line else {
                // In this order, so that a line which was posted before the close is not missed.
                let closes = self.input.join(CLOSE).exists();
                self.line = if_present(File::open(self.input.join(self.number.to_string())))?.map(|line| (line, 0));
                match self.line {
                    Some(_) => continue,
                    None if closes => self.stdin = None,
                    None => {}
                }
                break;
            };
            let count = line.read_at(&mut chunk, *fed_bytes)?;
            if count == 0 {
                if_present(fs::remove_file(self.input.join(self.number.to_string())))?;
                (self.number, self.line) = (self.number + 1, None);
                continue;
            }
            match stdin.write(&chunk[..count]) {
                Ok(count) => *fed_bytes += count as u64,
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => break,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn drop_seen(&self) {
        for entry in fs::read_dir(&self.input).into_iter().flatten().flatten() {
            if entry.file_name().to_str().and_then(|name| name.parse().ok()).is_some_and(|n: u64| n < self.number) {
                // One that stays is never fed, and goes with the folder.
                let _ = fs::remove_file(entry.path());
            }
        }
    }

    /// Returns how many bytes it took from the pipe.
    fn listen(&mut self) -> u64 {
        let mut chunk = vec![0; CHUNK_BYTES];
        match self.stdout.as_mut().map(|pipe| pipe.read(&mut chunk)) {
            Some(Ok(count @ 1..)) => {
                if let Err(fault) = self.write_down(&chunk[..count]) {
                    (self.fault, self.stdout) = (Some(fault), None);
                }
                return count as u64;
            }
            Some(Err(error)) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            _ => self.stdout = None,
        }
        0
    }

    fn write_down(&mut self, chunk: &[u8]) -> Result<(), String> {
        let is_end = |byte: &u8| *byte == b'\n';
        let first_end = chunk.iter().position(is_end);
        self.line_bytes += first_end.unwrap_or(chunk.len()) as u64;
        self.recorded_bytes += chunk.len() as u64;
        if self.line_bytes > MAX_LINE_BYTES {
            return Err(format!("it printed a line of more than {} MiB", MAX_LINE_BYTES >> 20));
        }
        if self.recorded_bytes > self.max_bytes {
            return Err(format!("it printed more than {} MiB in all", self.max_bytes >> 20));
        }
        self.record.write_all(chunk).map_err(|error| format!("its output could not be written to disk ({error})"))?;
        if first_end.is_some() {
            self.line_bytes = chunk.iter().rev().take_while(|byte| !is_end(byte)).count() as u64;
            // A FIFO that is full wakes its reader already.
            let _ = self.news.write(b"n");
        }
        Ok(())
    }
}

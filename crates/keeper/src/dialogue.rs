//! The server's side of a dialogue: numbered lines to a command's stdin, and its stdout by offset.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use crate::files::{self, CLOSE, INPUT, NEWS, POSTED, RUNNING, if_present};
use crate::{Keeper, State};

/// Keeps a command that never ends its line from filling the server's memory.
pub const MAX_LINE_BYTES: u64 = 64 << 20;
/// Keeps a long backlog from being read all at once.
const BATCH_BYTES: u64 = 1 << 20;

/// What a command has printed from some offset on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Heard {
    /// Some whole lines, without their ends, and the offset after the last.
    Lines(Vec<String>, u64),
    NotYet,
    /// The command has ended, and no whole line is left.
    End,
}

/// For a command whose order has a [`crate::Dialogue`].
impl Keeper {
    /// Numbers count from 1. A line waits for those before it, and one whose number has been seen is dropped.
    pub fn send(&self, number: u64, line: &str) -> io::Result<()> {
        if line.len() as u64 > MAX_LINE_BYTES || line.contains('\n') {
            let message = format!("a message must be one line of {} MiB at most", MAX_LINE_BYTES >> 20);
            return Err(io::Error::new(ErrorKind::InvalidInput, message));
        }
        self.post(&number.to_string(), &[line.as_bytes(), b"\n"])
    }

    /// Closes the command's stdin once it has the lines that were sent.
    pub fn close_input(&self) -> io::Result<()> {
        self.post(CLOSE, &[])
    }

    fn post(&self, name: &str, parts: &[&[u8]]) -> io::Result<()> {
        let Some(mut posted) = files::open_to_keeper(&self.folder.path.join(POSTED))? else { return Ok(()) };
        let path = self.folder.path.join(INPUT).join(name);
        // The folder goes only after the command has ended.
        if_present(files::create_whole(&path, parts)).map_err(files::at(&path))?;
        match posted.write(b"p") {
            Err(error) if !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::BrokenPipe) => Err(error),
            _ => Ok(()),
        }
    }

    pub fn lines(&self, offset: u64) -> io::Result<Heard> {
        // In this order: all output is in the file before the command counts as ended.
        let nothing = if self.state()? == State::Running { Heard::NotYet } else { Heard::End };
        let Some(file) = &self.stdout else { return Ok(nothing) };
        let mut reader = BufReader::with_capacity(crate::spool::CHUNK_BYTES, Cursor { file, offset });
        let (mut lines, mut end) = (Vec::new(), offset);
        while end - offset < BATCH_BYTES {
            let mut line = Vec::new();
            let count = reader.by_ref().take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut line)? as u64;
            match line.pop() {
                Some(b'\n') => lines.push(String::from_utf8_lossy(&line).into_owned()),
                _ if count > MAX_LINE_BYTES && lines.is_empty() => {
                    return Err(io::Error::other("the file with its output is damaged"));
                }
                _ => break,
            }
            end += count;
        }
        Ok(if lines.is_empty() { nothing } else { Heard::Lines(lines, end) })
    }

    /// A FIFO that gets a byte for new lines, and closes at the command's end. Empty it before each look.
    pub fn output_bell(&self) -> io::Result<File> {
        bell(&self.folder.path.join(NEWS))
    }

    /// A FIFO that only closes, at the command's end. So it can have many listeners.
    pub fn exit_bell(&self) -> io::Result<File> {
        bell(&self.folder.path.join(RUNNING))
    }
}

fn bell(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).map_err(files::at(path))
}

/// Leaves the file's own position alone, as readers share it.
struct Cursor<'a> {
    file: &'a File,
    offset: u64,
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.offset).inspect(|count| self.offset += *count as u64)
    }
}

//! Following a file or a unit's output for a condition, so that it is given each line once.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use abide_core::{Hash, Mark};
use abide_keeper::Keeper;

/// A condition has a second for it.
const PART_BYTES: u64 = 256 << 10;
/// How much of a line is enough to know it again.
const KNOWN_BYTES: u64 = 256;

pub enum Log {
    File(File),
    /// A live unit's output.
    Spool(Box<Keeper>),
    /// An ended unit's result.
    Result(String),
    /// A file that is not there.
    Missing,
}

#[derive(Clone)]
pub struct Lines {
    pub text: String,
    pub mark: Mark,
    pub is_behind: bool,
}

impl Log {
    /// The whole lines that follow `mark`. With no mark they are all new, unless `skip_old`.
    pub fn lines_after(&self, mark: Option<&Mark>, skip_old: bool) -> io::Result<Lines> {
        let (size, skips) = (self.size()?, skip_old && mark.is_none());
        let wanted = match mark {
            Some(mark) => self.find(mark, size)?,
            None if skips => size.saturating_sub(PART_BYTES),
            None => 0,
        };
        let (start, mut bytes) = self.read(wanted, PART_BYTES)?;
        let is_behind = start + (bytes.len() as u64) < size;
        // A writer's buffer may end in the middle of the very word that is looked for.
        let whole = match bytes.iter().rposition(|byte| *byte == b'\n') {
            _ if matches!(self, Self::Result(_)) && !is_behind => bytes.len(),
            Some(last) => last + 1,
            None if is_behind => bytes.len(),
            None => 0,
        };
        bytes.truncate(if skips { 0 } else { whole });
        let offset_bytes = start + whole as u64;
        let mark = Mark { offset_bytes, last_line: self.line_before(offset_bytes)? };
        Ok(Lines { text: String::from_utf8_lossy(&bytes).into_owned(), mark, is_behind })
    }

    /// Where the reading goes on.
    fn find(&self, mark: &Mark, size: u64) -> io::Result<u64> {
        let offset = mark.offset_bytes;
        let is_at = |end: u64| self.line_before(end).map(|line| line == mark.last_line);
        if offset == 0 || offset <= size && (matches!(self, Self::Spool(_)) || is_at(offset)?) {
            return Ok(offset);
        }
        // A file was cut short or replaced, or a command was started again.
        let Self::Result(text) = self else { return Ok(0) };
        // A result differs from the output by abide's remarks, hidden secrets and a dropped middle.
        let mut ends = Vec::from_iter(text.match_indices('\n').map(|(at, _)| at as u64 + 1));
        ends.sort_by_key(|end| end.abs_diff(offset));
        let found = ends.into_iter().find(|end| is_at(*end).unwrap_or(false));
        Ok(found.unwrap_or(offset.min(size).saturating_sub(PART_BYTES)))
    }

    fn line_before(&self, end: u64) -> io::Result<Hash> {
        let (_, bytes) = self.read(end.saturating_sub(KNOWN_BYTES), end.min(KNOWN_BYTES))?;
        Ok(Hash::of(bytes.split_inclusive(|byte| *byte == b'\n').next_back().unwrap_or_default()))
    }

    fn size(&self) -> io::Result<u64> {
        Ok(match self {
            Self::File(file) => file.metadata()?.len(),
            Self::Spool(keeper) => keeper.output_from(u64::MAX, 0)?.0,
            Self::Result(text) => text.len() as u64,
            Self::Missing => 0,
        })
    }

    /// The bytes, and where they begin, which is later if a keeper has had to drop some.
    fn read(&self, start: u64, max_bytes: u64) -> io::Result<(u64, Vec<u8>)> {
        let mut bytes = Vec::new();
        match self {
            Self::File(file) => {
                let mut file = file;
                file.seek(SeekFrom::Start(start))?;
                file.take(max_bytes).read_to_end(&mut bytes)?;
            }
            Self::Spool(keeper) => return keeper.output_from(start, max_bytes),
            Self::Result(text) => {
                text.as_bytes().get(start as usize..).unwrap_or_default().take(max_bytes).read_to_end(&mut bytes)?;
            }
            Self::Missing => {}
        }
        Ok((start, bytes))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn file(text: &str) -> Log {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(text.as_bytes()).unwrap();
        Log::File(file)
    }

    /// What each look is given, when it finds the log as the next of these.
    fn follow<const N: usize>(logs: [Log; N], skip_old: bool) -> [String; N] {
        let mut mark = None;
        logs.map(|log| {
            let lines = log.lines_after(mark.as_ref(), skip_old).unwrap();
            mark = Some(lines.mark);
            lines.text
        })
    }

    #[test]
    fn a_line_is_given_once_and_only_when_it_is_whole() {
        let states = ["old\nERR", "old\nERR", "old\nERROR\n", "old\nERROR\n"];
        assert_eq!(follow(states.map(file), false), ["old\n", "", "ERROR\n", ""]);
        assert_eq!(follow(states.map(file), true), ["", "", "ERROR\n", ""]);
        assert_eq!(follow([Log::Missing, file("first\n")], true), ["", "first\n"]);
    }

    #[test]
    fn a_file_that_was_cut_or_replaced_is_read_from_its_start() {
        assert_eq!(follow(["one\n", "two\nmore\n", "x\n"].map(file), false), ["one\n", "two\nmore\n", "x\n"]);
    }

    #[test]
    fn a_line_that_is_longer_than_a_part_holds_nothing_up() {
        let text = format!("{}\nend\n", "x".repeat(PART_BYTES as usize + 5));
        assert_eq!(follow([file(&text), file(&text)], false).concat(), text);
    }

    #[test]
    fn the_place_is_found_again_in_a_result_that_differs_from_the_output() {
        let result = || Log::Result("[abide] A remark.\nkey=[redacted]\nERROR\nlast".into());
        assert_eq!(follow([file("key=k\nERROR\n"), result(), result()], false)[1..], ["last", ""]);
    }
}

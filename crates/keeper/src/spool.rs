//! A command's output on disk: a header, the head, and then a ring that holds the tail.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::SystemTime;

/// Keeps a command that prints without end from filling the disk.
pub const OUTPUT_CAP_BYTES: u64 = 16 << 20;
/// The most that is appended at once.
pub const CHUNK_BYTES: usize = 64 << 10;

const HEAD_BYTES: u64 = OUTPUT_CAP_BYTES / 2;
const TAIL_BYTES: u64 = OUTPUT_CAP_BYTES - HEAD_BYTES;
/// The spare chunk keeps a write that the header does not count yet from damaging the tail that it does.
const RING_BYTES: u64 = TAIL_BYTES + CHUNK_BYTES as u64;
/// Names the format and its version. The counts of written and of unsaved bytes follow, little-endian.
const MAGIC: [u8; 8] = *b"spool 1\n";
const HEADER_BYTES: u64 = 24;

/// What is on disk of a command's stdout and stderr, in the order written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spooled {
    /// All of it, unless `dropped_bytes` is more than 0.
    pub head: Vec<u8>,
    /// How much was dropped between `head` and `tail`.
    pub dropped_bytes: u64,
    pub tail: Vec<u8>,
    /// How much the disk did not take.
    pub unsaved_bytes: u64,
    pub last_output_at: Option<SystemTime>,
}

pub struct Spool {
    file: File,
    written_bytes: u64,
    unsaved_bytes: u64,
    error: Option<io::Error>,
}

impl Spool {
    pub fn new(file: File) -> io::Result<Self> {
        let spool = Self { file, written_bytes: 0, unsaved_bytes: 0, error: None };
        spool.write_header()?;
        Ok(spool)
    }

    /// Never fails: a chunk that the disk does not take is counted, so that the command can go on.
    pub fn append(&mut self, chunk: &[u8]) {
        let range = self.written_bytes..self.written_bytes + chunk.len() as u64;
        match pieces(range).try_for_each(|(position, piece)| self.file.write_all_at(&chunk[piece], position)) {
            Ok(()) => self.written_bytes += chunk.len() as u64,
            Err(error) => {
                self.unsaved_bytes += chunk.len() as u64;
                self.error = Some(error);
            }
        }
        if let Err(error) = self.write_header() {
            self.error = Some(error);
        }
    }

    /// Syncs the output, and returns why some of it is missing, if it is.
    pub fn finish(self) -> Option<io::Error> {
        self.file.sync_all().err().or(self.error)
    }

    fn write_header(&self) -> io::Result<()> {
        let header = [MAGIC, self.written_bytes.to_le_bytes(), self.unsaved_bytes.to_le_bytes()];
        self.file.write_all_at(header.as_flattened(), 0)
    }
}

/// Reads at most `max_bytes`, half from each end. The keeper may be writing meanwhile.
pub fn read(file: &File, max_bytes: u64) -> io::Result<Spooled> {
    let (counted_bytes, unsaved_bytes) = read_header(file)?;
    let metadata = file.metadata()?;
    let end = stored_end(counted_bytes, metadata.len());

    let max_bytes = max_bytes.min(OUTPUT_CAP_BYTES);
    let head_end = end.min(max_bytes / 2);
    let tail_start = end.saturating_sub(max_bytes / 2).max(head_end);
    let mut head = read_range(file, 0..head_end)?;
    let mut tail = read_range(file, tail_start..end)?;

    let ring_start = read_header(file)?.0.saturating_sub(TAIL_BYTES);
    let overwritten_bytes = if ring_start > HEAD_BYTES { ring_start.clamp(tail_start, end) - tail_start } else { 0 };
    tail.drain(..overwritten_bytes as usize);
    let dropped_bytes = tail_start - head_end + overwritten_bytes;
    if dropped_bytes == 0 {
        head.append(&mut tail);
    }
    let last_output_at = metadata.modified().ok().filter(|_| counted_bytes + unsaved_bytes > 0);
    Ok(Spooled { head, dropped_bytes, tail, unsaved_bytes, last_output_at })
}

/// Reads at most `max_bytes` from `start`, or from the next byte that is still kept. Returns where they begin.
pub fn read_from(file: &File, start: u64, max_bytes: u64) -> io::Result<(u64, Vec<u8>)> {
    let end = stored_end(read_header(file)?.0, file.metadata()?.len());
    let ring_start = end.saturating_sub(TAIL_BYTES).max(HEAD_BYTES);
    let (start, stop) = match start.min(end) {
        start @ ..HEAD_BYTES if ring_start > HEAD_BYTES => (start, HEAD_BYTES),
        start @ ..HEAD_BYTES => (start, end),
        start => (start.max(ring_start), end),
    };
    let stop = stop.min(start.saturating_add(max_bytes));
    let mut bytes = read_range(file, start..stop)?;
    // The keeper may have written over some of them meanwhile.
    let ring_start = stored_end(read_header(file)?.0, file.metadata()?.len()).saturating_sub(TAIL_BYTES);
    if ring_start <= start.max(HEAD_BYTES) || stop <= HEAD_BYTES {
        return Ok((start, bytes));
    }
    let kept_from = ring_start.min(stop);
    Ok((kept_from, bytes.split_off((kept_from - start) as usize)))
}

/// After a power cut the header can count bytes that never reached the disk.
fn stored_end(counted_bytes: u64, file_bytes: u64) -> u64 {
    let stored_bytes = file_bytes.saturating_sub(HEADER_BYTES);
    if stored_bytes < HEAD_BYTES + RING_BYTES { counted_bytes.min(stored_bytes) } else { counted_bytes }
}

fn read_header(file: &File) -> io::Result<(u64, u64)> {
    let mut header = [[0; 8]; 3];
    file.read_exact_at(header.as_flattened_mut(), 0)?;
    if header[0] != MAGIC {
        return Err(io::Error::other("the output file is damaged, or is from a newer abide"));
    }
    Ok((u64::from_le_bytes(header[1]), u64::from_le_bytes(header[2])))
}

fn read_range(file: &File, range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    pieces(range).try_for_each(|(position, piece)| file.read_exact_at(&mut bytes[piece], position))?;
    Ok(bytes)
}

/// Splits a range of the output where the ring wraps: each piece's position in the file, and its part of the range.
fn pieces(range: Range<u64>) -> impl Iterator<Item = (u64, Range<usize>)> {
    let mut next = range.start;
    std::iter::from_fn(move || {
        let place = next.checked_sub(HEAD_BYTES).map_or(next, |past_head| HEAD_BYTES + past_head % RING_BYTES);
        let length = (range.end - next).min(HEAD_BYTES + RING_BYTES - place);
        let start = (next - range.start) as usize;
        next += length;
        (length > 0).then_some((HEADER_BYTES + place, start..start + length as usize))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn head_and_tail_are_exact_at_every_size() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut block = vec![0; 100_003];
        random.fill(&mut block);
        let all = block.repeat(360);
        let file = tempfile::tempfile().unwrap();
        let mut spool = Spool::new(file.try_clone().unwrap()).unwrap();
        let (cap, half) = (OUTPUT_CAP_BYTES as usize, HEAD_BYTES as usize);
        let mut written = 0;
        for size in [0, 1, half, half + 1, cap, cap + 1, cap + CHUNK_BYTES + 1, all.len()] {
            while written < size {
                let end = size.min(written + random.usize(1..=CHUNK_BYTES));
                spool.append(&all[written..end]);
                written = end;
            }
            for start in [0, half - 3, half, size.saturating_sub(4), size + 1] {
                let (from, bytes) = read_from(&file, start as u64, 10).unwrap();
                let wanted = if start >= half && size > cap { start.max(size - half) } else { start }.min(size);
                let stop = if wanted < half && size > cap { half } else { size }.min(wanted + 10);
                assert_eq!((from as usize, &bytes[..]), (wanted, &all[wanted..stop]), "from {start} of {size}");
            }
            for max in [10, cap] {
                let found = read(&file, max as u64).unwrap();
                let (head, tail) = if size <= max { (size, 0) } else { (max / 2, max / 2) };
                assert!(found.head == all[..head] && found.tail == all[size - tail..size], "{max} of {size}");
                assert_eq!(found.dropped_bytes as usize, size - head - tail);
            }
        }
        assert_eq!(file.metadata().unwrap().len(), HEADER_BYTES + HEAD_BYTES + RING_BYTES);
    }

    #[test]
    fn output_cut_by_a_power_loss_is_read_as_far_as_it_goes() {
        let file = tempfile::tempfile().unwrap();
        Spool::new(file.try_clone().unwrap()).unwrap().append(b"walrus");
        file.set_len(HEADER_BYTES + 3).unwrap();
        assert_eq!(read(&file, 100).unwrap().head, b"wal");
    }
}

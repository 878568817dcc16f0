//! Replacing one piece of a file's bytes. The model sees LF everywhere; the file keeps its own line ends.

use std::collections::{HashMap, VecDeque};

use memchr::memmem::Finder;
use memchr::{memchr, memchr_iter, memrchr};

const BOM: &str = "\u{feff}";

pub fn replace(file: &[u8], old: &str, new: &str) -> Result<Vec<u8>, String> {
    let (bom, body) = file.split_at(if file.starts_with(BOM.as_bytes()) { BOM.len() } else { 0 });
    let [old, new] = [old, new].map(|text| {
        let text = if bom.is_empty() { text } else { text.trim_start_matches(BOM) };
        text.replace("\r\n", "\n")
    });
    if old.is_empty() {
        return Err("`old` is empty. To write a whole file, use write_file".into());
    }
    if old == new {
        return Err("`old` and `new` are the same, apart from any line ends".into());
    }

    let start = find_once(&without_carriage_returns(body), &old)?;
    let (start, end) = (position_in(body, start), position_in(body, start + old.len()));
    let mut edited = [bom, &body[..start]].concat();
    write_lines(&mut edited, &new, &body[start..end], nearest_line_end(body, start));
    edited.extend_from_slice(&body[end..]);
    Ok(edited)
}

fn find_once(text: &[u8], old: &str) -> Result<usize, String> {
    let finder = Finder::new(old);
    let Some(first) = finder.find(text) else {
        return Err(match old.contains(char::REPLACEMENT_CHARACTER) {
            true => "`old` was not found. Leave out the characters shown as \u{fffd}, which are not UTF-8 in the file",
            false => "`old` was not found. Read the file again, and copy the text exactly, with its white space",
        }
        .into());
    };
    // Looking from the very next byte also finds a match that overlaps the first.
    finder.find(&text[first + 1..]).map_or(Ok(first), |distance| {
        let [one, other] = [first, first + 1 + distance].map(|at| memchr_iter(b'\n', &text[..at]).count() + 1);
        Err(format!(
            "`old` occurs more than once, first on lines {one} and {other}. Include more of the text around it"
        ))
    })
}

/// The position of each CR that is part of a line end.
fn carriage_returns(bytes: &[u8]) -> impl Iterator<Item = usize> {
    memchr::memmem::find_iter(bytes, b"\r\n")
}

fn without_carriage_returns(bytes: &[u8]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(bytes.len());
    let mut from = 0;
    for at in carriage_returns(bytes) {
        plain.extend_from_slice(&bytes[from..at]);
        from = at + 1;
    }
    plain.extend_from_slice(&bytes[from..]);
    plain
}

/// Maps a position in the text without CRs back to `bytes`. It never falls between a CR and its LF.
fn position_in(bytes: &[u8], plain: usize) -> usize {
    plain + carriage_returns(bytes).enumerate().take_while(|(removed, at)| at - removed < plain).count()
}

/// The end of the line at `position`, or of the line before if it has none.
fn nearest_line_end(bytes: &[u8], position: usize) -> &[u8] {
    let line_feed = memchr(b'\n', &bytes[position..]).map(|at| position + at).or_else(|| memrchr(b'\n', bytes));
    line_feed.map_or(b"\n", |at| split_line(&bytes[..=at]).1)
}

/// A line that was there before keeps its end. Any other takes the end of the line in whose place it stands.
fn write_lines<'a>(edited: &mut Vec<u8>, new: &str, replaced: &'a [u8], mut usual_end: &'a [u8]) {
    let old_lines =
        || replaced.split_inclusive(|byte| *byte == b'\n').map(split_line).filter(|(_, end)| !end.is_empty());
    let mut ends = HashMap::<&[u8], VecDeque<&[u8]>>::new();
    for (text, end) in old_lines() {
        ends.entry(text).or_default().push_back(end);
    }
    let mut in_place = old_lines();
    for line in new.split_inclusive('\n') {
        usual_end = in_place.next().map_or(usual_end, |(_, end)| end);
        let text = line.strip_suffix('\n');
        edited.extend_from_slice(text.unwrap_or(line).as_bytes());
        if let Some(text) = text {
            edited.extend_from_slice(ends.get_mut(text.as_bytes()).and_then(VecDeque::pop_front).unwrap_or(usual_end));
        }
    }
}

fn split_line(line: &[u8]) -> (&[u8], &[u8]) {
    line.split_at(line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line).len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn everything_but_the_edit_is_kept() {
        let cases: [(&[u8], &str, &str, &[u8]); 10] = [
            (b"a\nb\n", "b", "x\ny", b"a\nx\ny\n"),
            (b"a\nb\n", "a\r\nb", "x\r\ny", b"x\ny\n"),
            (b"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc\r\n"),
            (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
            (b"a\r\nb\r\nc", "\nb", "", b"a\r\nc"),
            (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd\n", "new\na\nb\nc\nd\n", b"new\r\na\r\nb\nc\r\nd\n"),
            (b"a\nb\r\nc\n", "a\nb\nc", "a\nB\nc", b"a\nB\r\nc\n"),
            (b"\xef\xbb\xbfa\n", "\u{feff}a", "b", b"\xef\xbb\xbfb\n"),
            (b"caf\xe9 = 1\r\xff", "= 1", "= 2", b"caf\xe9 = 2\r\xff"),
            (b"a\r\r\nb", "b", "c", b"a\r\r\nc"),
        ];
        for (file, old, new, expected) in cases {
            let edited = replace(file, old, new).unwrap();
            assert_eq!(edited.escape_ascii().to_string(), expected.escape_ascii().to_string());
        }
    }

    #[test]
    fn old_must_occur_exactly_once() {
        let error = |file: &[u8], old| replace(file, old, "new").unwrap_err();
        assert!(error(b"x\r\ny\nx\n", "x\n").contains("lines 1 and 3"));
        assert!(error(b"aaa", "aa").contains("more than once"));
        assert!(error(b"abc", "x").contains("not found"));
        assert!(error(b"caf\xe9", "caf\u{fffd}").contains("not UTF-8"));
        assert!(error(b"abc", "").contains("empty"));
        assert!(error(b"new", "new").contains("the same"));
    }

    #[test]
    fn a_crlf_file_is_edited_like_its_lf_twin() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut text = |max| (0..random.usize(..max)).map(|_| ['a', 'b', '\n'][random.usize(..3)]).collect::<String>();
        let mut edits = 0;
        for _ in 0..3000 {
            let (file, old, new) = (text(12) + "\n" + &text(3), text(5), text(5));
            if let Ok(edited) = replace(file.replace('\n', "\r\n").as_bytes(), &old, &new) {
                assert_eq!(String::from_utf8(edited).unwrap(), file.replacen(&old, &new, 1).replace('\n', "\r\n"));
                edits += 1;
            }
        }
        assert!(edits > 300);
    }
}

//! The text that is being typed.

use std::ops::Range;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use unicode_segmentation::UnicodeSegmentation;

use super::wrap;

/// The server takes no longer message, and a longer paste would make every key slow.
pub const MAX_BYTES: usize = 1 << 20;
/// A chat can stay open for months.
const MAX_HISTORY: usize = 200;

#[derive(Default)]
pub struct Editor {
    text: String,
    /// A byte offset.
    cursor: usize,
    /// What Ctrl-Y brings back.
    cut: String,
    /// The length of what was put back since the last edit, so that several messages keep their order.
    returned: usize,
    width: usize,
    /// The text's rows at that width, or none since it changed.
    rows: Vec<Range<usize>>,
}

impl Editor {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn take(&mut self) -> String {
        self.replace(0..self.text.len(), "")
    }

    pub fn insert(&mut self, text: &str) {
        self.replace(self.cursor..self.cursor, text);
    }

    /// Puts the text before whatever has been typed since, and leaves the cursor in that.
    pub fn put_back(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        let (at, from_end) = (self.returned, self.text.len() - self.cursor.max(self.returned));
        let text = match at {
            0 if self.text.is_empty() => text.to_owned(),
            0 => format!("{text}\n"),
            _ => format!("\n{text}"),
        };
        let returned = at + text.len() - usize::from(at == 0 && !self.text.is_empty());
        self.replace(at..at, &text);
        (self.cursor, self.returned) = (self.text.len() - from_end, returned);
    }

    /// Turns a backslash before the cursor into a new line.
    pub fn continue_line(&mut self) -> bool {
        let continues = self.text[..self.cursor].ends_with('\\');
        if continues {
            self.replace(self.cursor - 1..self.cursor, "\n");
        }
        continues
    }

    fn replace(&mut self, range: Range<usize>, with: &str) -> String {
        let old = self.text[range.clone()].to_owned();
        (self.cursor, self.returned) = (range.start + with.len(), 0);
        self.text.replace_range(range, with);
        self.rows.clear();
        old
    }

    pub fn press(&mut self, key: KeyEvent) {
        use KeyCode::*;
        let (control, alt) = (key.modifiers.contains(KeyModifiers::CONTROL), key.modifiers.contains(KeyModifiers::ALT));
        let (cursor, (before, after)) = (self.cursor, self.text.split_at(self.cursor));
        let left = cursor - before.graphemes(true).next_back().map_or(0, str::len);
        let right = cursor + after.graphemes(true).next().map_or(0, str::len);
        let start = before.rfind('\n').map_or(0, |at| at + 1);
        let end = cursor + after.find('\n').unwrap_or(after.len());
        let (word, other) = (char::is_alphanumeric, |c: char| !c.is_alphanumeric());
        let word_left = before.trim_end_matches(other).trim_end_matches(word).len();
        let word_right = self.text.len() - after.trim_start_matches(other).trim_start_matches(word).len();
        let blank_left = before.trim_end().trim_end_matches(|c: char| !c.is_whitespace()).len();
        match (key.code, control, alt) {
            (Left, false, false) | (Char('b'), true, _) => self.cursor = left,
            (Right, false, false) | (Char('f'), true, _) => self.cursor = right,
            (Left, ..) | (Char('b'), _, true) => self.cursor = word_left,
            (Right, ..) | (Char('f'), _, true) => self.cursor = word_right,
            (Home, ..) | (Char('a'), true, _) => self.cursor = start,
            (End, ..) | (Char('e'), true, _) => self.cursor = end,
            (Backspace, _, true) => self.cut(word_left..cursor),
            (Backspace, ..) | (Char('h'), true, _) => drop(self.replace(left..cursor, "")),
            (Delete, ..) | (Char('d'), true, _) => drop(self.replace(cursor..right, "")),
            (Char('d'), _, true) => self.cut(cursor..word_right),
            (Char('w'), true, _) => self.cut(blank_left..cursor),
            (Char('u'), true, _) => self.cut(start.min(left)..cursor),
            (Char('k'), true, _) => self.cut(cursor..end.max(right)),
            (Char('y'), true, _) => self.insert(&self.cut.clone()),
            (Enter, ..) | (Char('j'), true, _) => self.insert("\n"),
            (Char(c), false, false) => self.insert(c.encode_utf8(&mut [0; 4])),
            _ => {}
        }
    }

    fn cut(&mut self, range: Range<usize>) {
        if !range.is_empty() {
            self.cut = self.replace(range, "");
        }
    }

    /// Returns how many rows it takes at this width.
    pub fn lay_out(&mut self, width: usize) -> usize {
        if self.rows.is_empty() || width != self.width {
            (self.width, self.rows) = (width, wrap::rows(&self.text, width));
        }
        self.rows.len()
    }

    pub fn row(&self, row: usize) -> String {
        wrap::shown(&self.text[self.rows[row].clone()])
    }

    /// The cursor's row and column.
    pub fn place(&mut self) -> (usize, usize) {
        self.lay_out(self.width);
        let row = self.rows.partition_point(|row| row.start <= self.cursor) - 1;
        (row, wrap::width(&self.text[self.rows[row].start..self.cursor]))
    }

    /// Moves a row up or down, if there is one.
    pub fn climb(&mut self, down: bool) -> bool {
        let (row, column) = self.place();
        let row = row.wrapping_add_signed(if down { 1 } else { -1 });
        let Some(range) = self.rows.get(row).cloned() else { return false };
        // The end of a wrapped row is the start of the next.
        let wraps = self.rows.get(row + 1).is_some_and(|next| next.start == range.end);
        let starts = self.text[range.clone()].grapheme_indices(true).map(|(at, _)| range.start + at);
        let stops = starts.chain((!wraps).then_some(range.end));
        let stop = stops.take_while(|stop| wrap::width(&self.text[range.start..*stop]) <= column).last();
        self.cursor = stop.unwrap_or(range.start);
        true
    }
}

/// What was sent or cleared, oldest first.
#[derive(Default)]
pub struct History {
    entries: Vec<String>,
    /// How far back the input is, and what it held before that.
    back: usize,
    draft: String,
}

impl History {
    pub fn add(&mut self, text: &str) {
        self.back = 0;
        for text in [std::mem::take(&mut self.draft), text.to_owned()] {
            if !text.is_empty() && self.entries.last() != Some(&text) {
                self.entries.push(text);
            }
        }
        self.entries.drain(..self.entries.len().saturating_sub(MAX_HISTORY));
    }

    pub fn recall(&mut self, editor: &mut Editor, older: bool) {
        let back = self.back.wrapping_add_signed(if older { 1 } else { -1 });
        if back > self.entries.len() {
            return;
        }
        let typed = editor.take();
        match self.back {
            0 => self.draft = typed,
            back => *self.entries.iter_mut().nth_back(back - 1).unwrap_or(&mut self.draft) = typed,
        }
        self.back = back;
        match back {
            0 => editor.insert(&std::mem::take(&mut self.draft)),
            back => editor.insert(&self.entries[self.entries.len() - back]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holding(text: &str) -> Editor {
        let mut editor = Editor::default();
        editor.insert(text);
        editor
    }

    /// The text after these Ctrl keys, with a bar at the cursor.
    fn after(text: &str, keys: &str) -> String {
        let mut editor = holding(text);
        keys.chars().for_each(|c| editor.press(KeyEvent::new(KeyCode::Char(c), KeyModifiers::CONTROL)));
        editor.insert("|");
        editor.take()
    }

    #[test]
    fn the_usual_keys_edit_whole_characters() {
        assert_eq!(after("a👩‍🔬e\u{301}", "hh"), "a|");
        assert_eq!(after("one\ntwo 三", "afk"), "one\nt|");
        assert_eq!(after("one two/three ", "way"), "two/three |one ");
        assert_eq!(after("one\ntwo", "uu"), "one|");
        assert_eq!(after("", "hdwukbf"), "|");
    }

    #[test]
    fn the_cursor_keeps_its_column_between_rows_of_wide_characters() {
        let mut editor = holding("日本語です\nabcd");
        assert_eq!(editor.lay_out(8), 3);
        assert!(editor.climb(false) && editor.place() == (1, 2));
        assert!(editor.climb(false) && editor.place() == (0, 2));
        assert!(!editor.climb(false));
    }

    #[test]
    fn what_comes_back_keeps_its_order_and_leaves_the_cursor_alone() {
        for (typed, then) in [("", "one\ntwo|"), ("draft", "one\ntwo\ndraft|")] {
            let mut editor = holding(typed);
            editor.put_back("one");
            editor.put_back("two");
            editor.insert("|");
            assert_eq!(editor.text(), then);
        }
    }

    #[test]
    fn looking_through_the_history_keeps_the_draft() {
        let (mut history, mut editor) = (History::default(), holding("draft"));
        history.add("first");
        history.add("second");
        let seen = [true, true, true, false, false, false].map(|older| {
            history.recall(&mut editor, older);
            editor.text().to_owned()
        });
        assert_eq!(seen, ["second", "first", "first", "second", "draft", "draft"]);
    }
}

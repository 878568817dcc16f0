//! Fitting text to the terminal. All that is drawn goes through here, and has its control codes spelt out.

use std::borrow::Cow;
use std::ops::Range;

use abide_core::text::can_mislead;
use ratatui::buffer::CellWidth;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;

/// What takes no cell would be left out, and a command must not be able to hide a part of itself.
fn visible(grapheme: &str) -> Cow<'_, str> {
    match grapheme {
        "\t" => "    ".into(),
        _ if grapheme.contains(|c: char| c.is_control() || can_mislead(c)) || grapheme.cell_width() == 0 => {
            grapheme.escape_default().to_string().into()
        }
        _ => grapheme.into(),
    }
}

fn cells(grapheme: &str) -> usize {
    match visible(grapheme) {
        Cow::Borrowed(text) => text.cell_width().into(),
        Cow::Owned(spelt) => spelt.len(),
    }
}

/// One row's text as it is drawn.
pub fn shown(text: &str) -> String {
    text.graphemes(true).map(visible).collect()
}

pub fn width(text: &str) -> usize {
    text.graphemes(true).map(cells).sum()
}

/// The bytes of each row. A row ends after a space if it can, and only line ends are in no row.
pub fn rows(text: &str, width: usize) -> Vec<Range<usize>> {
    let (mut rows, mut start, mut used) = (Vec::new(), 0, 0);
    let mut last_space: Option<(usize, usize)> = None;
    for (at, grapheme) in text.grapheme_indices(true) {
        if grapheme.ends_with('\n') {
            rows.push(start..at);
            (start, used, last_space) = (at + grapheme.len(), 0, None);
            continue;
        }
        let cells = cells(grapheme);
        // One space may hang over the edge, so that the next row does not begin with it.
        while used + cells > width + usize::from(grapheme == " ") && at > start {
            let (end, end_used) = last_space.take().unwrap_or((at, used));
            rows.push(start..end);
            (start, used) = (end, used - end_used);
        }
        used += cells;
        if grapheme == " " && !text[start..at].trim_start().is_empty() {
            last_space = Some((at + 1, used));
        }
    }
    rows.push(start..text.len());
    rows
}

/// Styled text that is not yet fitted to a width.
#[derive(Clone, Default)]
pub struct Paragraph {
    /// What stands before its first row, and before the others.
    pub leads: [Vec<Span<'static>>; 2],
    pub spans: Vec<Span<'static>>,
}

impl Paragraph {
    pub fn new(spans: impl IntoIterator<Item = Span<'static>>) -> Self {
        Self { leads: Default::default(), spans: spans.into_iter().collect() }
    }

    /// Hangs it from the lead.
    pub fn under(mut self, lead: impl Into<Span<'static>>) -> Self {
        let lead = lead.into();
        self.leads[1].insert(0, " ".repeat(lead.width()).into());
        self.leads[0].insert(0, lead);
        self
    }

    /// Puts the bar before each of its rows.
    pub fn beside(mut self, bar: Span<'static>) -> Self {
        self.leads.iter_mut().for_each(|lead| lead.insert(0, bar.clone()));
        self
    }

    pub fn fit(&self, width: usize) -> Vec<Line<'static>> {
        let lead: usize = self.leads[0].iter().map(Span::width).sum();
        // In a narrow terminal the text matters more than its indent.
        let (leads, room) = if lead * 2 > width { (&Default::default(), width) } else { (&self.leads, width - lead) };
        let text: String = self.spans.iter().map(|span| span.content.as_ref()).collect();
        let ends = self.spans.iter().scan(0, |end, span| {
            *end += span.content.len();
            Some((*end, span.style))
        });
        let mut ends = ends.peekable();
        let fit_row = |(number, mut row): (usize, Range<usize>)| {
            let mut spans = leads[number.min(1)].clone();
            while !row.is_empty() {
                while ends.next_if(|(end, _)| *end <= row.start).is_some() {}
                let (end, style) =
                    ends.peek().map_or((row.end, Style::new()), |(end, style)| (row.end.min(*end), *style));
                spans.push(Span::styled(shown(&text[row.start..end]), style));
                row.start = end;
            }
            Line::from(spans)
        };
        rows(&text, room).into_iter().enumerate().map(fit_row).collect()
    }
}

pub fn fit(paragraphs: &[Paragraph], width: usize) -> Vec<Line<'static>> {
    paragraphs.iter().flat_map(|paragraph| paragraph.fit(width)).collect()
}

/// As much of the text as fits in one row, with an ellipsis if that is not all.
pub fn cut(text: &str, width: usize) -> String {
    let (mut row, mut used, mut before_ellipsis) = (String::new(), 0, 0);
    for grapheme in text.graphemes(true) {
        used += cells(grapheme);
        if used > width {
            row.truncate(before_ellipsis);
            return if width == 0 { row } else { row + "…" };
        }
        row += &visible(grapheme);
        if used < width {
            before_ellipsis = row.len();
        }
    }
    row
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fitted(text: &str, width: usize) -> Vec<String> {
        Paragraph::new([text.to_owned().into()]).fit(width).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn rows_end_at_spaces_and_never_inside_a_character() {
        assert_eq!(fitted("one two three\n\n日本語です", 7), ["one two ", "three", "", "日本語", "です"]);
        assert_eq!(cut("日本語", 5), "日本…");
        assert_eq!(cut("日本語", 6), "日本語");
    }

    #[test]
    fn what_cannot_be_seen_is_spelt_out() {
        assert_eq!(fitted("a\x1b[2J\r\u{9b}\u{202e}\u{200b}b\r\nc", 80), [r"a\u{1b}[2J\r\u{9b}\u{202e}\u{200b}b", "c"]);
    }

    #[test]
    fn any_text_keeps_all_of_itself_within_the_width() {
        let (mut random, pieces) = (fastrand::Rng::with_seed(7), ["a", "word", " ", "語", "\n", "\t", "\x1b", "👩‍🔬"]);
        for _ in 0..300 {
            let text: String = (0..random.usize(..40)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let room = random.usize(6..30);
            let rows = fitted(&text, room);
            assert_eq!(rows.concat(), shown(&text.replace('\n', "")));
            assert!(rows.iter().all(|row| width(row.trim_end()) <= room), "{rows:?}");
        }
    }
}

//! An agent's Markdown as styled paragraphs.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use ratatui::style::{Style, Stylize};
use ratatui::text::Span;

use super::wrap::{self, Paragraph};

/// Deeper lists and quotes are not indented further, since each level costs something in every paragraph.
const MAX_DEPTH: usize = 8;

enum Level {
    Quote,
    /// With its next number.
    List(Option<u64>),
    /// Its bullet becomes blanks once it has been shown.
    Item(String),
}

#[derive(Default)]
struct Writer {
    done: Vec<Paragraph>,
    spans: Vec<Span<'static>>,
    styles: Vec<Style>,
    levels: Vec<Level>,
    /// The address of each open link, and where its text begins.
    links: Vec<(String, usize)>,
    table: Vec<Vec<Vec<Span<'static>>>>,
    owes_gap: bool,
}

pub fn paragraphs(text: &str) -> Vec<Paragraph> {
    let mut writer = Writer::default();
    for event in Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH) {
        match event {
            Event::Start(tag) => writer.start(tag),
            Event::End(tag) => writer.end(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => writer.write(&text, Style::new()),
            Event::Code(text) => writer.write(&text, Style::new().cyan()),
            Event::SoftBreak | Event::HardBreak => writer.write("\n", Style::new()),
            Event::Rule => {
                writer.write("────────", Style::new().dim());
                writer.end_block();
            }
            // These need options that are off.
            Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) | Event::TaskListMarker(_) => {}
        }
    }
    writer.done
}

impl Writer {
    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    fn write(&mut self, text: &str, style: Style) {
        self.spans.push(Span::styled(text.to_owned(), self.style().patch(style)));
    }

    fn start(&mut self, tag: Tag) {
        if matches!(tag, Tag::List(_) | Tag::BlockQuote(_) | Tag::CodeBlock(_) | Tag::Heading { .. } | Tag::Table(_)) {
            self.flush();
        }
        self.styles.push(match &tag {
            Tag::Heading { .. } | Tag::Strong | Tag::TableHead => self.style().bold(),
            Tag::Emphasis => self.style().italic(),
            Tag::Strikethrough => self.style().crossed_out(),
            Tag::CodeBlock(_) => self.style().cyan(),
            Tag::Link { .. } => self.style().underlined(),
            _ => self.style(),
        });
        match tag {
            Tag::BlockQuote(_) => self.levels.push(Level::Quote),
            Tag::List(first) => self.levels.push(Level::List(first)),
            Tag::Item => {
                let bullet = match self.levels.last_mut() {
                    Some(Level::List(Some(next))) => format!("{}. ", std::mem::replace(next, *next + 1)),
                    _ => "• ".into(),
                };
                self.levels.push(Level::Item(bullet));
            }
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push((dest_url.to_string(), self.spans.len()))
            }
            Tag::TableHead | Tag::TableRow => self.table.push(Vec::new()),
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::CodeBlock | TagEnd::HtmlBlock => self.end_block(),
            TagEnd::Item | TagEnd::List(_) | TagEnd::BlockQuote(_) => {
                // An answer such as `42.` is a list with one empty item.
                if matches!(self.levels.last(), Some(Level::Item(bullet)) if !bullet.trim().is_empty()) {
                    self.write("", Style::new());
                }
                self.flush();
                self.levels.pop();
                self.owes_gap |= self.levels.is_empty();
            }
            TagEnd::Link | TagEnd::Image => {
                let (address, start) = self.links.pop().unwrap_or_default();
                if self.spans.get(start).is_none_or(|text| text.content != address) {
                    self.write(&format!(" ({address})"), Style::new().dim());
                }
            }
            TagEnd::TableCell => {
                let cell = std::mem::take(&mut self.spans);
                self.table.last_mut().into_iter().for_each(|row| row.push(cell.clone()));
            }
            TagEnd::Table => self.end_table(),
            _ => {}
        }
    }

    fn end_table(&mut self) {
        /// One long cell must not push the other columns of every row out of sight.
        const MAX_PADDED: usize = 30;
        let table = std::mem::take(&mut self.table);
        let width = |cell: &Vec<Span>| cell.iter().map(|span| wrap::width(&span.content)).sum::<usize>();
        let widest = |column| table.iter().filter_map(|row| row.get(column)).map(width).max().unwrap_or(0);
        let widths = Vec::from_iter((0..table.first().map_or(0, Vec::len)).map(widest));
        for row in &table {
            for (column, (cell, widest)) in row.iter().zip(&widths).enumerate() {
                self.spans.extend(cell.iter().cloned());
                if column + 1 < widths.len() {
                    let padding = " ".repeat(MAX_PADDED.min(*widest).saturating_sub(width(cell)));
                    self.spans.push(format!("{padding} │ ").dim());
                }
            }
            self.flush();
        }
        self.owes_gap = true;
    }

    fn end_block(&mut self) {
        self.flush();
        self.owes_gap = true;
    }

    fn flush(&mut self) {
        let Some(last) = self.spans.last_mut() else { return };
        last.content = last.content.trim_end_matches('\n').to_owned().into();
        if std::mem::take(&mut self.owes_gap) && !self.done.is_empty() {
            self.done.push(Paragraph::default());
        }
        let mut paragraph = Paragraph::new(self.spans.drain(..));
        for level in self.levels.iter_mut().take(MAX_DEPTH * 2).rev() {
            paragraph = match level {
                Level::Quote => paragraph.beside("│ ".dim()),
                Level::List(_) => paragraph,
                Level::Item(bullet) => paragraph.under(std::mem::replace(bullet, " ".repeat(wrap::width(bullet)))),
            };
        }
        self.done.push(paragraph);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drawn(text: &str) -> String {
        let lines = wrap::fit(&paragraphs(text), 20);
        Vec::from_iter(lines.iter().map(|line| line.to_string().trim_end().to_owned())).join("\n")
    }

    #[test]
    fn blocks_keep_their_shape() {
        let text =
            "# Hi\n1. one that is long enough\n   - *two*\n2. [x](u)\n\n> q\n\n```\n a\n```\n|a|b|\n|-|-|\n|ccc|d|";
        let shape = "Hi\n\n1. one that is long\n   enough\n   • two\n2. x (u)\n\n│ q\n\n a\n\na   │ b\nccc │ d";
        assert_eq!(drawn(text), shape);
        assert_eq!(drawn("42."), "42.");
    }

    #[test]
    fn an_entity_is_no_way_to_write_a_control_code() {
        assert_eq!(drawn("&#27;[2J <b>"), r"\u{1b}[2J <b>");
    }
}

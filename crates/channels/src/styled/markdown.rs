//! Markdown, reduced to the few looks that every chat service has.

use pulldown_cmark::{CowStr, Event, Options, Parser, Tag, TagEnd};

use super::{Font, Look, Styled};

/// Keeps deeply nested lists from growing into mostly spaces.
const MAX_INDENTS: usize = 6;

pub fn read(markdown: &str) -> Styled {
    let options = Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS;
    let markdown = markdown.replace("\r\n", "\n");
    let mut reader = Reader::default();
    Parser::new_ext(&markdown, options).for_each(|event| reader.take(event));
    reader.out
}

#[derive(Default)]
struct Reader<'a> {
    out: Styled,
    /// For each open tag, the look inside it.
    looks: Vec<Look>,
    /// For each open list, its next number.
    lists: Vec<Option<u64>>,
    /// For each open link, where it leads and where its label starts.
    links: Vec<(CowStr<'a>, usize)>,
    quotes: usize,
    /// Nothing follows an item's bullet yet.
    at_bullet: bool,
    at_first_cell: bool,
}

impl<'a> Reader<'a> {
    fn take(&mut self, event: Event<'a>) {
        match event {
            Event::Start(tag) => self.open(tag),
            Event::End(tag) => self.close(tag),
            Event::Code(code) => self.write(&code, Font::Code.into()),
            Event::Text(text)
            | Event::Html(text)
            | Event::InlineHtml(text)
            | Event::InlineMath(text)
            | Event::DisplayMath(text)
            | Event::FootnoteReference(text) => self.write(&text, self.look()),
            Event::SoftBreak | Event::HardBreak => self.out.end_lines(1),
            Event::TaskListMarker(done) => {
                self.write(if done { "☑ " } else { "☐ " }, Look::default());
                self.at_bullet = true;
            }
            Event::Rule => {
                self.start_block();
                self.write("———", Look::default());
            }
        }
    }

    fn look(&self) -> Look {
        self.looks.last().copied().unwrap_or_default()
    }

    fn write(&mut self, text: &str, look: Look) {
        if look.font != Font::Block {
            self.start_line(self.lists.len());
        }
        self.out.push(text, look);
        self.at_bullet = false;
    }

    fn start_line(&mut self, indents: usize) {
        if self.out.text.is_empty() || self.out.text.ends_with('\n') {
            let quote = if self.quotes > 0 { "> " } else { "" };
            self.out.push(&format!("{quote}{}", "   ".repeat(indents.min(MAX_INDENTS))), Look::default());
        }
    }

    fn start_block(&mut self) {
        if !self.at_bullet {
            self.out.end_lines(if self.lists.is_empty() { 2 } else { 1 });
        }
    }

    fn open(&mut self, tag: Tag<'a>) {
        let mut look = self.look();
        match tag {
            Tag::Paragraph | Tag::HtmlBlock | Tag::Table(_) => self.start_block(),
            Tag::Heading { .. } => {
                self.start_block();
                look.bold = true;
            }
            Tag::CodeBlock(_) => {
                self.at_bullet = false;
                self.start_block();
                look = Font::Block.into();
            }
            Tag::BlockQuote(_) => self.quotes += 1,
            Tag::List(first) => {
                self.start_block();
                self.lists.push(first);
            }
            Tag::Item => self.start_item(),
            Tag::TableHead => (look.bold, self.at_first_cell) = (true, true),
            Tag::TableRow => {
                self.out.end_lines(1);
                self.at_first_cell = true;
            }
            Tag::TableCell if self.at_first_cell => self.at_first_cell = false,
            Tag::TableCell => self.write(" | ", Look::default()),
            Tag::Strong => look.bold = true,
            Tag::Emphasis => look.italic = true,
            Tag::Strikethrough => look.struck = true,
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.start_line(self.lists.len());
                self.links.push((dest_url, self.out.text.len()));
            }
            _ => {}
        }
        self.looks.push(look);
    }

    fn start_item(&mut self) {
        self.out.end_lines(1);
        self.start_line(self.lists.len().saturating_sub(1));
        let bullet = match self.lists.last_mut() {
            Some(Some(number)) => format!("{}. ", std::mem::replace(number, *number + 1)),
            _ => "• ".to_owned(),
        };
        self.out.push(&bullet, Look::default());
        self.at_bullet = true;
    }

    fn close(&mut self, tag: TagEnd) {
        self.looks.pop();
        match tag {
            TagEnd::BlockQuote(_) => self.quotes -= 1,
            TagEnd::List(_) => drop(self.lists.pop()),
            TagEnd::Item => self.at_bullet = false,
            TagEnd::CodeBlock => {
                // The last line's end is not part of the code.
                if let Some(look) = self.out.looks.last_mut().filter(|_| self.out.text.ends_with('\n')) {
                    *look = Look::default();
                }
            }
            TagEnd::Link | TagEnd::Image => {
                let Some((address, start)) = self.links.pop() else { return };
                let label = &self.out.text[start..];
                if label.is_empty() {
                    self.write(&address, Look::default());
                } else if label != &*address && !address.is_empty() {
                    self.write(&format!(" ({address})"), Look::default());
                }
            }
            _ => {}
        }
    }
}

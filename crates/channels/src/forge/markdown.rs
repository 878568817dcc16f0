//! Writes untrusted Markdown anew. Nothing of its source is copied, so it does not matter how GitHub or GitLab would
//! have read that: text is escaped, HTML is shown, an image is a link, and a reference is code, where neither looks.

use std::collections::HashSet;
use std::mem::take;

use pulldown_cmark::{Alignment, CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd};

use super::comments::Comments;
use super::references::{is_reference, quiet_address};
use crate::Outgoing;
use crate::split::pieces;

/// Others are left out, since some make a block a diagram that loads images, a query or a suggested change.
const LANGUAGES: &str = "bash c console cpp csharp css diff dockerfile go html ini java javascript js json jsx kotlin \
                         makefile markdown php py python ruby rust scala sh shell sql swift toml ts tsx typescript xml \
                         yaml yml";
/// Too few to hold every run of backticks up to 80, past which GitHub sees no code span.
const MAX_WORD_BYTES: usize = 2000;
/// A longer line is broken, so that it fits in a comment.
const MAX_LINE_BYTES: usize = 20_000;
/// A list's numbers have at most nine digits.
const MAX_ITEM_NUMBER: u64 = 999_999_999;

pub fn comments(message: &Outgoing, max_bytes: usize) -> Vec<String> {
    let unix = |text: &str| text.replace("\r\n", "\n").replace('\r', "\n");
    let mut writer = Writer::new(max_bytes);
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    Parser::new_ext(&unix(&message.text), options).for_each(|event| writer.event(event));
    writer.end_block();
    if let Some(verbatim) = &message.verbatim {
        writer.comments.code("", &unix(verbatim));
    }
    if let Some(address) = message.link.as_deref().and_then(quiet_address) {
        writer.comments.line(&format!("[Open the job](<{address}>)"));
    }
    writer.comments.finish()
}

struct Writer {
    comments: Comments,
    /// Not escaped yet. The parser gives text in pieces, and a word has to be judged whole.
    text: String,
    line: String,
    /// What begins the line, if it is a heading or a table's row.
    lead: String,
    /// The language of the code block that `text` is.
    code: Option<&'static str>,
    /// The next number of each open list.
    lists: Vec<Option<u64>>,
    /// What follows the text of each open link.
    links: Vec<LinkEnd>,
    columns: Option<Vec<Alignment>>,
}

enum LinkEnd {
    Live(String),
    Shown(String),
    Nothing,
}

impl Writer {
    fn new(max_bytes: usize) -> Self {
        Self {
            comments: Comments::new(max_bytes),
            text: String::new(),
            line: String::new(),
            lead: String::new(),
            code: None,
            lists: Vec::new(),
            links: Vec::new(),
            columns: None,
        }
    }

    fn event(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.text += &text,
            Event::Code(code) => {
                self.flush();
                self.span(&code);
            }
            Event::SoftBreak => self.end_line(),
            Event::HardBreak => {
                self.mark("  ");
                self.end_line();
            }
            Event::Rule => {
                self.end_block();
                self.comments.line("***");
                self.comments.gap();
            }
            Event::TaskListMarker(is_done) => self.mark(if is_done { "[x] " } else { "[ ] " }),
            Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) => {}
        }
    }

    fn start(&mut self, tag: Tag) {
        match tag {
            Tag::Emphasis => self.mark("*"),
            Tag::Strong => self.mark("**"),
            Tag::Strikethrough => self.mark("~~"),
            Tag::Link { link_type: LinkType::Autolink | LinkType::Email, .. } => self.links.push(LinkEnd::Nothing),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => self.start_link(&dest_url),
            Tag::List(first) => {
                self.end_line();
                if first.is_some() || self.lists.is_empty() {
                    self.comments.gap();
                }
                self.lists.push(first);
            }
            Tag::Item => {
                let number = self.lists.last_mut().and_then(Option::as_mut).map(|n| std::mem::replace(n, *n + 1));
                self.comments.enter(number.map_or("- ".into(), |n| format!("{}. ", n.min(MAX_ITEM_NUMBER))));
            }
            Tag::TableHead | Tag::TableRow => self.lead = "| ".into(),
            Tag::TableCell => {}
            block => {
                self.end_block();
                match block {
                    Tag::Heading { level, .. } => self.lead = "#".repeat(level as usize) + " ",
                    Tag::BlockQuote(_) => self.comments.enter("> ".into()),
                    Tag::Table(columns) => self.columns = Some(columns),
                    Tag::HtmlBlock => self.code = Some("html"),
                    Tag::CodeBlock(CodeBlockKind::Indented) => self.code = Some(""),
                    Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
                        let named = info.split([' ', ',']).next().unwrap_or_default();
                        self.code = LANGUAGES.split(' ').find(|known| known.eq_ignore_ascii_case(named)).or(Some(""));
                    }
                    _ => {}
                }
            }
        }
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Emphasis => self.mark("*"),
            TagEnd::Strong => self.mark("**"),
            TagEnd::Strikethrough => self.mark("~~"),
            TagEnd::Link | TagEnd::Image => self.end_link(),
            TagEnd::Item => {
                self.end_line();
                self.comments.leave();
            }
            TagEnd::List(_) => {
                self.lists.pop();
            }
            TagEnd::BlockQuote(_) => {
                self.end_block();
                self.comments.leave();
            }
            TagEnd::TableCell => self.mark(" | "),
            TagEnd::TableRow => self.end_line(),
            TagEnd::TableHead => {
                self.end_line();
                let rule = self.columns.iter().flatten().map(|column| match column {
                    Alignment::None | Alignment::Left => "-|",
                    Alignment::Center => ":-:|",
                    Alignment::Right => "-:|",
                });
                self.comments.line(&format!("|{}", rule.take(MAX_LINE_BYTES / 4).collect::<String>()));
            }
            _ => {
                self.end_block();
                self.columns = None;
            }
        }
    }

    fn in_link(&self) -> bool {
        self.links.first().is_some_and(|link| matches!(link, LinkEnd::Live(_)))
    }

    fn start_link(&mut self, address: &str) {
        let end = match quiet_address(address) {
            _ if !self.links.is_empty() || address.is_empty() => LinkEnd::Nothing,
            None => LinkEnd::Shown(address.into()),
            Some(address) => {
                self.flush();
                // It would make the link an image.
                if self.line.ends_with('!') {
                    self.line.insert(self.line.len() - 1, '\\');
                }
                self.put("[");
                LinkEnd::Live(address)
            }
        };
        self.links.push(end);
    }

    fn end_link(&mut self) {
        if self.links.len() == 1 && self.in_link() {
            self.flush();
        }
        match self.links.pop() {
            Some(LinkEnd::Live(address)) => {
                let label = if self.line.ends_with('[') { "link" } else { "" };
                self.put(&format!("{label}](<{address}>)"));
            }
            Some(LinkEnd::Shown(address)) => {
                self.mark(" (");
                self.span(&address);
                self.put(")");
            }
            Some(LinkEnd::Nothing) | None => {}
        }
    }

    fn mark(&mut self, markup: &str) {
        self.flush();
        self.put(markup);
    }

    fn put(&mut self, markup: &str) {
        if self.line.len() > MAX_LINE_BYTES {
            self.write_line();
        }
        self.line += markup;
    }

    fn flush(&mut self) {
        for (number, word) in take(&mut self.text).split(|c: char| c.is_ascii_whitespace()).enumerate() {
            if number > 0 {
                self.put(" ");
            }
            for (number, chunk) in pieces(word, MAX_WORD_BYTES, char::len_utf8).into_iter().enumerate() {
                if number > 0 {
                    self.write_line();
                }
                self.word(chunk);
            }
        }
    }

    fn word(&mut self, word: &str) {
        // Both services find bare addresses by rules of their own, which can swallow the start of a code span.
        let is_address = word.contains("://") || word.to_ascii_lowercase().contains("www.");
        if !is_address && !is_reference(word) {
            return self.put(&escape(word));
        }
        let rest = word.trim_start_matches(['(', '"', '\'']);
        let core = rest.trim_end_matches(|c| ".,;:!?\"'".contains(c) || c == ')' && !rest.contains('('));
        self.put(&word[..word.len() - rest.len()]);
        match quiet_address(core).filter(|_| is_address && !self.in_link()) {
            Some(address) => self.put(&format!("<{address}>")),
            None => self.span(core),
        }
        self.put(&rest[core.len()..]);
    }

    fn span(&mut self, code: &str) {
        for chunk in pieces(code, MAX_WORD_BYTES, char::len_utf8) {
            let mut code = chunk.replace(['\n', '\r'], " ");
            if self.columns.is_some() {
                // Parsers differ on whether `\\|` ends a cell.
                code = code.replace("\\|", "\\ |").replace('|', "\\|");
            }
            let runs: HashSet<_> = code.split(|c| c != '`').map(str::len).collect();
            let ticks = "`".repeat((1..).find(|length| !runs.contains(length)).unwrap_or(1));
            let pad = if code.starts_with('`') || code.ends_with('`') { " " } else { "" };
            let gap = if self.line.ends_with('`') { " " } else { "" };
            self.put(&format!("{gap}{ticks}{pad}{code}{pad}{ticks}"));
        }
    }

    fn end_line(&mut self) {
        self.flush();
        self.write_line();
    }

    fn end_block(&mut self) {
        match self.code.take() {
            Some(language) => self.comments.code(language, &take(&mut self.text)),
            None => self.end_line(),
        }
        self.comments.gap();
    }

    /// Escapes what would begin a block, or a GitLab quick action.
    fn write_line(&mut self) {
        let (lead, line) = (take(&mut self.lead), take(&mut self.line));
        let line = line.trim_start();
        let (number, rest) = line.split_at(line.bytes().take_while(u8::is_ascii_digit).count());
        let begins_block = match rest.as_bytes() {
            _ if !lead.is_empty() => false,
            [b'.' | b')'] | [b'.' | b')', b' ', ..] => !number.is_empty(),
            [b'-' | b'+' | b'=' | b':' | b'/' | b'|', ..] | [b'~', b'~', b'~', ..] | [b'*'] | [b'*', b' ', ..] => {
                number.is_empty()
            }
            _ => false,
        };
        if !line.is_empty() {
            self.comments.line(&format!("{lead}{number}{}{rest}", if begins_block { "\\" } else { "" }));
        }
    }
}

fn escape(word: &str) -> String {
    let mut escaped = String::new();
    for (at, c) in word.char_indices() {
        let is_inside =
            || word[..at].ends_with(char::is_alphanumeric) && word[at + 1..].starts_with(char::is_alphanumeric);
        if "\\`*[]<>&~|$#".contains(c) || c == '_' && !is_inside() {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

//! A message as plain characters, each with a look. It is cut before any service's markup is added, so no cut can
//! break that markup.

mod markdown;

use std::ops::Range;

use abide_core::text::{can_mislead, spell_out};

use crate::{Outgoing, split};

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Look {
    pub bold: bool,
    pub italic: bool,
    pub struck: bool,
    pub font: Font,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Font {
    #[default]
    Prose,
    /// A web address. Links have no other form, so none can hide where it leads.
    Address,
    Code,
    Block,
}

impl From<Font> for Look {
    fn from(font: Font) -> Self {
        Self { font, ..Self::default() }
    }
}

#[derive(Default)]
pub struct Styled {
    pub text: String,
    /// One for each byte.
    pub looks: Vec<Look>,
}

/// The message in order, as `render` makes each piece of at most `limit` UTF-16 units. There is at least one.
///
/// `render` returns nothing for a piece that breaks another of the service's limits, and is then given a shorter one.
pub fn parts<T>(message: &Outgoing, limit: usize, render: impl Fn(Styled) -> Option<T>) -> Vec<T> {
    let whole = Styled::of(message);
    let (mut parts, mut start, mut room) = (Vec::new(), 0, limit);
    while start < whole.text.len() {
        let end = start + split::first(&whole.text[start..], room, char::len_utf16).len();
        let piece = whole.piece(start..end);
        if !is_blank(&piece.text) {
            let Some(part) = render(piece) else {
                assert!(room > 0, "one character fits any service");
                room = room * 3 / 4;
                continue;
            };
            parts.push(part);
        }
        (start, room) = (end, limit);
    }
    parts
}

/// Services refuse a message in which nothing can be seen.
fn is_blank(text: &str) -> bool {
    text.chars().all(|c| {
        c.is_whitespace()
            || matches!(c, '\u{300}'..='\u{36f}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{2800}')
            || matches!(c, '\u{feff}' | '\u{fffc}' | '\u{e0000}'..='\u{e007f}')
    })
}

impl Styled {
    fn of(message: &Outgoing) -> Self {
        let mut styled = markdown::read(&message.text);
        for (text, font) in [(&message.verbatim, Font::Block), (&message.link, Font::Prose)] {
            if let Some(text) = text {
                styled.end_lines(2);
                styled.push(text, font.into());
            }
        }
        if is_blank(&styled.text) {
            styled = Self::default();
            styled.push("(empty)", Look::default());
        }
        styled
    }

    /// A character that a service would drop, or that would disguise its neighbours, is spelled out.
    fn push(&mut self, text: &str, look: Look) {
        self.text += &spell_out(text, |c| can_mislead(c) || matches!(c, '\u{2028}' | '\u{2029}'));
        self.looks.resize(self.text.len(), look);
    }

    /// Makes the text end with `count` line ends that are outside any block, unless it is empty.
    fn end_lines(&mut self, count: usize) {
        let from_end = self.text.bytes().zip(&self.looks).rev().take(count);
        let present = from_end.take_while(|(byte, look)| *byte == b'\n' && look.font != Font::Block).count();
        if !self.text.is_empty() {
            self.push(&"\n".repeat(count - present), Look::default());
        }
    }

    fn piece(&self, Range { mut start, mut end }: Range<usize>) -> Self {
        let is_gap = |at: usize| self.text.as_bytes()[at] == b'\n' && self.looks[at].font != Font::Block;
        start += (start..end).take_while(|&at| is_gap(at)).count();
        end -= (start..end).rev().take_while(|&at| is_gap(at)).count();
        let mut piece = Self { text: self.text[start..end].to_owned(), looks: self.looks[start..end].to_vec() };
        piece.mark_addresses();
        piece
    }

    fn mark_addresses(&mut self) {
        let mut end = 0;
        for (start, _) in self.text.match_indices("http") {
            let (before, rest) = self.text.split_at(start);
            let begins_word = before.chars().next_back().is_none_or(|c| c.is_whitespace() || c == '(');
            if start < end || !begins_word || !(rest.starts_with("https://") || rest.starts_with("http://")) {
                continue;
            }
            let in_address = |&(byte, look): &(u8, &Look)| {
                look.font == Font::Prose && (byte.is_ascii_alphanumeric() || b"-._~:/?#@!$&()*+,;=%".contains(&byte))
            };
            end = start + rest.bytes().zip(&self.looks[start..]).take_while(in_address).count();
            let address = without_punctuation(&self.text[start..end]);
            if reqwest::Url::parse(address).is_ok() {
                self.looks[start..start + address.len()].fill(Font::Address.into());
            }
        }
    }

    /// Each stretch that has one look. None is empty.
    pub fn runs(&self) -> impl Iterator<Item = (&str, Look)> {
        let mut rest = self.text.as_str();
        self.looks.chunk_by(|a, b| a == b).map(move |looks| {
            let run;
            (run, rest) = rest.split_at(looks.len());
            (run, looks[0])
        })
    }
}

/// Leaves out what ends the sentence or closes a bracket around the address.
fn without_punctuation(mut address: &str) -> &str {
    let mut unopened = address.matches(')').count().saturating_sub(address.matches('(').count());
    loop {
        address = address.trim_end_matches(['.', ',', ':', ';', '!', '?']);
        match address.strip_suffix(')') {
            Some(shorter) if unopened > 0 => (address, unopened) = (shorter, unopened - 1),
            _ => return address,
        }
    }
}

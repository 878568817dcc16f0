//! Messages for Telegram: plain text with entities, so there is no markup to escape.

use serde_json::{Value, json};

use crate::Outgoing;
use crate::styled::{self, Font, Styled};

const MAX_TEXT_UTF16: usize = 4096;
/// Telegram ignores further entities, and would then find mentions in what they covered.
const MAX_ENTITIES: usize = 100;

pub fn parts(message: &Outgoing) -> Vec<Value> {
    let mut parts = styled::parts(message, MAX_TEXT_UTF16, render);
    if let Some(last) = parts.last_mut().filter(|_| !message.buttons.is_empty()) {
        let row: Vec<_> = message
            .buttons
            .iter()
            .map(|button| json!({"text": button.label, "callback_data": button.command}))
            .collect();
        last["reply_markup"] = json!({"inline_keyboard": [row]});
    }
    parts
}

fn render(mut piece: Styled) -> Option<Value> {
    defuse(&mut piece);
    let (mut entities, mut offset, mut addresses) = (Vec::new(), 0, 0);
    for (text, look) in piece.runs() {
        let length = text.encode_utf16().count();
        let kinds = [
            (look.bold, "bold"),
            (look.italic, "italic"),
            (look.struck, "strikethrough"),
            (look.font == Font::Code, "code"),
            (look.font == Font::Block, "pre"),
        ];
        let kinds = kinds.iter().filter(|(applies, _)| *applies);
        entities.extend(kinds.map(|(_, kind)| json!({"type": kind, "offset": offset, "length": length})));
        addresses += usize::from(look.font == Font::Address);
        offset += length;
        if entities.len() + addresses > MAX_ENTITIES {
            return None;
        }
    }
    Some(json!({"text": piece.text, "entities": entities, "link_preview_options": {"is_disabled": true}}))
}

/// Telegram finds `@name`, `/command` and `tg://` in any text but code and web addresses. So they become code, which
/// leaves the characters as they are.
fn defuse(piece: &mut Styled) {
    let fonts: Vec<Font> = piece
        .runs()
        .flat_map(|(text, look)| {
            let is_mere_text = look.font == Font::Address && !has_plain_domain(text);
            std::iter::repeat_n(if is_mere_text { Font::Prose } else { look.font }, text.len())
        })
        .collect();
    let mut done = 0;
    for (at, sign) in piece.text.match_indices(['@', '/', ':']) {
        if at < done || fonts[at] != Font::Prose {
            continue;
        }
        let (before, after) = (&piece.text.as_bytes()[..at], &piece.text[at + 1..]);
        let previous = before.last().filter(|_| fonts[at - 1] == Font::Prose);
        let start = match (sign, previous, before) {
            (":", _, [.., b't' | b'T', b'g' | b'G']) if after.starts_with("//") && fonts[at - 2] == Font::Prose => {
                at - 2
            }
            (":", ..) | ("/", Some(b'/' | b'<'), _) => continue,
            (_, Some(previous), _) if previous.is_ascii_alphanumeric() => continue,
            _ if after.starts_with(is_in_name) => at,
            _ => continue,
        };
        let length = after.find(|c| !is_in_name(c) && !"@/.-?=".contains(c)).unwrap_or(after.len());
        done = at + 1 + after[..length].trim_end_matches(['.', '?']).len();
        for look in piece.looks[start..done].iter_mut().filter(|look| look.font != Font::Block) {
            *look = Font::Code.into();
        }
    }
}

/// Telegram deletes these three marks before it looks for names.
fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '\u{30a}' | '\u{333}' | '\u{33f}')
}

/// Whether Telegram is sure to take all of it for an address.
fn has_plain_domain(address: &str) -> bool {
    let host = address.split('/').nth(2).unwrap_or_default();
    let is_label = |label: &str| {
        (1..64).contains(&label.len())
            && !label.ends_with('-')
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let is_top = |top: &str| top.len() > 1 && top.bytes().all(|byte| byte.is_ascii_alphabetic());
    host.split('.').all(is_label) && host.rsplit_once('.').is_some_and(|(_, top)| is_top(top))
}

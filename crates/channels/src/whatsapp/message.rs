//! Messages for WhatsApp, whose markup has no escapes.

use serde_json::{Value, json};

use crate::styled::{self, Font, Look, Styled};
use crate::{Button, Outgoing};

const MAX_TEXT_UTF16: usize = 4096;
const MAX_TEXT_WITH_BUTTONS_UTF16: usize = 1024;
const MAX_BUTTONS: usize = 3;
/// It cannot be seen, and keeps backticks from forming a fence.
const WORD_JOINER: char = '\u{2060}';

pub fn parts(message: &Outgoing) -> Vec<Value> {
    let mut texts = styled::parts(message, MAX_TEXT_UTF16, render);
    let has_room = |text: &mut String| text.encode_utf16().count() <= MAX_TEXT_WITH_BUTTONS_UTF16;
    let mut above_buttons = texts.pop_if(|last| !message.buttons.is_empty() && has_room(last));
    let texts = texts.iter().map(|text| json!({"type": "text", "text": {"body": text, "preview_url": false}}));
    let choices = message
        .buttons
        .chunks(MAX_BUTTONS)
        .map(|buttons| choice(above_buttons.take().as_deref().unwrap_or("Choose:"), buttons));
    texts.chain(choices).collect()
}

fn choice(text: &str, buttons: &[Button]) -> Value {
    let reply = |button: &Button| json!({"type": "reply", "reply": {"id": button.command, "title": button.label}});
    let action = json!({"buttons": buttons.iter().map(reply).collect::<Vec<_>>()});
    json!({"type": "interactive", "interactive": {"type": "button", "body": {"text": text}, "action": action}})
}

fn render(piece: Styled) -> Option<String> {
    let mut out = String::new();
    for (text, look) in piece.runs() {
        let safe = without_fences(text);
        match look.font {
            Font::Code if !text.contains('`') && text.trim() == text => out.extend(["`", text, "`"]),
            Font::Code | Font::Block => out.extend(["```", &safe, "```"]),
            Font::Prose | Font::Address => safe.split_inclusive('\n').for_each(|line| mark(&mut out, line, look)),
        }
    }
    (out.encode_utf16().count() <= MAX_TEXT_UTF16).then_some(out)
}

/// A mark counts only next to a word, and within a line.
fn mark(out: &mut String, line: &str, look: Look) {
    let words = line.trim();
    let (before, rest) = line.split_at(line.len() - line.trim_start().len());
    let marks = [(look.bold, "*"), (look.italic, "_"), (look.struck, "~")];
    let marks = marks.iter().filter(|(applies, _)| *applies && !words.is_empty()).map(|(_, mark)| *mark);
    out.extend([before].into_iter().chain(marks.clone()).chain([words]).chain(marks.rev()));
    out.push_str(&rest[words.len()..]);
}

/// A fence inside the text would end a block early, and WhatsApp would then hide the `*`, `_` and `~` after it.
fn without_fences(text: &str) -> String {
    let mut safe = String::new();
    for character in text.chars() {
        if character == '`' && (safe.is_empty() || safe.ends_with('`')) {
            safe.push(WORD_JOINER);
        }
        safe.push(character);
    }
    if safe.ends_with('`') {
        safe.push(WORD_JOINER);
    }
    safe
}

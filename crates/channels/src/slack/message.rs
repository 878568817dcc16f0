//! Messages for Slack, as rich text. There a mention is an element of its own, so no characters can make one.

use serde_json::{Value, json};

use crate::Outgoing;
use crate::styled::{self, Font, Look, Styled};

/// Slack asks for at most this much in `text`, escapes included.
const MAX_TEXT_UTF16: usize = 4000;
/// Slack refuses blocks of about 13,000 characters with `msg_blocks_too_long`, and does not say how it counts.
const MAX_BLOCK_BYTES: usize = 12_000;

pub fn parts(message: &Outgoing) -> Vec<Value> {
    let mut parts = styled::parts(message, MAX_TEXT_UTF16, render);
    if let Some(blocks) = parts.last_mut().and_then(|last| last["blocks"].as_array_mut())
        && !message.buttons.is_empty()
    {
        let buttons = message.buttons.iter().map(|button| {
            let label = json!({"type": "plain_text", "text": button.label});
            json!({"type": "button", "text": label, "action_id": button.command, "value": button.command})
        });
        blocks.push(json!({"type": "actions", "elements": buttons.collect::<Vec<_>>()}));
    }
    parts
}

fn render(piece: Styled) -> Option<Value> {
    // Notifications and screen readers use this in place of the blocks.
    let text = piece.text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    if text.encode_utf16().count() > MAX_TEXT_UTF16 {
        return None;
    }
    let runs: Vec<_> = piece.runs().collect();
    let is_block = |(_, look): &(&str, Look)| look.font == Font::Block;
    let sections = runs.chunk_by(|a, b| is_block(a) == is_block(b)).filter_map(|runs| {
        if is_block(&runs[0]) {
            return Some(json!({"type": "rich_text_preformatted", "elements": [{"type": "text", "text": runs[0].0}]}));
        }
        // A section has lines of its own already.
        let elements = runs.iter().enumerate().filter_map(|(index, &(text, look))| {
            let text = if index == 0 { text.trim_start_matches('\n') } else { text };
            let text = if index + 1 == runs.len() { text.trim_end_matches('\n') } else { text };
            (!text.is_empty()).then(|| element(text, look))
        });
        let elements: Vec<_> = elements.collect();
        (!elements.is_empty()).then(|| json!({"type": "rich_text_section", "elements": elements}))
    });
    let block = json!({"type": "rich_text", "elements": sections.collect::<Vec<_>>()});
    (block.to_string().len() <= MAX_BLOCK_BYTES).then(|| {
        json!({
            "text": text, "blocks": [block],
            "mrkdwn": false, "parse": "none", "unfurl_links": false, "unfurl_media": false,
        })
    })
}

fn element(text: &str, look: Look) -> Value {
    if look.font == Font::Address {
        return json!({"type": "link", "url": text});
    }
    let mut element = json!({"type": "text", "text": text});
    let styles =
        [(look.bold, "bold"), (look.italic, "italic"), (look.struck, "strike"), (look.font == Font::Code, "code")];
    for (_, style) in styles.iter().filter(|(applies, _)| *applies) {
        element["style"][style] = true.into();
    }
    element
}

//! Finds where a person's Markdown mentions abide.

use std::ops::Range;

use pulldown_cmark::{Event, Parser, Tag, TagEnd};

/// The text without its mentions of `name`. None if it has none outside quotes and code.
pub fn without_mentions(text: &str, name: &str) -> Option<String> {
    let (mut rest, mut from) = (String::new(), 0);
    for range in own_words(text) {
        for at in text[range.clone()].match_indices('@').map(|(at, _)| range.start + at) {
            if let Some(after) = after_mention(text, at, name) {
                let before = &text[from..at];
                let (before, after) =
                    before.strip_suffix("**").zip(after.strip_prefix("**")).unwrap_or((before, after));
                rest += before;
                from = text.len() - after.trim_start_matches([',', ':']).trim_start_matches(' ').len();
            }
        }
    }
    (from > 0).then(|| (rest + &text[from..]).trim().replace("\r\n", "\n"))
}

fn after_mention<'a>(text: &'a str, at: usize, name: &str) -> Option<&'a str> {
    let (named, after) = text[at + 1..].split_at_checked(name.len())?;
    let is_joined = |c: char| c.is_ascii_alphanumeric() || "_-/\\".contains(c);
    // A GitLab name may have a dot inside.
    let is_whole = !text[..at].ends_with(is_joined) && !after.trim_start_matches('.').starts_with(is_joined);
    (is_whole && named.eq_ignore_ascii_case(name)).then_some(after)
}

fn own_words(text: &str) -> Vec<Range<usize>> {
    let (mut ranges, mut depth, mut html_depth, mut is_fenced) = (Vec::new(), 0_usize, 0_usize, false);
    for (event, range) in Parser::new(text).into_offset_iter() {
        match event {
            Event::Start(Tag::BlockQuote(_) | Tag::CodeBlock(_)) => {
                // GitLab also quotes between two lines of `>>>`.
                is_fenced ^= depth == 0 && text[range].lines().next().is_some_and(|line| line.trim() == ">>>");
                depth += 1;
            }
            Event::End(TagEnd::BlockQuote(_) | TagEnd::CodeBlock) => depth -= 1,
            Event::Html(html) | Event::InlineHtml(html) => {
                let html = html.to_ascii_lowercase();
                let count = |start: &str| -> usize {
                    ["blockquote", "code", "pre"].iter().map(|tag| html.matches(&format!("{start}{tag}")).count()).sum()
                };
                html_depth = (html_depth + count("<")).saturating_sub(count("</"));
            }
            Event::Text(_) if depth == 0 && html_depth == 0 && !is_fenced => ranges.push(range),
            _ => {}
        }
    }
    ranges
}

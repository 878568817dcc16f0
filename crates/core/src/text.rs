//! Shortening text, and saying durations in words.

use std::time::Duration;

/// The text with its white space folded, cut to `max_chars` with an ellipsis.
pub fn one_line(text: &str, max_chars: usize) -> String {
    let mut chars = text.split_whitespace().flat_map(|word| std::iter::once(' ').chain(word.chars())).skip(1);
    let mut line = String::with_capacity(text.len().min(max_chars));
    line.extend(chars.by_ref().take(max_chars));
    if chars.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

/// Like [`one_line`], but it never keeps part of a word in ASCII, which may be a secret that is hidden only whole.
pub fn whole_words(text: &str, max_chars: usize) -> String {
    let line = one_line(text, max_chars);
    match line.strip_suffix('…').filter(|_| line != one_line(text, max_chars + 1)) {
        Some(start) => format!("{}…", start.trim_end_matches(|c: char| c.is_ascii_graphic()).trim_end()),
        None => line,
    }
}

/// The first `max_chars` characters.
pub fn head(text: &str, max_chars: usize) -> &str {
    text.char_indices().nth(max_chars).map_or(text, |(end, _)| &text[..end])
}

/// The last `max_chars` characters.
pub fn tail(text: &str, max_chars: usize) -> &str {
    let start = text.char_indices().rev().take(max_chars).last().map_or(text.len(), |(start, _)| start);
    &text[start..]
}

/// The text with each control code spelt out, as `\u{1b}`.
pub fn spelt_out(text: &str) -> String {
    spell_out(&text.replace("\r\n", "\n"), can_mislead)
}

/// The direction overrides can make a command read as another.
pub fn can_mislead(c: char) -> bool {
    c.is_control() && c != '\n' && c != '\t' || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn spell_out(text: &str, which: impl Fn(char) -> bool) -> String {
    let mut spelt = String::new();
    for c in text.chars() {
        if which(c) { spelt.extend(c.escape_default()) } else { spelt.push(c) }
    }
    spelt
}

/// A duration in its two largest units: `0.4s`, `12s`, `3m 5s`, `2h`.
pub fn duration(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let pair = |large: u64, large_unit: &str, small: u64, small_unit: &str| match small {
        0 => format!("{large}{large_unit}"),
        _ => format!("{large}{large_unit} {small}{small_unit}"),
    };
    match seconds {
        0..10 if duration.subsec_millis() > 0 => format!("{:.1}s", duration.as_secs_f64()),
        0..60 => format!("{seconds}s"),
        60..3600 => pair(seconds / 60, "m", seconds % 60, "s"),
        3600..86_400 => pair(seconds / 3600, "h", seconds / 60 % 60, "m"),
        _ => pair(seconds / 86_400, "d", seconds / 3600 % 24, "h"),
    }
}

/// `1 step`, `2 steps`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_fall_between_characters() {
        assert_eq!(head("äöü", 2), "äö");
        assert_eq!(tail("äöü", 2), "öü");
        assert_eq!(tail("äöü", 0), "");
        assert_eq!(one_line(" ä\n\tö  ü ", 5), "ä ö ü");
        assert_eq!(one_line("ä ö üx", 5), "ä ö …");
    }

    #[test]
    fn durations_keep_two_units() {
        let said = [400, 12_500, 185_000, 7_200_000, 90_000_000].map(|ms| duration(Duration::from_millis(ms)));
        assert_eq!(said, ["0.4s", "12s", "3m 5s", "2h", "1d 1h"]);
    }
}

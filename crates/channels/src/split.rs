//! Cutting a text into pieces that fit a service's limit.

use unicode_segmentation::UnicodeSegmentation;

/// Pieces that are each at most `limit` wide, and together are exactly `text`. An empty text has none.
///
/// `width` is what a character counts for at the service, such as [`char::len_utf16`], or its length once escaped.
pub fn pieces(mut text: &str, limit: usize, width: impl Fn(char) -> usize) -> Vec<&str> {
    let mut pieces = Vec::new();
    while !text.is_empty() {
        let piece = first(text, limit, &width);
        pieces.push(piece);
        text = &text[piece.len()..];
    }
    pieces
}

/// As much of the start of `text` as fits, and at least one character.
///
/// It ends after a paragraph, a line or a word if there is one in its second half, or else between graphemes. Going
/// back no further than that keeps pieces large, and the time for a whole text linear.
pub fn first(text: &str, limit: usize, width: impl Fn(char) -> usize) -> &str {
    let mut used = 0;
    let over = text.char_indices().find(|&(at, character)| {
        used += width(character);
        used > limit && at > 0
    });
    let Some((end, next)) = over else { return text };
    let half = text.ceil_char_boundary(end / 2);
    let after = |gap: &&str| Some(half + text[half..end].rfind(gap)? + gap.len());
    let between_graphemes = || {
        let (start, _) = text[..end + next.len_utf8()].grapheme_indices(true).next_back()?;
        (start >= half.max(1)).then_some(start)
    };
    &text[..["\n\n", "\n", " "].iter().find_map(after).or_else(between_graphemes).unwrap_or(end)]
}

//! Finding the line of a file that a flaw stands on.

use std::path::Path;

use abide_core::{Flaw, text};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::settings::located;

/// Each costs a pass over the file, and nobody reads further.
const MAX_SHOWN: usize = 50;

/// The flaws in words, each with the file and its line.
pub fn locate(path: &Path, text: &str, flaws: &[Flaw]) -> Vec<String> {
    if flaws.is_empty() {
        return Vec::new();
    }
    let table = DeTable::parse_recoverable(text).0;
    let root = Spanned::new(table.span(), DeValue::Table(table.into_inner()));
    let words = |flaw: &Flaw| {
        let step = flaw.step.and_then(|at| root.get_ref().get("steps")?.get_ref().get(at));
        let id = step.and_then(|step| step.get_ref().get("id")?.get_ref().as_str());
        let whose = id.map(|id| format!("step `{}`: ", text::one_line(id, 80))).unwrap_or_default();
        let at = offset_of(flaw, step.unwrap_or(&root), text);
        located(path, text, Some(at..at), &format!("{whose}{}", flaw.problem)).0
    };
    flaws.iter().take(MAX_SHOWN).map(words).collect()
}

/// For a key that is not there, that of the table which lacks it.
fn offset_of(flaw: &Flaw, table: &Spanned<DeValue>, text: &str) -> usize {
    let value = flaw.key.splitn(2, '.').fold(table, |outer, key| outer.get_ref().get(key).unwrap_or(outer));
    let is_named = |item: &&Spanned<DeValue>| {
        item.get_ref().as_str().is_some_and(|name| flaw.problem.contains(&format!("`{name}`")))
    };
    match value.get_ref() {
        DeValue::String(_) => value.span().start + start_of_line(&text.as_bytes()[value.span()], flaw.line),
        DeValue::Array(items) => items.iter().find(is_named).unwrap_or(value).span().start,
        _ => value.span().start,
    }
}

/// Where a line of a string's value starts in the string as it is written, with its quotes and escapes.
fn start_of_line(written: &[u8], line: usize) -> usize {
    let has_escapes = written.starts_with(b"\"");
    let mut rest = written.strip_prefix(b"\"\"\"\n").or(written.strip_prefix(b"'''\n")).unwrap_or(written);
    let mut reached = 1;
    loop {
        rest = match rest {
            [b'\\', space, after @ ..] if has_escapes && space.is_ascii_whitespace() => after.trim_ascii_start(),
            _ if reached >= line => break,
            [b'\\', escaped, after @ ..] if has_escapes => {
                reached += usize::from(*escaped == b'n');
                after
            }
            [byte, after @ ..] => {
                reached += usize::from(*byte == b'\n');
                after
            }
            [] => break,
        };
    }
    written.len() - rest.len()
}

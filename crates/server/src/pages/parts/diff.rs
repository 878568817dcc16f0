//! Changes to files, line by line.

use std::time::Duration;

use maud::{Markup, html};
use similar::TextDiff;

/// Past this a comparison gives a coarser answer, and so cannot hold a page up.
const COMPARE_TIME: Duration = Duration::from_millis(50);

pub fn between(old: &str, new: &str) -> Markup {
    let diff = TextDiff::configure().timeout(COMPARE_TIME).diff_lines(old, new);
    let line =
        |change: similar::Change<&str>| line(&format!("{}{}", change.tag(), change.value().trim_end_matches('\n')));
    html! { pre.diff { @for change in diff.iter_all_changes() { (line(change)) } } }
}

/// Lines of a unified diff.
pub fn patch<'a>(lines: impl IntoIterator<Item = &'a str>) -> Markup {
    html! { pre.diff { @for text in lines { (line(text)) } } }
}

fn line(text: &str) -> Markup {
    let text = abide_core::text::spelt_out(text.trim_end_matches('\r'));
    html! {
        @match text.chars().next() {
            Some('+') => ins { (text) },
            Some('-') => del { (text) },
            Some('@') => span.hunk { (text) },
            _ => span { (text) " " },
        }
    }
}

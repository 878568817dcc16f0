//! The pieces that pages are made of. maud escapes every text, and only `markdown` lets any markup through.

pub mod card;
pub mod charts;
pub mod diff;
pub mod display;
pub mod graph;
pub mod markdown;
pub mod orders;
pub mod steps;
pub mod story;

use abide_core::{JobState, Status, Usage, text};
use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};

/// Long enough to be noticed by someone who has just restarted the server.
const RESUMING_TIME: SignedDuration = SignedDuration::from_secs(10);

/// The browser shows it in the person's own zone.
pub fn time(at: Timestamp) -> Markup {
    html! { time datetime=(format!("{at:.3}")) { (at.strftime("%b %-d, %H:%M UTC")) } }
}

/// The browser counts up from it.
pub fn clock(since: Timestamp) -> Markup {
    html! { time data-ticks datetime=(format!("{since:.3}")) {} }
}

/// In whole seconds.
pub fn took(began: Timestamp, ended: Timestamp) -> String {
    text::duration(std::time::Duration::from_secs(ended.duration_since(began).as_secs().max(0) as u64))
}

/// A reason or an error, which begins in lower case.
pub fn sentence(text: &str) -> String {
    let mut chars = text.trim().chars();
    // The product's own name stays as it is.
    let first = chars.next().map(|first| if text.starts_with("abide") { first } else { first.to_ascii_uppercase() });
    first.into_iter().chain(chars).collect()
}

/// The class that colours it.
pub fn tone(status: Status) -> &'static str {
    match status {
        Status::Running | Status::Pausing | Status::Stopping => "moving",
        Status::NeedsApproval | Status::NeedsReview => "needs",
        Status::Done => "good",
        Status::Failed | Status::TimedOut => "bad",
        Status::Queued | Status::Waiting | Status::Paused | Status::Idle | Status::Stopped => "still",
    }
}

pub fn status_name(status: Status) -> String {
    sentence(&status.to_string().replace('_', " "))
}

pub fn status(state: &JobState) -> Markup {
    let is_recent = |at: Timestamp| Timestamp::now().duration_since(at) < RESUMING_TIME;
    let resuming = state.status == Status::Running && state.recovered_at.is_some_and(is_recent);
    html! { span class={ "status " (tone(state.status)) } { @if resuming { "Resuming" } @else { (status_name(state.status)) } } }
}

/// `950`, `12.4k`, `3.1M`.
pub fn tokens(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        1000..999_950 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

/// With no sign, since prices are in whatever currency the settings are.
pub fn amount(amount: f64) -> String {
    if amount == 0.0 || amount.abs() >= 0.1 { format!("{amount:.2}") } else { format!("{amount:.4}") }
}

/// Its cost, or its tokens if no price is known.
pub fn spent(usage: Usage) -> String {
    usage.cost.map_or_else(|| format!("{} tokens", tokens(usage.tokens())), |cost| format!("cost {}", amount(cost)))
}

/// A heading with a count, above its cards. It is left out if there are none.
pub fn section(id: &str, title: &str, cards: Vec<Markup>) -> Markup {
    html! {
        @if !cards.is_empty() {
            section.stack id=(id) aria-labelledby={ (id) "-title" } {
                h2 id={ (id) "-title" } { (title) " " span.count { (cards.len()) } }
                .cards { @for card in cards { (card) } }
            }
        }
    }
}

/// An address's query, without the values that are empty.
pub fn query(pairs: &[(&str, &str)]) -> String {
    let set = pairs.iter().filter(|(_, value)| !value.is_empty());
    form_urlencoded::Serializer::new(String::new()).extend_pairs(set).finish()
}

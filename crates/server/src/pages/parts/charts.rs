//! A job's timeline, and its spending over time. Each has a fixed resolution, so a long job's is no larger than a short one's.

use std::collections::HashSet;

use abide_core::story::{Body, Item, Mark, Step, StepState, Story};
use abide_core::{JobState, Usage, text};
use jiff::Timestamp;
use maud::{Markup, html};

use super::{amount, time, tokens};

const COLUMNS: f64 = 120.0;

pub fn class(mark: Mark) -> String {
    format!("mark-{}", mark.name().to_lowercase().replace(' ', "-"))
}

/// Around the origin. Each has its own shape, so that colour is never the only difference.
fn shape(mark: Mark) -> Markup {
    let path = match mark {
        Mark::Person => "M-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0",
        Mark::Agent | Mark::SetAside => "M0-5.5 5.5 0 0 5.5-5.5 0z",
        Mark::Pause => "M-4-5h3v10h-3zM1-5h3v10h-3z",
        Mark::Restart => "M2-6-4.5 1h4L-2 6l6.5-7h-4z",
        Mark::End => "M-4-4h8v8h-8z",
    };
    html! { path class={ "mark " (class(mark)) } d=(path) {} }
}

fn lane(mark: Mark) -> u32 {
    match mark {
        Mark::Person => 9,
        Mark::Pause | Mark::Restart | Mark::End => 27,
        Mark::Agent | Mark::SetAside => 45,
    }
}

/// Where a time falls between two others, from 0 to 1.
fn share(at: Timestamp, (from, to): (Timestamp, Timestamp)) -> f64 {
    (at.duration_since(from).as_secs_f64() / to.duration_since(from).as_secs_f64().max(0.001)).clamp(0.0, 1.0)
}

/// The columns in which each step ran, from the first to the one after the last. Steps that overlap are joined.
fn stretches(story: &Story, span: (Timestamp, Timestamp)) -> Vec<(f64, f64)> {
    let column = |at| (share(at, span) * COLUMNS).floor().min(COLUMNS - 1.0);
    let ran = story.items.iter().filter_map(|item| match &item.body {
        Body::Step(Step { started_at: Some(from), state: StepState::Finished { at, .. }, .. }) => Some((*from, *at)),
        Body::Step(Step { started_at: Some(from), state: StepState::Running, .. }) => Some((*from, span.1)),
        Body::Step(_) | Body::Person { .. } | Body::Agent { .. } | Body::Line { .. } => None,
    });
    let mut ran = Vec::from_iter(ran.map(|(from, to)| (column(from), column(to.max(from)) + 1.0)));
    ran.sort_by(|a, b| a.0.total_cmp(&b.0));
    ran.dedup_by(|next, joined| {
        let overlaps = next.0 < joined.1;
        if overlaps {
            joined.1 = joined.1.max(next.1);
        }
        overlaps
    });
    ran
}

fn percent(columns: f64) -> String {
    format!("{:.2}%", columns * 100.0 / COLUMNS)
}

fn ended_at(item: &Item) -> Timestamp {
    if let Body::Step(Step { state: StepState::Finished { at, .. }, .. }) = item.body { at } else { item.at }
}

/// While a command runs, it reaches up to now.
pub fn timeline(story: &Story, state: &JobState) -> Markup {
    let marks: Vec<(Timestamp, Mark)> = story.items.iter().filter_map(|item| Some((item.at, item.mark()?))).collect();
    let end = story.items.iter().map(ended_at).chain((!state.commands.is_empty()).then(Timestamp::now)).max();
    let span = story.items.first().map(|first| first.at).zip(end);
    let counts = Mark::ALL.map(|mark| (mark, marks.iter().filter(|(_, other)| *other == mark).count()));
    let in_words: Vec<String> = counts.iter().map(|(mark, count)| format!("{}: {count}", mark.name())).collect();
    let (steps, mut drawn) = (span.map(|span| stretches(story, span)).unwrap_or_default(), HashSet::new());
    html! {
        figure #timeline {
            svg.timeline role="img" aria-label={ "Timeline. " (in_words.join(", ")) } {
                line x1="0" x2="100%" y1="27" y2="27" {}
                @for (from, to) in &steps { rect.mark.mark-step x=(percent(*from)) y="24" width=(percent(to - from - 0.2)) height="6" rx="1.5" {} }
                @if let Some(span) = span {
                    @for (at, mark) in marks {
                        @let column = (share(at, span) * COLUMNS).round();
                        @if drawn.insert((mark, column as u32)) {
                            svg x=(percent(column)) y=(lane(mark)) {
                                title { (mark.name()) ", after " (text::duration(at.duration_since(span.0).unsigned_abs())) }
                                (shape(mark))
                            }
                        }
                    }
                }
            }
            figcaption.row.meta.legend {
                @for (mark, _) in counts.iter().filter(|(mark, count)| *count > 0 || *mark == Mark::Person) {
                    span { svg viewBox="-6 -6 12 12" aria-hidden="true" { (shape(*mark)) } (mark.name()) }
                }
                @if !steps.is_empty() {
                    span { svg viewBox="-6 -6 12 12" aria-hidden="true" { path.mark.mark-step d="M-6-3H6v6H-6z" {} } "Steps" }
                }
                @if let Some((from, to)) = span { span.push { (time(from)) " – " (time(to)) } }
            }
        }
    }
}

pub fn spending(story: &Story) -> Markup {
    let total = story.spending.last().map(|(_, total)| *total).unwrap_or_default();
    html! {
        #spending.stack {
            @if total.tokens() > 0 { (chart(story, "Tokens", tokens(total.tokens()), |usage| usage.tokens() as f64)) }
            @if let Some(cost) = total.cost.filter(|cost| *cost > 0.0) {
                (chart(story, "Cost", amount(cost), |usage| usage.cost.unwrap_or_default()))
            }
        }
    }
}

fn chart(story: &Story, name: &str, total: String, value: impl Fn(&Usage) -> f64) -> Markup {
    let (Some(first), Some((to, last))) = (story.items.first(), story.spending.last()) else {
        return Markup::default();
    };
    let mut points = vec![(0.0, 40.0)];
    for (at, usage) in &story.spending {
        let point = ((share(*at, (first.at, *to)) * COLUMNS).round(), 40.0 - 39.0 * value(usage) / value(last));
        points.pop_if(|last| last.0 == point.0 && last.1 < 40.0);
        points.push(point);
    }
    let points: String = points.iter().map(|(x, y)| format!("{x},{y:.1} ")).collect();
    html! {
        figure {
            figcaption.row.meta { (name) " over time" strong.push { (total) } }
            svg.chart viewBox={ "0 0 " (COLUMNS) " 40" } preserveAspectRatio="none" aria-hidden="true" {
                polygon points={ (points) (COLUMNS) ",40" } {}
                polyline points=(points) {}
            }
        }
    }
}

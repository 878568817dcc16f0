//! A run's steps in words.

use abide_core::{RunView, StepStatus, StepView, text};
use maud::{Markup, html};
use serde_json::Value;

use super::{clock, sentence, story, time, took};

/// How a step's status is shown.
pub struct Look {
    pub name: String,
    /// The class that colours it.
    pub tone: &'static str,
    /// A path in a square of 10, for those who cannot tell the colours apart.
    pub mark: &'static str,
}

impl Look {
    pub fn of(status: StepStatus, run_has_ended: bool) -> Self {
        use StepStatus::*;
        let (tone, mark) = match status {
            Pending => ("to-come", "M2 5h6"),
            Skipped => ("to-come", "M1 2l3 3-3 3M6 2l3 3-3 3"),
            Queued | Waiting => ("still", "M2 1h6l-6 8h6z"),
            Running => ("moving", "M2 1l7 4-7 4z"),
            NeedsApproval | NeedsReview => ("needs", "M5 1v5M5 9v.1"),
            Pausing | Paused => ("still", "M3 1v8M7 1v8"),
            Done => ("good", "M1 5l3 3 5-6"),
            Failed | TimedOut => ("bad", "M2 2l6 6M8 2l-6 6"),
            Stopped => ("still", "M2 2h6v6h-6z"),
        };
        let never_ran = status == Pending && run_has_ended;
        Self {
            name: if never_ran { "Not run".into() } else { sentence(&status.to_string().replace('_', " ")) },
            tone,
            mark,
        }
    }
}

/// By its place, since an id may have any letters.
pub fn anchor(place: usize) -> String {
    format!("step-{}", place + 1)
}

pub fn entry(run: &RunView, place: usize, step: &StepView) -> Markup {
    let (id, look) = (anchor(place), Look::of(step.status, run.status.is_ended()));
    html! {
        article.panel.card id=(id) tabindex="-1" aria-labelledby={ (id) "-name" } {
            .row {
                h3 id={ (id) "-name" } { (step.id) }
                span class={ "status " (look.tone) } { (look.name) }
                span.push.meta {
                    @if step.attempts > 1 { "attempt " (step.attempts) " · " }
                    @match (step.started_at, step.ended_at) {
                        (Some(began), Some(ended)) => (took(began, ended)),
                        (Some(began), None) => (clock(began)),
                        (None, _) => {}
                    }
                }
            }
            p.meta {
                (step.kind) " " code { (text::spelt_out(&step.what)) }
                @if !step.needs.is_empty() { " · after " (step.needs.join(", ")) }
            }
            @if let Some(reason) = &step.reason {
                p.error[look.tone == "bad"] { (sentence(reason)) @if let Some(until) = step.until { ", until " (time(until)) } }
            }
            @if step.output_is_cut {
                (output("the start of its output", step))
                details.fold id={ (id) "-whole" } data-load={ "/runs/" (run.id) "/outputs/" (place + 1) } {
                    summary { "The whole output" }
                    div data-keep {}
                }
            } @else { (output("output", step)) }
            @if let Some(job) = &step.job { p.meta { a href={ "/jobs/" (job) } { "Job " (job) } } }
        }
    }
}

pub fn output(label: &str, step: &StepView) -> Markup {
    match &step.output {
        Value::Null => Markup::default(),
        Value::String(text) if text.trim().is_empty() => Markup::default(),
        Value::String(text) => story::output(label, text, usize::MAX),
        other => story::output(label, &format!("{other:#}"), usize::MAX),
    }
}

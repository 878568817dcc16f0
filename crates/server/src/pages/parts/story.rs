//! The items of a conversation.

use abide_core::story::{Body, Item, Step, StepState};
use abide_core::{Blob, JobHead, JobId, Outcome, summary, text};
use maud::{Markup, html};
use serde_json::Value;

use super::markdown::markdown;
use super::{clock, diff, sentence, time};

/// A page has dozens of steps, and the whole of a longer text is one click away.
const SHOWN_CHARS: usize = 6000;

/// `into` names the list that gets it if the page does not have it yet.
pub fn item(job: &JobHead, item: &Item, into: Option<&str>) -> Markup {
    let id = format!("{}-{}-{}", job.id, item.key.0, item.key.1);
    html! {
        div id=(id) data-into=[into] {
            @match &item.body {
                Body::Person { name, text, heard } => .said.person {
                    .row.meta { strong { (name) } (time(item.at)) @if !heard { span { "Queued: it is heard at the next step" } } }
                    p.as-typed { (text) }
                },
                Body::Agent { text, subagent } => .said.aside[subagent.is_some()] {
                    .row.meta {
                        strong { @if let Some(subagent) = subagent { "Subagent " (subagent) } @else { (job.agent) } }
                        (time(item.at))
                    }
                    (markdown(text))
                },
                Body::Step(own) => (step(job, item, own)),
                Body::Line { mark, text, detail } => .line {
                    span class={ "glyph " (mark.map(super::charts::class).unwrap_or_default()) } aria-hidden="true" {
                        (mark.map_or('·', |mark| mark.glyph()))
                    }
                    (sentence(text)) " · " (time(item.at))
                    @if let Some(detail) = detail { .callout { (markdown(detail)) } }
                },
            }
        }
    }
}

fn step(job: &JobHead, item: &Item, step: &Step) -> Markup {
    let (verdict, failed) = step.verdict();
    let tone = match step.state {
        StepState::Held | StepState::Uncertain => "needs",
        StepState::Running => "moving",
        StepState::Finished { .. } if failed => "bad",
        StepState::Finished { .. } if verdict != "skipped" => "good",
        StepState::Waiting | StepState::Finished { .. } => "still",
    };
    let line = summary(&step.tool, &step.arguments);
    html! {
        details.step.scripted[step.script.is_some()] {
            summary {
                span class={ "dot " (tone) } {}
                @if let Some(script) = step.script { span.muted { (script) } }
                @if let Some(subagent) = step.subagent { span.muted { (subagent) } }
                @if let Some(unit) = step.unit { span.muted { (unit) } }
                strong { (text::one_line(&step.tool, 30)) }
                code.clip.muted { (line.strip_prefix(&format!("{}: ", step.tool)).unwrap_or(&line)) }
                span.push {
                    span.unseen[verdict == "done" || verdict == "running"] { (verdict) " " }
                    @match (&step.state, step.started_at) {
                        (StepState::Running, Some(since)) => (clock(since)),
                        (StepState::Finished { at, .. }, Some(since)) => (text::duration(at.duration_since(since).unsigned_abs())),
                        _ => {},
                    }
                }
            }
            .step-body.stack {
                (input(&step.tool, &step.arguments, SHOWN_CHARS))
                @if let StepState::Finished { outcome, .. } = &step.state { (result(job, item, outcome)) }
            }
        }
        // An image is worth seeing without a click.
        @if let StepState::Finished { outcome, .. } = &step.state {
            @for image in outcome.media.iter().filter(|blob| blob.media_type.starts_with("image/")) {
                .step-body { (picture(&job.id, image, &format!("The image from {line}"))) }
            }
        }
    }
}

/// It links to itself at full size.
pub fn picture(job: &JobId, image: &Blob, about: &str) -> Markup {
    let address = format!("/api/v1/jobs/{job}/blobs/{}", image.hash);
    html! { a href=(address) { img.media loading="lazy" alt=(about) src=(address); } }
}

/// A call's arguments, with an edit as a diff. Whoever decides about a call gets them whole.
pub fn input(tool: &str, arguments: &Value, max_chars: usize) -> Markup {
    let Value::Object(fields) = arguments else { return output("Input", &arguments.to_string(), max_chars) };
    let field = |name: &str| fields.get(name)?.as_str().filter(|text| text.len() <= max_chars);
    let (change, shown): (_, &[&str]) = match (tool, field("old"), field("new"), field("content"), field("patch")) {
        ("edit_file", Some(old), Some(new), ..) => (Some(diff::between(old, new)), &["old", "new"]),
        ("edit_file", .., Some(patch)) => (Some(diff::patch(patch.lines())), &["patch"]),
        ("write_file", _, _, Some(content), _) => (Some(diff::between("", content)), &["content"]),
        _ => (None, &[]),
    };
    html! {
        @for (name, value) in fields.iter().filter(|(name, _)| !shown.contains(&name.as_str())) {
            (output(name, &value.as_str().map_or_else(|| format!("{value:#}"), str::to_owned), max_chars))
        }
        @if let Some(change) = change { div { p.label { "change" } (change) } }
    }
}

fn result(job: &JobHead, item: &Item, outcome: &Outcome) -> Markup {
    html! {
        (output("result", &outcome.text, SHOWN_CHARS))
        @if let Some(whole) = &outcome.whole {
            a href={ "/api/v1/jobs/" (job.id) "/blobs/" (whole.hash) } { "The whole result" }
        } @else if outcome.text.chars().count() > SHOWN_CHARS {
            a href={ "/jobs/" (job.id) "/results/" (item.changed) } { "The whole result" }
        }
    }
}

pub fn output(label: &str, text: &str, max_chars: usize) -> Markup {
    let (half, is_long) = (max_chars / 2, text.chars().count() > max_chars);
    html! {
        div {
            p.label { (label) }
            // It can scroll, so the keyboard must be able to reach it.
            pre.output tabindex="0" {
                @if is_long { (text::spelt_out(text::head(text, half))) "\n[…]\n" (text::spelt_out(text::tail(text, half))) } @else { (text::spelt_out(text)) }
            }
        }
    }
}

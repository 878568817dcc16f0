//! Review and resume: a person's verdict on the calls whose outcome was lost.

use abide_core::{JobId, JobView, UncertainView};
use axum::http::HeaderMap;
use axum::response::Response;
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;

use super::Viewer;
use super::frame::Frame;
use super::page::{self, Page};
use super::parts::{card, story};
use crate::Problem;
use crate::extract::{NamedJob, Params};

#[derive(Deserialize)]
pub(super) struct Seen {
    /// The job's, when the form was shown.
    revision: Option<u64>,
}

struct Review(JobId, Option<u64>);

pub(super) async fn show(
    viewer: Viewer,
    headers: HeaderMap,
    NamedJob(id): NamedJob,
    Params(seen): Params<Seen>,
) -> Response {
    page::show(viewer, &headers, Review(id, seen.revision)).await
}

impl Page for Review {
    async fn render(&mut self, viewer: &Viewer) -> Result<Frame, Problem> {
        let job = viewer.app.engine.job(&self.0).await?;
        let (id, state) = (&self.0, &job.state);
        let is_stale = viewer.is_stream && self.1 != Some(state.revision);
        let body = html! {
            .stack.narrow {
                h1 { "Review and resume" }
                p { a href=(card::address(&job.head)) { (card::title(&job.head, 160)) } }
                (card::facts(&job))
                #stale role="alert" {
                    @if is_stale {
                        .callout.bad.row {
                            @if state.uncertain.is_empty() {
                                p.grow { strong { "This review is stale." } " The job no longer needs one: it was reviewed or stopped elsewhere." }
                                a.button href={ "/jobs/" (id) } { "Go to the job" }
                            } @else {
                                p.grow { strong { "This review is stale." } " The job has changed since this page was loaded. What you typed is kept." }
                                a.button href={ "/jobs/" (id) "/review" } { "Look again" }
                            }
                        }
                    }
                }
                // The form stays as the person saw it, whatever happens to the job.
                #review data-keep { (form(&job, viewer.may_act(&job.head))) }
            }
        };
        let stream = (!state.uncertain.is_empty()).then(|| format!("/jobs/{id}/review?revision={}", state.revision));
        Ok(Frame { title: "Review".into(), body, stream, ..Frame::default() })
    }
}

fn form(JobView { head, state }: &JobView, may_act: bool) -> Markup {
    let calls: Vec<_> = state.uncertain.iter().map(|uncertain| json!({"call": uncertain.call})).collect();
    let (noun, hint) = match head.workflow {
        Some(_) => ("run", "Its output, for the later steps"),
        None => ("job", "Its result, for the agent"),
    };
    html! {
        @if calls.is_empty() {
            p.empty { "This " (noun) " has no call to review." }
        } @else {
            form.stack data-send={ "POST /api/v1/jobs/" (head.id) "/review" } data-go="/jobs/{id}"
                data-body=(json!({"revision": state.revision, "decisions": calls})) {
                p.muted { "abide cannot tell whether these calls had their effect. Check each one, and say what you found." }
                @for (index, call) in state.uncertain.iter().enumerate() { (decision(&head.id, index, call, hint, may_act)) }
                p.error role="alert" {}
                @if may_act { .row { button.primary.push { "Resume the " (noun) } } }
            }
        }
    }
}

fn decision(job: &JobId, index: usize, call: &UncertainView, hint: &str, may_act: bool) -> Markup {
    let outcome = format!("decisions.{index}.outcome");
    html! {
        section.panel.stack {
            h2 { (call.tool) " " span.muted { (call.call) } }
            (story::input(&call.tool, &call.arguments, usize::MAX))
            (story::output("evidence", &call.evidence, usize::MAX))
            @if let Some(screenshot) = &call.screenshot {
                div { p.label { "the last screenshot before it" } (story::picture(job, screenshot, "The last screenshot before it")) }
            }
            fieldset.stack disabled[!may_act] {
                legend.unseen { "What became of " (call.call) }
                label.choice { input type="radio" name=(outcome) value="completed" required; "It completed. Do not run it again" }
                textarea id={ "result-" (call.call) } name={ "decisions." (index) ".result" } rows="2" disabled data-draft data-sends-empty
                    aria-label=(hint) placeholder=(hint) {}
                label.choice { input type="radio" name=(outcome) value="retry"; "Run it again" }
            }
        }
    }
}

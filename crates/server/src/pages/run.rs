//! A run's page.

use abide_core::{JobId, JobView, RunView, Status};
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use maud::{Markup, html};

use super::Viewer;
use super::frame::{Frame, Tab};
use super::page::{self, Page};
use super::parts::graph::graph;
use super::parts::{card, orders, steps, story, time};
use crate::Problem;

/// The page is sent anew for each change, and a webhook's input can be long.
const INPUT_CHARS: usize = 4000;

struct RunPage(JobId);

pub(super) async fn show(viewer: Viewer, headers: HeaderMap, Path(id): Path<String>) -> Response {
    match viewer.app.engine.resolve_run(&id).await {
        Ok(run) => page::show(viewer, &headers, RunPage(run.head.id)).await,
        Err(error) => page::failure(&viewer, &error.into()).await,
    }
}

/// What a step's fold holds. Steps count from 1.
pub(super) async fn output(viewer: Viewer, Path((id, number)): Path<(String, usize)>) -> Result<Markup, Problem> {
    let run = viewer.app.engine.whole_run(&id).await?;
    let unknown = || Problem::new(StatusCode::NOT_FOUND, format!("run {} has no step {number}", run.id));
    let step = number.checked_sub(1).and_then(|place| run.steps.get(place)).ok_or_else(unknown)?;
    Ok(match step.output_is_cut {
        true => html! { p.muted { "The rest has expired with this run's log (retention.logs)." } },
        false => steps::output("output", step),
    })
}

impl Page for RunPage {
    async fn render(&mut self, viewer: &Viewer) -> Result<Frame, Problem> {
        let job = viewer.app.engine.job(&self.0).await?;
        let run = job.clone().into_run().expect("it was found as a run");
        let (title, may_act) = (card::title(&job.head, 140), viewer.may_act(&job.head));
        let body = html! {
            .flow {
                header #dock .stack {
                    h1 { (title) }
                    (card::facts(&job))
                    (card::standing(&job, may_act))
                    @if may_act { .row { (orders::buttons(viewer, &job, true)) } }
                    @if let Some(answer) = run.answer.as_ref().filter(|answer| run.status == Status::Done && !answer.trim().is_empty()) {
                        (story::output("answer", answer, usize::MAX))
                    }
                }
                section.panel.drawing aria-label="Graph" tabindex="0" { (graph(&run.steps, run.status.is_ended())) }
                .stack {
                    @if may_act { (signal_form(&run)) }
                    section #steps .stack aria-labelledby="steps-title" {
                        h2 #steps-title { "Steps " span.count { (run.steps.len()) } }
                        .cards { @for (place, step) in run.steps.iter().enumerate() { (steps::entry(&run, place, step)) } }
                    }
                    section #details .panel.stack aria-label="Details" { (details(&job, &run)) }
                }
            }
        };
        Ok(Frame { title, tab: Tab::Runs, body, stream: Some(card::address(&job.head)), ..Frame::default() })
    }
}

/// For as long as a step has yet to get one.
fn signal_form(run: &RunView) -> Markup {
    let waits = run.steps.iter().filter(|step| step.kind == "wait_signal" && step.ended_at.is_none());
    let mut seen = std::collections::HashSet::new();
    let names = Vec::from_iter(waits.map(|step| &step.what).filter(|name| seen.insert(*name)));
    html! {
        @if !names.is_empty() && !run.status.is_ended() && run.status != Status::Stopping {
            form #signal .panel.stack data-send={ "POST /api/v1/runs/" (run.id) "/signals" } data-done="The signal was sent." aria-labelledby="signal-title" {
                h2 #signal-title { "Send a signal" }
                .row {
                    select name="name" aria-label="Signal" { @for name in names { option id={ "signal-" (abide_core::Hash::of(name)) } { (name) } } }
                    input.grow #payload name="payload" data-draft aria-label="Payload" placeholder="Payload (optional)" autocomplete="off";
                    button { "Send" }
                }
                p.error role="alert" data-keep {}
            }
        }
    }
}

fn details(JobView { head, .. }: &JobView, run: &RunView) -> Markup {
    html! {
        dl.facts {
            dt { "Folder" } dd { code { (run.dir.display()) } }
            dt { "Started" } dd { (time(run.created_at)) @if let Some(name) = run.trigger.as_ref().or(head.requester.as_ref()) { " by " (name) } }
            @if let Some(earlier) = &run.continues { dt { "Continues" } dd { a href={ "/runs/" (earlier) } { "run " (earlier) } } }
        }
        @if !run.input.is_empty() { (story::output("input", &format!("{:#}", serde_json::json!(run.input)), INPUT_CHARS)) }
    }
}

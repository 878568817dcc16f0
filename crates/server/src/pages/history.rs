//! Reading a job's conversation a window at a time, so that a long job's page costs no more than a short one's.

use abide_core::story::{Body, Item, StepState, Story};
use abide_core::{Event, JobHead, JobView, Record};
use axum::extract::Path;
use axum::http::StatusCode;
use maud::{Markup, html};
use serde::Deserialize;

use super::Viewer;
use super::parts::story;
use crate::Problem;
use crate::extract::{NamedJob, Params};

/// About sixty steps.
const WINDOW_EVENTS: u64 = 240;
/// How far past a window the results of its steps are looked for.
const LOOK_AHEAD_EVENTS: u64 = 4000;
/// What a reply means depends on the few events before it.
const LEAD_IN_EVENTS: u64 = 16;
const CARD_STEPS: usize = 20;

pub(super) struct Window {
    /// The `seq` of its first event.
    pub from: u64,
    pub story: Story,
}

impl Window {
    /// The events just before `before`.
    pub async fn read(viewer: &Viewer, job: &JobView, before: u64) -> Result<Self, Problem> {
        let (from, mut story) = (before.saturating_sub(WINDOW_EVENTS).max(1), Story::default());
        story.seq = from.saturating_sub(LEAD_IN_EVENTS + 1);
        let is_open = |item: &Item| match &item.body {
            Body::Step(step) => !matches!(step.state, StepState::Finished { .. }),
            Body::Person { heard, .. } => !heard,
            Body::Agent { .. } | Body::Line { .. } => false,
        };
        if job.state.log_expired {
            return Ok(Self { from: 1, story });
        }
        loop {
            let records = viewer.app.engine.events(&job.head.id, story.seq).await?;
            records.iter().for_each(|record| story.take(record));
            let waits = || story.items.iter().take_while(|item| item.key.0 < before).any(is_open);
            if records.is_empty()
                || story.seq + 1 >= before && (story.seq > before.saturating_add(LOOK_AHEAD_EVENTS) || !waits())
            {
                break;
            }
        }
        // What came after the job's state was read is for the stream to add.
        story.items.retain(|item| (from..before).contains(&item.key.0));
        Ok(Self { from, story })
    }

    pub fn markup(&self, job: &JobHead) -> Markup {
        html! {
            @if self.from > 1 {
                details.fold.earlier data-load={ "/jobs/" (job.id) "/earlier?before=" (self.from) } {
                    summary { "Show earlier steps" }
                    div data-keep {}
                }
            }
            @for item in &self.story.items { (story::item(job, item, None)) }
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Before {
    before: u64,
}

pub(super) async fn earlier(
    viewer: Viewer,
    NamedJob(job): NamedJob,
    Params(params): Params<Before>,
) -> Result<Markup, Problem> {
    let job = viewer.app.engine.job(&job).await?;
    Ok(html! { .story { (Window::read(&viewer, &job, params.before).await?.markup(&job.head)) } })
}

/// What a card's fold holds.
pub(super) async fn steps(viewer: Viewer, NamedJob(job): NamedJob) -> Result<Markup, Problem> {
    let job = viewer.app.engine.job(&job).await?;
    let window = Window::read(&viewer, &job, job.state.revision + 1).await?;
    let steps: Vec<&Item> = window.story.items.iter().filter(|item| matches!(item.body, Body::Step(_))).collect();
    let shown = &steps[steps.len().saturating_sub(CARD_STEPS)..];
    Ok(html! {
        .story {
            @if job.state.log_expired {
                p.line { "This job's log has expired." }
            } @else if shown.len() < job.state.steps as usize {
                p.line { a href={ "/jobs/" (job.head.id) } { "Earlier steps are on the job's page" } }
            }
            @for item in shown { (story::item(&job.head, item, None)) }
        }
    })
}

/// The text of the result that this event holds.
pub(super) async fn result(
    viewer: Viewer,
    NamedJob(job): NamedJob,
    Path((_, seq)): Path<(String, u64)>,
) -> Result<String, Problem> {
    match viewer.app.engine.events(&job, seq.saturating_sub(1)).await?.into_iter().next() {
        Some(Record { event: Event::CallFinished { outcome, .. }, .. }) => Ok(outcome.text.clone()),
        _ => Err(Problem::new(StatusCode::NOT_FOUND, format!("event {seq} of job {job} holds no result"))),
    }
}

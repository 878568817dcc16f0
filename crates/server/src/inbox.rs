//! A person's own requests: those that need them, and those that have just ended.

use abide_core::{ActionKind, By, JobHead, JobView, Note, Status};
use abide_engine::ports::{JobFilter, JobQuery, Listing};
use axum::extract::State;
use axum::{Extension, Json};
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{App, Caller, Problem};

const RECENT: SignedDuration = SignedDuration::from_hours(24);
/// A script's thousands of jobs a day must not make the inbox slow.
const MAX_ENDED: usize = 200;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Inbox {
    /// Those that need approval or review, or that abide paused. Newest first.
    pub jobs: Vec<InboxJob>,
    /// The latest 200 requests that ended in the last 24 hours. Newest first.
    pub ended: Vec<InboxJob>,
    /// The notes that agents have proposed, oldest first. Only the owner has any.
    #[serde(default)]
    pub notes: Vec<Note>,
    /// Always null, as on the last page of a list of jobs.
    pub next: Option<u64>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct InboxJob {
    #[serde(flatten)]
    pub job: JobView,
    /// Its conversation.
    pub link: String,
}

/// Get your own requests that need you, and those that ended in the last 24 hours.
#[utoipa::path(get, path = "/inbox", responses((status = 200, body = Inbox), (status = "default", body = Problem)))]
pub(crate) async fn inbox(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
) -> Result<Json<Inbox>, Problem> {
    let linked = |jobs: Vec<JobView>| {
        jobs.into_iter().map(|job| InboxJob { link: link(&app.public_url, &job.head), job }).collect()
    };
    let (jobs, ended) = (linked(held(&app, &caller).await?), linked(ended(&app, &caller).await?));
    Ok(Json(Inbox { jobs, ended, notes: proposed(&app, &caller).await?, next: None }))
}

pub(crate) async fn proposed(app: &App, caller: &Caller) -> Result<Vec<Note>, Problem> {
    let notes = if caller.is_owner() { app.engine.notes().await? } else { Vec::new() };
    Ok(notes.into_iter().filter(|note| note.accepted_at.is_none()).collect())
}

fn own(caller: &Caller) -> JobFilter {
    JobFilter {
        listing: Listing::Both,
        requester: Some(caller.name().into()),
        rooms: caller.rooms(),
        ..JobFilter::default()
    }
}

pub(crate) async fn held(app: &App, caller: &Caller) -> Result<Vec<JobView>, Problem> {
    let statuses = vec![Status::NeedsApproval, Status::NeedsReview, Status::Pausing, Status::Paused];
    let held = app.engine.jobs(&JobQuery { filter: own(caller), statuses, cursor: None, limit: usize::MAX }).await?;
    Ok(held.jobs.into_iter().filter(needs_someone).collect())
}

pub(crate) async fn ended(app: &App, caller: &Caller) -> Result<Vec<JobView>, Problem> {
    let filter = JobFilter { ended_since: Some(app.engine.now() - RECENT), ..own(caller) };
    let (mut query, mut ended) = (JobQuery { filter, limit: MAX_ENDED, ..JobQuery::default() }, Vec::new());
    loop {
        let page = app.engine.jobs(&query).await?;
        ended.extend(page.jobs.into_iter().filter(ends_a_request).take(MAX_ENDED - ended.len()));
        if ended.len() == MAX_ENDED || page.next.is_none() {
            return Ok(ended);
        }
        query.cursor = page.next;
    }
}

fn needs_someone(JobView { head, state }: &JobView) -> bool {
    // A parent that has paused its child and now waits for it would wait for ever.
    let by_parent = |by: &By| matches!(by, By::Agent { job, .. } if head.parent.as_ref() == Some(job));
    let held_by_abide = state.paused.as_ref().is_some_and(|pause| pause.by == By::Abide || by_parent(&pause.by));
    held_by_abide || !state.approvals.is_empty() || !state.uncertain.is_empty()
}

fn ends_a_request(JobView { head, state }: &JobView) -> bool {
    let chose_another = state.actions.last().is_some_and(|action| action.kind == ActionKind::Choosing);
    head.parent.is_none() && !(state.status == Status::Done && chose_another)
}

fn link(base: &str, job: &JobHead) -> String {
    match (&job.room, &job.thread) {
        (Some(room), Some(thread)) => format!("{base}/rooms/{room}#{thread}"),
        _ => format!("{base}/jobs/{}", job.id),
    }
}

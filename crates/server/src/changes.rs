//! What a job changed, and its worktree.

use std::path::PathBuf;

use abide_core::{JobHead, JobId, JobView};
use abide_engine::ports::JobQuery;
use abide_tools::{Diff, DiffForm};
use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::extract::{NamedJob, Params};
use crate::{App, Problem};

/// The header that says why a diff may hold more or less than the job's own changes.
pub const DIFF_WARNING: &str = "abide-warning";
/// Keeps a look through all jobs from holding them in memory at once.
const PAGE: usize = 200;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct DiffParams {
    /// List the files instead.
    stat: Option<bool>,
}

pub(crate) async fn diff_of(app: &App, job: &JobView, form: DiffForm) -> std::io::Result<Diff> {
    let diff = app.changes.diff(&job.head.id, form).await?;
    let moved = "The job has moved between nodes, so this may lack what it changed on the others.";
    Ok(Diff { warning: job.state.moved.then_some(moved).or(diff.warning), ..diff })
}

/// Get what a job changed, as a patch for `git apply`.
#[utoipa::path(get, path = "/jobs/{id}/diff", params(NamedJob, DiffParams),
    responses((status = 200, content_type = "text/plain"), (status = "default", body = Problem)))]
pub(crate) async fn diff(
    State(app): State<App>,
    NamedJob(job): NamedJob,
    Params(params): Params<DiffParams>,
) -> Result<impl IntoResponse, Problem> {
    let form = if params.stat == Some(true) { DiffForm::Stat } else { DiffForm::Patch };
    let refusal = |why| Problem::new(StatusCode::CONFLICT, format!("cannot show what job {job} changed: {why}"));
    let diff = diff_of(&app, &app.engine.job(&job).await?, form).await.map_err(refusal)?;
    let inert = [(header::CONTENT_TYPE, "text/plain"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    Ok((inert, AppendHeaders(diff.warning.map(|warning| (DIFF_WARNING, warning))), diff.bytes))
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct WorktreeView {
    #[schema(value_type = String)]
    pub path: PathBuf,
    pub branch: String,
    /// The working tree that it was made from.
    #[schema(value_type = String)]
    pub source: PathBuf,
}

/// Get a job's own worktree, or null if it has none.
#[utoipa::path(get, path = "/jobs/{id}/worktree", params(NamedJob),
    responses((status = 200, body = Option<WorktreeView>), (status = "default", body = Problem)))]
pub(crate) async fn worktree(
    State(app): State<App>,
    NamedJob(job): NamedJob,
) -> Result<Json<Option<WorktreeView>>, Problem> {
    let unreadable = |why| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, format!("cannot read its record: {why}"));
    let tree = app.changes.worktree(&job).await.map_err(unreadable)?;
    Ok(Json(tree.map(|tree| WorktreeView { path: tree.path, branch: tree.branch, source: tree.source })))
}

/// What a dropped job has left in git.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Dropped {
    pub kept: Vec<String>,
}

/// Another job that is unfinished or a fork, and works in this one's worktree.
pub(crate) async fn other_user(app: &App, job: &JobId) -> Result<Option<JobHead>, Problem> {
    let Ok(Some(tree)) = app.changes.worktree(job).await else { return Ok(None) };
    let mut query = JobQuery { limit: PAGE, ..JobQuery::default() };
    loop {
        let page = app.engine.jobs(&query).await?;
        let mut others = page.jobs.into_iter().filter(|other| {
            other.head.id != *job && (!other.state.status.is_ended() || other.head.forked_from.is_some())
        });
        let user = others.find(|other| other.head.dir.starts_with(&tree.path));
        if user.is_some() || page.next.is_none() {
            return Ok(user.map(|user| user.head));
        }
        query.cursor = page.next;
    }
}

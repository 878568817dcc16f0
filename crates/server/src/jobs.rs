//! Starting jobs, looking at them, and deleting them.

use abide_core::{By, JobId, JobView, NewJob, Status};
use abide_engine::Fork;
use abide_engine::ports::{JobFilter, JobQuery};
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::changes::{Dropped, other_user};
use crate::extract::{IdempotencyKey, NamedJob, Params, Posted, check_text};
use crate::{App, Caller, Problem};

const DEFAULT_PAGE: usize = 100;
const MAX_PAGE: usize = 1000;

pub(crate) type Answer = Result<Json<JobView>, Problem>;

/// Start a job.
#[utoipa::path(post, path = "/jobs", params(IdempotencyKey), request_body = NewJob,
    responses((status = 201, body = JobView), (status = "default", body = Problem)))]
pub(crate) async fn submit(
    State(app): State<App>,
    Posted(job, receipt): Posted<NewJob>,
) -> Result<impl IntoResponse, Problem> {
    let check = job.check.map(|check| check_text("check", check)).transpose()?;
    let job = NewJob { task: check_text("task", job.task)?, check, ..job };
    Ok((StatusCode::CREATED, Json(app.engine.submit(job, receipt).await?)))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct ListParams {
    /// Statuses, with commas between them.
    status: Option<String>,
    agent: Option<String>,
    pub room: Option<String>,
    /// The whole id of their parent.
    parent: Option<JobId>,
    /// The `next` of the page before.
    after: Option<u64>,
    /// 100 by default, and 1,000 at most.
    limit: Option<usize>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct JobList {
    pub jobs: Vec<JobView>,
    /// Null on the last page.
    pub next: Option<u64>,
}

/// List jobs, newest first.
#[utoipa::path(get, path = "/jobs", params(ListParams),
    responses((status = 200, body = JobList), (status = "default", body = Problem)))]
pub(crate) async fn list(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Params(mut params): Params<ListParams>,
) -> Result<Json<JobList>, Problem> {
    let named = params.room.take().map(|room| Vec::from_iter(caller.may_watch(&room).then_some(room)));
    Ok(Json(list_in(&app, named.or_else(|| caller.rooms()), params).await?))
}

pub(crate) async fn list_in(app: &App, rooms: Option<Vec<String>>, params: ListParams) -> Result<JobList, Problem> {
    let filter = JobFilter { agent: params.agent, rooms, parent: params.parent, ..JobFilter::default() };
    let page = app.engine.jobs(&page_query(filter, params.status, params.after, params.limit)?).await?;
    Ok(JobList { jobs: page.jobs, next: page.next })
}

pub(crate) fn page_query(
    filter: JobFilter,
    statuses: Option<String>,
    after: Option<u64>,
    limit: Option<usize>,
) -> Result<JobQuery, Problem> {
    let names = statuses.unwrap_or_default().to_lowercase();
    let statuses = names.split_terminator(',').map(|name| Status::deserialize(name.trim().into_deserializer()));
    let statuses = statuses.collect::<Result<_, serde::de::value::Error>>();
    let statuses = statuses.map_err(|error| Problem::invalid(format!("wrong status: {error}")))?;
    Ok(JobQuery { filter, statuses, cursor: after, limit: limit.unwrap_or(DEFAULT_PAGE).clamp(1, MAX_PAGE) })
}

/// Get a job.
#[utoipa::path(get, path = "/jobs/{id}", params(NamedJob),
    responses((status = 200, body = JobView), (status = "default", body = Problem)))]
pub(crate) async fn show(State(app): State<App>, NamedJob(job): NamedJob) -> Answer {
    Ok(Json(app.engine.job(&job).await?))
}

/// Get a whole result or saved media, by the hash that an event gives.
#[utoipa::path(get, path = "/jobs/{id}/blobs/{hash}", params(NamedJob, ("hash" = String, Path)),
    responses((status = 200, content_type = "*/*"), (status = "default", body = Problem)))]
pub(crate) async fn blob(
    State(app): State<App>,
    NamedJob(job): NamedJob,
    Path((_, hash)): Path<(String, String)>,
) -> Result<impl IntoResponse, Problem> {
    let (blob, bytes) = app.engine.blob(&job, &hash.as_str().into()).await?;
    // A tool wrote these bytes, so a browser must never run them.
    let inert =
        [(header::X_CONTENT_TYPE_OPTIONS, "nosniff"), (header::CONTENT_SECURITY_POLICY, "default-src 'none'; sandbox")];
    Ok(([(header::CONTENT_TYPE, blob.media_type)], inert, bytes))
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ForkBody {
    /// How many steps to take over. Default: all.
    pub at: Option<u32>,
    /// A message for the new job.
    pub text: Option<String>,
    pub model: Option<String>,
}

/// Start a new job from a point in this one's history. None of its calls is run again.
#[utoipa::path(post, path = "/jobs/{id}/fork", params(NamedJob, IdempotencyKey), request_body = ForkBody,
    responses((status = 201, body = JobView), (status = "default", body = Problem)))]
pub(crate) async fn fork(
    State(app): State<App>,
    Extension(by): Extension<By>,
    NamedJob(job): NamedJob,
    Posted(ForkBody { at, text, model }, receipt): Posted<ForkBody>,
) -> Result<impl IntoResponse, Problem> {
    let text = text.map(|text| check_text("message", text)).transpose()?;
    Ok((StatusCode::CREATED, Json(app.engine.fork(&job, Fork { by, at, text, model }, receipt).await?)))
}

/// Delete a paused or ended job for good.
#[utoipa::path(delete, path = "/jobs/{id}", params(NamedJob),
    responses((status = 204), (status = 200, body = Dropped), (status = "default", body = Problem)))]
pub(crate) async fn delete(
    State(app): State<App>,
    Extension(by): Extension<By>,
    caller: Option<Extension<Caller>>,
    NamedJob(job): NamedJob,
) -> Result<impl IntoResponse, Problem> {
    let used_by = other_user(&app, &job).await?;
    app.engine.drop_job(&job, by).await?;
    // The id is only shown, as the reason why a worktree stays.
    let may_see = |other: &_| caller.is_none_or(|caller| caller.may_watch_job(other));
    let used_by = used_by.map(|other| if may_see(&other) { other.id } else { "(hidden)".into() });
    let kept = app.changes.remove(&job, used_by).await;
    Ok(if kept.is_empty() { StatusCode::NO_CONTENT.into_response() } else { Json(Dropped { kept }).into_response() })
}

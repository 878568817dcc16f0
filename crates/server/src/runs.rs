//! Workflows and their runs. Each order is answered with the run, once the order is on disk.

use std::path::PathBuf;

use abide_core::{By, Input, JobView, MAX_VALUE_BYTES, NewRun, RunView};
use abide_engine::WorkflowView;
use abide_engine::ports::{JobFilter, Listing};
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};

use crate::extract::{Empty, IdempotencyKey, Params, Posted, check_reason};
use crate::jobs::page_query;
use crate::{App, PauseBody, Problem, StopBody};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct WorkflowList {
    pub workflows: Vec<WorkflowView>,
}

/// List the workflows, each with its problems and its schedule's next time.
#[utoipa::path(get, path = "/workflows",
    responses((status = 200, body = WorkflowList), (status = "default", body = Problem)))]
pub(crate) async fn list_workflows(State(app): State<App>) -> Result<Json<WorkflowList>, Problem> {
    Ok(Json(WorkflowList { workflows: app.engine.workflows().await? }))
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RunBody {
    /// Laid over the workflow's defaults.
    #[schema(value_type = Option<Object>)]
    pub input: Option<Map<String, Value>>,
    /// The absolute path of the folder to work in.
    #[schema(value_type = String)]
    pub dir: PathBuf,
    /// The PATH for its commands and jobs. Default: the server's.
    pub path: Option<String>,
    /// The node that has the folder. Default: one that does, and first of all the one that is asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
}

pub(crate) fn check_size<T: Serialize>(what: &str, value: T) -> Result<T, Problem> {
    if serde_json::to_vec(&value).is_ok_and(|json| json.len() <= MAX_VALUE_BYTES) {
        return Ok(value);
    }
    let detail =
        format!("the {what} is over {} MiB: put the long part in a file, and name that", MAX_VALUE_BYTES >> 20);
    Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail))
}

/// Start a run, with the workflow as its file now has it.
#[utoipa::path(post, path = "/workflows/{name}/runs", params(("name" = String, Path), IdempotencyKey),
    request_body = RunBody, responses((status = 201, body = RunView), (status = "default", body = Problem)))]
pub(crate) async fn start_run(
    State(app): State<App>,
    Path(workflow): Path<String>,
    Posted(RunBody { input, dir, path, node }, receipt): Posted<RunBody>,
) -> Result<impl IntoResponse, Problem> {
    let request =
        NewRun { workflow, input: check_size("input", input.unwrap_or_default())?, dir, path, trigger: None, node };
    Ok((StatusCode::CREATED, Json(app.engine.start_run(request, receipt).await?.into_run())))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct RunParams {
    workflow: Option<String>,
    /// Statuses, with commas between them.
    status: Option<String>,
    /// The `next` of the page before.
    after: Option<u64>,
    /// 100 by default, and 1,000 at most.
    limit: Option<usize>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct RunList {
    pub runs: Vec<RunView>,
    /// Null on the last page.
    pub next: Option<u64>,
}

/// List runs, newest first, with the start of each step's output.
#[utoipa::path(get, path = "/runs", params(RunParams),
    responses((status = 200, body = RunList), (status = "default", body = Problem)))]
pub(crate) async fn list_runs(
    State(app): State<App>,
    Params(RunParams { workflow, status, after, limit }): Params<RunParams>,
) -> Result<Json<RunList>, Problem> {
    let workflow = workflow.filter(|name| !name.is_empty());
    let filter = JobFilter { listing: Listing::Runs, workflow, ..JobFilter::default() };
    let page = app.engine.jobs(&page_query(filter, status, after, limit)?).await?;
    Ok(Json(RunList { runs: page.jobs.into_iter().filter_map(JobView::into_run).collect(), next: page.next }))
}

/// Get a run, with its steps' whole outputs.
#[utoipa::path(get, path = "/runs/{id}", params(("id" = String, Path)),
    responses((status = 200, body = RunView), (status = "default", body = Problem)))]
pub(crate) async fn show_run(State(app): State<App>, Path(id): Path<String>) -> Result<Json<RunView>, Problem> {
    Ok(Json(app.engine.whole_run(&id).await?))
}

/// A POST to `/runs/{id}/…` whose body and sender make one input.
macro_rules! order {
    ($(#[$doc:meta])* $name:ident, $path:literal, $body:ident, |$by:pat_param, $fields:pat_param| $input:expr) => {
        $(#[$doc])*
        #[utoipa::path(post, path = $path, params(("id" = String, Path), IdempotencyKey), request_body = $body,
            responses((status = 200, body = RunView), (status = "default", body = Problem)))]
        pub(crate) async fn $name(
            State(app): State<App>,
            Extension($by): Extension<By>,
            Path(id): Path<String>,
            Posted($fields, receipt): Posted<$body>,
        ) -> Result<Json<RunView>, Problem> {
            Ok(Json(app.engine.act_on_run(&id, $input, receipt).await?))
        }
    };
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SignalBody {
    pub name: String,
    /// Any JSON. It becomes the output of the step that waits for it.
    #[serde(default)]
    pub payload: Value,
}

order!(
    /// Send a signal. It is kept if its wait has not begun.
    signal_run, "/runs/{id}/signals", SignalBody,
    |by, SignalBody { name, payload }| Input::Signal { by, name, payload: check_size("payload", payload)? }
);

order!(
    /// Pause a run and its steps' jobs. The answer does not wait for their plans.
    pause_run, "/runs/{id}/pause", PauseBody,
    |by, PauseBody { plan, reason }| Input::Pause { by, reason: check_reason(reason)?, plan: plan.unwrap_or(true), order: None }
);

order!(
    /// Let a paused run go on, or the job of its paused step.
    resume_run, "/runs/{id}/resume", Empty, |by, _| Input::Resume { by }
);

order!(
    /// Stop a run for good, with its commands and its steps' jobs. The answer does not wait for its ending.
    cancel_run, "/runs/{id}/cancel", StopBody, |by, StopBody { now }| Input::Stop { by, now }
);

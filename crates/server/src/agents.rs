//! The routes behind `abide mcp`. The owner's token reaches them, and what they do is done by the agent that they name.

use std::path::PathBuf;

use abide_core::{Hash, JobView};
use abide_engine::AgentsJob;
use abide_engine::ports::Receipt;
use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::{IntoParams, ToSchema};

use crate::extract::{Empty, IdempotencyKey, Posted, check_reason, check_text};
use crate::jobs::Answer;
use crate::{App, MessageBody, Problem};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(crate) struct Actor {
    /// The agent whose rights apply.
    agent: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(crate) struct Target {
    /// The agent whose rights apply.
    agent: String,
    id: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentsJobBody {
    pub task: String,
    /// One of its teammates. Default: itself if it is one, and otherwise the first.
    pub agent: Option<String>,
    #[schema(value_type = String)]
    pub dir: PathBuf,
    /// The PATH for the job's commands. Default: the server's.
    pub path: Option<String>,
    #[serde(default)]
    pub worktree: bool,
}

/// Start a job as an agent.
#[utoipa::path(post, path = "/agents/{agent}/jobs", params(Actor, IdempotencyKey), request_body = AgentsJobBody,
    responses((status = 201, body = JobView), (status = "default", body = Problem)))]
pub(crate) async fn start_as(
    State(app): State<App>,
    Path(actor): Path<Actor>,
    Posted(AgentsJobBody { task, agent, dir, path, worktree }, receipt): Posted<AgentsJobBody>,
) -> Result<impl IntoResponse, Problem> {
    // An editor that was restarted may repeat a start with another PATH.
    let request = Hash::of(json!([actor.agent, task, agent, dir, worktree]).to_string());
    let receipt = receipt.map(|receipt| Receipt { request, ..receipt });
    let job = AgentsJob { task: check_text("task", task)?, agent, dir, path, worktree };
    Ok((StatusCode::CREATED, Json(app.engine.acting_as(&actor.agent)?.start(job, receipt).await?)))
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct AgentsJobs {
    /// The unfinished and the recent ones, newest first.
    pub jobs: Vec<JobView>,
    pub teammates: Vec<Teammate>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Teammate {
    pub name: String,
    pub description: String,
}

/// List the jobs that an agent may see, and the agents that it may start.
#[utoipa::path(get, path = "/agents/{agent}/jobs", params(Actor),
    responses((status = 200, body = AgentsJobs), (status = "default", body = Problem)))]
pub(crate) async fn list_as(State(app): State<App>, Path(actor): Path<Actor>) -> Result<Json<AgentsJobs>, Problem> {
    let acting = app.engine.acting_as(&actor.agent)?;
    let teammates =
        acting.teammates().into_iter().map(|card| Teammate { name: card.name, description: card.description });
    Ok(Json(AgentsJobs { teammates: teammates.collect(), jobs: acting.jobs().await? }))
}

/// Get a job as an agent.
#[utoipa::path(get, path = "/agents/{agent}/jobs/{id}", params(Target),
    responses((status = 200, body = JobView), (status = "default", body = Problem)))]
pub(crate) async fn show_as(State(app): State<App>, Path(Target { agent, id }): Path<Target>) -> Answer {
    Ok(Json(app.engine.acting_as(&agent)?.job(&id).await?))
}

/// Send a message as an agent. To a paused job it counts as a resume.
#[utoipa::path(post, path = "/agents/{agent}/jobs/{id}/messages", params(Target, IdempotencyKey),
    request_body = MessageBody, responses((status = 200, body = JobView), (status = "default", body = Problem)))]
pub(crate) async fn say_as(
    State(app): State<App>,
    Path(Target { agent, id }): Path<Target>,
    Posted(MessageBody { text }, receipt): Posted<MessageBody>,
) -> Answer {
    Ok(Json(app.engine.acting_as(&agent)?.say(&id, check_text("message", text)?, receipt).await?))
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentsPauseBody {
    pub reason: Option<String>,
}

/// Pause a job as an agent, with a plan.
#[utoipa::path(post, path = "/agents/{agent}/jobs/{id}/pause", params(Target, IdempotencyKey),
    request_body = AgentsPauseBody, responses((status = 200, body = JobView), (status = "default", body = Problem)))]
pub(crate) async fn pause_as(
    State(app): State<App>,
    Path(Target { agent, id }): Path<Target>,
    Posted(AgentsPauseBody { reason }, receipt): Posted<AgentsPauseBody>,
) -> Answer {
    Ok(Json(app.engine.acting_as(&agent)?.pause(&id, check_reason(reason)?, receipt).await?))
}

/// Resume a job as an agent.
#[utoipa::path(post, path = "/agents/{agent}/jobs/{id}/resume", params(Target, IdempotencyKey), request_body = Empty,
    responses((status = 200, body = JobView), (status = "default", body = Problem)))]
pub(crate) async fn resume_as(
    State(app): State<App>,
    Path(Target { agent, id }): Path<Target>,
    Posted(_, receipt): Posted<Empty>,
) -> Answer {
    Ok(Json(app.engine.acting_as(&agent)?.resume(&id, receipt).await?))
}

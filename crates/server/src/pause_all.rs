//! Pausing and resuming every job.

use abide_core::{By, ResumeReport};
use abide_engine::PauseAllReport;
use axum::extract::State;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::extract::{Empty, IdempotencyKey, Posted, check_reason};
use crate::{App, Problem};

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PauseAllBody {
    pub reason: Option<String>,
    /// Wait for the plans. Default: true.
    pub wait: Option<bool>,
    /// Also pause the jobs of this server's peers, if it has any.
    #[serde(default)]
    pub peers: bool,
}

/// Pause every job. The next start of the server resumes them.
#[utoipa::path(post, path = "/pause-all", params(IdempotencyKey), request_body = PauseAllBody,
    responses((status = 200, body = PauseAllReport), (status = "default", body = Problem)))]
pub(crate) async fn pause(
    State(app): State<App>,
    Extension(by): Extension<By>,
    Posted(body, receipt): Posted<PauseAllBody>,
) -> Result<Json<PauseAllReport>, Problem> {
    let (reason, wait) = (check_reason(body.reason)?, body.wait.unwrap_or(true));
    Ok(Json(match body.peers {
        true => app.engine.pause_all_with_peers(by, reason, wait, receipt).await?,
        false => app.engine.pause_all(by, reason, wait, receipt).await?,
    }))
}

/// Undo a pause-all without a restart.
#[utoipa::path(post, path = "/resume-all", params(IdempotencyKey), request_body = Empty,
    responses((status = 200, body = ResumeReport), (status = "default", body = Problem)))]
pub(crate) async fn resume(
    State(app): State<App>,
    Extension(by): Extension<By>,
    Posted(_, receipt): Posted<Empty>,
) -> Result<Json<ResumeReport>, Problem> {
    Ok(Json(app.engine.resume_all(by, receipt).await?))
}

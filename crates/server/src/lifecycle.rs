//! Restarting and ending the server.

use std::collections::BTreeMap;

use axum::extract::State;
use axum::http::StatusCode;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::extract::{Empty, IdempotencyKey, Posted};
use crate::{App, Problem};

/// Orders return at once. The server goes after it has answered.
pub trait Lifecycle: Send + Sync {
    /// Says why a new server could not start.
    fn check_restart(&self) -> BoxFuture<'_, Result<(), String>>;

    fn restart(&self, order: RestartBody);

    fn shut_down(&self);
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RestartBody {
    /// The job whose command asks for it. Such a restart counts toward `recovery.max_in_a_row`.
    pub job: Option<String>,
    /// Values for the new server's environment. Only variables that the settings use are taken, and an empty one is removed.
    pub env: BTreeMap<String, String>,
}

/// Restart the server in place, from the binary now on disk. Commands go on.
#[utoipa::path(post, path = "/restart", params(IdempotencyKey), request_body = RestartBody,
    responses((status = 202), (status = "default", body = Problem)))]
pub(crate) async fn restart(
    State(app): State<App>,
    Posted(order, receipt): Posted<RestartBody>,
) -> Result<StatusCode, Problem> {
    app.lifecycle.check_restart().await.map_err(Problem::invalid)?;
    if app.engine.first_time(receipt).await? {
        app.lifecycle.restart(order);
    }
    Ok(StatusCode::ACCEPTED)
}

/// End the server. Commands go on, and jobs are picked up at the next start.
#[utoipa::path(post, path = "/shutdown", params(IdempotencyKey), request_body = Empty,
    responses((status = 202), (status = "default", body = Problem)))]
pub(crate) async fn shut_down(
    State(app): State<App>,
    Posted(_, receipt): Posted<Empty>,
) -> Result<StatusCode, Problem> {
    if app.engine.first_time(receipt).await? {
        app.lifecycle.shut_down();
    }
    Ok(StatusCode::ACCEPTED)
}

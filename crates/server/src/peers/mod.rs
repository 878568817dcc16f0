//! The owner's routes to the peers. Each passes on to the peer's own route, with the pair's token.

mod glance;
pub(crate) mod visit;

use abide_core::{Hash, JobView};
use abide_engine::PeerView;
use abide_engine::ports::{PeerRequest, Receipt, Unanswered};
use axum::Json;
use axum::extract::{Path, RawQuery, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
pub use glance::Glances;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};

use crate::extract::{IdempotencyKey, Posted};
use crate::jobs::ListParams;
use crate::{App, Dropped, JobList, PauseBody, Problem, ResumeBody};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct PeerList {
    pub peers: Vec<PeerView>,
}

/// List the peers, and ask each whether it is there.
#[utoipa::path(get, path = "/peers", responses((status = 200, body = PeerList), (status = "default", body = Problem)))]
pub(crate) async fn list_peers(State(app): State<App>) -> Json<PeerList> {
    Json(PeerList { peers: app.engine.peers().await })
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(crate) struct PeersJob {
    name: String,
    /// A job's id on the peer, or a unique prefix of it.
    id: String,
}

impl PeersJob {
    fn path(&self, rest: &str) -> String {
        format!("/jobs/{}{rest}", utf8_percent_encode(&self.id, NON_ALPHANUMERIC))
    }

    async fn order(&self, app: &App, order: &str, body: Value, receipt: Option<Receipt>) -> Answer {
        let key = receipt.map(|receipt| Hash::of(receipt.key).to_string());
        pass(app, &self.name, PeerRequest::post(self.path(order), body, key)).await
    }
}

type Answer = Result<Response, Problem>;

async fn pass(app: &App, peer: &str, request: PeerRequest) -> Answer {
    let (peer, is_order) = (app.engine.peer(peer)?.name, request.method != "GET");
    let answer = app.engine.call_peer(&peer, request).await;
    if is_order {
        app.glances.look_again(&app.engine, &peer);
    }
    match answer {
        Ok(Value::Null) => Ok(StatusCode::NO_CONTENT.into_response()),
        Ok(answer) => Ok(Json(answer).into_response()),
        // A 401 would tell the caller that its own token is wrong.
        Err(Unanswered::Refused { status: status @ 402..500, why }) => {
            Err(Problem::new(StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY), why))
        }
        Err(why) => Err(Problem::new(StatusCode::BAD_GATEWAY, why.to_string())),
    }
}

/// List a peer's jobs, newest first.
#[utoipa::path(get, path = "/peers/{name}/jobs", params(("name" = String, Path), ListParams),
    responses((status = 200, body = JobList), (status = "default", body = Problem)))]
pub(crate) async fn list_peers_jobs(State(app): State<App>, Path(name): Path<String>, query: RawQuery) -> Answer {
    pass(&app, &name, PeerRequest::new("GET", format!("/jobs?{}", query.0.unwrap_or_default()))).await
}

/// Get a peer's job.
#[utoipa::path(get, path = "/peers/{name}/jobs/{id}", params(PeersJob),
    responses((status = 200, body = JobView), (status = "default", body = Problem)))]
pub(crate) async fn show_peers_job(State(app): State<App>, Path(job): Path<PeersJob>) -> Answer {
    pass(&app, &job.name, PeerRequest::new("GET", job.path(""))).await
}

/// Delete a peer's paused or ended job for good.
#[utoipa::path(delete, path = "/peers/{name}/jobs/{id}", params(PeersJob),
    responses((status = 204), (status = 200, body = Dropped), (status = "default", body = Problem)))]
pub(crate) async fn delete_peers_job(State(app): State<App>, Path(job): Path<PeersJob>) -> Answer {
    pass(&app, &job.name, PeerRequest::new("DELETE", job.path(""))).await
}

/// Pause a peer's job.
#[utoipa::path(post, path = "/peers/{name}/jobs/{id}/pause", params(PeersJob, IdempotencyKey), request_body = PauseBody,
    responses((status = 200, body = JobView), (status = "default", body = Problem)))]
pub(crate) async fn pause_peers_job(
    State(app): State<App>,
    Path(job): Path<PeersJob>,
    Posted(body, receipt): Posted<PauseBody>,
) -> Answer {
    job.order(&app, "/pause", json!(body), receipt).await
}

/// Let a peer's paused job go on.
#[utoipa::path(post, path = "/peers/{name}/jobs/{id}/resume", params(PeersJob, IdempotencyKey), request_body = ResumeBody,
    responses((status = 200, body = JobView), (status = "default", body = Problem)))]
pub(crate) async fn resume_peers_job(
    State(app): State<App>,
    Path(job): Path<PeersJob>,
    Posted(body, receipt): Posted<ResumeBody>,
) -> Answer {
    job.order(&app, "/resume", json!(body), receipt).await
}

//! What a peer can ask of this server. Its requests reach no other route, so it can never pass for the owner.

use abide_core::{By, Input, JobId, ResumeReport, text};
use abide_engine::{Greeting, Mail, PauseAllReport, ReportPart};
use axum::extract::{DefaultBodyLimit, MatchedPath, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use percent_encoding::percent_decode_str;

use crate::access::{credential, fits, named};
use crate::extract::{Empty, MAX_BODY_BYTES, NamedJob, Params, Posted, check_reason};
use crate::jobs::{Answer, ListParams};
use crate::{App, JobList, PauseAllBody, Problem, ResumeBody, jobs, orders, safety, tunnel};

/// On each request from a peer. It proves nothing, and only keeps a wrong token from counting as a person's.
pub const PEER_HEADER: &str = "abide-peer";
/// The agent on whose behalf a peer asks, percent-encoded.
pub const AGENT_HEADER: &str = "abide-agent";
/// The id of a pause-all on the peer that gives it.
pub const ORDER_HEADER: &str = "abide-order";

/// The peer's name here.
#[derive(Clone)]
struct Visitor(String);

/// The peers whose token the request has.
fn holders(app: &App, headers: &HeaderMap) -> Vec<String> {
    let Some(given) = credential(headers) else { return Vec::new() };
    let peers = app.engine.peer_cards().into_iter();
    peers.filter(|peer| peer.token.as_ref().is_some_and(|known| fits(known, &given))).map(|peer| peer.name).collect()
}

pub(crate) fn is_from_peer(app: &App, headers: &HeaderMap) -> bool {
    headers.contains_key(PEER_HEADER) || !holders(app, headers).is_empty()
}

pub(crate) fn router(app: App) -> Router {
    let closed = async || Problem::new(StatusCode::FORBIDDEN, "a peer's token does not open this route");
    Router::new()
        .route("/api/v1/peer", get(greet))
        .route("/api/v1/peer/mail", post(take_mail))
        .route("/api/v1/peer/reports", post(take_part))
        .route("/api/v1/jobs", get(list))
        .route("/api/v1/jobs/{id}", get(jobs::show).delete(jobs::delete))
        .route("/api/v1/jobs/{id}/pause", post(orders::pause))
        .route("/api/v1/jobs/{id}/resume", post(resume))
        .route("/api/v1/pause-all", post(pause_all))
        .route("/api/v1/resume-all", post(resume_all))
        .fallback(closed)
        .method_not_allowed_fallback(closed)
        .layer(middleware::from_fn_with_state(app.clone(), tunnel::pass_on))
        .layer(middleware::from_fn_with_state(app.clone(), check))
        .route("/healthz", crate::health())
        .layer(middleware::map_response(safety::add_headers))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(app)
}

async fn check(State(app): State<App>, request: Request, next: Next) -> Result<Response, Problem> {
    let (mut parts, body) = request.into_parts();
    let Ok([name]) = <[String; 1]>::try_from(holders(&app, &parts.headers)) else {
        let detail = "this token is not that of one peer. Give both servers the same secret under \
                      peers.NAME.token_env, which nothing else uses, and restart them";
        return Err(Problem::new(StatusCode::UNAUTHORIZED, detail));
    };
    let agent = safety::text(&parts.headers, AGENT_HEADER);
    let agent = agent.map(|agent| text::one_line(&percent_decode_str(agent).decode_utf8_lossy(), 80));
    let (is_agent, by) = (agent.is_some(), By::Peer { name: name.clone(), agent });
    let route = parts.extensions.get::<MatchedPath>().map(|route| route.as_str().to_owned()).unwrap_or_default();
    let is_signal = !parts.method.is_safe() && !route.is_empty() && !route.starts_with("/api/v1/peer/");
    if is_signal || is_agent {
        app.engine.check_peer_may(&name)?;
    }
    if is_agent && is_signal && (route.ends_with("-all") || parts.method == "DELETE") {
        return Err(Problem::new(StatusCode::FORBIDDEN, "an agent may only list, pause and resume single jobs"));
    }
    if route.contains("{id}") {
        let job = app.engine.job(&app.engine.resolve(&named(&mut parts).await?).await?).await?;
        if is_agent {
            app.engine.permit(&by, &job.head)?;
        }
        parts.extensions.insert(NamedJob(job.head.id));
    }
    parts.extensions.insert(by);
    parts.extensions.insert(Visitor(name));
    Ok(next.run(Request::from_parts(parts, body)).await)
}

async fn greet(
    State(app): State<App>,
    Extension(Visitor(peer)): Extension<Visitor>,
) -> Result<Json<Greeting>, Problem> {
    Ok(Json(app.engine.greeting(&peer)?))
}

async fn list(
    State(app): State<App>,
    Extension(by): Extension<By>,
    Params(mut params): Params<ListParams>,
) -> Result<Json<JobList>, Problem> {
    let rooms = params.room.take().map(|room| vec![room]);
    let mut list = jobs::list_in(&app, rooms, params).await?;
    list.jobs.retain(|job| by.agent().is_none() || app.engine.permit(&by, &job.head).is_ok());
    Ok(Json(list))
}

async fn resume(
    State(app): State<App>,
    Extension(by): Extension<By>,
    NamedJob(job): NamedJob,
    Posted(body, receipt): Posted<ResumeBody>,
) -> Answer {
    if body.model.is_some() {
        return Err(Problem::new(StatusCode::FORBIDDEN, "a peer may not change a job's model"));
    }
    Ok(Json(app.engine.act(&job, Input::Resume { by }, receipt).await?))
}

/// It is never passed on to further peers.
async fn pause_all(
    State(app): State<App>,
    Extension(by): Extension<By>,
    headers: HeaderMap,
    Posted(PauseAllBody { reason, wait, .. }, receipt): Posted<PauseAllBody>,
) -> Result<Json<PauseAllReport>, Problem> {
    let (reason, wait) = (check_reason(reason)?, wait.unwrap_or(true));
    Ok(Json(app.engine.pause_all_for(by, reason, wait, receipt, their_order(&headers)).await?))
}

async fn resume_all(
    State(app): State<App>,
    Extension(Visitor(peer)): Extension<Visitor>,
    headers: HeaderMap,
    Posted(_, receipt): Posted<Empty>,
) -> Result<Json<ResumeReport>, Problem> {
    Ok(Json(app.engine.resume_all_for(peer, their_order(&headers), receipt).await?))
}

fn their_order(headers: &HeaderMap) -> Option<JobId> {
    safety::text(headers, ORDER_HEADER).filter(|id| JobId::is_whole(id)).map(JobId::from)
}

async fn take_mail(
    State(app): State<App>,
    Extension(Visitor(peer)): Extension<Visitor>,
    Posted(mail, receipt): Posted<Mail>,
) -> Result<StatusCode, Problem> {
    app.engine.take_mail(&peer, mail, receipt).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn take_part(
    State(app): State<App>,
    Extension(Visitor(peer)): Extension<Visitor>,
    Posted(part, receipt): Posted<ReportPart>,
) -> Result<StatusCode, Problem> {
    app.engine.take_part(&peer, part, receipt).await?;
    Ok(StatusCode::NO_CONTENT)
}

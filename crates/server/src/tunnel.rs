//! Passing a request on to the node that has the job's files or display. It has been through the access check by then.

use std::time::Duration;

use abide_core::{By, JobId};
use abide_engine::{Error, Tunnel};
use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tower::ServiceExt;

use crate::extract::{MAX_BODY_BYTES, NamedJob};
use crate::{App, Caller, Problem};

/// It travels through the database.
const MAX_ANSWER_BYTES: usize = 64 << 20;
/// For what a command asks in passing, and can do without.
const GLANCE: Duration = Duration::from_secs(2);

/// What becomes of a request while the job's node is away.
#[derive(Clone, Copy, PartialEq)]
enum Otherwise {
    Refused,
    TakenHere,
    TakenHereUnlessPinned,
}

/// None for a route that any node can serve from the store.
fn otherwise(method: &str, route: &str) -> Option<Otherwise> {
    match (method, route.strip_prefix("/api/v1").unwrap_or(route).strip_prefix("/jobs/{id}")?) {
        ("DELETE", "") | (_, "/worktree") => Some(Otherwise::TakenHere),
        (_, "/fork") => Some(Otherwise::TakenHereUnlessPinned),
        (_, "/diff" | "/changes" | "/desktop" | "/desktop/screen" | "/desktop/input") => Some(Otherwise::Refused),
        _ => None,
    }
}

/// Nodes of two releases exchange these two.
#[derive(Serialize, Deserialize)]
struct Passed {
    method: String,
    uri: String,
    job: JobId,
    by: By,
    content: Content,
}

#[derive(Serialize, Deserialize)]
struct Content {
    headers: Vec<(String, String)>,
    base64: String,
}

impl Content {
    async fn read(headers: &HeaderMap, body: Body, max_bytes: usize) -> Result<Self, Problem> {
        let too_large = |_| {
            let detail = format!("over {} MiB cannot pass between nodes; ask the job's own node", max_bytes >> 20);
            Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
        };
        let headers = headers.iter().filter(|(name, _)| ![header::AUTHORIZATION, header::COOKIE].contains(name));
        let headers = headers.filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned())));
        let headers = headers.collect();
        Ok(Self { headers, base64: BASE64_STANDARD.encode(to_bytes(body, max_bytes).await.map_err(too_large)?) })
    }

    fn into_parts(self) -> (HeaderMap, Body) {
        let header = |(name, value)| HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        let body = BASE64_STANDARD.decode(self.base64).unwrap_or_default();
        (self.headers.into_iter().filter_map(header).collect(), body.into())
    }
}

fn misread(error: impl std::fmt::Display) -> Problem {
    Problem::new(StatusCode::BAD_GATEWAY, format!("the job's node is of another release: {error}"))
}

pub(crate) async fn pass_on(State(app): State<App>, request: Request, next: Next) -> Result<Response, Problem> {
    let route = request.extensions().get::<MatchedPath>().map(|route| route.as_str().to_owned()).unwrap_or_default();
    let named = request.extensions().get().cloned().zip(request.extensions().get().cloned());
    let (Some(otherwise), Some((NamedJob(job), by))) = (otherwise(request.method().as_str(), &route), named) else {
        return Ok(next.run(request).await);
    };
    let Some(node) = app.engine.other_node_of(&job).await? else { return Ok(next.run(request).await) };
    let (parts, body) = request.into_parts();
    let content = Content::read(&parts.headers, body, MAX_BODY_BYTES).await?;
    let passed = Passed { method: parts.method.to_string(), uri: parts.uri.to_string(), job, by, content };
    let patience = if route.ends_with("/worktree") { GLANCE } else { Duration::MAX };
    if !app.engine.is_away(&node)
        && let Ok(answer) = tokio::time::timeout(patience, app.engine.tunnel_to(&node, json!(passed))).await
    {
        let gone = || format!("the node {node} has restarted or gone, and may have done it; look, and try again");
        let answer = answer?.ok_or_else(|| Problem::new(StatusCode::SERVICE_UNAVAILABLE, gone()))?;
        let (status, content) =
            serde_json::from_value::<Result<(u16, Content), Problem>>(answer).map_err(misread)??;
        let (headers, body) = content.into_parts();
        return Ok((StatusCode::from_u16(status).map_err(misread)?, headers, body).into_response());
    }
    let is_pinned = app.engine.job(&passed.job).await?.state.pinned;
    if otherwise == Otherwise::Refused || otherwise == Otherwise::TakenHereUnlessPinned && is_pinned {
        let detail = format!("that is on the node {node}, which is away; try again when it is back");
        return Err(Problem::new(StatusCode::CONFLICT, detail));
    }
    Ok(next.run(Request::from_parts(parts, passed.content.into_parts().1)).await)
}

/// The other end. Its routes have no access check.
#[derive(Clone)]
pub(crate) struct Exit {
    pub app: App,
    pub routes: Router,
}

impl Tunnel for Exit {
    fn take(&self, request: Value) -> BoxFuture<'static, Value> {
        let exit = self.clone();
        Box::pin(async move { json!(exit.answer(request).await) })
    }
}

impl Exit {
    async fn answer(self, request: Value) -> Result<(u16, Content), Problem> {
        let Passed { method, uri, job, by, content } = serde_json::from_value(request).map_err(misread)?;
        let (headers, body) = content.into_parts();
        let request = Request::builder().method(method.as_str()).uri(uri).extension(NamedJob(job));
        let mut request = request.extension(by.clone()).body(body).map_err(misread)?;
        *request.headers_mut() = headers;
        if let By::Person { name } = &by {
            let removed = || Error::NotFound(format!("there is no user `{name}`"));
            request.extensions_mut().insert(Caller::named(&self.app.engine, name).await?.ok_or_else(removed)?);
        }
        let Ok(response) = self.routes.oneshot(request).await;
        let (mut parts, body) = response.into_parts();
        match parts.extensions.remove() {
            Some(problem) => Err(problem),
            None => Ok((parts.status.as_u16(), Content::read(&parts.headers, body, MAX_ANSWER_BYTES).await?)),
        }
    }
}

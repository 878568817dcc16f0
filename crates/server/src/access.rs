//! The one check in front of every route.

use abide_core::Hash;
use abide_engine::Right;
use axum::RequestPartsExt;
use axum::body::Body;
use axum::extract::{MatchedPath, Path, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use futures::{StreamExt, stream};
use serde::Deserialize;
use subtle::ConstantTimeEq;
use tokio::sync::watch;

use crate::extract::NamedJob;
use crate::rooms::NamedRoom;
use crate::sign_in::SessionToken;
use crate::{App, Caller, Problem};

enum Need {
    Owner,
    /// The same, for a route that names a job.
    OwnersJob,
    /// Any valid token. The handler asks the [`Caller`] about all that it shows or does.
    Token,
    /// In the room of the job that the path names.
    Job(Right),
    Room(Right),
}

/// A route that is not listed here is the owner's.
fn need(method: &Method, route: &str) -> Need {
    let method = if method == Method::HEAD { "GET" } else { method.as_str() };
    let Some(route) = route.strip_prefix("/api/v1") else { return need_for_page(route) };
    match (method, route) {
        ("GET", "/jobs/{id}/live") => Need::Job(Right::Watch),
        // The person's display is the owner's alone, which the handlers and the core check.
        ("GET", "/jobs/{id}/desktop" | "/jobs/{id}/desktop/screen") => Need::Job(Right::Watch),
        ("POST", "/jobs/{id}/desktop/take-over" | "/jobs/{id}/desktop/hand-back" | "/jobs/{id}/desktop/input") => {
            Need::Job(Right::Act)
        }
        ("GET", "/me" | "/inbox" | "/jobs" | "/rooms" | "/events" | "/triggers" | "/openapi.json")
        | ("POST", "/approvals/{id}" | "/sign-in-links") => Need::Token,
        (_, "/push") => Need::Token,
        (
            "GET",
            "/jobs/{id}" | "/jobs/{id}/events" | "/jobs/{id}/blobs/{hash}" | "/jobs/{id}/diff" | "/jobs/{id}/worktree",
        ) => Need::Job(Right::Watch),
        ("DELETE", "/jobs/{id}")
        | ("POST", "/jobs/{id}/messages" | "/jobs/{id}/pause" | "/jobs/{id}/resume" | "/jobs/{id}/review")
        | ("POST", "/jobs/{id}/stop" | "/jobs/{id}/cancel" | "/jobs/{id}/end") => Need::Job(Right::Act),
        ("POST", "/jobs/{id}/fork") => Need::OwnersJob,
        ("GET", "/rooms/{name}" | "/rooms/{name}/messages" | "/rooms/{name}/events") => Need::Room(Right::Watch),
        ("POST" | "DELETE", "/rooms/{name}/messages") => Need::Room(Right::Act),
        _ => Need::Owner,
    }
}

fn need_for_page(route: &str) -> Need {
    match route {
        "/" | "/rooms" | "/inbox" => Need::Token,
        "/jobs/{id}" | "/jobs/{id}/changes" | "/jobs/{id}/review" => Need::Job(Right::Watch),
        "/jobs/{id}/earlier" | "/jobs/{id}/steps" | "/jobs/{id}/results/{seq}" => Need::Job(Right::Watch),
        "/rooms/{name}" => Need::Room(Right::Watch),
        _ => Need::Owner,
    }
}

/// The hash of the bearer token that a request comes with.
pub(crate) fn credential(headers: &HeaderMap) -> Option<Hash> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| Hash::of(token.trim()))
}

/// In constant time, so that the time taken tells nothing of a token's hash.
pub(crate) fn fits(known: &Hash, given: &Hash) -> bool {
    known.as_str().as_bytes().ct_eq(given.as_str().as_bytes()).into()
}

pub(crate) async fn check(State(app): State<App>, request: Request, next: Next) -> Result<Response, Problem> {
    let unknown = || {
        let detail = "send `Authorization: Bearer TOKEN`, with the token from the file `token` in abide's home, \
                      or one from `abide user` that has not been revoked";
        Problem::new(StatusCode::UNAUTHORIZED, detail)
    };
    // First, so that no change falls between the check and a stream.
    let changes = app.engine.people_changes();
    let of_session = || request.extensions().get().map(|SessionToken(hash)| hash.clone());
    let hash = credential(request.headers()).or_else(of_session).ok_or_else(unknown)?;
    let caller = Caller::with_token(&app, &hash).await?.ok_or_else(unknown)?;

    let (mut parts, body) = request.into_parts();
    match parts.extensions.get::<MatchedPath>().map(|route| need(&parts.method, route.as_str())) {
        None if !caller.is_owner() => return Err(Problem::no_route(&parts.uri)),
        None | Some(Need::Token) => {}
        Some(Need::Owner) => caller.must_be_owner()?,
        Some(Need::OwnersJob) => {
            caller.must_be_owner()?;
            let job = app.engine.resolve(&named(&mut parts).await?).await?;
            parts.extensions.insert(NamedJob(job));
        }
        Some(Need::Job(right)) => {
            let job = caller.job(&app.engine, &named(&mut parts).await?, right).await?;
            parts.extensions.insert(NamedJob(job));
        }
        Some(Need::Room(right)) => {
            let room = caller.room(&app.engine, &named(&mut parts).await?, right).await?;
            parts.extensions.insert(NamedRoom(room));
        }
    }
    parts.extensions.insert(caller.by());
    parts.extensions.insert(caller.clone());

    let response = next.run(Request::from_parts(parts, body)).await;
    let is_stream = response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "text/event-stream");
    Ok(match caller.rooms().filter(|_| is_stream) {
        Some(rooms) => response.map(|body| Permit { app, hash, rooms, changes }.guard(body)),
        None => response,
    })
}

/// The job or the room that the path names.
pub(crate) async fn named(parts: &mut Parts) -> Result<String, Problem> {
    #[derive(Deserialize)]
    struct Named {
        #[serde(alias = "id")]
        name: String,
    }
    let path = parts.extract::<Path<Named>>().await;
    path.map(|Path(named)| named.name).map_err(|wrong| Problem::invalid(wrong.body_text()))
}

/// What a person had when their stream began.
struct Permit {
    app: App,
    hash: Hash,
    rooms: Vec<String>,
    changes: watch::Receiver<()>,
}

impl Permit {
    /// Ends the stream once they have lost any of it.
    fn guard(self, body: Body) -> Body {
        Body::from_stream(stream::unfold((self, body.into_data_stream()), async |(mut permit, mut body)| {
            loop {
                let next = tokio::select! {
                    biased;
                    _ = permit.changes.changed() => None,
                    next = body.next() => Some(next?),
                };
                if (next.is_none() || permit.changes.has_changed().ok()?) && !permit.holds().await {
                    return None;
                }
                if let Some(next) = next {
                    return Some((next, (permit, body)));
                }
            }
        }))
    }

    async fn holds(&self) -> bool {
        let caller = Caller::with_token(&self.app, &self.hash).await.ok().flatten();
        caller.is_some_and(|caller| self.rooms.iter().all(|room| caller.may_watch(room)))
    }
}

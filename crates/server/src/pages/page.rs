//! What every page shares: it is rendered whole for a visit, and again for its stream whenever something changes.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use axum::http::HeaderMap;
use axum::response::sse::Event;
use axum::response::{IntoResponse, Response};
use futures::stream;
use maud::{Markup, html};

use super::Viewer;
use super::frame::{self, Frame};
use crate::Problem;
use crate::events::{sse, wants_stream};

/// Keeps a busy server from rendering a page for every commit, and is quick enough for text to seem to flow.
const FRAME_TIME: Duration = Duration::from_millis(100);
/// For what changes with no commit, such as the settings and the label "Resuming".
const IDLE_TIME: Duration = Duration::from_secs(5);

pub(super) trait Page: Send + 'static {
    fn render(&mut self, viewer: &Viewer) -> impl Future<Output = Result<Frame, Problem>> + Send;
}

pub(super) async fn show(mut viewer: Viewer, headers: &HeaderMap, mut page: impl Page) -> Response {
    if !wants_stream(headers) {
        return match page.render(&viewer).await {
            Ok(frame) => frame::whole(&viewer, frame).await.into_response(),
            Err(problem) => failure(&viewer, &problem).await,
        };
    }
    let app = viewer.app.clone();
    viewer.is_stream = true;
    let follower = Follower { changes: app.engine.changes(), viewer, page, sent: Sent::default(), wait: None };
    let events = stream::unfold(follower, async |mut follower| Some((follower.next().await, follower)));
    sse(&app, events)
}

pub(super) async fn failure(viewer: &Viewer, problem: &Problem) -> Response {
    (problem.status_code(), frame::whole(viewer, Frame::problem(problem)).await).into_response()
}

struct Follower<P> {
    viewer: Viewer,
    page: P,
    changes: tokio::sync::broadcast::Receiver<abide_core::JobId>,
    sent: Sent,
    /// The longest time until the next look.
    wait: Option<Duration>,
}

impl<P: Page> Follower<P> {
    async fn next(&mut self) -> Result<Event, axum::Error> {
        loop {
            if let Some(wait) = self.wait {
                tokio::time::sleep(FRAME_TIME).await;
                let _ = tokio::time::timeout(wait, self.changes.recv()).await;
            }
            self.changes = self.changes.resubscribe();
            let frame = match self.page.render(&self.viewer).await {
                Ok(frame) => frame,
                // The browser comes back by itself, and keeps what it shows until then.
                Err(problem) if problem.status >= 500 => {
                    return Err(axum::Error::new(problem.detail));
                }
                Err(problem) => Frame::problem(&problem),
            };
            self.wait = Some(if frame.is_moving { Duration::ZERO } else { IDLE_TIME });
            let shared =
                [("page", html! { div #page { (frame.body) } }), ("needs-you", frame::needs_you(&self.viewer).await)];
            let parts = shared.into_iter().chain(frame.parts).filter(|(id, markup)| self.sent.is_new(id, markup));
            let markup: String =
                parts.map(|(_, markup)| markup).chain(frame.additions).map(Markup::into_string).collect();
            if !markup.is_empty() {
                let event = frame.cursor.into_iter().fold(Event::default(), |event, seq| event.id(seq.to_string()));
                return event.json_data(markup);
            }
        }
    }
}

#[derive(Default)]
struct Sent {
    hasher: RandomState,
    hashes: HashMap<&'static str, u64>,
}

impl Sent {
    fn is_new(&mut self, id: &'static str, markup: &Markup) -> bool {
        let hash = self.hasher.hash_one(&markup.0);
        self.hashes.insert(id, hash) != Some(hash)
    }
}

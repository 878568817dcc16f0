//! What a job is in the middle of.

use std::time::Duration;

use abide_engine::Live;
use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::sse::Event;
use axum::response::{IntoResponse, Response};
use futures::stream;

use crate::events::{sse, wants_stream};
use crate::extract::NamedJob;
use crate::{App, Problem};

/// Quick enough for text to seem to flow.
const LOOK_INTERVAL: Duration = Duration::from_millis(80);

/// Get the reply so far, and the end of each running command's output. With `Accept: text/event-stream`, at each change.
#[utoipa::path(get, path = "/jobs/{id}/live", params(NamedJob), responses(
    (status = 200, content((Live = "application/json"), (Live = "text/event-stream"))),
    (status = "default", body = Problem),
))]
pub(crate) async fn show(State(app): State<App>, NamedJob(job): NamedJob, headers: HeaderMap) -> Response {
    if !wants_stream(&headers) {
        return Json(app.engine.live(&job).await).into_response();
    }
    let events = stream::unfold((app.engine.clone(), job, None), async |(engine, job, told)| {
        loop {
            let mut changes = engine.changes();
            let live = engine.live(&job).await;
            if told.as_ref() != Some(&live) {
                let event = Event::default().json_data(&live);
                return Some((event, (engine, job, Some(live))));
            }
            if live == Live::default() {
                // Work sets out just after its commit, which the pause below allows for.
                let changed = async { while changes.recv().await.is_ok_and(|changed| changed != job) {} };
                let _ = tokio::time::timeout(LOOK_INTERVAL * 12, changed).await;
            }
            tokio::time::sleep(LOOK_INTERVAL).await;
        }
    });
    sse(&app, events)
}

//! A journal, as pages of JSON or as a stream that resumes from a cursor.

use abide_core::{JobId, Record};
use abide_engine::{Engine, Error};
use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::extract::{NamedJob, Params};
use crate::{App, Problem};

/// The store's pages are about 1 MiB each.
const STORE_PAGES_AN_ANSWER: usize = 16;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct EventParams {
    /// The last `seq` already seen. A `Last-Event-ID` header takes its place.
    after: Option<u64>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct EventPage {
    pub events: Vec<Record>,
    /// The `after` for the next page, or null at the journal's end.
    pub next: Option<u64>,
}

/// Read a job's events. With `Accept: text/event-stream`, follow them.
#[utoipa::path(get, path = "/jobs/{id}/events", params(NamedJob, EventParams), responses(
    (status = 200, content((EventPage = "application/json"), (Record = "text/event-stream"))),
    (status = "default", body = Problem),
))]
pub(crate) async fn of_job(
    State(app): State<App>,
    NamedJob(job): NamedJob,
    Params(params): Params<EventParams>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let after = cursor(&headers, params.after)?;
    if !wants_stream(&headers) {
        return Ok(Json(page(&app.engine, &job, after).await?).into_response());
    }
    let events = follow(app.engine, job, after)
        .map_err(axum::Error::new)
        .and_then(async |record| Event::default().id(record.seq.to_string()).json_data(record));
    Ok(Sse::new(events.take_until(app.closing.cancelled_owned())).keep_alive(KeepAlive::new()).into_response())
}

fn wants_stream(headers: &HeaderMap) -> bool {
    headers
        .get(header::ACCEPT)
        .and_then(|accept| accept.to_str().ok())
        .is_some_and(|accept| accept.contains("text/event-stream"))
}

/// A browser reconnects to the same address with the header added, so the header is the newer of the two.
fn cursor(headers: &HeaderMap, after: Option<u64>) -> Result<u64, Problem> {
    let Some(id) = headers.get("last-event-id") else { return Ok(after.unwrap_or(0)) };
    id.to_str()
        .ok()
        .and_then(|id| id.trim().parse().ok())
        .ok_or_else(|| Problem::invalid("Last-Event-ID is not a number"))
}

async fn page(engine: &Engine, job: &JobId, mut after: u64) -> Result<EventPage, Error> {
    let mut events = Vec::new();
    for _ in 0..STORE_PAGES_AN_ANSWER {
        let more = match engine.events(job, after).await {
            // What stands before a damaged event can still be read.
            Err(_) if !events.is_empty() => break,
            more => more?,
        };
        let Some(last) = more.last() else { return Ok(EventPage { events, next: None }) };
        after = last.seq;
        events.extend(more);
    }
    Ok(EventPage { events, next: Some(after) })
}

/// Always reads from the store, so a slow reader misses nothing and holds nothing up.
fn follow(engine: Engine, job: JobId, after: u64) -> impl Stream<Item = Result<Record, Error>> {
    let pages =
        stream::try_unfold((engine.changes(), engine, job, after), async |(mut changes, engine, job, after)| {
            loop {
                let records = engine.events(&job, after).await?;
                if let Some(last) = records.last().map(|record| record.seq) {
                    return Ok::<_, Error>(Some((stream::iter(records).map(Ok), (changes, engine, job, last))));
                }
                while changes.recv().await.is_ok_and(|changed| changed != job) {}
            }
        });
    pages.try_flatten()
}

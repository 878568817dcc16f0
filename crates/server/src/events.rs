//! Events, of one job or of all, as pages of JSON or as a stream that resumes from a cursor.

use std::collections::HashMap;
use std::sync::Arc;

use abide_core::{JobId, Record};
use abide_engine::ports::{FeedEntry, FeedKind};
use abide_engine::{Engine, Error};
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::extract::{NamedJob, Params};
use crate::{App, Caller, Problem};

/// The store's pages are about 1 MiB each.
const STORE_PAGES_AN_ANSWER: usize = 16;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct EventPage<T> {
    pub events: Vec<T>,
    /// The `after` for the next page, or null at the end.
    pub next: Option<u64>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Cursor {
    /// The last `seq` already seen. A `Last-Event-ID` header takes its place.
    #[serde(default, deserialize_with = "crate::extract::unless_empty")]
    after: Option<u64>,
}

impl Cursor {
    /// A browser reconnects to the same address with the header added, so the header is the newer of the two.
    pub fn after(&self, headers: &HeaderMap) -> Result<Option<u64>, Problem> {
        let last_seen = headers.get("last-event-id").map(|id| id.to_str().unwrap_or_default().trim().parse());
        Ok(last_seen.transpose().map_err(|_| Problem::invalid("Last-Event-ID is not a number"))?.or(self.after))
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Filter {
    /// Default: both.
    #[serde(default, deserialize_with = "crate::extract::unless_empty")]
    #[param(inline)]
    kind: Option<FeedKind>,
}

/// Read a job's events. With `Accept: text/event-stream`, follow them.
#[utoipa::path(get, path = "/jobs/{id}/events", params(NamedJob, Cursor), responses(
    (status = 200, content((EventPage<Record> = "application/json"), (Record = "text/event-stream"))),
    (status = "default", body = Problem),
))]
pub(crate) async fn of_job(
    State(app): State<App>,
    NamedJob(job): NamedJob,
    Params(cursor): Params<Cursor>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    // A stream cannot say so once it has begun.
    if app.engine.job(&job).await?.state.log_expired {
        return Err(Error::Store(abide_engine::ports::StoreError::Expired).into());
    }
    answer(app, job, &cursor, &headers).await
}

/// Read the events of all jobs, and the signal events. With `Accept: text/event-stream`, follow them.
#[utoipa::path(get, path = "/events", params(Filter, Cursor), responses(
    (status = 200, content((EventPage<FeedEntry> = "application/json"), (FeedEntry = "text/event-stream"))),
    (status = "default", body = Problem),
))]
pub(crate) async fn of_all(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Params(Filter { kind }): Params<Filter>,
    Params(cursor): Params<Cursor>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    answer(app, Feed { kind, caller }, &cursor, &headers).await
}

trait Source: Send + Sync + 'static {
    type Item: Serialize + Send;

    /// Empty only at the end.
    fn read(&self, engine: &Engine, after: u64) -> impl Future<Output = Result<Vec<Self::Item>, Error>> + Send;

    /// Leaves out what the caller may not watch. The cursor passes over that all the same.
    fn shown(
        &self,
        engine: &Engine,
        items: Vec<Self::Item>,
    ) -> impl Future<Output = Result<Vec<Self::Item>, Error>> + Send;

    fn seq(item: &Self::Item) -> u64;

    fn concerns(&self, changed: &JobId) -> bool;
}

impl Source for JobId {
    type Item = Record;

    async fn read(&self, engine: &Engine, after: u64) -> Result<Vec<Record>, Error> {
        engine.events(self, after).await
    }

    async fn shown(&self, _: &Engine, records: Vec<Record>) -> Result<Vec<Record>, Error> {
        Ok(records)
    }

    fn seq(record: &Record) -> u64 {
        record.seq
    }

    fn concerns(&self, changed: &JobId) -> bool {
        changed == self
    }
}

struct Feed {
    kind: Option<FeedKind>,
    caller: Caller,
}

impl Source for Feed {
    type Item = FeedEntry;

    async fn read(&self, engine: &Engine, after: u64) -> Result<Vec<FeedEntry>, Error> {
        engine.feed(self.kind, after).await
    }

    async fn shown(&self, engine: &Engine, mut entries: Vec<FeedEntry>) -> Result<Vec<FeedEntry>, Error> {
        if self.caller.is_owner() {
            return Ok(entries);
        }
        let mut watched = HashMap::new();
        for job in entries.iter().filter_map(|entry| entry.job.as_ref()) {
            if !watched.contains_key(job) {
                let may = match engine.job(job).await {
                    Err(Error::NotFound(_)) => false,
                    view => self.caller.may_watch_job(&view?.head),
                };
                watched.insert(job.clone(), may);
            }
        }
        entries.retain(|entry| entry.job.as_ref().is_some_and(|job| watched[job]));
        Ok(entries)
    }

    fn seq(entry: &FeedEntry) -> u64 {
        entry.seq
    }

    fn concerns(&self, _: &JobId) -> bool {
        true
    }
}

async fn answer<S: Source>(app: App, source: S, cursor: &Cursor, headers: &HeaderMap) -> Result<Response, Problem> {
    let after = cursor.after(headers)?.unwrap_or(0);
    if !wants_stream(headers) {
        return Ok(Json(page(&app.engine, &source, after).await?).into_response());
    }
    let events = follow(app.engine.clone(), source, after).map(|item| {
        let item = item.map_err(axum::Error::new)?;
        Event::default().id(S::seq(&item).to_string()).json_data(item)
    });
    Ok(sse(&app, events))
}

pub(crate) fn wants_stream(headers: &HeaderMap) -> bool {
    headers
        .get(header::ACCEPT)
        .and_then(|accept| accept.to_str().ok())
        .is_some_and(|accept| accept.contains("text/event-stream"))
}

pub(crate) fn sse(app: &App, events: impl Stream<Item = Result<Event, axum::Error>> + Send + 'static) -> Response {
    Sse::new(events.take_until(app.closing.clone().cancelled_owned())).keep_alive(KeepAlive::new()).into_response()
}

async fn page<S: Source>(engine: &Engine, source: &S, mut after: u64) -> Result<EventPage<S::Item>, Error> {
    let mut events = Vec::new();
    for _ in 0..STORE_PAGES_AN_ANSWER {
        let more = match source.read(engine, after).await {
            // What stands before a damaged event can still be read.
            Err(_) if !events.is_empty() => break,
            more => more?,
        };
        let Some(last) = more.last() else { return Ok(EventPage { events, next: None }) };
        after = S::seq(last);
        events.extend(source.shown(engine, more).await?);
    }
    Ok(EventPage { events, next: Some(after) })
}

/// Always reads from the store, so a slow reader misses nothing and holds nothing up.
fn follow<S: Source>(engine: Engine, source: S, after: u64) -> impl Stream<Item = Result<S::Item, Error>> {
    let (changes, from) = (engine.changes(), Arc::new((engine, source)));
    let pages = stream::try_unfold((changes, after), move |(mut changes, after)| {
        let from = from.clone();
        async move {
            let (engine, source) = &*from;
            loop {
                let items = source.read(engine, after).await?;
                if let Some(last) = items.last().map(S::seq) {
                    let items = source.shown(engine, items).await?;
                    return Ok::<_, Error>(Some((stream::iter(items).map(Ok), (changes, last))));
                }
                while changes.recv().await.is_ok_and(|changed| !source.concerns(&changed)) {}
            }
        }
    });
    pages.try_flatten()
}

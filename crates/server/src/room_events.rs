//! What goes on in a room: its messages, its runs' progress, and its agents' live steps.

use std::collections::HashMap;
use std::time::Duration;

use abide_core::*;
use abide_engine::ports::{JobFilter, JobQuery, MessageQuery};
use abide_engine::{Engine, Error};
use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::sse::Event;
use axum::response::{IntoResponse, Response};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::events::{Cursor, sse, wants_stream};
use crate::extract::Params;
use crate::rooms::NamedRoom;
use crate::{App, Problem};

/// Keeps a busy server from reading the room again for every commit of every job.
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
/// A job's time is taken before its commit, which may have waited for the disk.
const COMMIT_TIME: SignedDuration = SignedDuration::from_secs(10);
const MESSAGES_AT_ONCE: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum RoomEvent {
    Message(Message),
    /// One action, again each time that it changes.
    Step {
        job: JobId,
        agent: String,
        thread: MessageId,
        #[serde(flatten)]
        action: Action,
    },
    /// A job's status, again each time that it changes.
    Job {
        job: JobId,
        agent: String,
        thread: MessageId,
        status: Status,
        reason: Option<String>,
    },
    /// The progress of the jobs that one request was split into. `job` reviews them.
    Run {
        job: JobId,
        thread: MessageId,
        ended: usize,
        jobs: Vec<ChildView>,
    },
    /// The messages so far are gone.
    Cleared,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct RoomEventList {
    pub events: Vec<RoomEvent>,
}

/// Read the steps, jobs and runs that are live in a room. With `Accept: text/event-stream`, follow them and its messages.
#[utoipa::path(get, path = "/rooms/{name}/events", params(NamedRoom, Cursor), responses(
    (status = 200, content((RoomEventList = "application/json"), (RoomEvent = "text/event-stream"))),
    (status = "default", body = Problem),
))]
pub(crate) async fn events(
    State(app): State<App>,
    NamedRoom(room): NamedRoom,
    Params(cursor): Params<Cursor>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let mut watch = Watch::new(app.engine.clone(), room.name, cursor.after(&headers)?).await?;
    if !wants_stream(&headers) {
        return Ok(Json(RoomEventList { events: watch.work().await? }).into_response());
    }
    let events = watch.follow().map(|event| match event.map_err(axum::Error::new)? {
        ref event @ RoomEvent::Message(Message { seq, .. }) => Event::default().id(seq.to_string()).json_data(event),
        event => Event::default().json_data(event),
    });
    Ok(sse(&app, events))
}

struct Watch {
    engine: Engine,
    room: String,
    /// The `seq` of the last message told.
    after: u64,
    /// Whether that message was there at the last look.
    had_messages: bool,
    began: Timestamp,
    looked_at: Timestamp,
    told: HashMap<JobId, Vec<RoomEvent>>,
}

impl Watch {
    /// Without a cursor it begins with what is new.
    async fn new(engine: Engine, room: String, after: Option<u64>) -> Result<Self, Error> {
        let now = Timestamp::now();
        let after = match after {
            Some(after) => after,
            None => engine.messages(&MessageQuery::latest(&room, 1)).await?.pop().map_or(0, |message| message.seq),
        };
        Ok(Self { engine, room, after, had_messages: after > 0, began: now, looked_at: now, told: HashMap::new() })
    }

    fn follow(self) -> impl Stream<Item = Result<RoomEvent, Error>> {
        let batches = stream::try_unfold((self.engine.changes(), self), async |(mut changes, mut watch)| {
            loop {
                changes = changes.resubscribe();
                // Read first and told last, so that an answer follows the steps that led to it.
                let messages = watch.messages().await?;
                let (asked, answered): (Vec<_>, Vec<_>) = messages.into_iter().partition({
                    let mut leading = true;
                    move |event| {
                        leading &= !matches!(event, RoomEvent::Message(Message { kind: MessageKind::Answer, .. }));
                        leading
                    }
                });
                let events = [asked, watch.work().await?, answered].concat();
                if !events.is_empty() {
                    return Ok::<_, Error>(Some((stream::iter(events).map(Ok), (changes, watch))));
                }
                let _ = changes.recv().await;
                tokio::time::sleep(LOOK_INTERVAL).await;
            }
        });
        batches.try_flatten()
    }

    async fn messages(&mut self) -> Result<Vec<RoomEvent>, Error> {
        let earlier =
            MessageQuery { before: Some(self.after.saturating_add(1)), ..MessageQuery::latest(&self.room, 1) };
        let later = MessageQuery { after: Some(self.after), ..MessageQuery::latest(&self.room, MESSAGES_AT_ONCE) };
        let messages = self.engine.messages(&later).await?;
        let cleared = self.had_messages && self.engine.messages(&earlier).await?.is_empty();
        self.had_messages = self.had_messages && !cleared || !messages.is_empty();
        self.after = messages.last().map_or(self.after, |last| last.seq);
        Ok(cleared
            .then_some(RoomEvent::Cleared)
            .into_iter()
            .chain(messages.into_iter().map(RoomEvent::Message))
            .collect())
    }

    /// What has changed about the jobs that are unfinished, or have ended while it was watching.
    async fn work(&mut self) -> Result<Vec<RoomEvent>, Error> {
        let since = (std::mem::replace(&mut self.looked_at, Timestamp::now()) - COMMIT_TIME).max(self.began);
        let mut jobs = self.engine.unfinished_in_room(&self.room, None).await?;
        let filter =
            JobFilter { rooms: Some(vec![self.room.clone()]), ended_since: Some(since), ..JobFilter::default() };
        let ended = self.engine.jobs(&JobQuery { filter, limit: usize::MAX, ..JobQuery::default() }).await?.jobs;
        jobs.retain(|job| ended.iter().all(|newer| newer.head.id != job.head.id));
        jobs.extend(ended);
        jobs.sort_by_key(|job| job.head.created_at);

        let (mut told, mut news) = (HashMap::new(), Vec::new());
        for job in jobs {
            let (before, now) = (self.told.remove(&job.head.id).unwrap_or_default(), events_of(&job));
            news.extend(now.iter().filter(|event| !before.contains(event)).cloned());
            told.insert(job.head.id, now);
        }
        self.told = told;
        Ok(news)
    }
}

fn events_of(JobView { head, state }: &JobView) -> Vec<RoomEvent> {
    let Some(thread) = &head.thread else { return Vec::new() };
    let whose = || (head.id.clone(), head.agent.clone(), thread.clone());
    let steps = state.actions.iter().map(|action| {
        let (job, agent, thread) = whose();
        RoomEvent::Step { job, agent, thread, action: action.clone() }
    });
    let run = (!state.children.is_empty() && head.parent.is_none()).then(|| RoomEvent::Run {
        job: head.id.clone(),
        thread: thread.clone(),
        ended: state.children.iter().filter(|child| child.ending.is_some()).count(),
        jobs: state.children.clone(),
    });
    let (job, agent, thread) = whose();
    steps
        .chain(run)
        .chain([RoomEvent::Job { job, agent, thread, status: state.status, reason: state.reason.clone() }])
        .collect()
}

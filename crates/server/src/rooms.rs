//! Rooms, and their messages.

use std::path::PathBuf;

use abide_core::{By, Message, MessageId, Room};
use abide_engine::Right;
use abide_engine::ports::MessageQuery;
use axum::extract::{FromRequestParts, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::access::named;
use crate::extract::{IdempotencyKey, Params, Posted, caller, check_text};
use crate::{App, Caller, Problem};

const DEFAULT_PAGE: usize = 200;
const MAX_PAGE: usize = 1000;

/// The room that the path names.
#[derive(Clone, IntoParams)]
#[into_params(names("name"), parameter_in = Path)]
pub(crate) struct NamedRoom(#[param(value_type = String)] pub Room);

impl FromRequestParts<App> for NamedRoom {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        if let Some(checked) = parts.extensions.remove() {
            return Ok(checked);
        }
        let name = named(parts).await?;
        Ok(Self(caller(&parts.extensions)?.room(&app.engine, &name, Right::Watch).await?))
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct RoomList {
    pub rooms: Vec<Room>,
}

/// List the rooms.
#[utoipa::path(get, path = "/rooms", responses((status = 200, body = RoomList), (status = "default", body = Problem)))]
pub(crate) async fn list(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
) -> Result<Json<RoomList>, Problem> {
    let mut rooms = app.engine.rooms().await?;
    rooms.retain(|room| caller.may_watch(&room.name));
    Ok(Json(RoomList { rooms }))
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RoomBody {
    pub name: String,
    /// Default: the first of `agents`, or else `default`.
    pub lead: Option<String>,
    #[serde(default)]
    pub agents: Vec<String>,
    /// The absolute path of the project's folder.
    #[schema(value_type = String)]
    pub dir: PathBuf,
}

/// Add a room, or replace one that is not in the settings. Its messages stay.
#[utoipa::path(post, path = "/rooms", params(IdempotencyKey), request_body = RoomBody,
    responses((status = 201, body = Room), (status = "default", body = Problem)))]
pub(crate) async fn put(
    State(app): State<App>,
    Posted(RoomBody { name, lead, agents, dir }, receipt): Posted<RoomBody>,
) -> Result<(StatusCode, Json<Room>), Problem> {
    Ok((StatusCode::CREATED, Json(app.engine.put_room(Room::new(name, lead, agents, dir), receipt).await?)))
}

/// Get a room.
#[utoipa::path(get, path = "/rooms/{name}", params(NamedRoom),
    responses((status = 200, body = Room), (status = "default", body = Problem)))]
pub(crate) async fn show(NamedRoom(room): NamedRoom) -> Json<Room> {
    Json(room)
}

/// Clear and remove a room that is not in the settings.
#[utoipa::path(delete, path = "/rooms/{name}", params(NamedRoom),
    responses((status = 204), (status = "default", body = Problem)))]
pub(crate) async fn remove(
    State(app): State<App>,
    Extension(by): Extension<By>,
    NamedRoom(room): NamedRoom,
) -> Result<StatusCode, Problem> {
    app.engine.remove_room(&room.name, by).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RoomMessageBody {
    pub text: String,
    /// The id of any message of the thread to reply in.
    pub thread: Option<MessageId>,
}

/// Send a message to the lead, to the teammates that it names with @, or to the run in its thread.
#[utoipa::path(post, path = "/rooms/{name}/messages", params(NamedRoom, IdempotencyKey), request_body = RoomMessageBody,
    responses((status = 201, body = Message), (status = "default", body = Problem)))]
pub(crate) async fn say(
    State(app): State<App>,
    Extension(by): Extension<By>,
    NamedRoom(room): NamedRoom,
    Posted(RoomMessageBody { text, thread }, receipt): Posted<RoomMessageBody>,
) -> Result<(StatusCode, Json<Message>), Problem> {
    let text = check_text("message", text)?;
    Ok((StatusCode::CREATED, Json(app.engine.say_in_room(&room.name, &by.to_string(), text, thread, receipt).await?)))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Page {
    /// Only the thread that this message began.
    thread: Option<MessageId>,
    /// The first messages after this `seq`. Default: the latest.
    after: Option<u64>,
    before: Option<u64>,
    /// 200 by default, and 1,000 at most.
    limit: Option<usize>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct MessageList {
    /// Oldest first.
    pub messages: Vec<Message>,
    /// Whether the limit left some out: later ones if `after` was given, and otherwise earlier ones.
    pub more: bool,
}

/// Read a room's messages.
#[utoipa::path(get, path = "/rooms/{name}/messages", params(NamedRoom, Page),
    responses((status = 200, body = MessageList), (status = "default", body = Problem)))]
pub(crate) async fn messages(
    State(app): State<App>,
    NamedRoom(room): NamedRoom,
    Params(Page { thread, after, before, limit }): Params<Page>,
) -> Result<Json<MessageList>, Problem> {
    let limit = limit.unwrap_or(DEFAULT_PAGE).clamp(1, MAX_PAGE);
    let query = MessageQuery { thread, after, before, ..MessageQuery::latest(&room.name, limit + 1) };
    let mut messages = app.engine.messages(&query).await?;
    let more = messages.len() > limit;
    if more {
        messages.remove(if after.is_some() { limit } else { 0 });
    }
    Ok(Json(MessageList { messages, more }))
}

/// Delete a room's messages, and stop its jobs.
#[utoipa::path(delete, path = "/rooms/{name}/messages", params(NamedRoom),
    responses((status = 204), (status = "default", body = Problem)))]
pub(crate) async fn clear(
    State(app): State<App>,
    Extension(by): Extension<By>,
    NamedRoom(room): NamedRoom,
) -> Result<StatusCode, Problem> {
    app.engine.clear_room(&room.name, by).await?;
    Ok(StatusCode::NO_CONTENT)
}

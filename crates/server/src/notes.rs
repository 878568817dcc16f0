//! The notes that agents propose for their own instructions. They are the owner's.

use abide_core::{Note, NoteId, text};
use abide_engine::Error;
use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{App, Problem};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct NoteList {
    /// Oldest first.
    pub notes: Vec<Note>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct DecidedNote {
    pub note: NoteId,
    pub accepted: bool,
}

/// List the agents' notes, accepted or proposed. `POST /approvals/{id}` decides about a proposed one.
#[utoipa::path(get, path = "/notes", responses((status = 200, body = NoteList), (status = "default", body = Problem)))]
pub(crate) async fn list_notes(State(app): State<App>) -> Result<Json<NoteList>, Problem> {
    Ok(Json(NoteList { notes: app.engine.notes().await? }))
}

/// Remove a note. Jobs that have begun keep it.
#[utoipa::path(delete, path = "/notes/{id}", params(("id" = String, Path)),
    responses((status = 204), (status = "default", body = Problem)))]
pub(crate) async fn remove_note(State(app): State<App>, Path(id): Path<String>) -> Result<StatusCode, Problem> {
    let id = NoteId::parse(&id).ok_or_else(|| Error::no_note(text::one_line(&id, 80)))?;
    app.engine.remove_note(&id).await?;
    Ok(StatusCode::NO_CONTENT)
}

//! The triggers in the settings.

use abide_core::TriggerView;
use axum::extract::State;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{App, Caller, Problem};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct TriggerList {
    pub triggers: Vec<TriggerView>,
}

/// List the triggers, each with its last and next fire.
#[utoipa::path(get, path = "/triggers", operation_id = "list_triggers",
    responses((status = 200, body = TriggerList), (status = "default", body = Problem)))]
pub(crate) async fn list(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
) -> Result<Json<TriggerList>, Problem> {
    let mut triggers = app.engine.triggers().await?;
    triggers.retain(|trigger| trigger.room.as_ref().map_or(caller.is_owner(), |room| caller.may_watch(room)));
    Ok(Json(TriggerList { triggers }))
}

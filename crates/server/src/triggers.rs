//! The triggers in the settings.

use abide_core::TriggerView;
use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{App, Problem};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct TriggerList {
    pub triggers: Vec<TriggerView>,
}

/// List the triggers, each with its last and next fire.
#[utoipa::path(get, path = "/triggers", operation_id = "list_triggers",
    responses((status = 200, body = TriggerList), (status = "default", body = Problem)))]
pub(crate) async fn list(State(app): State<App>) -> Result<Json<TriggerList>, Problem> {
    Ok(Json(TriggerList { triggers: app.engine.triggers().await? }))
}

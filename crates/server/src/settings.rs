//! The part of `abide.toml` that the dashboard shows and changes. It holds no variable, key or command.

use std::collections::BTreeMap;

use abide_core::{Ask, Desktop, Sandbox, Vendor};
use abide_desktop::{Permission, Rule};
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::extract::Posted;
use crate::{App, Problem};

/// More than any form sends. Each change is compared with every other.
const MAX_CHANGES: usize = 200;

/// Its methods wait for the disk.
pub trait SettingsFile: Send + Sync {
    /// An error says where the file is wrong.
    fn read(&self) -> Result<SettingsView, String>;

    /// Makes all of the changes or none.
    fn change(&self, changes: &[SettingChange]) -> Result<(), NotSaved>;
}

pub enum NotSaved {
    /// The file is not as the caller saw it.
    Stale(String),
    Invalid(String),
    Failed(String),
}

/// The values in force, defaults included.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct SettingsView {
    pub file: String,
    pub agents: BTreeMap<String, AgentView>,
    /// Only those in the file.
    pub rooms: BTreeMap<String, RoomView>,
    pub signals: SignalsView,
    pub desktop: DesktopSettingsView,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct AgentView {
    pub model: Option<String>,
    pub vendor: Option<Vendor>,
    pub description: Option<String>,
    pub instructions: Option<String>,
    pub sandbox: Sandbox,
    pub ask: Ask,
    pub desktop: Option<Desktop>,
    pub reflect: bool,
    pub rules: RulesView,
    /// It exists with or without a table in the file.
    pub built_in: bool,
    pub in_file: bool,
    /// The names of its other keys in the file.
    pub other_keys: Vec<String>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct RulesView {
    pub allow: Vec<String>,
    pub ask: Vec<String>,
    pub deny: Vec<String>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct RoomView {
    pub lead: Option<String>,
    pub agents: Vec<String>,
    pub dir: String,
}

/// What agents may do on the person's display.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct DesktopSettingsView {
    pub permission: Permission,
    pub idle: String,
    pub hold: String,
    /// They are changed as one list.
    pub rules: Vec<Rule>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct SignalsView {
    pub enabled: bool,
    pub wind_down: String,
    pub allow_agents: Vec<String>,
    pub max_per_root: u32,
    pub save_work: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SettingChange {
    /// Such as `["agents", "coder", "model"]`, or `["agents", "coder"]` to add or remove the agent.
    pub key: Vec<String>,
    /// What `GET /settings` gave for it, or null if nothing. The change is refused if that no longer holds.
    pub from: Value,
    /// Null removes the key.
    pub to: Value,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SettingsBody {
    pub changes: Vec<SettingChange>,
}

async fn with_file<T: Send + 'static>(
    app: &App,
    work: impl FnOnce(&dyn SettingsFile) -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    let file = app.settings.clone();
    let done = tokio::task::spawn_blocking(move || work(&*file)).await;
    done.map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?
}

pub(crate) async fn read(app: &App) -> Result<SettingsView, Problem> {
    with_file(app, |file| file.read().map_err(Problem::invalid)).await
}

/// Get the agents, the rooms in the file, and the settings of signals.
#[utoipa::path(get, path = "/settings", operation_id = "show_settings",
    responses((status = 200, body = SettingsView), (status = "default", body = Problem)))]
pub(crate) async fn show(State(app): State<App>) -> Result<Json<SettingsView>, Problem> {
    Ok(Json(read(&app).await?))
}

/// Change keys of abide.toml, all or none, and keep its comments.
#[utoipa::path(post, path = "/settings", operation_id = "change_settings", request_body = SettingsBody,
    responses((status = 200, body = SettingsView), (status = "default", body = Problem)))]
pub(crate) async fn change(
    State(app): State<App>,
    Posted(SettingsBody { changes }, _): Posted<SettingsBody>,
) -> Result<Json<SettingsView>, Problem> {
    if changes.len() > MAX_CHANGES {
        return Err(Problem::invalid(format!("send at most {MAX_CHANGES} changes at once")));
    }
    check_added_rooms(&app, &changes).await?;
    let save = move |file: &dyn SettingsFile| {
        file.change(&changes).map_err(|not_saved| match not_saved {
            NotSaved::Stale(why) => Problem::new(StatusCode::CONFLICT, why),
            NotSaved::Invalid(why) => Problem::invalid(why),
            NotSaved::Failed(why) => Problem::new(StatusCode::INTERNAL_SERVER_ERROR, why),
        })
    };
    with_file(&app, save).await?;
    show(State(app)).await
}

/// The file knows nothing of the rooms that were added through the API.
async fn check_added_rooms(app: &App, changes: &[SettingChange]) -> Result<(), Problem> {
    let (settings, mut added) = (read(app).await?, app.engine.rooms().await?);
    added.retain(|room| !settings.rooms.contains_key(&room.name));
    for SettingChange { key, to, .. } in changes {
        match &key[..] {
            [table, name, ..] if table == "rooms" && added.iter().any(|room| room.name == *name) => {
                let why = format!("there is already a room `{name}`, which is not in abide.toml");
                return Err(Problem::new(StatusCode::CONFLICT, why));
            }
            [table, name] if table == "agents" && to.is_null() => {
                let goes = settings.agents.get(name).is_some_and(|agent| !agent.built_in);
                if let Some(room) = added.iter().find(|room| goes && room.agents.contains(name)) {
                    let why = format!("`{name}` is in the room `{}`; take it out of that first", room.name);
                    return Err(Problem::invalid(why));
                }
            }
            _ => {}
        }
    }
    Ok(())
}

//! The HTTP API.

mod access;
mod agents;
mod api;
mod caller;
mod changes;
mod credits;
mod desktop;
mod events;
mod extract;
mod hooks;
mod inbox;
mod jobs;
mod lifecycle;
mod live;
mod metrics;
mod nodes;
mod notes;
mod orders;
mod pages;
mod pause_all;
mod peers;
mod problem;
mod push;
mod room_events;
mod rooms;
mod runs;
mod safety;
mod settings;
mod sign_in;
mod spending;
mod triggers;
mod tunnel;
mod users;
mod workflow_hook;

use std::sync::Arc;

use abide_engine::Engine;
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::{Method, StatusCode, Uri};
use axum::routing::{MethodRouter, get};
use axum::{Json, Router, middleware};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

pub use agents::{AgentsJobBody, AgentsJobs, AgentsPauseBody, Teammate};
use caller::Caller;
pub use changes::{DIFF_WARNING, Dropped, WorktreeView};
pub use credits::{Credits, TopUpBody};
pub use events::EventPage;
pub use hooks::Hooks;
pub use inbox::{Inbox, InboxJob};
pub use jobs::{ForkBody, JobList};
pub use lifecycle::{Lifecycle, RestartBody};
pub use metrics::Metrics;
pub use nodes::NodeList;
pub use notes::{DecidedNote, NoteList};
pub use orders::{ApprovalBody, Choice, Decided, MessageBody, PauseBody, ResumeBody, ReviewBody, StopBody};
pub use pause_all::PauseAllBody;
pub use peers::visit::{AGENT_HEADER, ORDER_HEADER, PEER_HEADER};
pub use peers::{Glances, PeerList};
pub use problem::Problem;
pub use push::{PUSH_CHANNEL, Pushes};
pub use room_events::RoomEvent;
pub use rooms::{MessageList, RoomBody, RoomList, RoomMessageBody};
pub use runs::{RunBody, RunList, SignalBody, WorkflowList};
pub use settings::{
    AgentView, DesktopSettingsView, NotSaved, RoomView, RulesView, SettingChange, SettingsFile, SettingsView,
    SignalsView,
};
pub use sign_in::{Link, LinkBody, Sessions};
pub use spending::Spending;
pub use triggers::TriggerList;
pub use users::{Me, NewUserBody, TokenBody, TokenView, User, UserBody, UserList, UserWithToken};

#[derive(Clone)]
pub struct App {
    pub engine: Engine,
    pub changes: Arc<abide_tools::Changes>,
    pub desktops: Arc<abide_desktop::Desktops>,
    pub glances: Glances,
    pub token: Arc<str>,
    /// Where people reach the server, without a slash at the end. No forwarded header changes it.
    pub public_url: Arc<str>,
    /// `server.listen`, as HOST:PORT.
    pub listen: Arc<str>,
    pub sessions: Arc<Sessions>,
    pub hooks: Arc<dyn Hooks>,
    pub lifecycle: Arc<dyn Lifecycle>,
    pub pushes: Arc<Pushes>,
    pub metrics: Arc<dyn Metrics>,
    pub settings: Arc<dyn SettingsFile>,
    pub spending: Arc<dyn Spending>,
    /// Ends the event streams, which would otherwise hold a shutdown up for ever.
    pub closing: CancellationToken,
}

pub fn router(app: App) -> Router {
    let (for_people, for_peers) = (router_for_people(app.clone()), peers::visit::router(app.clone()));
    Router::new().fallback(async move |request: Request| {
        let is_peer = peers::visit::is_from_peer(&app, request.headers());
        if is_peer { for_peers } else { for_people }.oneshot(request).await
    })
}

fn health() -> MethodRouter<App> {
    get(async || Json(serde_json::json!({"status": "ok"})))
}

fn router_for_people(app: App) -> Router {
    let public = sign_in::router().merge(pages::assets::router());
    let unchecked = api::router()
        .route("/metrics", get(metrics::show))
        .merge(pages::router())
        .fallback(async |uri: Uri| Problem::no_route(&uri))
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, format!("{} does not take {method}", uri.path()))
        });
    let routes = unchecked.clone().layer(DefaultBodyLimit::max(extract::MAX_BODY_BYTES)).with_state(app.clone());
    app.engine.open_tunnel(Arc::new(tunnel::Exit { app: app.clone(), routes }));
    unchecked
        .layer(middleware::from_fn_with_state(app.clone(), tunnel::pass_on))
        .layer(middleware::from_fn_with_state(app.clone(), access::check))
        .layer(middleware::from_fn_with_state(app.clone(), sign_in::admit))
        .merge(public.route_layer(middleware::from_fn_with_state(app.clone(), safety::guard)))
        .route("/hooks/channels/{name}", hooks::of_channel())
        .route("/hooks/workflows/{name}", hooks::of_workflow())
        .route("/healthz", health())
        .layer(middleware::map_response(safety::add_headers))
        .layer(DefaultBodyLimit::max(extract::MAX_BODY_BYTES))
        .with_state(app)
}

//! The HTTP API.

mod access;
mod agents;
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
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::{Modify, OpenApi};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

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
pub use spending::{Spending, Tally};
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

#[derive(OpenApi)]
#[openapi(
    info(title = "abide", description = "Runs long AI-agent jobs that survive crashes, deploys and reboots."),
    security(("token" = [])),
    modifiers(&Token),
    components(schemas(Problem))
)]
struct Document;

struct Token;

impl Modify for Token {
    fn modify(&self, document: &mut utoipa::openapi::OpenApi) {
        let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
        document.components.get_or_insert_default().add_security_scheme("token", bearer);
    }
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
    let api = OpenApiRouter::new()
        .routes(routes!(jobs::submit, jobs::list))
        .routes(routes!(jobs::show, jobs::delete))
        .routes(routes!(jobs::blob))
        .routes(routes!(jobs::fork))
        .routes(routes!(agents::start_as, agents::list_as))
        .routes(routes!(agents::show_as))
        .routes(routes!(agents::say_as))
        .routes(routes!(agents::pause_as))
        .routes(routes!(agents::resume_as))
        .routes(routes!(live::show))
        .routes(routes!(credits::show, credits::top_up))
        .routes(routes!(settings::show, settings::change))
        .routes(routes!(changes::diff))
        .routes(routes!(changes::worktree))
        .routes(routes!(desktop::show))
        .routes(routes!(desktop::screen))
        .routes(routes!(desktop::take_over))
        .routes(routes!(desktop::hand_back))
        .routes(routes!(desktop::input))
        .routes(routes!(orders::say))
        .routes(routes!(orders::notify))
        .routes(routes!(orders::pause))
        .routes(routes!(orders::resume))
        .routes(routes!(orders::cancel))
        .routes(routes!(orders::end))
        .routes(routes!(orders::review))
        .routes(routes!(orders::stop))
        .routes(routes!(orders::decide))
        .routes(routes!(pause_all::pause))
        .routes(routes!(pause_all::resume))
        .routes(routes!(nodes::list_nodes))
        .routes(routes!(nodes::remove_node))
        .routes(routes!(nodes::drain_node))
        .routes(routes!(nodes::undrain_node))
        .routes(routes!(peers::list_peers))
        .routes(routes!(peers::list_peers_jobs))
        .routes(routes!(peers::show_peers_job, peers::delete_peers_job))
        .routes(routes!(peers::pause_peers_job))
        .routes(routes!(peers::resume_peers_job))
        .routes(routes!(rooms::list, rooms::put))
        .routes(routes!(rooms::show, rooms::remove))
        .routes(routes!(rooms::say, rooms::messages, rooms::clear))
        .routes(routes!(room_events::events))
        .routes(routes!(events::of_job, orders::raise))
        .routes(routes!(events::of_all))
        .routes(routes!(triggers::list))
        .routes(routes!(runs::list_workflows))
        .routes(routes!(runs::start_run))
        .routes(routes!(runs::list_runs))
        .routes(routes!(runs::show_run))
        .routes(routes!(runs::signal_run))
        .routes(routes!(runs::pause_run))
        .routes(routes!(runs::resume_run))
        .routes(routes!(runs::cancel_run))
        .routes(routes!(inbox::inbox))
        .routes(routes!(notes::list_notes))
        .routes(routes!(notes::remove_note))
        .routes(routes!(sign_in::make_link))
        .routes(routes!(push::show, push::subscribe, push::unsubscribe))
        .routes(routes!(users::me))
        .routes(routes!(users::list_users, users::add_user))
        .routes(routes!(users::show_user, users::set_user, users::remove_user))
        .routes(routes!(users::add_token))
        .routes(routes!(users::revoke_token))
        .routes(routes!(lifecycle::restart))
        .routes(routes!(lifecycle::shut_down));
    let (router, document) = OpenApiRouter::with_openapi(Document::openapi()).nest("/api/v1", api).split_for_parts();
    let document = Arc::new(document);
    let public = sign_in::router().merge(pages::assets::router());
    let unchecked = router
        .route("/api/v1/openapi.json", get(async move || Json(document)))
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

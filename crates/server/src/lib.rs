//! The HTTP API.

mod auth;
mod changes;
mod credits;
mod events;
mod extract;
mod jobs;
mod lifecycle;
mod metrics;
mod orders;
mod pause_all;
mod problem;
mod room_events;
mod rooms;
mod triggers;

use std::sync::Arc;

use abide_engine::Engine;
use axum::extract::DefaultBodyLimit;
use axum::http::{Method, StatusCode, Uri};
use axum::routing::get;
use axum::{Json, Router, middleware};
use tokio_util::sync::CancellationToken;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::{Modify, OpenApi};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use changes::{DIFF_WARNING, Dropped, WorktreeView};
pub use credits::{Credits, TopUpBody};
pub use events::EventPage;
pub use jobs::{ForkBody, JobList};
pub use lifecycle::{Lifecycle, RestartBody};
pub use metrics::Metrics;
pub use orders::{ApprovalBody, Choice, MessageBody, PauseBody, ResumeBody, ReviewBody, StopBody};
pub use pause_all::PauseAllBody;
pub use problem::Problem;
pub use room_events::RoomEvent;
pub use rooms::{MessageList, RoomBody, RoomList, RoomMessageBody};
pub use triggers::TriggerList;

#[derive(Clone)]
pub struct App {
    pub engine: Engine,
    pub changes: Arc<abide_tools::Changes>,
    pub token: Arc<str>,
    /// Where people reach the server, without a slash at the end. No forwarded header changes it.
    pub public_url: Arc<str>,
    pub lifecycle: Arc<dyn Lifecycle>,
    pub metrics: Arc<dyn Metrics>,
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
    let api = OpenApiRouter::new()
        .routes(routes!(jobs::submit, jobs::list))
        .routes(routes!(jobs::show, jobs::delete))
        .routes(routes!(jobs::blob))
        .routes(routes!(jobs::fork))
        .routes(routes!(credits::show, credits::top_up))
        .routes(routes!(changes::diff))
        .routes(routes!(changes::worktree))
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
        .routes(routes!(rooms::list, rooms::put))
        .routes(routes!(rooms::show, rooms::remove))
        .routes(routes!(rooms::say, rooms::messages, rooms::clear))
        .routes(routes!(room_events::events))
        .routes(routes!(events::of_job))
        .routes(routes!(events::of_all))
        .routes(routes!(triggers::list))
        .routes(routes!(lifecycle::restart))
        .routes(routes!(lifecycle::shut_down));
    let (router, document) = OpenApiRouter::with_openapi(Document::openapi()).nest("/api/v1", api).split_for_parts();
    let document = Arc::new(document);
    router
        .route("/api/v1/openapi.json", get(async move || Json(document)))
        .route("/metrics", get(metrics::show))
        .fallback(async |uri: Uri| Problem::new(StatusCode::NOT_FOUND, format!("there is no route {}", uri.path())))
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, format!("{} does not take {method}", uri.path()))
        })
        .layer(middleware::from_fn_with_state(app.clone(), auth::require_token))
        .route("/healthz", get(async || Json(serde_json::json!({"status": "ok"}))))
        .layer(DefaultBodyLimit::max(extract::MAX_BODY_BYTES))
        .with_state(app)
}

//! The routes under `/api/v1`, and their OpenAPI document.

use std::sync::LazyLock;

use axum::Router;
use axum::http::header;
use axum::routing::{MethodFilter, get, on};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::{Modify, OpenApi, Path};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::{PathItemExt, routes};

use crate::*;

const BASE: &str = "/api/v1";

/// Each handler's `#[utoipa::path]` gives its route. The document takes megabytes to build, so a start leaves it out.
macro_rules! handlers {
    ($($module:ident: $($handler:ident),+;)+) => {
        fn routed() -> Router<App> {
            pastey::paste! {
                Router::new() $($(.route(
                    &$module::[<__path_ $handler>]::path(),
                    on(method::<$module::[<__path_ $handler>]>(), $module::$handler),
                ))+)+
            }
        }

        fn described() -> OpenApiRouter<App> {
            OpenApiRouter::new() $($(.routes(routes!($module::$handler)))+)+
        }
    };
}

handlers! {
    jobs: submit, list, show, delete, blob, fork;
    agents: start_as, list_as, show_as, say_as, pause_as, resume_as;
    live: show;
    credits: show, top_up;
    settings: show, change;
    changes: diff, worktree;
    desktop: show, screen, take_over, hand_back, input;
    orders: say, notify, pause, resume, cancel, end, review, stop, decide;
    pause_all: pause, resume;
    nodes: list_nodes, remove_node, drain_node, undrain_node;
    peers: list_peers, list_peers_jobs, show_peers_job, delete_peers_job, pause_peers_job, resume_peers_job;
    rooms: list, put, show, remove, say, messages, clear;
    room_events: events;
    events: of_job;
    orders: raise;
    events: of_all;
    triggers: list;
    runs: list_workflows, start_run, list_runs, show_run, signal_run, pause_run, resume_run, cancel_run;
    inbox: inbox;
    notes: list_notes, remove_note;
    sign_in: make_link;
    push: show, subscribe, unsubscribe;
    users: me, list_users, add_user, show_user, set_user, remove_user, add_token, revoke_token;
    lifecycle: restart, shut_down;
}

fn method<P: Path>() -> MethodFilter {
    P::methods().iter().map(PathItemExt::to_method_filter).reduce(MethodFilter::or).expect("a route has a method")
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

static DOCUMENT: LazyLock<String> = LazyLock::new(|| {
    let document = OpenApiRouter::with_openapi(Document::openapi()).nest(BASE, described()).into_openapi();
    document.to_json().expect("the document is JSON")
});

pub(crate) fn router() -> Router<App> {
    let document = async || ([(header::CONTENT_TYPE, "application/json")], DOCUMENT.as_str());
    Router::new().nest(BASE, routed()).route(&format!("{BASE}/openapi.json"), get(document))
}

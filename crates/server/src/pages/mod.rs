//! The dashboard. Its pages only read; every order from a browser goes through the API, like any other client's.

pub(crate) mod assets;
mod changes;
pub(crate) mod frame;
mod history;
mod inbox;
mod job;
mod live;
mod new_job;
mod page;
mod parts;
mod peers;
mod review;
mod room;
mod rooms;
mod run;
mod runs;
mod settings;
mod usage;
mod viewer;
mod visits;

use axum::Router;
use axum::http::{HeaderMap, header};
use axum::routing::get;
use viewer::Viewer;

use crate::App;

pub(crate) fn router() -> Router<App> {
    Router::new()
        .route("/", get(live::show))
        .route("/jobs/{id}", get(job::show))
        .route("/jobs/{id}/changes", get(changes::show))
        .route("/jobs/{id}/review", get(review::show))
        .route("/jobs/{id}/earlier", get(history::earlier))
        .route("/jobs/{id}/steps", get(history::steps))
        .route("/jobs/{id}/results/{seq}", get(history::result))
        .route("/rooms", get(rooms::show))
        .route("/rooms/{name}", get(room::show))
        .route("/runs", get(runs::show))
        .route("/runs/{id}", get(run::show))
        .route("/runs/{id}/outputs/{step}", get(run::output))
        .route("/inbox", get(inbox::show))
        .route("/usage", get(usage::show))
        .route("/settings", get(settings::show))
}

pub(crate) fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let pairs =
        headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok()).flat_map(|line| line.split(';'));
    pairs.filter_map(|pair| pair.trim().split_once('=')).find_map(|(own, value)| (own == name).then_some(value))
}

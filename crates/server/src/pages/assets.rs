//! The dashboard's styles, modules and icons. They are part of the binary, and need no sign-in.

use std::sync::LazyLock;

use abide_core::Hash;
use axum::Router;
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use crate::{App, Problem, safety};

macro_rules! assets {
    ($($name:literal),* $(,)?) => { [$(($name, include_bytes!(concat!("../../assets/", $name)) as &[u8])),*] };
}

const ASSETS: &[(&str, &[u8])] = &assets![
    "app.js",
    "base.css",
    "clock.js",
    "composer.js",
    "display.js",
    "display-input.js",
    "early.js",
    "folds.js",
    "forms.js",
    "icon-192.png",
    "icon-512.png",
    "icon.svg",
    "jobs.css",
    "live.js",
    "manifest.webmanifest",
    "morph.js",
    "owner.css",
    "push.js",
    "runs.css",
    "settings.js",
    "worker.js",
];

static TAGS: LazyLock<Vec<String>> =
    LazyLock::new(|| ASSETS.iter().map(|(_, bytes)| format!("\"{}\"", Hash::of(bytes))).collect());

pub(crate) fn router() -> Router<App> {
    Router::new()
        .route("/assets/{name}", get(async |Path(name): Path<String>, headers: HeaderMap| show(&name, &headers)))
        // A service worker sees only the pages beside and below its own address.
        .route("/worker.js", get(async |headers: HeaderMap| show("worker.js", &headers)))
}

fn show(name: &str, headers: &HeaderMap) -> Result<Response, Problem> {
    let unknown = || Problem::new(StatusCode::NOT_FOUND, "there is no such asset");
    let ((_, bytes), tag) = ASSETS.iter().zip(&*TAGS).find(|((own, _), _)| *own == name).ok_or_else(unknown)?;
    // The browser asks each time, so a new release's pages never meet an old one's modules.
    let caching = [(header::CACHE_CONTROL, "no-cache"), (header::ETAG, tag.as_str())];
    if safety::text(headers, "if-none-match").is_some_and(|known| known.contains(tag)) {
        return Ok((StatusCode::NOT_MODIFIED, caching).into_response());
    }
    let media_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("png") => "image/png",
        Some("svg") => "image/svg+xml",
        Some("webmanifest") => "application/manifest+json",
        _ => "application/octet-stream",
    };
    Ok((caching, [(header::CONTENT_TYPE, media_type)], *bytes).into_response())
}

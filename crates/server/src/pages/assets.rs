//! The dashboard's styles and modules, which are part of the binary.

use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;

use crate::Problem;

macro_rules! assets {
    ($($name:literal),* $(,)?) => { [$(($name, include_bytes!(concat!("../../assets/", $name)) as &[u8])),*] };
}

const ASSETS: &[(&str, &[u8])] = &assets![
    "app.js",
    "base.css",
    "clock.js",
    "composer.js",
    "folds.js",
    "forms.js",
    "jobs.css",
    "live.js",
    "morph.js"
];

pub(crate) async fn show(Path(name): Path<String>) -> Result<impl IntoResponse, Problem> {
    let unknown = || Problem::new(StatusCode::NOT_FOUND, "there is no such asset".to_owned());
    let (_, bytes) = ASSETS.iter().find(|(own, _)| *own == name).ok_or_else(unknown)?;
    let media_type = if name.ends_with(".css") { "text/css; charset=utf-8" } else { "text/javascript; charset=utf-8" };
    Ok(([(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, "no-cache")], *bytes))
}

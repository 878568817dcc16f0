//! `GET /metrics`.

use abide_engine::Error;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use futures::future::BoxFuture;

use crate::{App, Problem};

pub trait Metrics: Send + Sync {
    /// In Prometheus's text format.
    fn render(&self) -> BoxFuture<'_, Result<String, Error>>;
}

pub(crate) async fn show(State(app): State<App>) -> Result<impl IntoResponse, Problem> {
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], app.metrics.render().await?))
}

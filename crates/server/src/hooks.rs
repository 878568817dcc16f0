//! Where chat services call abide. A signature takes the place of a token, so the host's name does not matter.

use axum::extract::rejection::{BytesRejection, PathRejection};
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::request::Parts;
use axum::routing::{MethodRouter, get, post};
use bytes::Bytes;
use futures::future::BoxFuture;

use crate::{App, Problem};

/// Anyone may send one, and it is read before it is verified. WhatsApp's can be 3 MB.
const MAX_BODY_BYTES: usize = 4 << 20;

pub trait Hooks: Send + Sync {
    /// Returns the text of the answer, once the request's messages are on disk.
    fn receive(&self, channel: String, request: Parts, body: Bytes) -> BoxFuture<'_, Result<String, Problem>>;
}

pub(crate) fn of_channel() -> MethodRouter<App> {
    get(receive).post(receive).layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}

pub(crate) fn of_workflow() -> MethodRouter<App> {
    post(crate::workflow_hook::receive).layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}

async fn receive(
    State(app): State<App>,
    name: Result<Path<String>, PathRejection>,
    request: Parts,
    body: Result<Bytes, BytesRejection>,
) -> Result<String, Problem> {
    let Path(name) = name.map_err(|wrong| Problem::invalid(wrong.body_text()))?;
    let body = body.map_err(|wrong| Problem::new(wrong.status(), wrong.body_text()))?;
    app.hooks.receive(name, request, body).await
}

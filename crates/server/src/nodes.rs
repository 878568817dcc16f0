//! The nodes of this installation.

use abide_engine::NodeView;
use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::extract::{Empty, Posted};
use crate::{App, Problem};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct NodeList {
    /// None if the server has a store of its own.
    pub nodes: Vec<NodeView>,
}

/// List the nodes.
#[utoipa::path(get, path = "/nodes", responses((status = 200, body = NodeList), (status = "default", body = Problem)))]
pub(crate) async fn list_nodes(State(app): State<App>) -> Result<Json<NodeList>, Problem> {
    Ok(Json(NodeList { nodes: app.engine.nodes().await? }))
}

/// Have a node hand its jobs and duties to the others, until its next start. The answer does not wait for that.
#[utoipa::path(post, path = "/nodes/{name}/drain", params(("name" = String, Path)), request_body = Empty,
    responses((status = 200, body = NodeView), (status = "default", body = Problem)))]
pub(crate) async fn drain_node(
    State(app): State<App>,
    Path(name): Path<String>,
    _: Posted<Empty>,
) -> Result<Json<NodeView>, Problem> {
    Ok(Json(app.engine.drain(&name, true).await?))
}

/// Let a node that drains take work again.
#[utoipa::path(post, path = "/nodes/{name}/undrain", params(("name" = String, Path)), request_body = Empty,
    responses((status = 200, body = NodeView), (status = "default", body = Problem)))]
pub(crate) async fn undrain_node(
    State(app): State<App>,
    Path(name): Path<String>,
    _: Posted<Empty>,
) -> Result<Json<NodeView>, Problem> {
    Ok(Json(app.engine.drain(&name, false).await?))
}

/// Forget a node that is gone for good. The node that answers holds those of its jobs that could not move.
#[utoipa::path(delete, path = "/nodes/{name}", params(("name" = String, Path)),
    responses((status = 204), (status = "default", body = Problem)))]
pub(crate) async fn remove_node(State(app): State<App>, Path(name): Path<String>) -> Result<StatusCode, Problem> {
    app.engine.remove_node(&name).await?;
    Ok(StatusCode::NO_CONTENT)
}

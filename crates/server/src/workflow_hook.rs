//! A workflow's webhook. It takes no bearer token: its signature shows who sent it.

use abide_channels::{Hook, signature};
use abide_core::{Hash, NewRun};
use abide_engine::ports::{Receipt, Webhook};
use axum::Json;
use axum::extract::rejection::BytesRejection;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, Method, StatusCode};
use bytes::Bytes;
use serde_json::{Value, json};

use crate::runs::check_size;
use crate::safety::text;
use crate::{App, Problem};

/// The headers that stay the same when a delivery is sent again.
const DELIVERY_IDS: [&str; 3] = ["idempotency-key", "x-github-delivery", "webhook-id"];

pub(crate) async fn receive(
    State(app): State<App>,
    Path(workflow): Path<String>,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Result<(StatusCode, Json<Value>), Problem> {
    // Anyone may ask, so nothing of the file is told.
    let Webhook { secret, dir } = app.engine.webhook_of(&workflow).ok_or_else(|| {
        Problem::new(StatusCode::NOT_FOUND, "no workflow of this name has a [webhook]; see `abide workflow check`")
    })?;
    let secret = secret.ok_or_else(|| {
        let detail =
            "the server lacks the variable that this webhook's `secret_env` names; export it, and `abide restart`";
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    })?;
    let body = body.map_err(|rejection| Problem::new(rejection.status(), rejection.body_text()))?;
    let hook = Hook { method: Method::POST, query: String::new(), headers, body, now: app.engine.now() };
    verify(secret.trim(), &hook).map_err(|why| Problem::new(StatusCode::UNAUTHORIZED, why))?;

    // GitHub sends one when the webhook is added.
    if text(&hook.headers, "x-github-event") == Some("ping") {
        return Ok((StatusCode::OK, Json(json!({}))));
    }
    let json = hook.json();
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&json);
    let input = serde_json::from_slice(if json.trim_ascii().is_empty() { b"{}" } else { json });
    let input = input.map_err(|error| Problem::invalid(format!("the body is not a JSON object: {error}")))?;
    let receipt = receipt(&workflow, &hook);
    let request = NewRun { workflow, input: check_size("body", input)?, dir, ..NewRun::default() };
    let run = app.engine.start_by_webhook(request, receipt).await?;
    Ok((StatusCode::CREATED, Json(json!({"id": run.head.id, "status": run.state.status}))))
}

fn verify(secret: &str, hook: &Hook) -> Result<(), String> {
    let has = |name| hook.headers.contains_key(name);
    if has("abide-signature") {
        abide_channels::Webhook::verify(secret, hook)
    } else if has("x-gitlab-token") || has("webhook-signature") {
        Ok(signature::check_gitlab(secret, hook)?)
    } else {
        Ok(signature::check_github(secret, hook)?)
    }
}

fn receipt(workflow: &str, hook: &Hook) -> Option<Receipt> {
    let header = |name: &str| hook.headers.get(name).map(|value| value.as_bytes()).filter(|value| !value.is_empty());
    // GitLab gives this one also to the events that a delivery sets off.
    let of_event = || Some(Hash::of([header("x-gitlab-event-uuid")?, &hook.body].concat()));
    let id = DELIVERY_IDS.into_iter().find_map(header).map(Hash::of).or_else(of_event)?;
    Some(Receipt { key: format!("abide/hook/{workflow}/{id}"), request: id })
}

//! Reading requests, with a problem document for whatever is wrong with one.

use abide_core::{By, Hash, JobId};
use abide_engine::Right;
use abide_engine::ports::Receipt;
use axum::extract::{FromRequest, FromRequestParts, Query, Request};
use axum::http::request::Parts;
use axum::http::{Extensions, StatusCode};
use bytes::Bytes;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use crate::access::named;
use crate::{App, Caller, Problem};

/// Room for the longest task even when JSON escapes every character of it.
pub(crate) const MAX_BODY_BYTES: usize = 8 << 20;
const MAX_KEY_BYTES: usize = 255;
/// About 250,000 tokens: more would not fit most models, and belongs in a file.
const MAX_TEXT_BYTES: usize = 1 << 20;
/// A reason is shown in every list, and written again with every commit.
const MAX_REASON_BYTES: usize = 8 << 10;

pub(crate) fn check_text(what: &str, text: String) -> Result<String, Problem> {
    if text.len() > MAX_TEXT_BYTES {
        let detail =
            format!("the {what} is over {} MiB: put the long part in a file, and name that", MAX_TEXT_BYTES >> 20);
        return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
    }
    if text.trim().is_empty() { Err(Problem::invalid(format!("the {what} is empty"))) } else { Ok(text) }
}

pub(crate) fn check_reason(reason: Option<String>) -> Result<String, Problem> {
    let too_long =
        || Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the reason is over {} KiB", MAX_REASON_BYTES >> 10));
    Some(reason.unwrap_or_default()).filter(|reason| reason.len() <= MAX_REASON_BYTES).ok_or_else(too_long)
}

/// For a query's field, where `?kind=` means the same as leaving it out.
pub(crate) fn unless_empty<'de, D: Deserializer<'de>, T: DeserializeOwned>(field: D) -> Result<Option<T>, D::Error> {
    let text = String::deserialize(field)?.trim().to_lowercase();
    let value = text.parse::<u64>().map_or_else(|_| Value::from(text.as_str()), Value::from);
    (!text.is_empty()).then(|| T::deserialize(value).map_err(D::Error::custom)).transpose()
}

/// A POST's JSON body, where none at all means `{}`, and the receipt for its `Idempotency-Key`.
pub(crate) struct Posted<T>(pub T, pub Option<Receipt>);

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Empty {}

#[derive(IntoParams)]
#[into_params(names("Idempotency-Key"), parameter_in = Header)]
pub(crate) struct IdempotencyKey(
    /// A request with a key that was already carried out is not carried out again, even after a restart.
    Option<String>,
);

impl IdempotencyKey {
    fn of(request: &Request) -> Result<Self, Problem> {
        let key = request.headers().get("idempotency-key").map(|key| {
            let key = key.to_str().ok().filter(|key| (1..=MAX_KEY_BYTES).contains(&key.len())).map(str::to_owned);
            key.ok_or_else(|| Problem::invalid(format!("an Idempotency-Key is 1 to {MAX_KEY_BYTES} ASCII characters")))
        });
        Ok(Self(key.transpose()?))
    }
}

impl<T: DeserializeOwned + Send> FromRequest<App> for Posted<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &App) -> Result<Self, Problem> {
        let (IdempotencyKey(key), path) = (IdempotencyKey::of(&request)?, request.uri().path().to_owned());
        let (caller, by) = (caller(request.extensions()), request.extensions().get().cloned());
        let bytes = Bytes::from_request(request, app).await.map_err(|rejection| match rejection.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => {
                Problem::new(status, format!("the body is over {} MiB", MAX_BODY_BYTES >> 20))
            }
            status => Problem::new(status, rejection.body_text()),
        })?;
        let object = serde_json::from_slice(if bytes.trim_ascii().is_empty() { b"{}" } else { &bytes });
        let mut json =
            Value::Object(object.map_err(|error| Problem::invalid(format!("the body is not a JSON object: {error}")))?);
        json.sort_all_objects();
        let body = serde_path_to_error::deserialize(&json)
            .map_err(|error| Problem::invalid(format!("wrong body: {error}")))?;
        let Some(key) = key else { return Ok(Self(body, None)) };
        let receipt = Receipt { key, request: Hash::of(format!("{path} {json}")) };
        let receipt = match by {
            // No person's name has a space.
            Some(By::Peer { name, .. }) => Receipt { key: format!("peer {name}’s {}", receipt.key), ..receipt },
            _ => caller?.own(&app.engine, receipt).await?,
        };
        Ok(Self(body, Some(receipt)))
    }
}

pub(crate) fn caller(extensions: &Extensions) -> Result<Caller, Problem> {
    let unchecked = || Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "this route lacks the access check");
    extensions.get().cloned().ok_or_else(unchecked)
}

/// The job that the path names.
#[derive(Clone, IntoParams)]
#[into_params(names("id"), parameter_in = Path)]
pub(crate) struct NamedJob(
    /// A job's id, a unique prefix of it, or `AGENT@ORIGIN`.
    #[param(value_type = String)]
    pub JobId,
);

impl FromRequestParts<App> for NamedJob {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        // A name could come to mean another job than the one that was checked.
        if let Some(checked) = parts.extensions.remove() {
            return Ok(checked);
        }
        let name = named(parts).await?;
        Ok(Self(caller(&parts.extensions)?.job(&app.engine, &name, Right::Watch).await?))
    }
}

pub(crate) struct Params<T>(pub T);

impl<T: DeserializeOwned> FromRequestParts<App> for Params<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self, Problem> {
        Query::try_from_uri(&parts.uri)
            .map(|Query(params)| Self(params))
            .map_err(|wrong| Problem::invalid(wrong.body_text()))
    }
}

//! Errors, as RFC 9457 problem documents.

use abide_core::Refusal;
use abide_engine::Error;
use abide_engine::ports::StoreError;
use axum::Json;
use axum::http::{HeaderValue, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// Always `about:blank`: the status says what kind of problem it is.
    pub r#type: String,
    pub title: String,
    pub status: u16,
    /// What happened, and what to do next.
    pub detail: String,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        let title = status.canonical_reason().unwrap_or_default().into();
        Self { r#type: "about:blank".into(), title, status: status.as_u16(), detail: detail.into() }
    }

    pub(crate) fn status_code(&self) -> StatusCode {
        StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    pub(crate) fn no_route(uri: &Uri) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("there is no route {}", uri.path()))
    }

    pub(crate) fn invalid(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match &error {
            Error::NotFound(_) | Error::Refused(Refusal::Unknown(_)) => StatusCode::NOT_FOUND,
            Error::Refused(Refusal::Forbidden(_)) => StatusCode::FORBIDDEN,
            Error::Refused(Refusal::Braked(_)) => StatusCode::TOO_MANY_REQUESTS,
            Error::Refused(Refusal::Conflict(_)) => StatusCode::CONFLICT,
            Error::Refused(Refusal::Invalid(_)) => StatusCode::UNPROCESSABLE_ENTITY,
            Error::Store(StoreError::Expired) => StatusCode::GONE,
            Error::Store(StoreError::Unreadable(_)) => StatusCode::INTERNAL_SERVER_ERROR,
            Error::Store(_) | Error::ShutDown => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error.to_string())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = self.status_code();
        let mut response = (status, [(header::CONTENT_TYPE, "application/problem+json")], Json(&self)).into_response();
        // For a browser, it is shown as a page instead.
        response.extensions_mut().insert(self);
        if status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

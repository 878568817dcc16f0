use abide_core::Refusal;

use crate::ports::StoreError;

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    NotFound(String),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the server is shutting down")]
    ShutDown,
}

impl Error {
    pub(crate) fn no_job(id: impl std::fmt::Display) -> Self {
        Self::NotFound(format!("there is no job `{id}`; `abide ls` lists them"))
    }

    pub fn no_note(id: impl std::fmt::Display) -> Self {
        Self::NotFound(format!("there is no note `{id}`; `abide note list` lists them"))
    }

    pub(crate) fn conflict(message: impl Into<String>) -> Self {
        Refusal::Conflict(message.into()).into()
    }

    pub(crate) fn forbidden(message: impl Into<String>) -> Self {
        Refusal::Forbidden(message.into()).into()
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Refusal::Invalid(message.into()).into()
    }
}

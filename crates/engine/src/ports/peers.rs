use std::path::PathBuf;
use std::time::Duration;

use abide_core::{Hash, JobId};
use serde_json::Value;

/// Another installation, as the settings describe it.
#[derive(Clone, Debug)]
pub struct PeerCard {
    pub name: String,
    pub url: String,
    /// Of the pair's token, if this server has one that it can use.
    pub token: Option<Hash>,
    /// The agents here to which it may hand work, and the folder for that.
    pub agents: Vec<String>,
    pub dir: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct PeerRequest {
    pub method: &'static str,
    /// Under `/api/v1`, with any query.
    pub path: String,
    pub body: Option<Value>,
    pub idempotency_key: Option<String>,
    /// The agent on whose behalf it is made.
    pub agent: Option<String>,
    /// The pause-all that it belongs to.
    pub order: Option<JobId>,
    pub time_limit: Duration,
}

impl PeerRequest {
    pub fn new(method: &'static str, path: impl Into<String>) -> Self {
        let (body, idempotency_key, agent, order) = Default::default();
        Self { method, path: path.into(), body, idempotency_key, agent, order, time_limit: Duration::from_secs(10) }
    }

    pub fn post(path: impl Into<String>, body: Value, idempotency_key: Option<String>) -> Self {
        Self { body: Some(body), idempotency_key, ..Self::new("POST", path) }
    }
}

/// Each text names the peer.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unanswered {
    /// It did nothing.
    #[error("{why}")]
    Refused { status: u16, why: String },
    /// The request did not get to it, and a later one may.
    #[error("{0}")]
    Unreached(String),
    /// It may have done what was asked.
    #[error("{0}")]
    Silent(String),
}

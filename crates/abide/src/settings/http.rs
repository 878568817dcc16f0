//! `[http]`.

use std::time::Duration;

use abide_core::Span;
use abide_tools::{Hosts, HttpPolicy};
use serde::{Deserialize, Serialize};

use super::values::Names;

/// A body is held in memory and kept in the store.
const MAX_BODY_BYTES: usize = 64 << 20;
/// Keeps an absurd timeout from standing for none.
const MAX_TIMEOUT: Duration = Duration::from_secs(86_400);

#[derive(Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HttpSettings {
    allow_private: Private,
    idempotent_hosts: Names,
    timeout: Span,
    max_body_bytes: usize,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected true, false, or a list of hosts and ranges such as [\"10.0.0.0/8\"]")]
enum Private {
    All(bool),
    Listed(Names),
}

impl Default for HttpSettings {
    fn default() -> Self {
        let HttpPolicy { timeout, max_body_bytes, .. } = HttpPolicy::default();
        Self {
            allow_private: Private::All(false),
            idempotent_hosts: Names::default(),
            timeout: Span(timeout),
            max_body_bytes,
        }
    }
}

impl HttpSettings {
    /// A problem starts with its key.
    pub fn policy(&self) -> Result<HttpPolicy, String> {
        if self.timeout.0.is_zero() || self.timeout.0 > MAX_TIMEOUT {
            return Err("http.timeout: it must be more than zero, and a day at most".into());
        }
        if self.max_body_bytes > MAX_BODY_BYTES {
            return Err(format!("http.max_body_bytes: it can be {MAX_BODY_BYTES} at most"));
        }
        let hosts = |key, names: &Names| Hosts::new(names).map_err(|problem| format!("http.{key}: {problem}"));
        Ok(HttpPolicy {
            allow_private: match &self.allow_private {
                Private::All(true) => Hosts::all(),
                Private::All(false) => Hosts::default(),
                Private::Listed(names) => hosts("allow_private", names)?,
            },
            idempotent_hosts: hosts("idempotent_hosts", &self.idempotent_hosts)?,
            timeout: self.timeout.0,
            max_body_bytes: self.max_body_bytes,
        })
    }
}

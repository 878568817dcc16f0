//! How long to wait for a model. Only its work counts as progress: a keep-alive proves no more than a connection.

use std::time::Duration;

use abide_core::{Failure, FailureKind, text};
use tokio::time::Instant;

use super::Progress;
use crate::Provider;

pub struct Patience {
    provider: Provider,
    since: Instant,
    limit: Duration,
    /// The setting that `limit` comes from. None for the request's own limit.
    setting: Option<&'static str>,
    begun: bool,
}

impl Patience {
    pub fn new(provider: &Provider, first_token_timeout: Option<Duration>) -> Self {
        let (limit, setting) = match first_token_timeout {
            Some(limit) if limit < provider.first_token_timeout => (limit, None),
            _ => (provider.first_token_timeout, Some("first_token_timeout")),
        };
        Self { provider: provider.clone(), since: Instant::now(), limit, setting, begun: false }
    }

    pub(super) fn note(&mut self, progress: Progress) {
        let Provider { stall_timeout, first_token_timeout, .. } = self.provider;
        (self.limit, self.setting) = match progress {
            Progress::None => return,
            Progress::Reasoning if first_token_timeout > stall_timeout => {
                (first_token_timeout, Some("first_token_timeout"))
            }
            Progress::Reasoning | Progress::Output(_) | Progress::End => (stall_timeout, Some("stall_timeout")),
        };
        self.since = Instant::now();
        self.begun = true;
    }

    pub async fn wait<T>(&self, work: impl Future<Output = T>) -> Result<T, Failure> {
        // A timeout lets work that is ready win, so a flood of keep-alives would never meet it.
        let left = self.limit.checked_sub(self.since.elapsed()).ok_or_else(|| self.ran_out())?;
        tokio::time::timeout(left, work).await.map_err(|_| self.ran_out())
    }

    fn ran_out(&self) -> Failure {
        let (name, limit) = (&self.provider.name, text::duration(self.limit));
        let what = if self.begun {
            format!("The reply from {name} made no progress for {limit}.")
        } else {
            format!("{name} did not begin its reply within {limit}.")
        };
        let advice =
            self.setting.map(|setting| format!(" If the model is that slow, raise providers.{name}.{setting}."));
        Failure { cut: true, ..Failure::new(FailureKind::Transient, what + &advice.unwrap_or_default()) }
    }
}

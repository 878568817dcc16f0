//! Sends the dispatches that are for browsers. Anyone signed in can name an endpoint, so its troubles stay off jobs.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use abide_channels::{Retry, Trouble};
use abide_core::{Chat, Dispatch};
use parking_lot::Mutex;

use super::{Channels, backoff};

/// Once an endpoint has failed for this long, each push gets one try. Or its pushes would pile up for ever.
const PATIENCE: Duration = Duration::from_hours(1);

/// Since when each browser's pushes have failed.
#[derive(Default)]
pub(super) struct Failing(Mutex<HashMap<Chat, Instant>>);

impl Channels {
    /// Returns when it is sent or given up.
    pub(super) async fn push(&self, dispatch: &Dispatch) {
        let secrets = self.machine.secrets();
        let verbatim = dispatch.verbatim.as_ref().map(|call| secrets.hide(call));
        let dispatch = Dispatch { text: secrets.hide(&dispatch.text), verbatim, ..dispatch.clone() };
        for failures in 0.. {
            let Err(Trouble { why, retry }) = self.pushes.send(&dispatch).await else {
                self.failing.0.lock().remove(&dispatch.chat);
                return;
            };
            let since = *self.failing.0.lock().entry(dispatch.chat.clone()).or_insert_with(Instant::now);
            let wait = backoff(retry, failures);
            if matches!(retry, Retry::Seldom | Retry::Never) || since.elapsed() + wait > PATIENCE {
                return tracing::warn!(id = dispatch.id, "gave up a push: {why}");
            }
            tokio::time::sleep(wait).await;
        }
    }
}

//! Failed requests, and the choice of model.

use std::time::Duration;

use jiff::Timestamp;

use super::Applied;
use super::session::PROGRAM_LOST;
use crate::*;

/// A job keeps its slot through a backoff of this length after a server error.
const SHORT_WAIT: Duration = Duration::from_secs(60);

impl Job {
    pub(super) fn note_failure(
        &mut self,
        purpose: Purpose,
        failure: &Failure,
        retry_at: Option<Timestamp>,
        at: Timestamp,
    ) -> Applied {
        let (kind, size) = (failure.kind, self.context_size());
        let context = &mut self.context;
        if kind == FailureKind::Overflow {
            // A request can also be refused for a reason that only sounds like this one, hence the floor.
            context.learned_window = Some((size * 9 / 10).max(context.fixed * 4));
            context.overflow_is_new = true;
        }
        match (purpose, kind) {
            (Purpose::Work, FailureKind::Overflow) => context.overflows += 1,
            (Purpose::Summary, FailureKind::Overflow) => context.overflows = context.overflows.max(1),
            (Purpose::Summary, FailureKind::Limited | FailureKind::Network) => {
                context.summary_tries = context.summary_tries.saturating_sub(1)
            }
            (Purpose::Plan, _) => {
                let excuse = &mut self.pausing_mut()?.excuse;
                *excuse = excuse.filter(|excuse| *excuse == PROGRAM_LOST).or(Some("the model failed"));
            }
            (Purpose::Work | Purpose::Summary | Purpose::WriteUp | Purpose::Reflection, _) => {}
        }
        let (failures, errors) = self.retry.as_ref().map_or((0, 0), |retry| (retry.failures, retry.errors));
        self.retry = Some(Retry {
            failures: failures + 1,
            errors: errors + u32::from(kind == FailureKind::Transient || failure.cut),
            failure: failure.clone(),
            long: retry_at.is_some_and(|until| {
                elapsed(at, until) > if kind == FailureKind::Transient { SHORT_WAIT } else { Duration::ZERO }
            }),
            at: retry_at,
        });
        Ok(())
    }

    pub(super) fn end_wait(&mut self) {
        if let Some(retry) = &mut self.retry {
            retry.at = None;
        }
    }

    pub(super) fn use_model(&mut self, model: &str) {
        self.model = model.to_owned();
        self.context.is_compact = false;
        (self.context.learned_window, self.context.overflows, self.context.reported) = (None, 0, None);
    }

    /// A person may have mended the cause.
    pub(super) fn forget_failures(&mut self) {
        self.retry = None;
        self.rests.clear();
        self.context.overflows = self.context.overflows.min(1) * u32::from(self.conversation.len() > 1);
    }
}

//! A request that got no reply: try again, fall back to another model, wait, or ask a person.

use std::time::Duration;

use jiff::Timestamp;

use super::Draft;
use crate::*;

/// About eight minutes of server errors. A provider that answers so for longer needs a person.
const MAX_FAILURES: u32 = 14;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(60);
/// How long a fallback stands in. Going back sooner would cost a failure and the provider's cache at every step.
const FALLBACK_TIME: Duration = Duration::from_mins(10);

impl Draft<'_> {
    /// The first model that is not resting, or else the one whose wait ends first.
    pub(super) fn best_model(&self) -> &Model {
        let ready_at = |model: &&Model| {
            self.rests
                .get(&model.name)
                .map(|rest| (rest.until, !rest.passes))
                .filter(|(until, _)| *until > self.context.now)
        };
        let order = |model: &&Model| ready_at(model).map(|(until, needs_person)| (needs_person, until));
        self.usable_models().into_iter().min_by_key(order).unwrap_or(self.current_model())
    }

    pub(super) fn take_failure(&mut self, request: RequestId, failure: Failure) {
        use FailureKind::*;
        let (now, kind, message) = (self.context.now, failure.kind, failure.message.clone());
        // A model that no compaction can help is left for the others.
        let mendable = self.has_history() && self.job.context.overflows < 2;
        if kind == Overflow && (mendable || self.models.len() == 1) {
            return self.emit(Event::RequestFailed { request, failure, retry_at: None, rest: None });
        }
        let (failures, errors) = self.retry.as_ref().map_or((1, 1), |retry| (retry.failures + 1, retry.errors + 1));
        let passes = match kind {
            Transient => errors < MAX_FAILURES,
            // One that comes in the middle of each reply costs tokens each time.
            Network | Limited => self.spec.limits.wait_out && (!failure.cut || errors < MAX_FAILURES),
            OutOfCredit | Overflow | Setting | Rejected => false,
        };
        let again_at =
            failure.retry_at.into_iter().chain([self.after(backoff(&self.id, failures))]).max().unwrap_or(now);
        let usable = self.usable_models();
        let others = || usable.iter().filter(|model| model.name != self.model).map(|model| self.rests.get(&model.name));
        // One server error is not worth the provider's cache.
        let falls_back =
            others().any(|rest| rest.is_none_or(|rest| rest.until <= now)) && (kind != Transient || errors > 1);

        let (retry_at, rest): (Option<Timestamp>, _) = if falls_back {
            let until = if kind == Limited && failure.retry_at.is_some() {
                again_at
            } else {
                again_at.max(self.after(FALLBACK_TIME))
            };
            (Some(now), Rest { until, passes })
        } else {
            let waits = others()
                .flatten()
                .filter(|rest| rest.passes && rest.until > now && errors < MAX_FAILURES)
                .map(|rest| rest.until);
            let until = if passes { again_at } else { self.after(FALLBACK_TIME) };
            (waits.chain(passes.then_some(again_at)).min(), Rest { until, passes })
        };
        self.emit(Event::RequestFailed { request, failure, retry_at, rest: Some(rest) });
        if retry_at.is_some() {
            return;
        }

        let from_the_start = self.steps == 0 && self.last_reply().is_none() && self.recoveries.last_at.is_none();
        match kind {
            Network | Limited if !self.spec.limits.wait_out => {
                self.cannot_go_on(format!("{message} (limits.wait_out is off)"))
            }
            Transient | Network | Limited => {
                self.cannot_go_on(format!("the model failed {errors} times in a row: {message}"))
            }
            // Making room for the next request finds that there is none, and says so.
            Overflow => {}
            // Only a job that was wrong from the start fails. Any other waits while a person mends the cause.
            Setting | Rejected if from_the_start => self.give_up(Ending::Failed, message),
            Setting | Rejected | OutOfCredit => self.cannot_go_on(message),
        }
    }
}

/// Doubles each time. The job's id takes up to a quarter off, so that jobs do not all come back at once.
fn backoff(job: &JobId, failures: u32) -> Duration {
    let full = FIRST_BACKOFF.saturating_mul(2u32.saturating_pow(failures - 1)).min(MAX_BACKOFF);
    let spread = job.as_str().bytes().fold(failures, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte.into())) % 256;
    full - full * spread / 1024
}

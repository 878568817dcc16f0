//! What a decision needs to know of the world.

use abide_core::{Context, Input, Job, Missing};

use super::Driver;
use crate::journal::cost;
use crate::ports::StoreError;

impl Driver {
    pub(super) async fn context_for(&self, job: &Job, input: &Input) -> Result<Context, StoreError> {
        let mut context = self.context().await?;
        let wakes_after_restart = matches!(input, Input::TakeReport { .. }) && job.updated_at < self.shared.started_at;
        if input.sets_going() || wakes_after_restart {
            let room = crate::Engine(self.shared.clone()).changed_room(job).await?;
            let access = self.shared.missing_access(job).await?.or(room);
            context.missing = if self.is_anothers() { Missing::default() } else { self.shared.ports.host.missing(job) };
            context.missing.agent &= !job.is_run();
            context.missing.access = access.or(context.missing.access);
        }
        Ok(context)
    }

    pub(super) async fn context(&self) -> Result<Context, StoreError> {
        let (ports, job) = (&self.shared.ports, self.journal.job());
        let policy = ports.host.policy();
        let may_cost = if policy.credits {
            Some(cost(job) + ports.store.ledger(1).await?.first().map_or(0.0, |line| line.balance))
        } else {
            None
        };
        // Credits may have been switched on since the job began.
        let models = match job.filter(|job| policy.credits && job.lacks_price()) {
            Some(job) => ports.host.models(job, None).await.ok(),
            None => None,
        };
        let now = ports.host.now();
        let slept = job.map(|job| ports.host.slept_since(job.updated_at)).unwrap_or_default();
        Ok(Context { now, policy, may_cost, slept, models, ..Context::default() })
    }
}

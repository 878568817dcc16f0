//! The commands that this node started for jobs which another has taken over since. Only it can tell what became of them.

use std::collections::{HashMap, HashSet};

use abide_core::*;

use super::POLL;
use crate::driver::Action;
use crate::journal::Journal;
use crate::ports::{Attempt, JobFilter, JobQuery, Listing};
use crate::{Engine, Error, work};

/// By job, call and recovery. None for an attempt that this node did not start.
type Examined = HashMap<(JobId, CallId, Option<jiff::Timestamp>), Option<Attempt>>;

impl Engine {
    pub(super) async fn settle_strays_for_ever(self) {
        let (mut examined, mut kept) = (Examined::new(), HashSet::from_iter(self.0.ports.host.kept_jobs()));
        loop {
            if self.settle_strays(&mut examined, &mut kept).await.is_ok() {
                for job in kept.clone() {
                    if self.clear_away(&job).await == Ok(true) {
                        kept.remove(&job);
                    }
                }
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn settle_strays(&self, examined: &mut Examined, kept: &mut HashSet<JobId>) -> Result<(), Error> {
        let filter = JobFilter { listing: Listing::Both, ..JobFilter::default() };
        let query = JobQuery { filter, statuses: vec![Status::NeedsReview], cursor: None, limit: usize::MAX };
        let (jobs, mut earlier) = (self.0.ports.store.jobs(&query).await?.jobs, std::mem::take(examined));
        for JobView { head, state } in jobs {
            for call in state.uncertain.iter().filter(|call| call.awaits_node()).map(|call| call.call) {
                let key = (head.id.clone(), call, state.recovered_at);
                let attempt = match earlier.remove(&key) {
                    Some(known) => known,
                    None => self.own_attempt(&head.id, call).await?,
                };
                if let Some(attempt) = examined.entry(key).or_insert(attempt) {
                    kept.insert(head.id.clone());
                    let (finding, attempt) = (self.0.ports.tools.settle(attempt).await, attempt.number);
                    if finding != Finding::Running {
                        // If it fails, the call is still listed at the next look.
                        let _ = self.order(&head.id, Action::Settle { call, attempt, finding }, None).await;
                    }
                }
            }
        }
        Ok(())
    }

    /// The call's latest, if this node started it under a keeper.
    async fn own_attempt(&self, id: &JobId, call: CallId) -> Result<Option<Attempt>, Error> {
        let mut journal = Journal::new(self.0.ports.store.clone(), id.clone());
        let mut latest = None;
        let follow = |job: &Job, record: &Record| {
            if matches!(record.event, Event::CallStarted { call: started, .. } if started == call) {
                latest = job.open.get(&call).and_then(|call| work::attempt(job, call));
            }
        };
        // One job that cannot be read must not keep the others waiting.
        match journal.catch_up_with(follow).await {
            Ok(()) | Err(crate::ports::StoreError::Unreadable(_)) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(latest.filter(|attempt| self.0.ports.host.started_here(&attempt.intent)))
    }

    /// Ends what is left here of another node's job, once nothing waits for it. Returns whether the job is done with.
    async fn clear_away(&self, job: &JobId) -> Result<bool, Error> {
        let (cluster, store) = (self.0.cluster(), &self.0.ports.store);
        if store.job(job).await?.is_none_or(|view| view.state.node.as_deref() == Some(cluster.name())) {
            return Ok(true);
        }
        // In this order, since its new node's first commit both clears the one and fills the other.
        let is_unrecovered = cluster.port.moved_from(job).await?.is_some();
        let JobView { state, .. } = self.job(job).await?;
        let is_needed =
            is_unrecovered || !state.status.is_ended() && state.uncertain.iter().any(UncertainView::awaits_node);
        if !is_needed && state.node.as_deref() != Some(cluster.name()) {
            self.0.ports.tools.clean_up(job).await;
        }
        Ok(!is_needed)
    }
}

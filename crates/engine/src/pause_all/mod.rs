//! Pausing every job before a restart.
//!
//! The order is stored before any job is paused. A job's own journal says whether the order still holds it.

mod report;

use std::time::Duration;

use abide_core::*;
use futures::{StreamExt, stream};

pub use report::{PauseAllReport, PauseAllVerdict, Remark, UnpausedStep};

use crate::ports::{PauseOrder, Posting, Receipt};
use crate::{Engine, Error};

/// What saving work may take, on top of `signals.wind_down`.
const SAVING_TIME: Duration = Duration::from_secs(60);
pub(crate) const AT_ONCE: usize = 64;
pub(crate) const STORE_RETRY: Duration = Duration::from_secs(1);

/// Whether the job starts nothing more by itself.
fn is_still(job: &JobView) -> bool {
    let status = job.state.status;
    status.is_ended()
        || status == Status::Paused
        || status == Status::NeedsReview && (job.state.paused.is_some() || strays(job).next().is_none())
        || status == Status::Idle && job.state.commands.is_empty()
}

fn strays(job: &JobView) -> impl Iterator<Item = &UncertainView> {
    job.state.uncertain.iter().filter(|call| call.awaits_node())
}

fn is_to_join(job: &JobView, order: &JobId) -> bool {
    match (job.state.status, &job.state.paused) {
        // Its parent is on a peer, whose own order has reached it first.
        (_, Some(PauseView { by: By::Peer { .. }, order: Some(other), .. })) => other != order,
        (Status::Pausing | Status::Stopping, _) => false,
        // An idle chat starts nothing, but it may have work to save.
        (Status::Idle, _) => true,
        _ => !is_still(job),
    }
}

pub(crate) fn is_held(job: &JobView, order: &JobId) -> bool {
    job.state.paused.as_ref().is_some_and(|pause| pause.order.as_ref() == Some(order))
}

fn resumed_since() -> Error {
    Error::conflict("this order was carried out, and its jobs have been resumed since")
}

impl Engine {
    pub async fn pause_all(
        &self,
        by: By,
        reason: String,
        wait: bool,
        receipt: Option<Receipt>,
    ) -> Result<PauseAllReport, Error> {
        self.pause_all_for(by, reason, wait, receipt, None).await
    }

    /// `theirs` is the id of the order on the peer that gives it, to which this server then owes its report.
    pub async fn pause_all_for(
        &self,
        by: By,
        reason: String,
        wait: bool,
        receipt: Option<Receipt>,
        theirs: Option<JobId>,
    ) -> Result<PauseAllReport, Error> {
        self.0.ports.host.policy().signals.check_enabled()?;
        let give = |only: Option<Vec<JobId>>, receipt| {
            let (engine, by, reason, theirs) = (self.clone(), by.clone(), reason.clone(), theirs.clone());
            self.detached(async move { engine.give_order(by, reason, only, receipt, theirs).await })
        };
        let (order, mut seen, mut refusals) = give(None, receipt).await?;
        if wait {
            // A job that was only a letter at the order exists by now, and must not slip through.
            self.await_letters(None).await;
            let late = self.unfinished().await?.into_iter().map(|job| job.head.id);
            seen.extend(Vec::from_iter(late.filter(|job| !seen.contains(job))));
        }
        let settling = async {
            // A job that was on its way to a pause or an ending goes on instead if it has a message.
            let mut outside: Vec<JobId> = self
                .views(&seen)
                .await?
                .into_iter()
                .filter(|job| !is_held(job, &order.id))
                .map(|job| job.head.id)
                .collect();
            loop {
                self.await_jobs(&seen, |job| matches!(job.state.status, Status::Pausing | Status::Stopping)).await?;
                outside.retain(|job| !refusals.iter().any(|refused| refused.job == *job));
                outside = self
                    .views(&outside)
                    .await?
                    .into_iter()
                    .filter(|job| !is_still(job) && job.state.node.as_ref().is_none_or(|node| !self.is_away(node)))
                    .map(|job| job.head.id)
                    .collect();
                if outside.is_empty() {
                    return Ok::<_, Error>(());
                }
                refusals.extend(give(Some(outside.clone()), None).await?.2);
                tokio::time::sleep(STORE_RETRY / 5).await;
            }
        };
        futures::future::OptionFuture::from(wait.then(|| tokio::time::timeout(self.pause_time(), settling)))
            .await
            .and_then(Result::ok)
            .transpose()?;
        Ok(PauseAllReport::of(&order, self.views(&seen).await?, &refusals))
    }

    /// Where the order that is in force stands now.
    pub async fn standing_pause_all(&self) -> Result<Option<PauseAllReport>, Error> {
        let Some(order) = self.0.ports.store.pause_order().await? else { return Ok(None) };
        let own = PauseAllReport::of(&order, self.unfinished().await?, &[]);
        Ok(Some(own.with_peers(self.unsafe_peers(&order).await?)))
    }

    /// The order that stands, or else a new one, and whether it is new.
    pub(crate) async fn order_to_join(&self, receipt: Option<&Receipt>) -> Result<(PauseOrder, bool), Error> {
        match self.0.ports.store.pause_order().await? {
            Some(standing) => Ok((standing, false)),
            None if self.0.carried_out(receipt).await?.is_some() => Err(resumed_since()),
            None => Ok((PauseOrder { id: self.0.ports.host.new_id(), ..PauseOrder::default() }, true)),
        }
    }

    /// Returns the order, the jobs that were unfinished when it was given, and those that could not take it.
    async fn give_order(
        &self,
        by: By,
        reason: String,
        only: Option<Vec<JobId>>,
        receipt: Option<Receipt>,
        theirs: Option<JobId>,
    ) -> Result<(PauseOrder, Vec<JobId>, Vec<Remark>), Error> {
        let (_turn, ports) = (self.0.pause_all.take(&self.0).await?, &self.0.ports);
        let ((mut order, is_new), unfinished) = (self.order_to_join(receipt.as_ref()).await?, self.unfinished().await?);
        let seen = unfinished.iter().map(|job| job.head.id.clone()).collect();
        if only.is_some() && is_new {
            return Err(resumed_since());
        }
        if self.0.carried_out(receipt.as_ref()).await?.is_some() {
            return Ok((order, seen, Vec::new()));
        }
        order.is_only_for_peers = theirs.is_some() && (is_new || order.is_only_for_peers);
        if let (By::Peer { name, .. }, Some(theirs)) = (&by, theirs) {
            order.for_peers.insert(name.clone(), theirs);
        }

        let moving = unfinished
            .iter()
            .filter(|job| only.as_ref().is_none_or(|only| only.contains(&job.head.id)))
            .filter(|job| is_to_join(job, &order.id));
        order.nodes.extend(moving.clone().filter_map(|job| Some((job.head.id.clone(), job.state.node.clone()?))));
        let joining: Vec<JobId> = moving.map(|job| job.head.id.clone()).collect();
        order.jobs.extend(joining.iter().cloned());
        let what = Signalled::PauseAll { reason: reason.clone(), jobs: joining.clone() };
        let signal = Signal { at: ports.host.now(), what, job: None, root: order.id.clone(), by: by.clone() };
        self.0
            .post(Posting {
                pause_order: Some(Some(order.clone())),
                signals: only.is_none().then_some(signal).into_iter().collect(),
                receipt,
                ..Posting::default()
            })
            .await?;

        let input = Input::Pause { by, reason, plan: true, order: Some(order.id.clone()) };
        let pausing = stream::iter(joining).map(|job| {
            let input = input.clone();
            async move { (self.act(&job, input, None).await, job) }
        });
        let mut refusals = Vec::new();
        for (result, job) in pausing.buffer_unordered(AT_ONCE).collect::<Vec<_>>().await {
            match result {
                // It was already on its way to a pause or an ending.
                Err(Error::Refused(Refusal::Conflict(_))) | Ok(_) => {}
                Err(error) => refusals.push(Remark { job, text: error.to_string() }),
            }
        }
        Ok((order, seen, refusals))
    }

    /// Waits while any of the jobs is `busy`, for as long as a pause may take.
    pub(crate) async fn await_jobs(&self, jobs: &[JobId], busy: impl Fn(&JobView) -> bool) -> Result<(), Error> {
        let mut changes = self.changes();
        let waiting = async {
            for job in jobs {
                while self.views(std::slice::from_ref(job)).await?.iter().any(&busy) {
                    while changes.recv().await.is_ok_and(|changed| changed != *job) {}
                }
            }
            Ok(())
        };
        tokio::time::timeout(self.pause_time(), waiting).await.unwrap_or(Ok(()))
    }

    pub(crate) fn pause_time(&self) -> Duration {
        self.0.ports.host.policy().signals.wind_down.saturating_add(SAVING_TIME)
    }
}

//! The one way in for every front end.

use std::sync::Arc;

use abide_core::*;
use bytes::Bytes;
use futures::StreamExt;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use tokio::sync::{broadcast, oneshot, watch};

use crate::driver::{Action, Order};
use crate::nodes::{self, Cluster, NodeRequest};
use crate::ports::{
    FeedEntry, FeedKind, JobFilter, JobPage, JobQuery, LedgerLine, Listing, Ports, Posting, Receipt, Shelf, StoreError,
    TopUp,
};
use crate::shared::Shared;
use crate::{Error, outbox};

/// Enough for their commits to share syncs, and few enough that start-up does not hold every journal in memory.
const RECOVERED_AT_ONCE: usize = 64;

#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Shared>);

/// How the server before this one ended.
#[derive(Clone, Debug)]
pub struct Startup {
    pub down_since: Timestamp,
    /// Whether `abide restart` was ordered from outside any job.
    pub ordered: bool,
    /// The jobs that came from a backup, and have had no commit since.
    pub restored: Vec<JobId>,
}

impl Engine {
    /// Returns once every unfinished job is settled and going again.
    pub async fn start(ports: Ports, startup: Startup) -> Result<Self, StoreError> {
        let (under_way, pause_order) = (ports.store.under_way().await?, ports.store.pause_order().await?);
        let shared = Arc::new(Shared::new(ports, startup, &under_way));
        let engine = Self(shared.clone());
        if shared.cluster.is_some() {
            engine.join().await?;
            engine.begin_term();
        }
        engine.recover(under_way).await;
        shared.spawn(shared.clone().grant_slots_for_ever());
        if pause_order.is_some() {
            shared.spawn(engine.clone().resume_after_start(shared.pause_all.take(&shared).await?));
        }
        let (notifier, postman) = (shared.clone(), engine.clone());
        shared.spawn(
            engine.clone().on_duty(nodes::NOTIFICATIONS.into(), move || outbox::deliver_for_ever(notifier.clone())),
        );
        shared.spawn(engine.clone().on_duty(nodes::LETTERS.into(), move || postman.clone().deliver_letters_for_ever()));
        shared.spawn(engine.clone().fire_triggers_for_ever());
        shared.spawn(engine.clone().send_reports_for_ever());
        engine.0.spawn(async move {
            loop {
                let job = shared.timers.next_due(&*shared.ports.host).await;
                shared.tick(&job);
            }
        });
        Ok(engine)
    }

    pub(crate) async fn recover(&self, under_way: Vec<JobId>) {
        let recovering = futures::stream::iter(under_way).for_each_concurrent(RECOVERED_AT_ONCE, |job| async move {
            if let Err(error) = self.act(&job, Input::Tick, None).await {
                tracing::error!(%job, %error, "could not recover the job");
            }
        });
        recovering.await
    }

    /// Drops everything in flight, as a crash would. Commands go on.
    pub fn shut_down(&self) {
        self.0.shutdown.cancel();
    }

    pub async fn submit(&self, request: NewJob, mut receipt: Option<Receipt>) -> Result<JobView, Error> {
        let passed_on = |receipt| NodeRequest::Submit { request: request.clone().into(), receipt };
        match self.begin_elsewhere(request.node.as_deref(), &request.dir, &mut receipt, passed_on).await? {
            Some(view) => Ok(view),
            None => self.submit_here(request, receipt).await,
        }
    }

    pub(crate) async fn submit_here(&self, request: NewJob, receipt: Option<Receipt>) -> Result<JobView, Error> {
        if let Some(job) = self.0.carried_out(receipt.as_ref()).await?.flatten() {
            return self.job(&job).await;
        }
        let id = self.0.ports.host.new_id();
        let spec = self.owners_spec(&id, request).await?;
        self.check_session_is_free(&spec).await?;
        self.order(&id, Action::fresh(spec), receipt).await
    }

    /// Only the owner starts a job outside a room.
    pub(crate) async fn owners_spec(&self, id: &JobId, request: NewJob) -> Result<Spec, Error> {
        let mut spec = self.fill_in(id, request).await?;
        spec.lineage.requester = Some(OWNER.into());
        self.seat_in_team(spec).await
    }

    /// Returns once the input's events are on disk.
    pub async fn act(&self, job: &JobId, input: Input, receipt: Option<Receipt>) -> Result<JobView, Error> {
        let stop = matches!(input, Input::Stop { .. });
        let result = self.order(job, Action::Decide(Box::new(input)), receipt).await;
        if matches!(result, Err(Error::NotFound(_) | Error::Store(StoreError::Moved)))
            && self.job(job).await.is_ok_and(|view| view.state.log_expired)
        {
            let why = format!("job {job} has ended and its log has expired (retention.logs), so start a new job");
            return Err(Refusal::Conflict(why).into());
        }
        if stop && let Err(Error::Store(StoreError::Unreadable(why))) = &result {
            // Its journal cannot take a stop, but its commands must still die on one.
            self.0.ports.tools.kill_all(job).await;
            return Err(
                StoreError::Unreadable(format!("its commands are ended, but the stop cannot be saved: {why}")).into()
            );
        }
        result
    }

    /// Deletes a paused or ended job for good, and ends what it had running.
    pub async fn drop_job(&self, job: &JobId, by: By) -> Result<(), Error> {
        self.order(job, Action::Drop(by), None).await.map(drop)
    }

    pub async fn ledger(&self, limit: u32) -> Result<Vec<LedgerLine>, Error> {
        Ok(self.0.ports.store.ledger(limit).await?)
    }

    pub async fn top_up(&self, amount: f64, note: String, receipt: Option<Receipt>) -> Result<(), Error> {
        if !self.uses_credits() {
            return Err(Refusal::Conflict("credits are switched off; set credits.enabled = true first".into()).into());
        }
        if self.0.carried_out(receipt.as_ref()).await?.is_some() {
            return Ok(());
        }
        let top_up = Some(TopUp { at: self.0.ports.host.now(), amount, note });
        self.post_once(Posting { top_up, receipt, ..Posting::default() }).await
    }

    pub fn uses_credits(&self) -> bool {
        self.0.ports.host.policy().credits
    }

    /// Whether a request that changes no job is new. Its receipt is on disk when this returns.
    pub async fn first_time(&self, receipt: Option<Receipt>) -> Result<bool, Error> {
        if receipt.is_none() || self.0.carried_out(receipt.as_ref()).await?.is_some() {
            return Ok(receipt.is_none());
        }
        match self.0.post(Posting { receipt, ..Posting::default() }).await {
            Err(StoreError::KeyTaken) => Ok(false),
            posted => Ok(posted.map(|()| true)?),
        }
    }

    pub(crate) async fn order(&self, job: &JobId, action: Action, receipt: Option<Receipt>) -> Result<JobView, Error> {
        match self.0.cluster {
            Some(_) => Box::pin(self.order_anywhere(job, action, receipt)).await,
            None => self.order_here(job, action, receipt).await,
        }
    }

    /// It is `Moved` if another node has the job.
    pub(crate) async fn order_here(
        &self,
        job: &JobId,
        action: Action,
        receipt: Option<Receipt>,
    ) -> Result<JobView, Error> {
        let (answer, answered) = oneshot::channel();
        self.0.send(job, Order { action, receipt: receipt.clone(), answer: Some(answer) });
        match answered.await.unwrap_or(Err(Error::ShutDown)) {
            // Two requests with one key raced, and the other won.
            Err(Error::Store(StoreError::KeyTaken)) => {
                self.job(&self.0.carried_out(receipt.as_ref()).await?.flatten().ok_or(StoreError::KeyTaken)?).await
            }
            result => result,
        }
    }

    pub async fn job(&self, job: &JobId) -> Result<JobView, Error> {
        Ok(self.0.as_shown(self.0.ports.store.job(job).await?.ok_or_else(|| Error::no_job(job))?))
    }

    pub async fn jobs(&self, query: &JobQuery) -> Result<JobPage, Error> {
        let mut stored = query.clone();
        if query.statuses.contains(&Status::Waiting) && self.0.cluster.as_ref().is_some_and(Cluster::has_node_away) {
            stored.statuses.extend(nodes::NEED_THEIR_NODE);
        }
        let mut page = self.0.ports.store.jobs(&stored).await?;
        let troubled: Vec<JobId> = self.0.troubles.lock().keys().cloned().collect();
        page.jobs = page.jobs.into_iter().map(|view| self.0.as_shown(view)).collect();
        if !query.statuses.is_empty() {
            // The store has filtered these by a status that they no longer show.
            page.jobs.retain(|view| !troubled.contains(&view.head.id) && query.statuses.contains(&view.state.status));
            if query.cursor.is_none() {
                let views = self.views(&troubled).await?;
                page.jobs.extend(
                    views
                        .into_iter()
                        .filter(|view| query.statuses.contains(&view.state.status) && query.filter.fits(view)),
                );
            }
        }
        Ok(page)
    }

    /// Jobs that were dropped are left out.
    pub(crate) async fn views(&self, jobs: &[JobId]) -> Result<Vec<JobView>, Error> {
        let mut views = Vec::new();
        for job in jobs {
            match self.job(job).await {
                Err(Error::NotFound(_)) => {}
                view => views.push(view?),
            }
        }
        Ok(views)
    }

    pub(crate) async fn unfinished(&self) -> Result<Vec<JobView>, Error> {
        self.unfinished_in(JobFilter { listing: Listing::Both, ..JobFilter::default() }).await
    }

    pub(crate) async fn unfinished_in(&self, filter: JobFilter) -> Result<Vec<JobView>, Error> {
        Ok(self
            .jobs(&JobQuery { filter, statuses: Status::UNFINISHED.into(), cursor: None, limit: usize::MAX })
            .await?
            .jobs)
    }

    /// One that this release cannot read is left out.
    pub(crate) async fn documents<T: DeserializeOwned>(&self, shelf: Shelf) -> Result<Vec<T>, Error> {
        let documents = self.0.ports.store.documents(shelf).await?;
        Ok(documents.into_iter().filter_map(|document| serde_json::from_value(document).ok()).collect())
    }

    pub(crate) async fn document<T: DeserializeOwned>(&self, shelf: Shelf, name: &str) -> Result<Option<T>, Error> {
        Ok(self.0.ports.store.document(shelf, name).await?.and_then(|document| serde_json::from_value(document).ok()))
    }

    /// Some of the events of all jobs after `after`. Empty only at the end.
    pub async fn feed(&self, kind: Option<FeedKind>, after: u64) -> Result<Vec<FeedEntry>, Error> {
        Ok(self.0.ports.store.feed(kind, after).await?)
    }

    /// Some of the events after `after`. Empty only at the journal's end.
    pub async fn events(&self, job: &JobId, after: u64) -> Result<Vec<Record>, Error> {
        Ok(self.0.ports.store.events(job, after).await?)
    }

    pub async fn blob(&self, job: &JobId, hash: &Hash) -> Result<(Blob, Bytes), Error> {
        let blob = self.0.ports.store.blob(job, hash).await?;
        blob.ok_or_else(|| Error::NotFound(format!("job {job} has no blob `{hash}`")))
    }

    /// Names each job that may have changed, or has an empty id for what is no job's. It is only a hint to read the store again.
    pub fn changes(&self) -> broadcast::Receiver<JobId> {
        self.0.changes.subscribe()
    }

    /// For a change that is no job's.
    pub fn announce_change(&self) {
        self.0.changed(&JobId::default());
    }

    /// Whether any job here has something in flight, or is about to.
    pub fn is_busy(&self) -> watch::Receiver<bool> {
        self.0.is_busy.subscribe()
    }

    pub fn now(&self) -> Timestamp {
        self.0.ports.host.now()
    }

    /// Whether this very request was carried out under this key.
    pub async fn has_receipt(&self, receipt: &Receipt) -> Result<bool, Error> {
        Ok(self.0.ports.store.receipt(&receipt.key).await?.is_some_and(|(request, _)| request == receipt.request))
    }

    pub(crate) async fn post_once(&self, posting: Posting) -> Result<(), Error> {
        match self.0.post(posting).await {
            Err(StoreError::KeyTaken) => Ok(()),
            posted => Ok(posted?),
        }
    }

    /// Runs to its end even if the caller goes away.
    pub(crate) async fn detached<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        self.0.spawn(work).await.ok().flatten().unwrap_or(Err(Error::ShutDown))
    }
}

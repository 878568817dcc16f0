//! The one way in for every front end.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use abide_core::*;
use bytes::Bytes;
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, broadcast, mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::Error;
use crate::driver::{Action, Driver, Order};
use crate::live::InFlight;
use crate::nodes::{self, Cluster, NodeRequest, Term, Turn};
use crate::outbox;
use crate::ports::{
    FeedEntry, FeedKind, JobFilter, JobPage, JobQuery, LedgerLine, Listing, Ports, Posting, Receipt, Shelf, StoreError,
    TopUp,
};
use crate::slots::Slots;
use crate::timers::Timers;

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

pub(crate) struct Shared {
    pub ports: Ports,
    pub cluster: Option<Cluster>,
    pub startup: Mutex<Startup>,
    pub started_at: Timestamp,
    pub timers: Timers,
    pub slots: Slots,
    pub in_flight: InFlight,
    slot_queue_filled: Notify,
    pub outbox_filled: Notify,
    pub letters_queued: Notify,
    pub dispatches_queued: Notify,
    /// One pause-all, or its undoing, at a time.
    pub pause_all: Turn,
    pub reports_changed: Notify,
    pub people: crate::people::People,
    /// One decision about notes at a time.
    pub notes: Turn,
    drivers: Mutex<HashMap<JobId, mpsc::UnboundedSender<Order>>>,
    /// Jobs that the server before this one left under way, and that no driver has settled for good.
    unsettled: Mutex<HashSet<JobId>>,
    /// What to show for a job whose journal cannot be read or written, and so cannot say it itself.
    troubles: Mutex<BTreeMap<JobId, (Status, String)>>,
    changes: broadcast::Sender<JobId>,
    pub shutdown: CancellationToken,
}

impl Engine {
    /// Returns once every unfinished job is settled and going again.
    pub async fn start(ports: Ports, startup: Startup) -> Result<Self, StoreError> {
        let (under_way, pause_order) = (ports.store.under_way().await?, ports.store.pause_order().await?);
        let shutdown = CancellationToken::new();
        let shared = Arc::new(Shared {
            started_at: ports.host.now(),
            cluster: ports.store.nodes().map(|port| Cluster::new(port, Term::new(&shutdown))),
            ports,
            startup: startup.into(),
            timers: Timers::default(),
            in_flight: InFlight::default(),
            slots: Slots::new(&under_way),
            slot_queue_filled: Notify::new(),
            outbox_filled: Notify::new(),
            letters_queued: Notify::new(),
            dispatches_queued: Notify::new(),
            pause_all: Turn::new("pause-all"),
            reports_changed: Notify::new(),
            people: crate::people::People::new(),
            notes: Turn::new("notes"),
            drivers: Mutex::default(),
            unsettled: Mutex::new(under_way.iter().cloned().collect()),
            troubles: Mutex::default(),
            changes: broadcast::Sender::new(256),
            shutdown,
        });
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
        self.order(&id, Action::Create(Box::new((spec, Beginning::Fresh))), receipt).await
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
        match self.0.post(Posting { top_up, receipt, ..Posting::default() }).await {
            Err(StoreError::KeyTaken) => Ok(()),
            posted => Ok(posted?),
        }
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
}

impl Shared {
    /// A task that ends with the engine.
    pub fn spawn<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) -> JoinHandle<Option<T>> {
        tokio::spawn(self.shutdown.clone().run_until_cancelled_owned(task))
    }

    pub async fn post(&self, posting: Posting) -> Result<(), StoreError> {
        let mut roots: Vec<JobId> = posting.signals.iter().map(|signal| signal.root.clone()).collect();
        if !posting.messages.is_empty() || !posting.documents.is_empty() || posting.clear_room.is_some() {
            roots.push(JobId::default());
        }
        let (notifies, writes) = (!posting.outbox.is_empty(), !posting.letters.is_empty());
        let dispatches = !posting.dispatches.is_empty();
        let posted = self.ports.store.post(posting).await;
        if dispatches {
            self.dispatches_queued.notify_one();
        }
        roots.iter().for_each(|root| self.changed(root));
        if notifies {
            self.outbox_filled.notify_one();
        }
        if writes {
            self.letters_queued.notify_one();
        }
        posted
    }

    /// With what the other nodes add to it.
    pub fn policy(&self) -> Policy {
        let mut policy = self.ports.host.policy();
        self.cluster.iter().for_each(|cluster| cluster.widen(&mut policy));
        policy
    }

    /// Forgets all that the drivers knew, once they are gone. No new one begins before `begin_term` has run.
    pub fn start_afresh(&self, down_since: Timestamp, under_way: &[JobId], begin_term: impl FnOnce()) {
        let mut drivers = self.drivers.lock();
        drivers.clear();
        self.troubles.lock().clear();
        self.slots.clear();
        *self.unsettled.lock() = under_way.iter().cloned().collect();
        *self.startup.lock() = Startup { down_since, ordered: false, restored: Vec::new() };
        begin_term();
    }

    pub fn tick(self: &Arc<Self>, job: &JobId) {
        self.send(job, Order { action: Action::Decide(Box::new(Input::Tick)), receipt: None, answer: None });
    }

    /// Notes the job's need of a slot, and wakes the other jobs that get one as a result.
    pub fn note_slot(self: &Arc<Self>, id: &JobId, job: Option<&Job>) {
        self.slots.note(id, job);
        self.grant_slots().iter().filter(|granted| *granted != id).for_each(|granted| self.tick(granted));
        if self.slots.has_queue() {
            self.slot_queue_filled.notify_one();
        }
    }

    pub fn release_slots(self: &Arc<Self>, root: &JobId) {
        if self.slots.release(root) {
            self.grant_slots().iter().for_each(|granted| self.tick(granted));
        }
    }

    fn grant_slots(&self) -> Vec<JobId> {
        // Nodes get theirs from the store.
        self.slots.grant(|| if self.cluster.is_some() { 0 } else { self.ports.host.policy().max_running })
    }

    /// Nothing else would notice that `limits.running` was raised.
    async fn grant_slots_for_ever(self: Arc<Self>) {
        loop {
            self.grant_slots().iter().for_each(|granted| self.tick(granted));
            if !self.slots.has_queue() {
                self.slot_queue_filled.notified().await;
            }
            tokio::time::sleep(std::time::Duration::from_secs(2)).await;
        }
    }

    fn send(self: &Arc<Self>, job: &JobId, order: Order) {
        let mut drivers = self.drivers.lock();
        let driver = drivers.entry(job.clone()).or_insert_with(|| {
            let (sender, orders) = mpsc::unbounded_channel();
            let term = self.cluster.as_ref().map(Cluster::term);
            let driving = Box::pin(self.clone().drive(job.clone(), orders, term.clone()));
            match term {
                Some(term) => term.spawn(driving),
                None => drop(self.spawn(driving)),
            }
            sender
        });
        let _ = driver.send(order);
    }

    async fn drive(self: Arc<Self>, job: JobId, mut orders: mpsc::UnboundedReceiver<Order>, term: Option<Arc<Term>>) {
        let settled = !self.unsettled.lock().remove(&job);
        let driving =
            AssertUnwindSafe(Driver::new(self.clone(), job.clone(), settled, term).run(&mut orders)).catch_unwind();
        let Err(why) = driving.await.unwrap_or_else(|_| Err("abide hit a bug; see the server's log".into())) else {
            return;
        };
        self.set_aside(&job, &why);
        self.note_slot(&job, None);
        self.unsettled.lock().insert(job.clone());
        self.drivers.lock().remove(&job);
        while let Ok(order) = orders.try_recv() {
            if let Some(answer) = order.answer {
                let _ = answer.send(Err(StoreError::Unreadable(why.clone()).into()));
            }
        }
    }

    /// Lets a driver go, unless an order has just come for it.
    pub fn retire(&self, job: &JobId, orders: &mpsc::UnboundedReceiver<Order>) -> bool {
        let mut drivers = self.drivers.lock();
        orders.is_empty() && drivers.remove(job).is_some()
    }

    pub fn set_aside(&self, job: &JobId, why: &str) {
        let reason = format!("abide cannot run this job, and has set it aside until the next start: {why}");
        self.note_trouble(job, Some((Status::Failed, reason)));
    }

    /// Some if the request behind this receipt was already carried out, with its job if it had one.
    pub async fn carried_out(&self, receipt: Option<&Receipt>) -> Result<Option<Option<JobId>>, Error> {
        let Some(Receipt { key, request }) = receipt else { return Ok(None) };
        match self.ports.store.receipt(key).await? {
            Some((earlier, _)) if earlier != *request => {
                Err(Error::invalid(format!("the Idempotency-Key `{key}` was already used for a different request")))
            }
            found => Ok(found.map(|(_, job)| job)),
        }
    }

    pub fn changed(&self, job: &JobId) {
        let _ = self.changes.send(job.clone());
    }

    pub fn note_trouble(&self, job: &JobId, trouble: Option<(Status, String)>) {
        let mut troubles = self.troubles.lock();
        let Some((status, reason)) = trouble else { return drop(troubles.remove(job)) };
        if troubles.insert(job.clone(), (status, reason.clone())).is_none() {
            tracing::error!(%job, "{reason}");
            self.changed(job);
        }
    }

    /// With what its journal cannot say.
    pub fn as_shown(&self, mut view: JobView) -> JobView {
        match &self.cluster {
            Some(cluster) => cluster.show_node(&mut view),
            None => view.state.node = None,
        }
        if let Some((status, reason)) = self.troubles.lock().get(&view.head.id) {
            view.state.status = *status;
            view.state.reason = Some(reason.clone());
        }
        view
    }
}

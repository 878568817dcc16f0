//! What a server's drivers and tasks share, and the drivers' coming and going.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use abide_core::*;
use futures::FutureExt;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{Notify, broadcast, mpsc, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::driver::{Action, Driver, Order};
use crate::live::InFlight;
use crate::nodes::{Cluster, Lock, Term};
use crate::ports::{Ports, Posting, Receipt, StoreError};
use crate::slots::Slots;
use crate::timers::Timers;
use crate::{Error, Startup};

type Drivers = HashMap<JobId, mpsc::UnboundedSender<Order>>;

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
    pub pause_all: Lock,
    pub reports_changed: Notify,
    pub people: crate::people::People,
    /// One decision about notes at a time.
    pub notes: Lock,
    drivers: Mutex<Drivers>,
    /// Whether there is any driver.
    pub is_busy: watch::Sender<bool>,
    /// Jobs that the server before this one left under way, and that no driver has settled for good.
    unsettled: Mutex<HashSet<JobId>>,
    /// What to show for a job whose journal cannot be read or written, and so cannot say it itself.
    pub troubles: Mutex<BTreeMap<JobId, (Status, String)>>,
    pub changes: broadcast::Sender<JobId>,
    pub shutdown: CancellationToken,
}

impl Shared {
    pub fn new(ports: Ports, startup: Startup, under_way: &[JobId]) -> Self {
        let shutdown = CancellationToken::new();
        Self {
            started_at: ports.host.now(),
            cluster: ports.store.nodes().map(|port| Cluster::new(port, Term::new(&shutdown))),
            ports,
            startup: startup.into(),
            timers: Timers::default(),
            in_flight: InFlight::default(),
            slots: Slots::new(under_way),
            slot_queue_filled: Notify::new(),
            outbox_filled: Notify::new(),
            letters_queued: Notify::new(),
            dispatches_queued: Notify::new(),
            pause_all: Lock::new("pause-all"),
            reports_changed: Notify::new(),
            people: crate::people::People::new(),
            notes: Lock::new("notes"),
            drivers: Mutex::default(),
            is_busy: watch::Sender::new(false),
            unsettled: Mutex::new(under_way.iter().cloned().collect()),
            troubles: Mutex::default(),
            changes: broadcast::Sender::new(256),
            shutdown,
        }
    }

    /// A task that ends with the engine.
    pub fn spawn<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) -> JoinHandle<Option<T>> {
        tokio::spawn(self.shutdown.clone().run_until_cancelled_owned(task))
    }

    pub async fn post(&self, posting: Posting) -> Result<(), StoreError> {
        let mut roots: Vec<JobId> = posting.signals.iter().map(|signal| signal.root.clone()).collect();
        if !posting.messages.is_empty() || !posting.documents.is_empty() || posting.clear_room.is_some() {
            roots.push(JobId::default());
        }
        let carriers = self.carriers_of(&posting.outbox, &posting.letters, &posting.dispatches);
        let posted = self.ports.store.post(posting).await;
        roots.iter().for_each(|root| self.changed(root));
        carriers.for_each(Notify::notify_one);
        posted
    }

    /// Whom to wake once these may be in the outbox.
    pub fn carriers_of<'a>(
        &'a self,
        outbox: &[Notification],
        letters: &[Letter],
        dispatches: &[Dispatch],
    ) -> impl Iterator<Item = &'a Notify> + use<'a> {
        let all = [
            (&self.outbox_filled, outbox.len()),
            (&self.letters_queued, letters.len()),
            (&self.dispatches_queued, dispatches.len()),
        ];
        all.into_iter().filter_map(|(carrier, count)| (count > 0).then_some(carrier))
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
        self.note_busy(false);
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
    pub async fn grant_slots_for_ever(self: Arc<Self>) {
        loop {
            self.grant_slots().iter().for_each(|granted| self.tick(granted));
            if !self.slots.has_queue() {
                self.slot_queue_filled.notified().await;
            }
            tokio::time::sleep(std::time::Duration::from_secs(2)).await;
        }
    }

    pub fn send(self: &Arc<Self>, job: &JobId, order: Order) {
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
        self.note_busy(true);
    }

    fn note_busy(&self, is_busy: bool) {
        self.is_busy.send_if_modified(|was_busy| std::mem::replace(was_busy, is_busy) != is_busy);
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
        self.remove_driver(&mut self.drivers.lock(), &job);
        while let Ok(order) = orders.try_recv() {
            if let Some(answer) = order.answer {
                let _ = answer.send(Err(StoreError::Unreadable(why.clone()).into()));
            }
        }
    }

    /// Lets a driver go, unless an order has just come for it.
    pub fn retire(&self, job: &JobId, orders: &mpsc::UnboundedReceiver<Order>) -> bool {
        let mut drivers = self.drivers.lock();
        orders.is_empty() && self.remove_driver(&mut drivers, job)
    }

    fn remove_driver(&self, drivers: &mut Drivers, job: &JobId) -> bool {
        let was_there = drivers.remove(job).is_some();
        self.note_busy(!drivers.is_empty());
        was_there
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

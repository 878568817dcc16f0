//! Keeping the lease, and starting afresh once it is lost.

use std::time::{Duration, SystemTime};

use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::Engine;
use crate::ports::{About, StoreError};

const RETRY: Duration = Duration::from_millis(250);

/// The time from a join until another node ends the lease. All that a node does for its jobs ends with it.
pub(crate) struct Term {
    over: CancellationToken,
    /// On two clocks, since one stands still while the machine sleeps, and the other can be set back.
    leased_until: watch::Sender<Option<(Instant, SystemTime)>>,
}

impl Term {
    pub fn new(shutdown: &CancellationToken) -> Self {
        Self { over: shutdown.child_token(), leased_until: watch::Sender::new(None) }
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.over.clone().run_until_cancelled_owned(task));
    }

    /// While it is, no other node can have any of this one's jobs.
    pub fn is_leased(&self) -> bool {
        self.leased_until.borrow().is_some_and(|(steady, wall)| Instant::now() < steady && SystemTime::now() < wall)
    }

    pub async fn leased(&self) {
        let mut renewed = self.leased_until.subscribe();
        while !self.is_leased() {
            let _ = renewed.changed().await;
        }
    }
}

impl Engine {
    /// The lease is counted from before the request, so here it always runs out first.
    pub(crate) async fn renew(&self, term: &Term, ends_others: bool) -> Result<(), StoreError> {
        let (port, host) = (&self.0.cluster().port, &self.0.ports.host);
        let (policy, shared_dirs) = (host.policy(), self.0.cluster().shared_dirs.lock().clone());
        let version = env!("CARGO_PKG_VERSION").into();
        let about = About { version, shared_dirs, notifies: policy.notify, destinations: policy.destinations };
        let until = (Instant::now() + port.lease(), SystemTime::now() + port.lease());
        port.renew(&about, ends_others).await?;
        term.leased_until.send_replace(Some(until));
        Ok(())
    }

    pub(super) async fn find_shared_dirs(&self) {
        let host = self.0.ports.host.clone();
        if let Ok(place) = tokio::task::spawn_blocking(move || host.place()).await {
            *self.0.cluster().shared_dirs.lock() = place.shared_dirs;
        }
    }

    /// Takes the first lease.
    pub(crate) async fn join(&self) -> Result<(), StoreError> {
        let cluster = self.0.cluster();
        self.find_shared_dirs().await;
        self.renew(&cluster.term(), false).await?;
        cluster.refresh().await?;
        self.0.spawn(self.clone().keep_lease_for_ever());
        Ok(())
    }

    async fn keep_lease_for_ever(self) {
        let (cluster, mut steady_since) = (self.0.cluster(), Some(Instant::now()));
        let lease = cluster.port.lease();
        loop {
            tokio::time::sleep(if steady_since.is_some() { lease / 5 } else { RETRY }).await;
            // After the database was away every lease has run out, and each node gets the time to renew its own.
            let term = cluster.term();
            let is_steady = term.is_leased() && steady_since.is_some_and(|since| since.elapsed() >= lease);
            let was_leased = term.is_leased();
            match self.renew(&term, is_steady).await {
                Ok(()) if steady_since.is_none() => {
                    tracing::info!("the database is back");
                    steady_since = Some(Instant::now());
                    term.spawn(self.clone().wake_own_jobs());
                }
                Ok(()) if was_leased => {}
                Ok(()) => steady_since = Some(Instant::now()),
                Err(StoreError::Fenced) => {
                    tracing::warn!("this node has lost its lease. Its commands keep running, and it joins again");
                    term.leased_until.send_replace(None);
                    term.over.cancel();
                    self.rejoin().await;
                    steady_since = Some(Instant::now());
                }
                Err(error) if steady_since.take().is_some() => {
                    tracing::warn!("{error}. Commands keep running, and nothing new starts until the database is back")
                }
                Err(_) => {}
            }
        }
    }

    /// A commit that was cut off may have landed after its driver had given it up.
    async fn wake_own_jobs(self) {
        self.0.ports.store.under_way().await.iter().flatten().for_each(|job| self.0.tick(job));
    }

    /// What follows is a recovery, as after a restart.
    async fn rejoin(&self) {
        let (cluster, mut told) = (self.0.cluster(), None);
        let (mut down_since, term) = (None, Term::new(&self.0.shutdown));
        let under_way = loop {
            let joining = async {
                let seen_at = cluster.port.rejoin().await?;
                down_since.get_or_insert(seen_at);
                self.renew(&term, false).await?;
                cluster.refresh().await?;
                self.0.ports.store.under_way().await
            };
            match joining.await {
                Ok(under_way) => break under_way,
                Err(error) if told.replace(error.clone()).as_ref() != Some(&error) => {
                    tracing::warn!("cannot join yet: {error}")
                }
                Err(_) => {}
            }
            tokio::time::sleep(RETRY).await;
        };
        self.0.start_afresh(down_since.unwrap_or_default(), &under_way, || *cluster.term.lock() = term.into());
        self.begin_term();
        let engine = self.clone();
        cluster.term().spawn(async move { engine.recover(under_way).await });
    }
}

//! What only one node does at a time: lasting duties, and short turns.

use std::sync::Arc;
use std::time::Duration;

use abide_core::Chat;
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::Engine;
use crate::ports::{Roster, StoreError};
use crate::shared::Shared;

pub(crate) const LETTERS: &str = "letters";
pub(crate) const NOTIFICATIONS: &str = "notifications";
const LOCK: &str = "lock ";
const LOCK_RETRY: Duration = Duration::from_millis(50);

/// The duty to send to a chat. One in brackets, such as a browser, is known to one node only.
fn duty_to(Chat { channel, id }: &Chat) -> String {
    match channel.rsplit_once('@') {
        Some((_, peer)) => format!("peer {peer}"),
        None if channel.starts_with('(') => format!("{channel} {id}"),
        None => duty_for(channel),
    }
}

pub(super) fn duty_for(channel: &str) -> String {
    format!("channel {channel}")
}

impl Roster {
    pub(super) fn duties_of(&self, node: &str) -> impl Iterator<Item = String> {
        let own = self.duties.iter().filter(move |(duty, holder)| *holder == node && !duty.starts_with(LOCK));
        own.map(|(duty, _)| duty.clone())
    }
}

/// A lock that holds across the installation.
pub(crate) struct Lock {
    lock: Arc<Mutex<()>>,
    duty: [String; 1],
}

pub(crate) struct LockHeld {
    here: Option<OwnedMutexGuard<()>>,
    elsewhere: Option<(Arc<Shared>, [String; 1])>,
}

impl Lock {
    pub fn new(name: &str) -> Self {
        Self { lock: Arc::default(), duty: [format!("{LOCK}{name}")] }
    }

    pub async fn take(&self, shared: &Arc<Shared>) -> Result<LockHeld, StoreError> {
        let here = Some(self.lock.clone().lock_owned().await);
        let Some(cluster) = &shared.cluster else { return Ok(LockHeld { here, elsewhere: None }) };
        // First, since an attempt that fails or is given up may have taken it.
        let taken = LockHeld { here, elsewhere: Some((shared.clone(), self.duty.clone())) };
        let is_own = |roster: Roster| roster.duties.get(&self.duty[0]).is_some_and(|holder| holder == cluster.name());
        while !is_own(cluster.port.change_duties(&self.duty, &[]).await?) {
            tokio::time::sleep(LOCK_RETRY).await;
        }
        Ok(taken)
    }
}

impl Drop for LockHeld {
    fn drop(&mut self) {
        let (here, Some((shared, duty))) = (self.here.take(), self.elsewhere.take()) else { return };
        shared.clone().spawn(async move {
            while shared.cluster().port.change_duties(&[], &duty).await.is_err() {
                tokio::time::sleep(LOCK_RETRY * 10).await;
            }
            drop(here);
        });
    }
}

impl Engine {
    /// Runs `work` whenever this server has the duty, and drops it when the duty passes on.
    pub(crate) async fn on_duty<F: Future<Output = ()>>(self, duty: String, work: impl Fn() -> F) {
        let Some(cluster) = &self.0.cluster else { return work().await };
        let mut roster = cluster.roster.subscribe();
        let is_own = |roster: &Roster| roster.duties.get(&duty).is_some_and(|holder| holder == cluster.name());
        loop {
            drop(roster.wait_for(is_own).await);
            tokio::select! {
                () = work() => return,
                () = async { drop(roster.wait_for(|roster| !is_own(roster)).await) } => {}
            }
        }
    }

    /// The same, for asking a channel's service for messages.
    pub async fn while_polling<F: Future<Output = ()>>(self, channel: String, poll: impl Fn() -> F) {
        self.on_duty(duty_for(&channel), poll).await
    }

    /// Whether it falls to this server to send what waits for the chat, or to say why nobody can.
    pub fn carries(&self, chat: &Chat) -> bool {
        self.0.cluster.as_ref().is_none_or(|cluster| {
            let (duty, roster) = (duty_to(chat), cluster.roster.borrow());
            let is_someones = roster.nodes.iter().any(|node| !node.has_ended && node.about.destinations.contains(chat));
            let holder = roster.duties.get(&duty).or_else(|| roster.duties.get(LETTERS).filter(|_| !is_someones));
            holder.is_some_and(|holder| holder == cluster.name()) && cluster.term().is_leased()
        })
    }

    pub(super) async fn adjust_duties(&self, roster: &Roster) -> Result<(), StoreError> {
        let (cluster, host) = (self.0.cluster(), &self.0.ports.host);
        let (policy, mut wanted) = (host.policy(), vec![LETTERS.to_owned()]);
        wanted.extend(policy.notify.then(|| NOTIFICATIONS.to_owned()));
        wanted.extend(host.place().channels.iter().map(|channel| duty_for(channel)));
        wanted.extend(policy.destinations.iter().filter(|chat| chat.channel.starts_with('(')).map(duty_to));
        wanted.extend(host.peers().iter().map(|peer| format!("peer {}", peer.name)));
        if cluster.is_draining() && roster.nodes.iter().any(|other| other.takes_jobs()) {
            wanted.clear();
        }
        let leave = Vec::from_iter(roster.duties_of(cluster.name()).filter(|duty| !wanted.contains(duty)));
        wanted.retain(|duty| !roster.duties.contains_key(duty));
        if !(wanted.is_empty() && leave.is_empty()) {
            // Its work stops before another node can begin.
            cluster.roster.send_modify(|roster| roster.duties.retain(|duty, _| !leave.contains(duty)));
            cluster.roster.send_replace(cluster.port.change_duties(&wanted, &leave).await?);
        }
        Ok(())
    }
}

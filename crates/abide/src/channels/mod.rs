//! Joins the engine to the chat services in the settings.

mod incoming;
mod outgoing;
mod push;
mod services;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use abide_channels::Retry;
use abide_core::Chat;
use abide_engine::Engine;
use abide_server::Pushes;
use parking_lot::Mutex;
use tokio::sync::{broadcast, watch};
use tokio::task::AbortHandle;

pub use services::connect;

use crate::host::Machine;
use crate::settings::Settings;
use services::{Connection, Connections};

/// Nothing else would notice a change of the settings.
const LOOK: Duration = Duration::from_secs(1);
const LOOK_WITHOUT_CHANNELS: Duration = Duration::from_secs(5);
const STORE_RETRY: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
/// Services ban a client that keeps trying a wrong token.
const SELDOM: Duration = Duration::from_mins(5);

#[derive(Clone)]
pub struct Channels {
    engine: Engine,
    machine: Arc<Machine>,
    connections: Arc<Connections>,
    arrivals: Arc<incoming::Arrivals>,
    pushes: Arc<Pushes>,
    failing: Arc<push::Failing>,
    settings_changed: watch::Sender<()>,
    /// Each chat from which a message comes, since it may take messages again.
    heard: broadcast::Sender<Chat>,
    /// The dispatches whose last part is with their service.
    on_their_way: Arc<Mutex<Vec<u64>>>,
}

impl Channels {
    pub fn new(engine: Engine, machine: Arc<Machine>, pushes: Arc<Pushes>) -> Self {
        let (connections, arrivals, failing, settings_changed, on_their_way) = Default::default();
        let heard = broadcast::Sender::new(64);
        Self { engine, machine, connections, arrivals, pushes, failing, settings_changed, heard, on_their_way }
    }

    /// Polls and sends, for the channels that fall to this server. Any node takes webhooks.
    pub async fn run(self) {
        tokio::join!(self.follow_settings(), self.send_for_ever());
    }

    async fn follow_settings(&self) {
        let (mut last, mut pollers) = (None::<Arc<Settings>>, HashMap::new());
        loop {
            let settings = self.machine.settings.valid();
            if last.replace(settings.clone()).is_none_or(|last| !Arc::ptr_eq(&last, &settings)) {
                pollers = self.pollers_for(&settings, pollers);
                self.settings_changed.send_replace(());
            }
            tokio::time::sleep(settings.channel_names().next().map_or(LOOK_WITHOUT_CHANNELS, |_| LOOK)).await;
        }
    }

    /// Keeps those of `old` whose account is the same, and ends the rest.
    fn pollers_for(&self, settings: &Settings, mut old: HashMap<String, Poller>) -> HashMap<String, Poller> {
        let mut pollers = HashMap::new();
        for name in settings.channel_names() {
            match self.connections.get(settings, name) {
                Ok(connection) if connection.service.polls() => {
                    let kept = old.remove(name).filter(|poller| Arc::ptr_eq(&poller.connection, &connection));
                    let poller = kept.unwrap_or_else(|| {
                        let (channels, channel, polled) = (self.clone(), name.to_owned(), connection.clone());
                        let poll = move || channels.clone().poll_for_ever(channel.clone(), polled.clone());
                        let task = tokio::spawn(self.engine.clone().while_polling(name.to_owned(), poll));
                        Poller { task: task.abort_handle(), connection }
                    });
                    pollers.insert(name.to_owned(), poller);
                }
                Ok(_) => {}
                Err(why) => tracing::warn!("the channel {name} cannot work: {why}"),
            }
        }
        pollers
    }
}

struct Poller {
    connection: Arc<Connection>,
    task: AbortHandle,
}

impl Drop for Poller {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// The wait after a failure that had this many just before it.
fn backoff(retry: Retry, earlier_failures: u32) -> Duration {
    match retry {
        Retry::After(time) => time,
        Retry::Soon => Duration::from_secs(1 << earlier_failures.min(6)).min(LONGEST_BACKOFF),
        Retry::Seldom | Retry::Never => SELDOM,
    }
}

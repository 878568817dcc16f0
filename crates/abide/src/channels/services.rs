//! The service behind each channel, and how fast it takes messages.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use abide_channels::Service;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::settings::{Access, ChannelKind, Settings};

/// Longer than a long poll. A service that never answers must not hold up its chat for good.
const REQUEST_TIME: Duration = Duration::from_secs(90);

pub fn connect(Access { kind, account }: Access) -> Result<Box<dyn Service>, String> {
    fn boxed(service: Result<impl Service + 'static, String>) -> Result<Box<dyn Service>, String> {
        Ok(Box::new(service?))
    }
    let url = account.api_url.as_deref().and_then(|url| url.parse().ok());
    let client = abide_tools::service_client(url.as_ref(), REQUEST_TIME).timeout(REQUEST_TIME).build();
    let client = client.map_err(|error| format!("cannot set up HTTP: {error}"))?;
    match kind {
        ChannelKind::Webhook => boxed(abide_channels::Webhook::new(account, client)),
        ChannelKind::Telegram => boxed(abide_channels::Telegram::new(account, client)),
        ChannelKind::Slack => boxed(abide_channels::Slack::new(account, client)),
        ChannelKind::WhatsApp => boxed(abide_channels::WhatsApp::new(account, client)),
        ChannelKind::GitHub => boxed(abide_channels::GitHub::new(account, client)),
        ChannelKind::GitLab => boxed(abide_channels::GitLab::new(account, client)),
        ChannelKind::Ntfy => boxed(abide_channels::Ntfy::new(account, client)),
    }
}

pub(super) struct Connection {
    pub access: Access,
    pub service: Box<dyn Service>,
    /// When the account may next send.
    free_at: Mutex<Instant>,
}

impl Connection {
    /// The least time between two requests to one chat.
    pub fn chat_gap(&self) -> Duration {
        // Telegram, Slack and WhatsApp all refuse a chat more than about one message a second.
        if self.access.kind == ChannelKind::Webhook { Duration::ZERO } else { Duration::from_secs(1) }
    }

    /// Waits until the account may send.
    pub async fn take_turn(&self) {
        let gap = match self.access.kind {
            ChannelKind::Webhook => Duration::ZERO,
            // Telegram's 30 a second is the lowest of their limits.
            ChannelKind::Telegram | ChannelKind::Slack | ChannelKind::WhatsApp => Duration::from_millis(40),
            ChannelKind::GitHub | ChannelKind::GitLab | ChannelKind::Ntfy => Duration::from_secs(1),
        };
        loop {
            let free_at = {
                let (mut free_at, now) = (self.free_at.lock(), Instant::now());
                if *free_at <= now {
                    *free_at = now + gap;
                    return;
                }
                *free_at
            };
            tokio::time::sleep_until(free_at).await;
        }
    }

    /// Whether a rate limit is the account's, so that the other chats must keep it too.
    pub fn limits_account(&self) -> bool {
        matches!(self.access.kind, ChannelKind::GitHub | ChannelKind::GitLab)
    }
}

#[derive(Default)]
pub(super) struct Connections(Mutex<HashMap<String, Arc<Connection>>>);

impl Connections {
    /// The same one for as long as the channel's account stays the same.
    pub fn get(&self, settings: &Settings, channel: &str) -> Result<Arc<Connection>, String> {
        let (access, mut known) = (settings.access(channel)?, self.0.lock());
        if let Some(connection) = known.get(channel).filter(|connection| connection.access == access) {
            return Ok(connection.clone());
        }
        let connection =
            Arc::new(Connection { service: connect(access.clone())?, access, free_at: Instant::now().into() });
        known.insert(channel.to_owned(), connection.clone());
        Ok(connection)
    }
}

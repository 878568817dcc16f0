//! Takes messages from webhooks and polls. Each is on disk before its service hears that it has come.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use abide_channels::{Account, Dropped, Hook, Incoming, Rejection, Retry, Trouble};
use abide_core::{Chat, Hash, Refusal, Sender, text};
use abide_engine::Error;
use abide_server::{Hooks, Problem};
use axum::body::Bytes;
use axum::http::StatusCode;
use axum::http::request::Parts;
use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::services::Connection;
use super::{Channels, backoff};

const WINDOW: Duration = Duration::from_secs(60);
/// In a window. It keeps a script that has gone wrong from filling the store and starting jobs without end.
const MAX_FROM_ONE_SENDER: u32 = 60;
/// In a window, for each channel. Strangers must not fill the log.
const MAX_LOGGED: u32 = 10;
/// Keeps a service that answers a long poll at once from being asked in a tight loop.
const SHORTEST_POLL: Duration = Duration::from_millis(250);

/// How much has come lately, by channel and allowed sender. All strangers count as one.
#[derive(Default)]
pub(super) struct Arrivals(Mutex<HashMap<(String, Option<String>), Window>>);

struct Window {
    began: Instant,
    count: u32,
}

impl Arrivals {
    /// Counts one more, and returns how many that makes.
    fn count(&self, channel: &str, sender: Option<&str>) -> u32 {
        let mut windows = self.0.lock();
        windows.retain(|_, window| window.began.elapsed() < WINDOW);
        let key = (channel.to_owned(), sender.map(str::to_owned));
        let window = windows.entry(key).or_insert(Window { began: Instant::now(), count: 0 });
        window.count = window.count.saturating_add(1);
        window.count
    }
}

impl Hooks for Channels {
    fn receive(&self, channel: String, request: Parts, body: Bytes) -> BoxFuture<'_, Result<String, Problem>> {
        let (query, now) = (request.uri.query().unwrap_or_default().to_owned(), self.engine.now());
        let hook = Hook { method: request.method, query, headers: request.headers, body, now };
        // In a task of its own, so that a caller who hangs up does not come between a commit and what follows it.
        let taking = tokio::spawn(self.clone().take_hook(channel, hook));
        Box::pin(async { taking.await.unwrap_or_else(|_| Err(Error::ShutDown.into())) })
    }
}

impl Channels {
    async fn take_hook(self, name: String, hook: Hook) -> Result<String, Problem> {
        let settings = self.machine.settings.valid();
        if !settings.channel_names().any(|known| known == name) {
            return Err(Problem::new(
                StatusCode::NOT_FOUND,
                format!("there is no channel `{}`", text::one_line(&name, 80)),
            ));
        }
        // The caller is not known yet, so the cause goes only to the log.
        let unavailable =
            || Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the channel does not work; see `abide doctor`");
        let connection = self.connections.get(&settings, &name).map_err(|_| unavailable())?;
        let received = connection.service.receive(&hook).await.map_err(|rejection| {
            self.log_stranger(&name, format!("refused a request to its webhook: {rejection}"));
            match rejection {
                Rejection::Unproven(why) => Problem::new(StatusCode::UNAUTHORIZED, why),
                Rejection::Unreadable(why) => Problem::new(StatusCode::UNPROCESSABLE_ENTITY, why),
                Rejection::Later(_) => unavailable(),
            }
        })?;
        for message in received.messages {
            self.take(&name, &connection, message.id.clone(), message).await?;
        }
        for Dropped { id, chat, job } in received.dropped {
            self.engine
                .send_again(&id, Chat { channel: name.clone(), id: chat }, job.as_deref().map(Into::into))
                .await?;
        }
        Ok(received.answer)
    }

    pub(super) async fn poll_for_ever(self, name: String, connection: Arc<Connection>) {
        let mut failures = 0;
        loop {
            let shortest = tokio::time::sleep(SHORTEST_POLL);
            match self.poll(&name, &connection).await {
                Ok(()) => failures = 0,
                Err(Trouble { why, retry }) => {
                    if failures == 0 {
                        tracing::warn!("cannot get the messages of the channel {name}: {why}");
                    }
                    tokio::time::sleep(backoff(retry, failures)).await;
                    failures += 1;
                }
            }
            shortest.await;
        }
    }

    async fn poll(&self, name: &str, connection: &Arc<Connection>) -> Result<(), Trouble> {
        let passing = |error: Error| Trouble { why: error.to_string(), retry: Retry::Soon };
        let account = identity(&connection.access.account);
        let cursor = self.engine.cursor(name, &account).await.map_err(passing)?;
        let polled = connection.service.poll(cursor.as_deref()).await?;
        for message in polled.messages {
            self.take(name, connection, format!("{account} {}", message.id), message).await.map_err(passing)?;
        }
        match polled.cursor.filter(|new| Some(new) != cursor.as_ref()) {
            Some(cursor) => self.engine.move_cursor(name, account, cursor).await.map_err(passing),
            None => Ok(()),
        }
    }

    async fn take(
        &self,
        name: &str,
        connection: &Arc<Connection>,
        key: String,
        message: Incoming,
    ) -> Result<(), Error> {
        let (settings, sender) =
            (&self.machine.settings, Sender { id: message.sender.clone(), login: message.login.clone() });
        if !settings.valid().channel(name, settings.base()).is_some_and(|channel| channel.allows(&sender)) {
            let login = sender.login.map(|login| format!(" ({login})")).unwrap_or_default();
            let who = text::one_line(&format!("{}{login} in the chat {}", sender.id, message.chat), 200);
            self.log_stranger(name, format!("ignored a message from {who}, who is not in channels.{name}.allow"));
            return Ok(());
        }
        // A poll can refuse nothing, and waiting would hold up the other senders.
        if !connection.service.polls() && self.arrivals.count(name, Some(&sender.id)) > MAX_FROM_ONE_SENDER {
            let why = format!("one sender may send {MAX_FROM_ONE_SENDER} messages a minute; send it again later");
            return Err(Refusal::Braked(why).into());
        }
        let chat = Chat { channel: name.to_owned(), id: message.chat.clone() };
        let (context, on_their_way) = (message.context.as_deref(), self.on_their_way.lock().clone());
        self.engine.take_from_chat(&key, chat.clone(), sender, &message.text, context, &on_their_way).await?;
        let _ = self.heard.send(chat);
        let connection = connection.clone();
        tokio::spawn(async move { connection.service.acknowledge(&message).await });
        Ok(())
    }

    fn log_stranger(&self, channel: &str, what: String) {
        if self.arrivals.count(channel, None) <= MAX_LOGGED {
            tracing::warn!("the channel {channel} {}", text::spelt_out(&text::one_line(&what, 500)));
        }
    }
}

/// Tells one account's cursor and message ids from another's. A Telegram bot keeps the part before the colon.
fn identity(Account { api_url, token, .. }: &Account) -> Hash {
    let owner = token.as_deref().and_then(|token| token.split(':').next());
    Hash::of(format!("{} {}", api_url.as_deref().unwrap_or_default(), owner.unwrap_or_default()))
}

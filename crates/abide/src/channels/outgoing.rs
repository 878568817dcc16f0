//! Sends the outbox's dispatches. Those of one chat wait for each other, and for no other chat's.

use std::collections::HashSet;
use std::time::Duration;

use abide_channels::{Button, Outgoing, Retry, Service, Trouble};
use abide_core::{Chat, Dispatch, Hash, Topic, text};
use abide_engine::ports::{Delivery, QueuedDispatch, Unanswered};
use abide_server::PUSH_CHANNEL;
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::{Channels, STORE_RETRY, backoff};
use crate::secrets::change_strings;
use crate::settings::Settings;

/// More would bury a chat under dozens of messages.
const MAX_TEXT_CHARS: usize = 60_000;
const MAX_VERBATIM_CHARS: usize = 12_000;
/// A peer bans nobody, and a person may be waiting for the answer.
const PEER_RETRY: Duration = Duration::from_secs(2);

impl Channels {
    pub(super) async fn send_for_ever(&self) {
        let (mut busy, mut sending) = (HashSet::new(), JoinSet::new());
        loop {
            let Ok(chats) = self.engine.waiting_chats().await else {
                sleep(STORE_RETRY).await;
                continue;
            };
            for chat in chats.into_iter().filter(|chat| self.engine.carries(chat) && busy.insert(chat.clone())) {
                sending.spawn(self.clone().send_all(chat));
            }
            tokio::select! {
                Some(ended) = sending.join_next() => ended.iter().for_each(|chat| _ = busy.remove(chat)),
                () = self.engine.dispatches_queued() => {}
            }
        }
    }

    /// Returns the chat, once nothing waits for it.
    async fn send_all(self, chat: Chat) -> Chat {
        let (mut settings_changed, mut failures, mut noted) = (self.settings_changed.subscribe(), 0, None);
        let mut is_first = true;
        while self.engine.carries(&chat) {
            let queued = match self.engine.next_dispatch(&chat).await {
                Ok(Some(queued)) => queued,
                Ok(None) => {
                    // A damaged dispatch keeps its chat among the waiting ones.
                    if is_first {
                        sleep(STORE_RETRY).await;
                    }
                    return chat;
                }
                Err(_) => {
                    sleep(STORE_RETRY).await;
                    continue;
                }
            };
            is_first = false;
            if chat.channel == PUSH_CHANNEL {
                self.push(&queued.dispatch).await;
                self.note(&queued, Delivery::Whole).await;
                continue;
            }
            settings_changed.mark_unchanged();
            let mut heard = self.heard.subscribe();
            let sent = self.send(&queued).await;
            self.on_their_way.lock().retain(|number| *number != queued.number);
            let Err(Trouble { why, retry }) = sent else {
                failures = 0;
                continue;
            };
            let why = self.machine.secrets().hide(&text::one_line(&why, 500));
            let whom = chat
                .channel
                .rsplit_once('@')
                .map_or_else(|| format!("channel {}", chat.channel), |(_, peer)| format!("peer {peer}"));
            if retry == Retry::Never {
                let trouble = format!("the {whom} refused a message: {why}");
                tracing::warn!("{trouble}");
                self.note(&queued, Delivery::Refused(trouble)).await;
                continue;
            }
            let trouble = format!("a message waits for the {whom}: {why}");
            let state = Some((queued.number, queued.parts_sent, trouble.clone()));
            if std::mem::replace(&mut noted, state.clone()) != state {
                tracing::warn!("{trouble}");
                self.note(&queued, Delivery::HeldUp(trouble)).await;
            }
            tokio::select! {
                () = sleep(backoff(retry, failures)) => {}
                _ = settings_changed.changed(), if !matches!(retry, Retry::After(_)) => {}
                () = async { while heard.recv().await.is_ok_and(|from| from != chat) {} }, if retry == Retry::Seldom => {}
            }
            failures += 1;
        }
        chat
    }

    /// It is all one request, under a key, so nothing is doubled.
    async fn send_to_peer(&self, peer: &str, queued: &QueuedDispatch) -> Result<(), Trouble> {
        let (secrets, mut queued) = (self.machine.secrets(), queued.clone());
        queued.dispatch.text = match serde_json::from_str(&queued.dispatch.text) {
            // It is mail, in whose JSON a secret may be escaped.
            Ok(mut mail) if queued.dispatch.chat.channel.starts_with('@') => {
                change_strings(&mut mail, |text| secrets.hide_known(text));
                mail.to_string()
            }
            _ => secrets.hide(&queued.dispatch.text),
        };
        queued.dispatch.verbatim = queued.dispatch.verbatim.map(|call| secrets.hide_known(&call));
        self.engine.carry_to_peer(peer, &queued).await.map_err(|unanswered| {
            let retry = match unanswered {
                // No setting of either side would change that.
                Unanswered::Refused { status: 404 | 413 | 422, .. } => Retry::Never,
                _ => Retry::After(PEER_RETRY),
            };
            Trouble { why: unanswered.to_string(), retry }
        })
    }

    /// Each part is noted before the next is sent, so a crash doubles one at most.
    async fn send(&self, queued: &QueuedDispatch) -> Result<(), Trouble> {
        let (Dispatch { chat, id, .. }, settings) = (&queued.dispatch, self.machine.settings.valid());
        if let Some((_, peer)) = chat.channel.rsplit_once('@') {
            return self.send_to_peer(peer, queued).await;
        }
        let connection = self.connections.get(&settings, &chat.channel).map_err(Trouble::lasting)?;
        let parts = connection.service.parts(&self.outgoing(&queued.dispatch, &settings, &*connection.service));
        // Other settings may have made more parts of it.
        if queued.parts_sent as usize >= parts.len() {
            self.note(queued, Delivery::Whole).await;
        }
        for (part, sent) in parts.iter().zip(1..).skip(queued.parts_sent as usize) {
            connection.take_turn().await;
            let scope = if connection.limits_account() {
                chat.channel.clone()
            } else {
                format!("{}/{}", chat.channel, chat.id)
            };
            // It is in the store, since services ban a client that comes back early after each restart.
            while let Ok(Some(until)) = self.engine.rate_limit(&scope).await
                && let Ok(left) = self.engine.now().duration_until(until).try_into()
            {
                sleep(left).await;
            }
            if !self.engine.carries(chat) {
                break;
            }
            self.on_their_way.lock().extend((sent as usize == parts.len()).then_some(queued.number));
            let key = Hash::of(format!("{} {} {id} {sent}", chat.channel, chat.id));
            let outcome = connection.service.send(&chat.id, part, key.as_str()).await;
            if let Err(Trouble { retry: Retry::After(wait), .. }) = outcome {
                let _ = self.engine.note_rate_limit(&scope, self.engine.now() + wait).await;
            }
            outcome?;
            self.note(queued, if sent as usize == parts.len() { Delivery::Whole } else { Delivery::Parts(sent) }).await;
            sleep(connection.chat_gap()).await;
        }
        Ok(())
    }

    /// Nothing more is sent to the chat until it is on disk, or a full disk would send one message again and again.
    async fn note(&self, queued: &QueuedDispatch, delivery: Delivery) {
        while self.engine.note_delivery(queued, delivery.clone()).await.is_err() {
            sleep(STORE_RETRY).await;
        }
    }

    /// Secrets are hidden first, since one that is cut in two would not be found.
    fn outgoing(&self, dispatch: &Dispatch, settings: &Settings, service: &dyn Service) -> Outgoing {
        let (Dispatch { id, topic, job, chat, .. }, secrets) = (dispatch, self.machine.secrets());
        let (whole, call) =
            (secrets.hide(&dispatch.text), dispatch.verbatim.as_ref().map(|call| secrets.hide_known(call)));
        let (start, verbatim) =
            (text::head(&whole, MAX_TEXT_CHARS), call.as_ref().map(|call| text::head(call, MAX_VERBATIM_CHARS)));
        let show = job.as_ref().map(|job| format!(" `abide show {job}` has all of it.")).unwrap_or_default();
        let remark = if verbatim != call.as_deref() {
            format!("\n\n**The call is too long for a chat, and only its start follows.**{show}")
        } else if start != whole {
            format!("\n\n**The rest is too long for a chat.**{show}")
        } else if *topic == Topic::Help {
            format!("\n\nFor example, send `{}`.", service.spell("status"))
        } else {
            String::new()
        };
        let button = |command: &String| {
            let verb = command.split(' ').next().unwrap_or_default();
            Button {
                label: text::head(verb, 1).to_uppercase() + &verb.get(1..).unwrap_or_default().replace('-', " "),
                command: command.clone(),
            }
        };
        // An address on this machine is of no use on a phone.
        let link = settings.server.public_url().ok().flatten().zip(job.as_ref());
        Outgoing {
            text: format!("{start}{remark}"),
            verbatim: verbatim.map(str::to_owned),
            buttons: dispatch.commands.iter().map(button).collect(),
            link: link.map(|(server, job)| format!("{server}/jobs/{job}")),
            facts: json!({"id": id, "type": topic, "job": job, "channel": chat.channel}),
        }
    }
}

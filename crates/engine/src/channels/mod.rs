//! What comes from chats and goes to them, as far as it is stored. Whoever talks to the services calls these.

mod commands;
mod rights;

use abide_core::*;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub(crate) use commands::refusal;

use crate::ports::{Delivery, Document, Posting, QueuedDispatch, Receipt, Shelf};
use crate::{Engine, Error};

/// More than any service lets a person type, and less than would crowd out a model's window.
const MAX_TEXT_BYTES: usize = 256 << 10;
const MAX_CONTEXT_CHARS: usize = 20_000;
/// How much of what waits for a chat is looked through.
const MAX_BACKLOG: usize = 200;

/// Its format is permanent.
#[derive(Serialize, Deserialize)]
struct Cursor {
    account: Hash,
    cursor: String,
}

fn receipt(chat: &Chat, key: &str) -> Receipt {
    Receipt::own(format!("abide/channel/{}/{}", chat.channel, Hash::of(key)))
}

impl Engine {
    /// Returns once the message is on disk. One whose `key` has come before in this channel is dropped.
    ///
    /// `on_their_way` are the dispatches that the service may have shown already.
    pub async fn take_from_chat(
        &self,
        key: &str,
        chat: Chat,
        sender: Sender,
        text: &str,
        context: Option<&str>,
        on_their_way: &[u64],
    ) -> Result<(), Error> {
        let mut posting = Posting { receipt: Some(receipt(&chat, key)), ..Posting::default() };
        let id = self.0.ports.host.new_id();
        if text.len() > MAX_TEXT_BYTES {
            let why = format!("Nothing was done: the message is over {} KiB.", MAX_TEXT_BYTES >> 10);
            posting.dispatches.push(Dispatch::new(chat, format!("{id}-reply"), Topic::Reply, None, why));
        } else {
            let (root, context) = (chat.root(), context.map(|it| text::head(it, MAX_CONTEXT_CHARS).to_owned()));
            let names_none = matches!(Command::read(text), Ok(Command::Approve(None) | Command::Decline(None, _)));
            let shown = if names_none { self.approvals_shown(&chat, on_their_way).await? } else { Vec::new() };
            let said = Said { id, chat, sender, text: text.to_owned(), context, shown };
            posting.letters.push(Letter { root, errand: Errand::Said(Box::new(said)) });
        }
        self.post_once(posting).await
    }

    /// The held calls whose message to this chat waits no longer. A second `approve` must not decide about the next one.
    async fn approvals_shown(&self, chat: &Chat, on_their_way: &[u64]) -> Result<Vec<String>, Error> {
        let (jobs, is_notified) = (self.unfinished().await?, self.is_notified(chat));
        let mut waiting = self.0.ports.store.dispatches(chat, MAX_BACKLOG).await?;
        let is_far_behind = waiting.len() == MAX_BACKLOG;
        waiting.retain(|queued| !on_their_way.contains(&queued.number));
        let waits = |id: &String| waiting.iter().flat_map(|it| &it.dispatch.commands).any(|it| it.ends_with(id));
        let told_of = jobs.into_iter().filter(|job| is_notified || job.head.chat.as_ref() == Some(chat));
        let held = told_of.flat_map(|job| job.state.approvals).map(|held| held.id);
        Ok(held.filter(|id| !is_far_behind && !waits(id)).collect())
    }

    /// The service took a message and then dropped it. `job` is the one that it was about, and by default the chat's.
    pub async fn send_again(&self, key: &str, chat: Chat, job: Option<JobId>) -> Result<(), Error> {
        let job = match job {
            Some(job) => self.views(&[job]).await?.pop(),
            None => self.job_of(&chat).await?,
        };
        let Some(job) = job else { return Ok(()) };
        let again = job.dispatch_again(chat, self.0.ports.host.new_id().to_string());
        // Each part of a long message fails by itself.
        let waiting = self.0.ports.store.dispatches(&again.chat, MAX_BACKLOG).await?;
        if waiting.iter().any(|queued| queued.dispatch.text == again.text) {
            return Ok(());
        }
        let receipt = Some(receipt(&again.chat, key));
        self.post_once(Posting { dispatches: vec![again], receipt, ..Posting::default() }).await
    }

    /// Queues the text once for each receipt.
    pub(crate) async fn send_to_channel(
        &self,
        channel: &str,
        chat: Option<&str>,
        text: String,
        job: &JobId,
        receipt: Receipt,
    ) -> Result<(), Error> {
        if self.0.carried_out(Some(&receipt)).await?.is_some() {
            return Ok(());
        }
        let chat = self.channel(channel)?.chat(chat).map_err(Error::invalid)?;
        let id = format!("{job}-{}", JobId::derived(&receipt.key));
        let dispatches = vec![Dispatch::new(chat, id, Topic::Step, Some(job.clone()), text)];
        self.post_once(Posting { dispatches, receipt: Some(receipt), ..Posting::default() }).await
    }

    fn channel(&self, name: &str) -> Result<Channel, Error> {
        // A peer's is named `CHANNEL/AGENT@PEER` here.
        if let Some((agent, peer)) = name.split_once('/').and_then(|(_, agent)| on_peer(agent)) {
            return Ok(Channel {
                name: name.into(),
                agent: agent.into(),
                dir: self.folder_for(peer, agent)?,
                ..Channel::default()
            });
        }
        let unknown =
            || format!("there is no channel `{0}`; add [channels.{0}] to abide.toml", text::one_line(name, 80));
        self.0.ports.host.channel(name).ok_or_else(|| Error::invalid(unknown()))
    }

    /// Where polling goes on. Another account's cursor could skip this one's messages.
    pub async fn cursor(&self, channel: &str, account: &Hash) -> Result<Option<String>, Error> {
        let stored: Option<Cursor> = self.document(Shelf::Cursors, channel).await?;
        Ok(stored.filter(|stored| stored.account == *account).map(|stored| stored.cursor))
    }

    pub async fn move_cursor(&self, channel: &str, account: Hash, cursor: String) -> Result<(), Error> {
        let documents = vec![Document::put(Shelf::Cursors, channel, &Cursor { account, cursor })];
        Ok(self.0.post(Posting { documents, ..Posting::default() }).await?)
    }

    /// The time that a service has named for the next try. `scope` is a channel, or one of its chats.
    pub async fn rate_limit(&self, scope: &str) -> Result<Option<Timestamp>, Error> {
        self.document(Shelf::Cursors, &format!("{scope} waits")).await
    }

    pub async fn note_rate_limit(&self, scope: &str, until: Timestamp) -> Result<(), Error> {
        let documents = vec![Document::put(Shelf::Cursors, &format!("{scope} waits"), &until)];
        Ok(self.0.post(Posting { documents, ..Posting::default() }).await?)
    }

    /// The key for Web Push. If there is none yet, `new` is kept as that.
    pub async fn push_key(&self, new: String) -> Result<String, Error> {
        if let Some(key) = self.document(Shelf::Keys, "push").await? {
            return Ok(key);
        }
        // Two nodes may get here together.
        let (documents, receipt) =
            (vec![Document::put(Shelf::Keys, "push", &new)], Some(Receipt::own("abide/push-key".into())));
        self.post_once(Posting { documents, receipt, ..Posting::default() }).await?;
        Ok(self.document(Shelf::Keys, "push").await?.unwrap_or(new))
    }

    /// Returns when a dispatch may have been queued since it last did. It serves one caller.
    pub async fn dispatches_queued(&self) {
        self.0.dispatches_queued.notified().await
    }

    pub async fn waiting_chats(&self) -> Result<Vec<Chat>, Error> {
        Ok(self.0.ports.store.waiting_chats().await?)
    }

    pub async fn next_dispatch(&self, chat: &Chat) -> Result<Option<QueuedDispatch>, Error> {
        Ok(self.0.ports.store.dispatches(chat, 1).await?.pop())
    }

    pub async fn note_delivery(&self, queued: &QueuedDispatch, delivery: Delivery) -> Result<(), Error> {
        self.0.post(Posting { delivery: Some((queued.number, delivery)), ..Posting::default() }).await?;
        self.0.changed(&queued.dispatch.job.clone().unwrap_or_default());
        Ok(())
    }
}

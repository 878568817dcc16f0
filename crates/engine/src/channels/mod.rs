//! What comes from chats and goes to them, as far as it is stored. Whoever talks to the services calls these.

mod commands;
mod rights;

use abide_core::*;
use serde::{Deserialize, Serialize};

use crate::ports::{Delivery, Document, Posting, QueuedDispatch, Receipt, Shelf, StoreError};
use crate::{Engine, Error};

/// More than any service lets a person type, and less than would crowd out a model's window.
const MAX_TEXT_BYTES: usize = 256 << 10;
const MAX_CONTEXT_CHARS: usize = 20_000;

/// Its format is permanent.
#[derive(Serialize, Deserialize)]
struct Cursor {
    account: Hash,
    cursor: String,
}

impl Engine {
    /// Returns once the message is on disk. One whose `key` has come before in this channel is dropped.
    pub async fn take_from_chat(
        &self,
        key: &str,
        chat: Chat,
        sender: Sender,
        text: &str,
        context: Option<&str>,
    ) -> Result<(), Error> {
        let key = format!("abide/channel/{}/{}", chat.channel, Hash::of(key));
        let mut posting = Posting { receipt: Some(Receipt { request: Hash::of(&key), key }), ..Posting::default() };
        let id = self.0.ports.host.new_id();
        if text.len() > MAX_TEXT_BYTES {
            let why = format!("Nothing was done: the message is over {} KiB.", MAX_TEXT_BYTES >> 10);
            posting.dispatches.push(Dispatch::new(chat, format!("{id}-reply"), Topic::Reply, None, why));
        } else {
            let (root, context) = (chat.root(), context.map(|it| text::head(it, MAX_CONTEXT_CHARS).to_owned()));
            let said = Said { id, chat, sender, text: text.to_owned(), context };
            posting.letters.push(Letter { root, errand: Errand::Said(Box::new(said)) });
        }
        self.post_once(posting).await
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
        let unknown =
            || format!("there is no channel `{0}`; add [channels.{0}] to abide.toml", text::one_line(name, 80));
        self.0.ports.host.channel(name).ok_or_else(|| Error::invalid(unknown()))
    }

    async fn post_once(&self, posting: Posting) -> Result<(), Error> {
        match self.0.post(posting).await {
            Err(StoreError::KeyTaken) => Ok(()),
            posted => Ok(posted?),
        }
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

    /// The key for Web Push. If there is none yet, `new` is kept as that.
    pub async fn push_key(&self, new: String) -> Result<String, Error> {
        if let Some(key) = self.document(Shelf::Keys, "push").await? {
            return Ok(key);
        }
        self.0
            .post(Posting { documents: vec![Document::put(Shelf::Keys, "push", &new)], ..Posting::default() })
            .await?;
        Ok(new)
    }

    /// Returns when a dispatch may have been queued since it last did. It serves one caller.
    pub async fn dispatches_queued(&self) {
        self.0.dispatches_queued.notified().await
    }

    pub async fn waiting_chats(&self) -> Result<Vec<Chat>, Error> {
        Ok(self.0.ports.store.waiting_chats().await?)
    }

    pub async fn next_dispatch(&self, chat: &Chat) -> Result<Option<QueuedDispatch>, Error> {
        Ok(self.0.ports.store.next_dispatch(chat).await?)
    }

    pub async fn note_delivery(&self, queued: &QueuedDispatch, delivery: Delivery) -> Result<(), Error> {
        self.0.post(Posting { delivery: Some((queued.number, delivery)), ..Posting::default() }).await?;
        self.0.changed(&queued.dispatch.job.clone().unwrap_or_default());
        Ok(())
    }
}

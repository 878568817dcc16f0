//! A person's message to a room: who replies, or which run it directs.

use abide_core::*;

use crate::ports::{Posting, Receipt};
use crate::{Engine, Error};

impl Engine {
    /// Returns once the message is on disk, with the letters that act on it. `thread` is any message of one.
    pub async fn say_in_room(
        &self,
        room: &str,
        person: &str,
        text: String,
        thread: Option<MessageId>,
        receipt: Option<Receipt>,
    ) -> Result<Message, Error> {
        let room = self.room(room).await?;
        // A request that is made again finds its message by its key.
        let id = receipt.as_ref().map_or_else(|| self.0.ports.host.new_id(), |receipt| JobId::derived(&receipt.key));
        let id = MessageId::from(format!("m{id}").as_str());
        if self.0.carried_out(receipt.as_ref()).await?.is_none() {
            let thread = match thread {
                Some(named) => Some(self.known_message(&room, &named).await?.thread_or_own().clone()),
                None => None,
            };
            let note = Message::note(id.clone(), &room.name, thread, self.0.ports.host.now(), text);
            let posting =
                self.act_on(&room, Message { kind: MessageKind::Person, author: person.into(), ..note }).await?;
            let roots: Vec<JobId> = posting.letters.iter().map(|letter| letter.root.clone()).collect();
            self.post_once(Posting { receipt, ..posting }).await?;
            for root in &roots {
                self.await_letters(Some(root)).await;
            }
        }
        self.known_message(&room, &id).await
    }

    async fn known_message(&self, room: &Room, id: &MessageId) -> Result<Message, Error> {
        let unknown = || {
            format!(
                "the room {} has no message `{}`; it may have been cleared",
                room.name,
                text::one_line(id.as_str(), 80)
            )
        };
        self.message(&room.name, id).await?.ok_or_else(|| Error::NotFound(unknown()))
    }

    async fn act_on(&self, room: &Room, mut message: Message) -> Result<Posting, Error> {
        let mut jobs = match &message.thread {
            Some(thread) => self.unfinished_in_room(&room.name, Some(thread)).await?,
            None => Vec::new(),
        };
        jobs.retain(|job| job.head.duty != Duty::Comment && job.state.status != Status::Stopping);
        let (named, mut posting) = (room.mentioned(&message.text), Posting::default());

        let is_run = jobs.iter().any(|job| !job.state.children.is_empty() || job.head.duty == Duty::Work);
        let reply = if is_run {
            // Each passes it on, and so it also reaches a child that has not been created yet.
            let tops =
                jobs.iter().filter(|job| jobs.iter().all(|other| job.head.parent.as_ref() != Some(&other.head.id)));
            posting.letters.extend(tops.map(|job| {
                let relay = Relay::Direct { name: message.author.clone(), text: message.text.clone() };
                Letter { root: job.head.root.clone(), errand: Errand::Relay { to: job.head.id.clone(), relay } }
            }));
            let text = "Passed on to every live job. Each hears it at its next step.".into();
            let id = format!("{}-ack", message.id);
            let asks = message.text.trim_end().ends_with(['?', '？']) || named.contains(&&room.lead);
            let note = Message::note(id.as_str().into(), &room.name, message.thread.clone(), message.at, text);
            posting.messages.push(Message { concludes: (!asks).then(|| message.id.clone()), ..note });
            asks.then_some((&room.lead, Duty::Comment))
        } else {
            Some((if let [only] = named[..] { only } else { &room.lead }, Duty::Reply))
        };

        if let Some((agent, duty)) = reply {
            let (id, thread) = (self.0.ports.host.new_id(), message.thread_or_own().clone());
            let (briefing, requester) = (self.briefing(&message, &jobs).await?, Some(message.author.clone()));
            let assign =
                |agent: &&String| Assignment { agent: (*agent).clone(), task: message.text.clone(), worktree: false };
            let split = (duty == Duty::Reply && named.len() > 1).then(|| Split {
                assignments: named.iter().map(assign).collect(),
                named: true,
                ..Split::default()
            });
            let lineage =
                Lineage { answers: Some(message.id.clone()), requester, duty, briefing, ..Lineage::default() };
            let start = Start { split, ..Start::in_room(id.clone(), room, thread, agent, &message.text, lineage) };
            posting.letters.push(Letter { root: id.clone(), errand: Errand::Start(Box::new(start)) });
            message.reply = Some(id);
        }
        posting.messages.insert(0, message);
        Ok(posting)
    }
}

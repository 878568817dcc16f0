//! Who a sender is, and which jobs they may act on from a chat.

use abide_core::*;

use crate::{Engine, Error, Person};

pub(super) struct Writer {
    pub channel: Channel,
    pub chat: Chat,
    /// As the journal records them.
    pub name: String,
    who: Who,
}

enum Who {
    Owner,
    User(Person),
    /// Allowed, and tied to no user. In a chat that notifications go to, they may act on what those announce.
    Sender {
        is_notified: bool,
    },
}

impl Writer {
    pub fn by(&self) -> By {
        By::Person { name: self.name.clone() }
    }

    pub fn is_in_chat(&self, job: &JobHead) -> bool {
        job.chat.as_ref() == Some(&self.chat)
    }

    /// Whether they may know that the job exists.
    pub fn sees(&self, job: &JobHead) -> bool {
        self.is_in_chat(job)
            || match &self.who {
                Who::Owner => true,
                Who::User(person) => job.room.as_ref().is_some_and(|room| person.rooms.contains_key(room)),
                Who::Sender { is_notified } => *is_notified,
            }
    }
}

impl Engine {
    /// By the settings and users of now, which may have changed since the message was committed.
    pub(super) async fn writer(&self, Said { chat, sender, .. }: &Said) -> Result<Writer, Error> {
        let channel = self.channel(&chat.channel)?;
        // A peer has checked its own senders.
        if !channel.allows(sender) && on_peer(&channel.name).is_none() {
            return Err(Error::forbidden(format!("{} is no longer allowed in this channel", sender.name())));
        }
        let (name, who) = match channel.user_of(sender) {
            None => {
                let is_notified = self.is_notified(chat);
                (format!("{} on {}", sender.name(), channel.name), Who::Sender { is_notified })
            }
            Some(user) if user.eq_ignore_ascii_case(OWNER) => (OWNER.into(), Who::Owner),
            Some(user) => {
                let person = self.person(user).await?;
                (person.name.clone(), Who::User(person))
            }
        };
        Ok(Writer { channel, chat: chat.clone(), name, who })
    }

    pub(super) fn is_notified(&self, chat: &Chat) -> bool {
        let has_threads = self.channel(&chat.channel).is_ok_and(|channel| channel.has_threads);
        let around = chat.id.split_once(':').filter(|_| has_threads).map(|(around, _)| around);
        let is_in = |to: &Chat| to.channel == chat.channel && (to.id == chat.id || Some(to.id.as_str()) == around);
        self.0.policy().destinations.iter().any(is_in)
    }

    /// Checks that they may start and steer the chat's jobs. For a user, returns the room that gives the right.
    pub(super) async fn check_may_write(&self, writer: &Writer) -> Result<Option<String>, Error> {
        let Who::User(person) = &writer.who else { return Ok(None) };
        let (Channel { name, agent, dir, room, .. }, host) = (&writer.channel, &self.0.ports.host);
        let mut rooms = self.rooms().await?;
        let is_same_folder = |other: &Room| host.folder(&other.dir).is_ok_and(|other| host.folder(dir) == Ok(other));
        rooms.retain(|other| match room {
            Some(room) => other.name == *room,
            None => other.agents.contains(agent) && is_same_folder(other),
        });
        let may_act = |room: &Room| person.check_may_act(&room.name, self.now());
        let Some(room) = rooms.iter().find(|room| may_act(room).is_ok()).or(rooms.first()) else {
            return Err(Error::forbidden(format!(
                "users have their rights in rooms, and the channel {name} belongs to none; the owner can set channels.{name}.room to one"
            )));
        };
        may_act(room).map_err(Error::forbidden)?;
        Ok(Some(room.name.clone()))
    }

    /// For a job that they see.
    pub(super) async fn check_may_act(&self, writer: &Writer, job: &JobHead) -> Result<(), Error> {
        match (&writer.who, &job.room) {
            (Who::User(_), Some(_)) if self.was_cleared(job).await? => Err(Error::forbidden(format!(
                "the room of job {} was cleared, so only the owner may act on it",
                job.id
            ))),
            (Who::User(person), Some(room)) => person.check_may_act(room, self.now()).map_err(Error::forbidden),
            _ => self.check_may_write(writer).await.map(drop),
        }
    }
}

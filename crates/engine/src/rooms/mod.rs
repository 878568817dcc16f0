//! Rooms: which there are, and clearing one. Those in the settings come first, and the others are in the store.

mod briefing;
mod messages;

use abide_core::*;

use crate::ports::{Document, JobFilter, MessageQuery, Posting, Receipt, Shelf, StoreError};
use crate::{Engine, Error};

impl Engine {
    pub async fn rooms(&self) -> Result<Vec<Room>, Error> {
        let mut rooms = self.0.ports.host.rooms();
        let stored: Vec<Room> = self.documents(Shelf::Rooms).await?;
        let added = Vec::from_iter(stored.into_iter().filter(|room| rooms.iter().all(|set| set.name != room.name)));
        rooms.extend(added);
        rooms.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(rooms)
    }

    pub(crate) async fn find_room(&self, name: &str) -> Result<Option<Room>, Error> {
        Ok(self.rooms().await?.into_iter().find(|room| room.name == name))
    }

    pub async fn room(&self, name: &str) -> Result<Room, Error> {
        let unknown = || format!("there is no room `{}`; `abide room list` lists them", text::one_line(name, 80));
        self.find_room(name).await?.ok_or_else(|| Error::NotFound(unknown()))
    }

    /// Adds a room, or changes one that was added this way.
    pub async fn put_room(&self, mut room: Room, receipt: Option<Receipt>) -> Result<Room, Error> {
        if self.0.carried_out(receipt.as_ref()).await?.is_some() {
            return self.room(&room.name).await;
        }
        check_name("room", &room.name).map_err(Error::invalid)?;
        self.check_not_in_settings(&room.name)?;
        room.dir = self.0.ports.host.folder(&room.dir).map_err(Error::invalid)?;
        let known = self.0.ports.host.agents();
        if let Some(unknown) = room.agents.iter().find(|agent| known.iter().all(|known| known.name != **agent)) {
            return Err(Error::invalid(format!("there is no agent `{unknown}`; add [agents.{unknown}] to abide.toml")));
        }
        let documents = vec![Document::put(Shelf::Rooms, &room.name, &room)];
        self.post_once(Posting { documents, receipt, ..Posting::default() }).await?;
        Ok(room)
    }

    /// It clears the room as well, and withdraws the rights in it.
    pub async fn remove_room(&self, name: &str, by: By) -> Result<(), Error> {
        self.check_not_in_settings(name)?;
        let (root, clearing) = self.clearing(name, by).await?;
        let documents = vec![Document::remove(Shelf::Rooms, name)];
        self.post_withdrawing(name, Posting { documents, ..clearing }).await?;
        self.await_letters(Some(&root)).await;
        Ok(())
    }

    /// Deletes its messages and stops its jobs. No job can post in a thread that is gone.
    pub async fn clear_room(&self, name: &str, by: By) -> Result<(), Error> {
        let (root, clearing) = self.clearing(name, by).await?;
        self.0.post(clearing).await?;
        self.await_letters(Some(&root)).await;
        Ok(())
    }

    /// The commit that clears a room, and the root of its letter.
    async fn clearing(&self, name: &str, by: By) -> Result<(abide_core::JobId, Posting), Error> {
        let (room, root) = (self.room(name).await?.name, self.0.ports.host.new_id());
        let letters = vec![Letter { root: root.clone(), errand: Errand::Clear { room: room.clone(), by } }];
        Ok((root, Posting { clear_room: Some(room), letters, ..Posting::default() }))
    }

    pub(crate) async fn stop_if_cleared(&self, job: &JobHead, by: &By) -> Result<(), Error> {
        if !self.was_cleared(job).await? {
            return Ok(());
        }
        match self.act(&job.id, Input::Dismiss { by: by.clone() }, None).await {
            Ok(_) | Err(Error::NotFound(_) | Error::Refused(_)) => Ok(()),
            Err(Error::Store(StoreError::Unreadable(_))) => {
                self.0.ports.tools.kill_all(&job.id).await;
                Ok(())
            }
            Err(error) => Err(error),
        }
    }

    /// How the job's room is no longer the one that it was started in.
    pub(crate) async fn changed_room(&self, job: &Job) -> Result<Option<String>, StoreError> {
        let (Some(Seat { room: name, .. }), agent) = (&job.spec.lineage.seat, &job.spec.agent) else { return Ok(None) };
        // A child may work in a worktree.
        let has_moved = |room: &Room| {
            job.spec.lineage.parent.is_none()
                && self.0.ports.host.folder(&room.dir).is_ok_and(|dir| dir != job.spec.dir)
        };
        Ok(match self.find_room(name).await {
            Err(Error::Store(error)) => return Err(error),
            Ok(None) | Err(_) => Some(format!("its room {name} is gone")),
            Ok(Some(room)) if !room.agents.contains(agent) => Some(format!("{agent} is no longer in the room {name}")),
            Ok(Some(room)) => {
                has_moved(&room).then(|| format!("the room {name} now has another folder, {}", room.dir.display()))
            }
        })
    }

    /// Whether the job's thread is gone.
    pub async fn was_cleared(&self, job: &JobHead) -> Result<bool, Error> {
        let (Some(room), Some(thread)) = (&job.room, &job.thread) else { return Ok(false) };
        Ok(self.message(room, thread).await?.is_none())
    }

    fn check_not_in_settings(&self, name: &str) -> Result<(), Error> {
        if self.0.ports.host.rooms().iter().any(|room| room.name == name) {
            return Err(Error::conflict(format!("the room `{name}` is in abide.toml; change it there")));
        }
        Ok(())
    }

    /// Oldest first.
    pub async fn messages(&self, query: &MessageQuery) -> Result<Vec<Message>, Error> {
        Ok(self.0.ports.store.messages(query).await?)
    }

    pub(crate) async fn message(&self, room: &str, id: &MessageId) -> Result<Option<Message>, Error> {
        Ok(self.messages(&MessageQuery { id: Some(id.clone()), ..MessageQuery::latest(room, 1) }).await?.pop())
    }

    pub async fn unfinished_in_room(&self, room: &str, thread: Option<&MessageId>) -> Result<Vec<JobView>, Error> {
        let filter = JobFilter { rooms: Some(vec![room.to_owned()]), thread: thread.cloned(), ..JobFilter::default() };
        self.unfinished_in(filter).await
    }
}

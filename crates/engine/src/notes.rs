//! The notes that agents propose, and those that the owner has accepted. They outlive their jobs.

use std::sync::Arc;

use abide_core::*;

use crate::ports::{Document, Posting, Receipt, Shelf};
use crate::{Engine, Error};

/// They are in every request of their agent, and more would crowd out its own instructions.
const MAX_ACCEPTED: usize = 20;
/// An agent that runs every minute must not bury the inbox.
const MAX_PROPOSED: usize = 20;

impl Engine {
    /// Oldest first.
    pub async fn notes(&self) -> Result<Vec<Note>, Error> {
        let mut notes: Vec<Note> = self.documents(Shelf::Notes).await?;
        notes.sort_by_key(|note| note.proposed_at);
        Ok(notes)
    }

    /// The agent's accepted notes, and those that wait.
    async fn notes_of(&self, agent: &str) -> Result<(Vec<Note>, Vec<Note>), Error> {
        let own = self.notes().await?.into_iter().filter(|note| note.agent == agent);
        Ok(own.partition(|note| note.accepted_at.is_some()))
    }

    /// One that its agent has already, or has no room for, stays only in its job's log.
    pub(crate) async fn propose(&self, note: Note) -> Result<Posting, Error> {
        let (accepted, proposed) = self.notes_of(&note.agent).await?;
        let is_known = accepted.iter().chain(&proposed).any(|known| known.text.eq_ignore_ascii_case(&note.text));
        let fits = !is_known && proposed.len() < MAX_PROPOSED;
        let documents = Vec::from_iter(fits.then(|| Document::put(Shelf::Notes, note.id.as_str(), &note)));
        Ok(Posting { documents, ..Posting::default() })
    }

    /// A rejected note is deleted.
    pub async fn decide_note(&self, id: &NoteId, accept: bool, receipt: Option<Receipt>) -> Result<(), Error> {
        let _turn = self.0.notes.take(&self.0).await?;
        if self.0.carried_out(receipt.as_ref()).await?.is_some() {
            return Ok(());
        }
        let note = self.note(id).await?;
        if note.accepted_at.is_some() {
            let why = format!("note {id} is accepted already; `abide note remove {id}` removes it");
            return Err(Error::conflict(why));
        }
        if accept && self.notes_of(&note.agent).await?.0.len() >= MAX_ACCEPTED {
            let agent = &note.agent;
            let why = format!("agent `{agent}` has {MAX_ACCEPTED} notes, the most that it may; remove one first");
            return Err(Error::conflict(why));
        }
        let document = match accept {
            true => Document::put(Shelf::Notes, id.as_str(), &Note { accepted_at: Some(self.now()), ..note }),
            false => Document::remove(Shelf::Notes, id.as_str()),
        };
        Ok(self.0.post(Posting { documents: vec![document], receipt, ..Posting::default() }).await?)
    }

    pub async fn remove_note(&self, id: &NoteId) -> Result<(), Error> {
        let _turn = self.0.notes.take(&self.0).await?;
        let documents = vec![Document::remove(Shelf::Notes, self.note(id).await?.id.as_str())];
        Ok(self.0.post(Posting { documents, ..Posting::default() }).await?)
    }

    async fn note(&self, id: &NoteId) -> Result<Note, Error> {
        self.document(Shelf::Notes, id.as_str()).await?.ok_or_else(|| Error::no_note(id))
    }

    /// A new job's spec from the settings, with its agent's notes.
    pub(crate) async fn fill_in(&self, id: &JobId, request: NewJob) -> Result<Spec, Error> {
        let agent = request.agent.as_deref().unwrap_or(DEFAULT_AGENT);
        let notes: String = self.notes_of(agent).await?.0.iter().map(|note| format!("\n- {}", note.text)).collect();
        let mut spec = self.0.ports.host.spec(id, request).await.map_err(Error::invalid)?;
        let instructions = match &mut spec.worker {
            _ if notes.is_empty() => return Ok(spec),
            Worker::Model { profile, .. } => &mut Arc::make_mut(profile).system,
            Worker::Vendor { instructions, .. } => instructions,
            Worker::Workflow { .. } => return Ok(spec),
        };
        let heading = "Your notes from earlier jobs, which a person has accepted:";
        *instructions = format!("{instructions}\n\n{heading}{notes}").trim_start().to_owned();
        Ok(spec)
    }
}

//! Fires the triggers. A fire's cursor, note and letter are one posting, so none is lost or doubled.

use std::collections::HashMap;
use std::time::Duration;

use abide_core::*;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::ports::{Document, JobFilter, Posting, Shelf};
use crate::{Engine, Error};

/// Nothing else would notice a change of the settings, or of the clock.
const SLOW_LOOK: Duration = Duration::from_secs(5);
/// While a fire waits for a job's end, for a pause-all to be undone, or for the store.
const QUICK_LOOK: Duration = Duration::from_secs(1);

/// Its format is permanent.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Stored {
    key: String,
    cursor: ScheduleCursor,
    last: Option<LastFire>,
}

fn key(trigger: &Trigger) -> String {
    format!("agents/{}/{}", trigger.agent, trigger.name)
}

fn up_to_date(trigger: &Trigger, stored: Option<&Stored>, now: Timestamp) -> Stored {
    let cursor = trigger.timing.cursor(stored.map(|stored| &stored.cursor), now);
    Stored { key: key(trigger), cursor, last: stored.and_then(|stored| stored.last.clone()) }
}

impl Engine {
    pub async fn triggers(&self) -> Result<Vec<TriggerView>, Error> {
        let (stored, rooms, now) = (self.stored_triggers().await?, self.rooms().await?, self.0.ports.host.now());
        let paused = self.0.ports.store.pause_order().await?.map(|_| "a `pause --all` is in force".to_owned());
        let view = |trigger: Trigger| {
            let Stored { cursor, last, .. } = up_to_date(&trigger, stored.get(&key(&trigger)), now);
            let room = trigger.room_among(&rooms);
            TriggerView {
                room: room.as_ref().map_or(trigger.room, |room| Some(room.name.clone())),
                problem: room.err().or(paused.clone()),
                next: trigger.timing.next(&cursor),
                agent: trigger.agent,
                name: trigger.name,
                schedule: cursor.schedule,
                queued: cursor.queued,
                skipped: cursor.skipped,
                last,
            }
        };
        Ok(self.0.ports.host.triggers().into_iter().map(view).collect())
    }

    async fn stored_triggers(&self) -> Result<HashMap<String, Stored>, Error> {
        let stored: Vec<Stored> = self.documents(Shelf::Triggers).await?;
        Ok(stored.into_iter().map(|stored| (stored.key.clone(), stored)).collect())
    }

    pub(crate) async fn fire_triggers_for_ever(self) {
        let host = &self.0.ports.host;
        let (mut watching_since, mut may_have_cursors) = (host.now(), true);
        loop {
            let (triggers, mut wait) = (host.triggers(), SLOW_LOOK);
            if may_have_cursors || !triggers.is_empty() {
                let looked = self.look_at(&triggers, &mut watching_since).await;
                may_have_cursors = looked.is_err() || !triggers.is_empty();
                wait = looked.unwrap_or_else(|error| {
                    tracing::error!(%error, "could not look at the triggers");
                    QUICK_LOOK
                });
            }
            tokio::time::sleep(wait).await;
        }
    }

    /// Returns how long to wait. The cursors are read each time, since a posting that failed may have landed.
    async fn look_at(&self, triggers: &[Trigger], watching_since: &mut Timestamp) -> Result<Duration, Error> {
        let (host, mut stored) = (&self.0.ports.host, self.stored_triggers().await?);
        let stored_for = Vec::from_iter(triggers.iter().map(|trigger| stored.remove(&key(trigger))));
        // Otherwise a trigger that is put back would make up for the time in which it was gone.
        let documents = Vec::from_iter(stored.keys().map(|gone| Document::remove(Shelf::Triggers, gone)));
        if !documents.is_empty() {
            self.0.post(Posting { documents, ..Posting::default() }).await?;
        }
        if triggers.is_empty() {
            return Ok(SLOW_LOOK);
        }

        // No fire may land between a pause-all's order and its look at the jobs.
        let _turn = self.0.pause_all.lock().await;
        let (paused, now) = (self.0.ports.store.pause_order().await?.is_some(), host.now());
        if paused || now < *watching_since || !host.slept_since(*watching_since).is_zero() {
            *watching_since = now;
        }
        if paused {
            return Ok(QUICK_LOOK);
        }
        let mut wake = now + SLOW_LOOK;
        for (trigger, before) in triggers.iter().zip(stored_for) {
            let mut stored = up_to_date(trigger, before.as_ref(), now);
            let mut posting = Posting::default();
            if stored.cursor.queued.is_some() || trigger.timing.next(&stored.cursor).is_some_and(|next| next <= now) {
                posting = self.advance(trigger, &mut stored, now, *watching_since).await?;
            }
            if before.as_ref() != Some(&stored) {
                posting.documents.push(Document::put(Shelf::Triggers, &stored.key, &stored));
                self.0.post(posting).await?;
            }
            let again = stored.cursor.queued.map(|_| now + QUICK_LOOK);
            wake = trigger.timing.next(&stored.cursor).into_iter().chain(again).fold(wake, Timestamp::min);
        }
        Ok(Duration::try_from(wake.duration_since(host.now())).unwrap_or_default().min(SLOW_LOOK))
    }

    /// Returns what is to be committed with the cursor.
    async fn advance(
        &self,
        trigger: &Trigger,
        stored: &mut Stored,
        now: Timestamp,
        watching_since: Timestamp,
    ) -> Result<Posting, Error> {
        let (rooms, unfinished) = (self.rooms().await?, self.unfinished_fires(trigger, stored.last.as_ref()).await?);
        let (room, had_skipped) = (trigger.room_among(&rooms), stored.cursor.skipped.is_some());
        let circumstances = Circumstances { now, watching_since, unfinished, able: room.is_ok() };
        let fire = trigger.timing.advance(&mut stored.cursor, circumstances);
        // Only the first skip after a fire is told, so that a stuck job does not flood its room.
        let skip = stored.cursor.skipped.filter(|_| !had_skipped).map(|skipped| skipped.cause);

        let (Trigger { agent, name, task, .. }, mut posting) = (trigger, Posting::default());
        let id = self.0.ports.host.new_id();
        let note_id = MessageId::from(format!("m{id}").as_str());
        match (room, fire, skip) {
            (Ok(room), Some(Fire { due, late }), _) => {
                let late = if late { format!(" It was due at {due:.0}.") } else { String::new() };
                let text = format!("The trigger {name} ({}) starts {agent}.{late}\n\n{task}", stored.cursor.schedule);
                let note = Message::note(note_id.clone(), &room.name, None, now, text);
                posting.messages.push(Message { job: Some(id.clone()), ..note });
                let lineage =
                    Lineage { trigger: Some(name.clone()), answers: Some(note_id.clone()), ..Lineage::default() };
                let start = Start::in_room(id.clone(), room, note_id.clone(), agent, task, lineage);
                posting.letters.push(Letter { root: id.clone(), errand: Errand::Start(Box::new(start)) });
                stored.last = Some(LastFire { at: now, job: id, thread: note_id });
            }
            (Ok(room), None, Some(cause)) => {
                let last = stored.last.as_ref().filter(|_| cause == SkipCause::Overlap);
                let text = format!(
                    "The trigger {name} of {agent} was skipped, since {}. `abide room triggers` counts further skips.",
                    cause.in_words()
                );
                let thread = last.map(|last| last.thread.clone());
                posting.messages.push(Message::note(note_id, &room.name, thread, now, text));
            }
            (Err(problem), _, Some(_)) => tracing::warn!("the trigger {name} of {agent} cannot fire: {problem}"),
            (Ok(_), None, None) | (Err(_), _, None) => {}
        }
        Ok(posting)
    }

    async fn unfinished_fires(&self, trigger: &Trigger, last: Option<&LastFire>) -> Result<usize, Error> {
        // The outbox comes first, since a letter leaves it only once its job exists.
        let is_in_outbox = match last {
            Some(last) => {
                let letters = self.0.ports.store.letters(Some(&last.job), 0).await?;
                letters
                    .iter()
                    .any(|queued| matches!(&queued.letter.errand, Errand::Start(start) if start.id == last.job))
            }
            None => false,
        };
        let jobs = self.unfinished_in(JobFilter { agent: Some(trigger.agent.clone()), ..JobFilter::default() }).await?;
        let is_its = |head: &&JobHead| head.parent.is_none() && head.trigger.as_ref() == Some(&trigger.name);
        let is_counted = |head: &&JobHead| is_in_outbox && last.is_some_and(|last| last.job == head.id);
        let others = jobs.iter().map(|job| &job.head).filter(is_its).filter(|head| !is_counted(head));
        Ok(others.count() + usize::from(is_in_outbox))
    }
}

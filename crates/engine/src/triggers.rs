//! Fires agents' triggers and workflows' schedules.
//!
//! A fire's cursor, note and letter are one posting, so none is lost or doubled.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use abide_core::*;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::ports::{Document, JobFilter, Posting, RunSchedule, Shelf, WorkflowCard};
use crate::workflows::BY_SCHEDULE;
use crate::{Engine, Error, ScheduleView};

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

/// What fires at set times.
#[derive(Clone, Copy)]
enum Timed<'a> {
    Job(&'a Trigger),
    Run(&'a WorkflowCard, &'a RunSchedule),
}

fn key_of_workflow(card: &WorkflowCard) -> String {
    format!("workflows/{}", card.name)
}

impl<'a> Timed<'a> {
    fn of_workflow(card: &'a WorkflowCard) -> Option<Self> {
        Some(Self::Run(card, card.schedule.as_ref()?))
    }

    fn key(self) -> String {
        match self {
            Self::Job(trigger) => format!("agents/{}/{}", trigger.agent, trigger.name),
            Self::Run(card, _) => key_of_workflow(card),
        }
    }

    fn timing(self) -> &'a Timing {
        match self {
            Self::Job(Trigger { timing, .. }) | Self::Run(_, RunSchedule { timing, .. }) => timing,
        }
    }

    fn up_to_date(self, stored: Option<&Stored>, now: Timestamp) -> Stored {
        let cursor = self.timing().cursor(stored.map(|stored| &stored.cursor), now);
        Stored { key: self.key(), cursor, last: stored.and_then(|stored| stored.last.clone()) }
    }
}

/// Returns the fire, or else the cause of a skip. Only the first skip after a fire is told, so that none floods a room.
fn advance(timing: &Timing, stored: &mut Stored, circumstances: Circumstances) -> (Option<Fire>, Option<SkipCause>) {
    let had_skipped = stored.cursor.skipped.is_some();
    let fire = timing.advance(&mut stored.cursor, circumstances);
    (fire, stored.cursor.skipped.filter(|_| !had_skipped).map(|skipped| skipped.cause))
}

impl Engine {
    pub async fn triggers(&self) -> Result<Vec<TriggerView>, Error> {
        let (stored, rooms, now) = (self.stored_triggers().await?, self.rooms().await?, self.0.ports.host.now());
        let paused = self.pause_in_force().await?;
        let view = |trigger: Trigger| {
            let timed = Timed::Job(&trigger);
            let Stored { cursor, last, .. } = timed.up_to_date(stored.get(&timed.key()), now);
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

    /// One for each card.
    pub(crate) async fn schedules(&self, cards: &[WorkflowCard]) -> Result<Vec<Option<ScheduleView>>, Error> {
        let (stored, paused, now) = (self.stored_triggers().await?, self.pause_in_force().await?, self.now());
        let view = |card: &WorkflowCard| {
            let schedule = card.schedule.as_ref()?;
            let timed = Timed::Run(card, schedule);
            let Stored { cursor, last, .. } = timed.up_to_date(stored.get(&timed.key()), now);
            Some(ScheduleView {
                next: schedule.timing.next(&cursor),
                problem: self.keeps_from_running(card, schedule).or(paused.clone()),
                last_at: last.as_ref().map(|last| last.at),
                last_run: last.map(|last| last.job),
                schedule: cursor.schedule,
                queued: cursor.queued,
                skipped: cursor.skipped,
            })
        };
        Ok(cards.iter().map(view).collect())
    }

    fn keeps_from_running(&self, card: &WorkflowCard, schedule: &RunSchedule) -> Option<String> {
        card.problems.first().cloned().or_else(|| self.0.ports.host.folder(&schedule.dir).err())
    }

    async fn pause_in_force(&self) -> Result<Option<String>, Error> {
        Ok(self.0.ports.store.pause_order().await?.map(|_| "a `pause --all` is in force".to_owned()))
    }

    async fn stored_triggers(&self) -> Result<HashMap<String, Stored>, Error> {
        let stored: Vec<Stored> = self.documents(Shelf::Triggers).await?;
        Ok(stored.into_iter().map(|stored| (stored.key.clone(), stored)).collect())
    }

    pub(crate) async fn fire_triggers_for_ever(self) {
        let host = &self.0.ports.host;
        let (mut watching_since, mut may_have_cursors, mut known) = (host.now(), true, HashSet::new());
        loop {
            let (triggers, workflows, mut wait) = (host.triggers(), host.workflows(), SLOW_LOOK);
            let is_node = self.0.cluster.is_some();
            // Another node may have the folder.
            let is_here =
                |card: &&WorkflowCard| card.schedule.iter().all(|it| !is_node || host.folder(&it.dir).is_ok());
            let of_workflows = workflows.iter().filter(is_here).filter_map(Timed::of_workflow);
            let all = Vec::from_iter(triggers.iter().map(Timed::Job).chain(of_workflows));
            // A file that is half edited keeps its cursor, and so does what only other nodes have in their settings.
            let flawed = Vec::from_iter(workflows.iter().filter(|card| !card.problems.is_empty()).map(key_of_workflow));
            if may_have_cursors || !all.is_empty() {
                let is_kept = |key: &String| flawed.contains(key) || is_node && !known.contains(key);
                let looked = self.look_at(&all, is_kept, &mut watching_since).await;
                known = all.iter().map(|timed| timed.key()).collect();
                may_have_cursors = looked.is_err() || !all.is_empty() || !flawed.is_empty();
                wait = looked.unwrap_or_else(|error| {
                    tracing::error!(%error, "could not look at the triggers");
                    QUICK_LOOK
                });
            }
            tokio::time::sleep(wait).await;
        }
    }

    /// Returns how long to wait. The cursors are read each time, since a posting that failed may have landed.
    async fn look_at(
        &self,
        all: &[Timed<'_>],
        is_kept: impl Fn(&String) -> bool,
        watching_since: &mut Timestamp,
    ) -> Result<Duration, Error> {
        // No fire may land between a pause-all's order and its look at the jobs, and no two nodes may read one cursor.
        let _turn = if all.is_empty() { None } else { Some(self.0.pause_all.take(&self.0).await?) };
        let (host, mut stored) = (&self.0.ports.host, self.stored_triggers().await?);
        let stored_for = Vec::from_iter(all.iter().map(|timed| stored.remove(&timed.key())));
        stored.retain(|key, _| !is_kept(key));
        // Otherwise a trigger that is put back would make up for the time in which it was gone.
        let documents = Vec::from_iter(stored.keys().map(|gone| Document::remove(Shelf::Triggers, gone)));
        if !documents.is_empty() {
            self.0.post(Posting { documents, ..Posting::default() }).await?;
        }
        if all.is_empty() {
            return Ok(SLOW_LOOK);
        }

        let (paused, now) = (self.0.ports.store.pause_order().await?.is_some(), host.now());
        if paused || now < *watching_since || !host.slept_since(*watching_since).is_zero() {
            *watching_since = now;
        }
        if paused {
            return Ok(QUICK_LOOK);
        }
        let mut wake = now + SLOW_LOOK;
        for (&timed, before) in all.iter().zip(stored_for) {
            let mut stored = timed.up_to_date(before.as_ref(), now);
            let mut posting = Posting::default();
            if stored.cursor.queued.is_some() || timed.timing().next(&stored.cursor).is_some_and(|next| next <= now) {
                let unfinished = self.unfinished_fires(timed, stored.last.as_ref()).await?;
                let circumstances = Circumstances { now, watching_since: *watching_since, unfinished, able: true };
                posting = match timed {
                    Timed::Job(trigger) => self.fire_job(trigger, &mut stored, circumstances).await?,
                    Timed::Run(card, schedule) => self.fire_run(card, schedule, &mut stored, circumstances),
                };
            }
            if before.as_ref() != Some(&stored) {
                posting.documents.push(Document::put(Shelf::Triggers, &stored.key, &stored));
                self.0.post(posting).await?;
            }
            let again = stored.cursor.queued.map(|_| now + QUICK_LOOK);
            wake = timed.timing().next(&stored.cursor).into_iter().chain(again).fold(wake, Timestamp::min);
        }
        Ok(Duration::try_from(wake.duration_since(host.now())).unwrap_or_default().min(SLOW_LOOK))
    }

    /// Returns what is to be committed with the cursor.
    fn fire_run(
        &self,
        card: &WorkflowCard,
        schedule: &RunSchedule,
        stored: &mut Stored,
        given: Circumstances,
    ) -> Posting {
        let (problem, mut posting) = (self.keeps_from_running(card, schedule), Posting::default());
        let (workflow, id) = (card.name.clone(), self.0.ports.host.new_id());
        match advance(&schedule.timing, stored, Circumstances { able: problem.is_none(), ..given }) {
            (Some(_), _) => {
                let RunSchedule { dir, input, .. } = schedule.clone();
                let request = NewRun {
                    workflow,
                    input,
                    dir,
                    path: None,
                    trigger: Some(BY_SCHEDULE.into()),
                    node: self.own_node(),
                };
                posting.letters.push(Letter { root: id.clone(), errand: Errand::Run { id: id.clone(), request } });
                stored.last = Some(LastFire { at: given.now, job: id, thread: "".into() });
            }
            (None, Some(cause)) => {
                let why = problem.unwrap_or_else(|| cause.in_words().into());
                tracing::warn!("the schedule of the workflow {workflow} was skipped: {why}");
            }
            (None, None) => {}
        }
        posting
    }

    /// The same, for an agent's trigger.
    async fn fire_job(&self, trigger: &Trigger, stored: &mut Stored, given: Circumstances) -> Result<Posting, Error> {
        let (rooms, now) = (self.rooms().await?, given.now);
        let room = trigger.room_among(&rooms);
        let (fire, skip) = advance(&trigger.timing, stored, Circumstances { able: room.is_ok(), ..given });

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
                let mut start = Start::in_room(id.clone(), room, note_id.clone(), agent, task, lineage);
                start.request.node = self.own_node();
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

    async fn unfinished_fires(&self, timed: Timed<'_>, last: Option<&LastFire>) -> Result<usize, Error> {
        // The outbox comes first, since a letter leaves it only once its job exists.
        let mut unfinished = HashSet::new();
        if let Some(LastFire { job, .. }) = last {
            let starts_it = |errand: &Errand| match errand {
                Errand::Start(start) => start.id == *job,
                other => matches!(other, Errand::Run { .. }),
            };
            let letters = self.0.ports.store.letters(Some(job), 0).await?;
            unfinished.extend(letters.iter().any(|queued| starts_it(&queued.letter.errand)).then(|| job.clone()));
        }
        match timed {
            Timed::Job(Trigger { agent, name, .. }) => {
                let jobs = self.unfinished_in(JobFilter { agent: Some(agent.clone()), ..JobFilter::default() }).await?;
                let is_its = |head: &JobHead| head.parent.is_none() && head.trigger.as_ref() == Some(name);
                unfinished.extend(jobs.into_iter().map(|job| job.head).filter(is_its).map(|head| head.id));
            }
            Timed::Run(card, _) => unfinished.extend(self.unfinished_by(&card.name, BY_SCHEDULE).await?),
        }
        Ok(unfinished.len())
    }
}

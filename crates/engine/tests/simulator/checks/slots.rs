//! The slots, which all jobs share. So these checks read the other jobs' commits too.

use std::collections::BTreeMap;

use abide_core::*;
use jiff::SignedDuration;

use super::Verdict;
use crate::history::{Fact, Moment, Seen, Story};

/// Longer than the disk stays full once it is calm.
const ADMISSION_TIME: SignedDuration = SignedDuration::from_secs(60);

#[derive(Default)]
struct Jobs<'a> {
    max_running: usize,
    by_id: BTreeMap<&'a JobId, Job>,
}

impl<'a> Jobs<'a> {
    /// A journal that does not replay is another check's complaint.
    fn follow(&mut self, moment: &'a Moment) {
        if let Fact::Settings { max_running, .. } = moment.fact {
            self.max_running = max_running;
        }
        let Some(id) = &moment.job else { return };
        for record in moment.fact.records() {
            match self.by_id.get_mut(id) {
                Some(job) => _ = job.apply(record),
                None => self.by_id.extend(Job::new(id.clone(), record).map(|job| (id, job))),
            }
        }
        if let Fact::Dropped = moment.fact {
            self.by_id.remove(id);
        }
    }

    fn have_room_for(&self, job: &Job) -> bool {
        let others = || self.by_id.values().filter(|other| other.slot && other.id != job.id);
        let of_agent = others().filter(|other| other.spec.agent == job.spec.agent).count();
        others().count() < self.max_running && job.spec.limits.running.is_none_or(|own| of_agent < own.get() as usize)
    }
}

pub fn never_too_many(story: &Story, _: &mut Seen) -> Verdict {
    for (job, Record { seq, event, .. }) in story.steps() {
        let works = matches!(
            event,
            Event::CallStarted { .. } | Event::Requested { purpose: Purpose::Work | Purpose::Summary, .. }
        );
        let needs_none = job.spec.kind == Kind::Chat || job.is_run() || job.spec.lineage.duty != Duty::Work;
        ensure!(!works || job.slot || needs_none, "event {seq} is work without a slot");
    }
    let mut jobs = Jobs::default();
    for moment in story.whole {
        jobs.follow(moment);
        if moment.job.as_ref() == Some(story.job) && moment.fact.events().any(|event| *event == Event::Admitted) {
            let (holders, most) = (jobs.by_id.values().filter(|job| job.slot).count(), jobs.max_running);
            ensure!(holders <= most, "at {} {holders} jobs have a slot, and there are {most}", moment.at);
        }
    }
    Ok(())
}

pub fn none_stranded(story: &Story, seen: &mut Seen) -> Verdict {
    let (mut jobs, mut calm, mut free_since) = (Jobs::default(), false, None);
    for moment in story.whole {
        let waited = free_since.map(|since| moment.at.duration_since(since)).unwrap_or_default();
        ensure!(waited < ADMISSION_TIME, "it was queued for {waited:#} beside a free slot");
        let was_queued = jobs.by_id.get(story.job).is_some_and(Job::wants_slot);
        for event in moment.fact.events().filter(|_| was_queued && moment.job.as_ref() == Some(story.job)) {
            if let Event::Admitted = event {
                seen.add("admitted from the queue");
            } else if let Event::Recovered { .. } = event {
                seen.add("recovered while queued");
            }
        }
        jobs.follow(moment);
        if let Fact::Committed(written) = &moment.fact {
            calm = written.calm;
        }
        let could_start = jobs.by_id.get(story.job).is_some_and(|job| job.wants_slot() && jobs.have_room_for(job));
        calm &= !matches!(moment.fact, Fact::Crashed);
        free_since = free_since.or(Some(moment.at)).filter(|_| calm && could_start);
    }
    ensure!(free_since.is_none(), "it was left queued beside a free slot");
    Ok(())
}

//! The promises about children and rooms. They count from the events and from what the model was sent.
//!
//! What one job does to another takes a letter, so it is looked for at the moments when the outbox is empty.

mod children;
mod orders;
mod room;

use std::collections::BTreeMap;

use abide_core::*;

pub use {children::*, orders::*, room::*};

use crate::checks::Check;
use crate::history::{Fact, Moment, Question};

pub const CHECKS: &[(&str, Check)] = &[
    ("no child is lost or doubled", none_lost_or_doubled),
    ("a request keeps to its jobs, depth, reruns and hand-overs", within_limits),
    ("the review follows the last child, and has each report once", reviewed_once),
    ("a waiting parent holds no slot", waits_without_a_slot),
    ("children's spending counts toward the budget", budget_is_shared),
    ("a report revives nobody", never_revived),
    ("a child pauses, resumes and stops with its parent", follows_its_parent),
    ("a request gets one answer, in its thread", answered_once),
    ("a clear stops the room's jobs, and none posts again", cleared_for_good),
    ("a direction reaches each live job once, and starts no work", directed_once),
    ("the outbox empties", outbox_empties),
];

/// The jobs up to some moment.
#[derive(Default)]
struct Jobs<'a>(BTreeMap<&'a JobId, Known<'a>>);

struct Known<'a> {
    spec: &'a Spec,
    status: Status,
    /// It is ending, has ended, or was dropped.
    is_over: bool,
    is_dropped: bool,
    answer: Option<&'a str>,
    tokens: u64,
}

impl<'a> Jobs<'a> {
    fn after(whole: &'a [Moment]) -> Self {
        let mut jobs = Self::default();
        whole.iter().for_each(|moment| jobs.follow(moment));
        jobs
    }

    fn follow(&mut self, moment: &'a Moment) {
        let Some(id) = &moment.job else { return };
        if let Some(Event::Created { spec }) = moment.fact.events().next() {
            let (is_over, is_dropped, answer, tokens) = Default::default();
            self.0.insert(id, Known { spec, status: Status::Queued, is_over, is_dropped, answer, tokens });
        }
        let Some(job) = self.0.get_mut(id) else { return };
        for event in moment.fact.events() {
            job.tokens += crate::checks::spending::usage(event).tokens();
            job.is_over |= matches!(event, Event::StopRequested { .. } | Event::Closing { .. });
            if let Event::Ended { answer, .. } = event {
                job.answer = Some(answer);
            }
        }
        if let Fact::Committed(written) = &moment.fact {
            job.status = written.state.status;
        } else if let Fact::Dropped = moment.fact {
            (job.is_over, job.is_dropped) = (true, true);
        }
    }

    /// Its children, theirs, and so on.
    fn below(&self, parent: &JobId) -> Vec<&Known<'a>> {
        let children = self.0.iter().filter(|(_, job)| job.spec.lineage.parent.as_ref() == Some(parent));
        children.flat_map(|(id, child)| self.below(id).into_iter().chain([child])).collect()
    }
}

fn started(event: &Event) -> &[JobId] {
    if let Event::ChildrenStarted { children, .. } = event { children } else { &[] }
}

/// What a request for work carries after the task.
fn news(question: &Question) -> Option<String> {
    let entries = question.conversation.iter().skip(1);
    let texts = entries.filter_map(|entry| if let Entry::User(text) = &**entry { Some(&**text) } else { None });
    question.calls_allowed.then(|| texts.collect())
}

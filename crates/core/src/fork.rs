//! Starting a new job from a point in another's history.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::*;

/// Keeps each event of a long job's fork to a size that a reader can take.
const CALLS_AN_EVENT: usize = 100;

/// The conversation that a fork begins with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Inheritance {
    pub from: JobId,
    pub step: u32,
    #[schema(value_type = Vec<Object>)]
    pub conversation: Vec<Arc<Entry>>,
    /// The messages that were heard, each with the number of entries that follow the one that holds it.
    #[schema(value_type = Vec<Object>)]
    pub messages: Vec<(u64, Arc<Notice>)>,
    pub plan: Option<Arc<str>>,
    pub summary: Option<Arc<str>>,
    pub last_call: u32,
}

/// What a fork is made from: the other job as it was after some step.
#[derive(Clone, Debug)]
pub struct ForkPoint {
    pub source: Job,
    /// The steps that it has taken since.
    pub later_steps: u32,
    pub message: Option<(By, String)>,
}

impl ForkPoint {
    /// No call is inherited open, so the fork runs none of the other job's.
    pub(crate) fn events(&self) -> Vec<Event> {
        let Job { id, steps, round, finished, context, last_ids, .. } = &self.source;
        let theirs = Arc::new(Outcome::ok(
            "[abide] This call belongs to the job that this one was forked from, and may have run there.",
        ));
        let results: Vec<_> =
            round.iter().map(|(call, outcome)| (*call, outcome.clone().unwrap_or_else(|| theirs.clone()))).collect();
        let last = (!results.is_empty()).then(|| Arc::new(Entry::Results(results)));
        let entries = context.entries + u64::from(last.is_some());
        let inheritance = Inheritance {
            from: id.clone(),
            step: *steps,
            conversation: self
                .source
                .conversation
                .iter()
                .chain(&last)
                .map(|entry| entry.carried_over(usize::MAX))
                .collect(),
            messages: context.messages.iter().map(|(at, message)| (entries - at, message.clone())).collect(),
            plan: context.plan.clone(),
            summary: context.summary.clone(),
            last_call: last_ids.call,
        };
        let calls: Vec<_> = finished.iter().map(|(id, call)| (*id, call.clone())).collect();
        let inherited = calls.chunks(CALLS_AN_EVENT).map(|calls| Event::CallsInherited { calls: calls.to_vec() });
        std::iter::once(Event::Forked { inheritance: Arc::new(inheritance) }).chain(inherited).collect()
    }

    pub(crate) fn remark(&self) -> String {
        let later = match self.later_steps {
            0 => String::new(),
            steps => format!(
                " That job went on for {}, and nothing that it did was undone.",
                text::count(steps as usize, "more step")
            ),
        };
        format!(
            "This job is a fork of job {}, with its history up to here.{later} Its units are not yours. Check the state of \
             the folder before you repeat anything.",
            self.source.id
        )
    }
}

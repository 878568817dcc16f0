//! Counting what limits are about: time, spending, steps and the slot.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use jiff::Timestamp;

use crate::*;

/// Long enough to see a loop of three calls come round twice.
const REMEMBERED_STEPS: usize = 6;

impl Job {
    /// Counts the time up to an event, before that event changes whether the clock runs.
    pub(super) fn count_time(&mut self, event: &Event, at: Timestamp) {
        let gap = if let Event::Recovered { down: gap, .. }
        | Event::VendorMissed { down: gap }
        | Event::Slept { time: gap } = event
        {
            gap.0
        } else {
            Duration::ZERO
        };
        let time = elapsed(self.updated_at, at).saturating_sub(gap);
        if self.clock_runs() {
            self.turn.time += time;
        }
        self.count_steps_time(time);
    }

    pub(super) fn spend(&mut self, usage: Usage) {
        self.usage += usage;
        self.turn.usage += usage;
    }

    pub(super) fn count_step(&mut self, failed: bool) {
        self.steps += 1;
        self.turn.steps += 1;
        self.turn.failures_in_a_row = if failed { self.turn.failures_in_a_row + 1 } else { 0 };
    }

    /// A step is stale if one just before it was the same call, with the same result.
    pub(super) fn watch_for_loop(&mut self, call: &Call, outcome: &Outcome) {
        if [builtin::WAIT, builtin::OUTPUT_OF, builtin::SIGNAL].contains(&call.tool.as_str()) {
            return;
        }
        let media = Vec::from_iter(outcome.media.iter().map(|blob| &blob.hash));
        let step = BuildHasherDefault::<DefaultHasher>::new().hash_one((
            fingerprint(&call.tool, &call.arguments),
            &outcome.text,
            media,
        ));
        let Turn { stale_steps, latest_steps, .. } = &mut self.turn;
        *stale_steps = if latest_steps.contains(&step) { *stale_steps + 1 } else { 0 };
        latest_steps.push(step);
        latest_steps.drain(..latest_steps.len().saturating_sub(REMEMBERED_STEPS));
    }

    /// A job keeps its slot while it winds down, or the next would start in the middle of a pause-all.
    pub(super) fn free_slot_if_unused(&mut self) {
        self.slot &= match self.phase {
            Phase::Working => !self.waits_for_person() && !self.waits_for_provider() && !self.awaits_children,
            Phase::Pausing(_) | Phase::Closing(_) => true,
            Phase::Idle { .. } | Phase::Paused(_) | Phase::Ended(_) => false,
        };
    }
}

//! A job is neither stuck nor busy with nothing.

use std::sync::Arc;
use std::time::Duration;

use abide_core::*;

use super::Verdict;
use crate::history::{Fact, Seen, Story};

pub fn never_stuck(story: &Story, _: &mut Seen) -> Verdict {
    for written in story.commits() {
        let Some(job) = story.job_at(written.state.revision) else { continue };
        // To sit until the time limit is to be stuck. The slots have checks of their own.
        let mut timeless = job.clone();
        Arc::make_mut(&mut timeless.spec).limits.time = Span(Duration::MAX);
        let (status, moves) =
            (job.status(), !pending(job).is_empty() || wake_at(&timeless).is_some() || job.wants_slot());
        let is_for_a_person = matches!(status, Status::NeedsReview | Status::Paused | Status::Idle);
        let is_for_children = job.awaits_children && job.live_children().next().is_some();
        let is_outside = |work: &StepWork| matches!(work, StepWork::Job { .. } | StepWork::Signal { .. });
        let is_for_steps = job.progress.iter().flat_map(RunProgress::active).any(|(.., step)| is_outside(&step.work));
        ensure!(
            moves || is_for_a_person || is_for_children || is_for_steps || status.is_ended(),
            "at revision {} it is {status}, and stuck",
            job.seq
        );
        ensure!(moves == written.under_way, "at revision {} a new server would misjudge it", job.seq);
    }
    Ok(())
}

pub fn no_timer_loops(story: &Story, _: &mut Seen) -> Verdict {
    ensure!(!story.facts().any(|fact| matches!(fact, Fact::Spinning)), "the engine spun while no time passed");
    for last in story.commits().filter_map(|written| written.records.last()) {
        let due = story.job_at(last.seq).and_then(wake_at).is_some_and(|at| at <= last.at);
        ensure!(!due, "event {} leaves a timer that is due already", last.seq);
    }
    Ok(())
}

pub fn notifications_go_out(story: &Story, seen: &mut Seen) -> Verdict {
    for id in story.commits().flat_map(|written| &written.outbox) {
        let tried = story.facts().any(|fact| matches!(fact, Fact::Notified(tried) if tried == id));
        ensure!(tried, "the notification {id} never went out");
        seen.add("notified");
    }
    Ok(())
}

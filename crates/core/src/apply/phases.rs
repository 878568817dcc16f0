//! Moving between phases and turns.

use jiff::Timestamp;

use super::Applied;
use crate::*;

impl Job {
    /// Only what comes after a change of phase can undo it.
    pub(super) fn enter(&mut self, phase: Phase) {
        self.phase = phase;
        self.inbox.roused = false;
    }

    pub(super) fn begin_turn(&mut self, at: Timestamp) {
        // A chat that its own units keep rousing must still meet its limits.
        let from_outside = |notice: &Notice| matches!(notice.source, Source::Person { .. } | Source::Outside);
        let rouses_itself = self.inbox.has_news() && !self.inbox.notices.iter().any(|notice| from_outside(notice));
        let Turn { time, steps, failures_in_a_row, usage, .. } =
            if rouses_itself { self.turn.clone() } else { Turn::default() };
        self.enter(Phase::Working);
        self.turn = Turn {
            number: self.turn.number + 1,
            began_at: Some(at),
            time,
            steps,
            failures_in_a_row,
            usage,
            ..Turn::default()
        };
        (self.inbox.released, self.awaits_children) = (self.last_ids.notice, false);
        self.forget_failures();
        self.repeats.verified.clear();
    }

    pub(super) fn cancel_turn(&mut self) {
        self.enter(Phase::Idle { cancelled: true });
        self.retry = None;
        let mark = |call: &Call| Call { cancelled: call.cancelled || call.turn == self.turn.number, ..call.clone() };
        self.open = self.open.values().map(|call| (call.id, mark(call))).collect();
    }

    /// A pause on top of a pause keeps its plan.
    pub(super) fn new_pause(&self, by: &By, reason: &str, at: Timestamp) -> Pause {
        let idle = if let Phase::Idle { cancelled } = self.phase { Some(cancelled) } else { None };
        let (idle, plan) = self.pause().map_or((idle, None), |pause| (pause.idle, pause.plan.clone()));
        Pause {
            by: by.clone(),
            at,
            reason: reason.to_owned(),
            order: None,
            idle,
            plan,
            with_parent: false,
            resumer: None,
        }
    }

    pub(super) fn resume(&mut self, by: &By) {
        let idle = self.pause().and_then(|pause| pause.idle);
        if self.pause().is_none() && self.retry.is_none() && !self.awaits_children {
            // Neither paused nor waiting: a chat that met a limit, and now gets a turn like a message's.
            self.turn = Turn { number: self.turn.number, began_at: self.turn.began_at, ..Turn::default() };
        }
        self.enter(idle.map_or(Phase::Working, |cancelled| Phase::Idle { cancelled }));
        self.inbox.roused = idle.is_some() && self.inbox.has_news();
        // A restart does not end a provider's limit.
        if *by != By::Abide || !self.waits_for_provider() {
            self.forget_failures();
        }
        if let By::Person { .. } = by {
            self.recoveries.in_a_row = 0;
        }
    }

    pub(super) fn close(&mut self, ending: Ending, reason: Option<String>, kill_at: Timestamp, write_up: Author) {
        let (killing, cleaned_up) =
            self.closing().map_or((false, false), |closing| (closing.killing, closing.cleaned_up));
        self.enter(Phase::Closing(Closing { ending, reason, kill_at, killing, cleaned_up, hurried: false, write_up }));
        // Nobody chose a failure over a message that is still to be heard.
        self.inbox.roused = ending == Ending::Failed && self.inbox.has_message();
    }

    pub(super) fn closing_mut(&mut self) -> Applied<&mut Closing> {
        if let Phase::Closing(closing) = &mut self.phase { Ok(closing) } else { Err("needs a job that is closing") }
    }

    pub(super) fn pause_mut(&mut self) -> Applied<&mut Pause> {
        match &mut self.phase {
            Phase::Paused(pause) | Phase::Pausing(Pausing { pause, .. }) => Ok(pause),
            Phase::Working | Phase::Idle { .. } | Phase::Closing(_) | Phase::Ended(_) => {
                Err("needs a job that is paused")
            }
        }
    }

    pub(super) fn pausing_mut(&mut self) -> Applied<&mut Pausing> {
        if let Phase::Pausing(pausing) = &mut self.phase { Ok(pausing) } else { Err("needs a job that is pausing") }
    }
}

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

    pub(super) fn begin_turn(&mut self) {
        self.enter(Phase::Working);
        self.turn = Turn { number: self.turn.number + 1, ..Turn::default() };
        self.inbox.released = self.last_ids.notice;
        self.retry = None;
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
        Pause { by: by.clone(), at, reason: reason.to_owned(), order: None, idle, plan }
    }

    pub(super) fn resume(&mut self, by: &By) {
        let idle = self.pause().and_then(|pause| pause.idle);
        self.enter(idle.map_or(Phase::Working, |cancelled| Phase::Idle { cancelled }));
        self.inbox.roused = idle.is_some() && self.inbox.has_news();
        self.retry = None;
        if let By::Person { .. } = by {
            self.recoveries.in_a_row = 0;
        }
    }

    pub(super) fn close(&mut self, ending: Ending, reason: Option<String>, kill_at: Timestamp, write_up: Author) {
        let (killing, cleaned_up) =
            self.closing().map_or((false, false), |closing| (closing.killing, closing.cleaned_up));
        self.enter(Phase::Closing(Closing { ending, reason, kill_at, killing, cleaned_up, write_up }));
        // Nobody chose a failure over a message that is still to be heard.
        self.inbox.roused = ending == Ending::Failed && self.inbox.has_message();
    }

    pub(super) fn closing_mut(&mut self) -> Applied<&mut Closing> {
        if let Phase::Closing(closing) = &mut self.phase { Ok(closing) } else { Err("needs a job that is closing") }
    }

    pub(super) fn pausing_mut(&mut self) -> Applied<&mut Pausing> {
        if let Phase::Pausing(pausing) = &mut self.phase { Ok(pausing) } else { Err("needs a job that is pausing") }
    }
}

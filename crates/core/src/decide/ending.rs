//! Stop, and the one way by which every job ends.

use std::time::Duration;

use super::Draft;
use crate::*;

/// A slow model must not keep a stopped job from ending.
const WRITE_UP_TIME: Duration = Duration::from_secs(45);

impl Draft<'_> {
    pub(super) fn stop(&mut self, by: By, now: bool) -> Result<(), Refusal> {
        self.begin_stop(by, now, self.able_author())
    }

    pub(super) fn dismiss(&mut self, by: By) -> Result<(), Refusal> {
        self.begin_stop(by, false, Author::Abide)
    }

    pub(super) fn begin_stop(&mut self, by: By, now: bool, author: Author) -> Result<(), Refusal> {
        let grace = if now { Duration::ZERO } else { self.spec.limits.stop_grace.0 };
        let (grace, write_up) = match &self.phase {
            Phase::Ended(_) => return Err(self.wrong_state("stopped")),
            Phase::Closing(Closing { ending: Ending::Done, .. }) if !self.inbox.roused => {
                return Err(Refusal::Conflict(format!("job {} has its answer, and is ending", self.id)));
            }
            Phase::Closing(Closing { ending: Ending::Stopped, .. }) if !now && !self.inbox.roused => return Ok(()),
            // Whoever stops a job twice does not want to wait for the model.
            Phase::Closing(_) => (grace, Author::Abide),
            Phase::Paused(_) | Phase::Idle { .. } => (Duration::ZERO, author),
            Phase::Working | Phase::Pausing(_) => (grace, author),
        };
        let kill_at = self.closing().map_or(self.after(grace), |closing| closing.kill_at.min(self.after(grace)));
        self.emit(Event::StopRequested { by: by.clone(), kill_at, write_up, now });
        self.relay(Relay::Stop { by, now });
        self.abandon_request();
        Ok(())
    }

    /// The model, unless it has just been failing, or the job is not to wait for it.
    pub(super) fn able_author(&self) -> Author {
        if self.retry.is_some() || self.wants_slot() || !self.has_started() { Author::Abide } else { Author::Agent }
    }

    pub(super) fn close(&mut self, ending: Ending, reason: Option<String>, write_up: Author) {
        self.emit(Event::Closing { ending, reason, kill_at: self.context.now, write_up });
        self.relay(Relay::Stop { by: By::Abide, now: false });
    }

    pub(super) fn go_on_closing(&mut self, closing: Closing) {
        self.skip_unstarted(|_| true, "the job was ending");
        for (call, evidence) in
            self.uncertain().map(|(call, evidence)| (call.id, evidence.to_owned())).collect::<Vec<_>>()
        {
            let text = format!("[abide] This call's outcome was lost, and nobody reviewed it.\n\n{evidence}");
            self.finish_call(call, How::Unknown, Outcome::failed(text));
        }
        // What was sent to the background is not expected to finish by itself.
        let grace_is_over =
            closing.kill_at <= self.context.now || self.started().all(|call| call.is_background() || call.is_program());
        if self.started().next().is_some() && !closing.killing && grace_is_over {
            self.emit(Event::GraceEnded);
        }
        if !closing.cleaned_up || self.request.is_some() || self.process().is_some() {
            return;
        }
        match (closing.ending, closing.write_up, &self.answer) {
            _ if self.is_run() => self.end(self.runs_answer(closing.ending), Author::Abide),
            (Ending::Done, ..) if let Some(next) = &self.turn.handed_over => {
                self.end(format!("Handed over to {}.", next.agent), Author::Abide)
            }
            (Ending::Done, Author::Agent, _) => {
                self.end(self.last_reply().map(Reply::text).unwrap_or_default(), Author::Agent)
            }
            (Ending::Done, Author::Abide, Some(answer)) => self.end(answer.to_string(), Author::Agent),
            (_, Author::Agent, _) if self.spent_budget().is_none() => self.ask_aside(Purpose::WriteUp, WRITE_UP_TIME),
            (_, Author::Agent | Author::Abide, _) => {
                self.end(account::write_up(self, closing.reason.as_deref()), Author::Abide)
            }
        }
    }

    pub(super) fn take_clean_up(&mut self) {
        if pending(self).iter().any(|owed| owed.work == Work::CleanUp) {
            self.emit(Event::CleanedUp);
        }
    }

    pub(super) fn end(&mut self, answer: String, by: Author) {
        if let Phase::Closing(Closing { ending, reason, hurried, .. }) = self.phase.clone() {
            let last =
                self.finished.iter().rev().take_while(|(_, call)| matches!(call.how, How::Unknown | How::Skipped));
            let strays = last.filter(|(_, call)| call.outcome.text.contains(Move::WARNING));
            let warning: String =
                strays.map(|(call, _)| format!("; {call} may run on until its earlier node is back")).collect();
            self.emit(Event::Ended { ending, reason: reason.map(|reason| reason + &warning), answer, by });
            // Where abide had the last word, the model was failing, or was not to be asked again.
            if by == Author::Agent && !hurried {
                self.reflect();
            }
        }
    }
}

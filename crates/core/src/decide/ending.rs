//! Stop, and the one way by which every job ends.

use std::time::Duration;

use super::Draft;
use crate::*;

/// A slow model must not keep a stopped job from ending.
const WRITE_UP_TIME: Duration = Duration::from_secs(45);

impl Draft<'_> {
    pub(super) fn stop(&mut self, by: By, now: bool) -> Result<(), Refusal> {
        let grace = if now { Duration::ZERO } else { self.context.policy.stop_grace };
        let (grace, write_up) = match &self.phase {
            Phase::Ended(_) => return Err(self.wrong_state("stopped")),
            Phase::Closing(Closing { ending: Ending::Stopped, .. }) if !now => return Ok(()),
            // Whoever stops a job twice does not want to wait for the model.
            Phase::Closing(_) => (grace, Author::Abide),
            Phase::Paused(_) => (Duration::ZERO, self.able_author()),
            Phase::Working => (grace, self.able_author()),
        };
        self.emit(Event::StopRequested { by, kill_at: self.after(grace), write_up });
        self.abandon_request();
        Ok(())
    }

    /// The model, unless it has just been failing.
    fn able_author(&self) -> Author {
        if self.retry.is_some() { Author::Abide } else { Author::Agent }
    }

    pub(super) fn close(&mut self, ending: Ending, reason: Option<String>, write_up: Author) {
        self.emit(Event::Closing { ending, reason, kill_at: self.context.now, write_up });
    }

    pub(super) fn go_on_closing(&mut self, closing: Closing) {
        for call in self.open.clone().values() {
            match &call.state {
                CallState::Waiting if call.was_lost => {
                    let text = "This call's outcome was lost, and the job ended before it was tried again.";
                    self.finish_call(call.id, How::Unknown, Outcome::failed(text));
                }
                CallState::Waiting => {
                    self.finish_call(call.id, How::Skipped, Outcome::ok("Not run: the job was ending."))
                }
                CallState::Uncertain { evidence } => {
                    let text = format!("This call's outcome was lost, and nobody reviewed it.\n\n{evidence}");
                    self.finish_call(call.id, How::Unknown, Outcome::failed(text));
                }
                CallState::Started { .. } => {}
            }
        }
        if !self.open.is_empty() && !closing.killing && closing.kill_at <= self.context.now {
            self.emit(Event::GraceEnded);
        }
        if !closing.cleaned_up || self.request.is_some() {
            return;
        }
        if closing.ending == Ending::Done {
            self.end(self.last_reply().map(Reply::text).unwrap_or_default(), Author::Agent);
        } else if closing.write_up == Author::Agent {
            let (request, deadline) = (self.next_request(), Some(self.after(WRITE_UP_TIME)));
            self.emit(Event::Requested { request, purpose: Purpose::WriteUp, heard: Vec::new(), deadline });
        } else {
            self.end(account::write_up(self, closing.reason.as_deref()), Author::Abide);
        }
    }

    pub(super) fn take_clean_up(&mut self) {
        if pending(self).iter().any(|owed| owed.work == Work::CleanUp) {
            self.emit(Event::CleanedUp);
        }
    }

    pub(super) fn take_write_up(&mut self, text: String) {
        if !text.trim().is_empty() {
            self.end(text, Author::Agent);
        }
    }

    fn end(&mut self, answer: String, by: Author) {
        if let Phase::Closing(Closing { ending, reason, .. }) = self.phase.clone() {
            self.emit(Event::Ended { ending, reason, answer, by });
        }
    }
}

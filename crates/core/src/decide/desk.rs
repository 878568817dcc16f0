//! Taking a job's display over and handing it back, and the steps on it.

use super::Draft;
use crate::*;

const LOOK_FIRST: &str = "Take a new screenshot, outside any program, and see it before any other desktop action.";

impl Draft<'_> {
    /// It is no signal: a person can always have their display.
    pub(super) fn take_display(&mut self, by: By, reason: &str) -> Result<(), Refusal> {
        self.check_may_have_display(&by)?;
        if self.is_closing_or_ended() {
            return Err(self.wrong_state("taken over"));
        }
        if self.desk.taken_over.is_some() {
            return Ok(());
        }
        self.emit(Event::TakenOver { by: by.clone(), reason: reason.into() });
        // A pause that would end by itself, with a pause-all or a parent's, gives way. Any other outlasts the hand-back.
        if self.pause().is_none_or(|pause| pause.order.is_some() || pause.with_parent) {
            self.pause_for_take_over();
        }
        self.skip_unstarted(Call::uses_display, "a person took the display over");
        Ok(())
    }

    /// A cancel or a new turn ends a pause without a resume.
    pub(super) fn stay_off_display(&mut self) {
        if matches!(self.phase, Phase::Working | Phase::Idle { .. }) {
            self.pause_for_take_over();
        }
    }

    fn pause_for_take_over(&mut self) {
        if let Some(TakeOver { by, reason, .. }) = self.desk.taken_over.clone() {
            self.emit(Event::Paused { by, reason });
            self.abandon_request();
        }
    }

    pub(super) fn hand_back(&mut self, by: By) -> Result<(), Refusal> {
        self.check_may_have_display(&by)?;
        let Some(taken) = self.desk.taken_over.clone() else {
            return Err(Refusal::Conflict(format!("nobody has taken over the display of job {}", self.id)));
        };
        self.emit(Event::HandedBack { by: by.clone() });
        let text = format!("{} had the display, and has handed it back. Anything on it may have changed.", taken.by);
        self.notify(Priority::Next, Source::Abide, text, true);
        let is_its_pause = self.pause().is_some_and(|pause| pause.by == taken.by && pause.reason == taken.reason);
        if is_its_pause && !self.stays_paused() {
            self.go_on(by);
        }
        Ok(())
    }

    fn check_may_have_display(&self, by: &By) -> Result<(), Refusal> {
        match (self.spec.guard.desktop, by) {
            (None, _) => Err(Refusal::Conflict(format!(
                "job {} has no desktop; `agents.{}.desktop` gives one to its agent's new jobs",
                self.id, self.spec.agent
            ))),
            (Some(Desktop::Own | Desktop::Browser), By::Person { .. }) => Ok(()),
            (Some(Desktop::Person), By::Person { name }) if name == OWNER => Ok(()),
            (Some(Desktop::Person), _) => {
                Err(Refusal::Forbidden("only the server's owner decides about the owner's display".into()))
            }
            (Some(_), _) => Err(Refusal::Forbidden("only a person decides about a job's display".into())),
        }
    }

    pub(super) fn check_may_approve(&self, by: &By, approval: ApprovalId) -> Result<(), Refusal> {
        let is_on_display = self.held().any(|(_, hold)| hold.approval == approval && hold.terms.is_some());
        if is_on_display { self.check_may_have_display(by) } else { Ok(()) }
    }

    pub(super) fn check_display_is_free(&self) -> Result<(), Refusal> {
        match (&self.desk.taken_over, self.deferral()) {
            (Some(TakeOver { by, .. }), _) => Err(Refusal::Conflict(format!(
                "{by} has taken over the display of job {0}; `abide hand-back {0}` lets it go on",
                self.id
            ))),
            (None, Some(reason)) if self.phase == Phase::Working => {
                Err(Refusal::Conflict(format!("job {} is not paused: {reason}", self.id)))
            }
            (None, _) => Ok(()),
        }
    }

    /// A gesture is meant for the jobs that are at work, and the others let it pass.
    pub(super) fn take_gesture(&mut self, gesture: Gesture) -> Result<(), Refusal> {
        let by = By::Person { name: OWNER.into() };
        let runs_program = matches!(self.phase, Phase::Idle { .. }) && !self.programs.is_empty();
        let is_at_work = self.phase == Phase::Working || runs_program;
        match gesture {
            _ if !is_at_work => Ok(()),
            // Until the job turns to the display, the person is only going about their own work.
            Gesture::RaisedWindow if !self.desk.engaged => Ok(()),
            // Whoever answers an approval or a review needs a window to do it in.
            Gesture::RaisedWindow if self.waits_for_person() => Ok(()),
            Gesture::RaisedWindow => self.take_display(by, "took the display over, by raising another window"),
            Gesture::PushedIntoCorner => {
                self.emit(Event::Cornered);
                self.stop(by, true)
            }
        }
    }

    /// Turns the preparation of a step on a display into an ordinary one. None if the step has to wait.
    pub(super) fn clear_step(
        &mut self,
        id: CallId,
        preparation: Preparation,
        judgement: Judgement,
    ) -> Option<(Preparation, Judgement)> {
        let call = self.next_call().filter(|call| call.id == id)?;
        match preparation {
            _ if self.desk.must_look && call.uses_display() && !call.looks_again() => Some((
                Preparation::Refused(format!("Nothing was done: a person has had the display. {LOOK_FIRST}")),
                judgement,
            )),
            _ if matches!(judgement, Judgement::Denied(_)) => Some((preparation, judgement)),
            Preparation::Deferred(reason) => {
                if self.desk.deferred.get(&id) != Some(&reason) {
                    self.emit(Event::CallDeferred { call: id, reason });
                }
                None
            }
            Preparation::OnDisplay { terms, concern } => {
                let reason = match concern {
                    Some(Concern::Permission(reason)) if !self.desk.approved.contains_key(&id) => Some(reason),
                    Some(Concern::Sensitive(reason)) if judgement == Judgement::Ordinary => {
                        self.reason_to_hold(call, Judgement::Sensitive(reason))
                    }
                    Some(_) | None => self.reason_to_hold(call, judgement.clone()),
                };
                let Some(reason) = reason else {
                    return Some((Preparation::Ready(Intent::Display { targets: terms.targets }), judgement));
                };
                let hold = self.new_hold(reason, self.spec.limits.approval_expiry.0);
                self.emit(Event::ApprovalRequested { call: id, hold: Hold { terms: Some(terms), ..hold } });
                None
            }
            other => Some((other, judgement)),
        }
    }

    pub(super) fn surroundings(&self) -> Option<String> {
        let has_to_look = self.desk.must_look && self.desk.looked.is_none();
        let parts = [self.context.surroundings.as_deref(), has_to_look.then_some(LOOK_FIRST)];
        Some(Vec::from_iter(parts.into_iter().flatten()).join(" ")).filter(|text| !text.is_empty())
    }
}

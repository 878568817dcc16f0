//! What events mean for a job's display.

use jiff::Timestamp;

use crate::*;

impl Job {
    pub(super) fn take_over(&mut self, by: &By, reason: &str, at: Timestamp) {
        self.desk.taken_over = Some(TakeOver { by: by.clone(), at, reason: reason.to_owned() });
        (self.desk.must_look, self.desk.looking, self.desk.looked) = (true, None, None);
    }

    /// It comes before the event's other effects, while the call that it names is still as it was.
    pub(super) fn follow_on_desk(&mut self, event: &Event) {
        let Some(desktop) = self.spec.guard.desktop else { return };
        let desk = &mut self.desk;
        if let Event::CallStarted { call, .. } = event
            && let Some(call) = self.open.get(call).filter(|call| call.uses_display())
        {
            desk.deferred.remove(&call.id);
            desk.engaged = true;
            desk.looking = (call.looks_again() && !call.role.is_scripted()).then_some(call.id).or(desk.looking);
        } else if let Event::ApprovalDecided { call, verdict, .. } = event
            && let Some(CallState::Held(Hold { terms: Some(terms), .. })) = self.open.get(call).map(|call| &call.state)
        {
            desk.deferred.remove(call);
            if let Verdict::Approved { .. } = verdict {
                desk.grants.extend(terms.grants.iter().cloned());
                desk.approved.insert(*call, terms.targets.clone());
            }
        } else if let Event::CallFinished { call, how, outcome } = event {
            desk.deferred.remove(call);
            desk.approved.remove(call);
            if *how == How::Ran && !outcome.failed && self.open.get(call).is_some_and(Call::looks_again) {
                desk.looked = desk.looking.filter(|looking| looking == call).or(desk.looked);
                desk.screenshot = outcome.media.first().or(desk.screenshot.as_ref()).cloned();
            }
        } else if let Event::Requested { purpose: Purpose::Work, .. } = event {
            desk.must_look &= desk.looked.is_none();
            desk.seen = desk.looked;
        } else if let Event::TurnBegan = event {
            desk.engaged &= !self.programs.is_empty();
        } else if matches!(event, Event::Ended { .. }) && desktop != Desktop::Person {
            // The display has gone with the job.
            desk.taken_over = None;
        }
    }
}

//! Holding a call for a person's yes or no.

use std::time::Duration;

use super::Draft;
use crate::*;

impl Draft<'_> {
    /// Why the call must be approved first, if it must.
    pub(super) fn reason_to_hold(&self, call: &Call, judgement: Judgement) -> Option<String> {
        if call.approved || !call.role.is_judged() || !self.grants.is_empty() && self.grants.contains(&call.grant()) {
            return None;
        }
        match (self.spec.guard.ask, judgement) {
            (Ask::Never, _) => None,
            (_, Judgement::Sensitive(reason)) => Some(reason),
            (Ask::Always, _) => Some("is a call, and `ask` is \"always\"".into()),
            // A rule was set by an approved program, and can change something only by calls that ask for themselves.
            (Ask::Changes, Judgement::Ordinary) if !call.read_only && call.role != Role::Rule => {
                Some("may change something, and `ask` is \"changes\"".into())
            }
            (Ask::Sensitive | Ask::Changes, _) => None,
        }
    }

    pub(super) fn request_approval(&mut self, call: CallId, reason: String, time: Duration) {
        self.emit(Event::ApprovalRequested { call, hold: self.new_hold(reason, time) });
    }

    pub(super) fn new_hold(&self, reason: String, time: Duration) -> Hold {
        Hold { approval: ApprovalId(self.last_ids.approval + 1), reason, expires_at: self.after(time), terms: None }
    }

    pub(super) fn approve(&mut self, by: By, approval: ApprovalId, always: bool) -> Result<(), Refusal> {
        if self.is_run() {
            return self.answer_question(by, approval, "approved".into());
        }
        self.check_may_approve(&by, approval)?;
        self.emit(Event::ApprovalDecided {
            call: self.held_call(approval)?,
            approval,
            by,
            verdict: Verdict::Approved { always },
        });
        Ok(())
    }

    pub(super) fn answer_question(&mut self, by: By, approval: ApprovalId, text: String) -> Result<(), Refusal> {
        let call = self.held_call(approval)?;
        if !self.is_run() {
            return Err(Refusal::Invalid(
                "only a workflow's question takes an answer; approve or decline this call".into(),
            ));
        }
        self.emit(Event::ApprovalDecided { call, approval, by, verdict: Verdict::Approved { always: false } });
        self.finish_call(call, How::Ran, Outcome::ok(text));
        Ok(())
    }

    pub(super) fn decline(&mut self, by: By, approval: ApprovalId, reason: Option<String>) -> Result<(), Refusal> {
        let (call, reason) = (self.held_call(approval)?, reason.filter(|reason| !reason.trim().is_empty()));
        let why = reason.as_ref().map_or("No reason was given.".into(), |reason| format!("The reason: {reason}"));
        let text = if self.is_run() {
            format!("{by} declined. {why}")
        } else {
            format!("[abide] Not run: {by} declined this call. Do not try to get the same effect in another way. {why}")
        };
        self.emit(Event::ApprovalDecided { call, approval, by, verdict: Verdict::Declined { reason } });
        self.finish_call(call, How::Declined, Outcome::failed(text));
        Ok(())
    }

    fn held_call(&self, approval: ApprovalId) -> Result<CallId, Refusal> {
        let id = format!("{}-{approval}", self.id);
        match self.held().find(|(_, hold)| hold.approval == approval) {
            Some((call, hold)) if self.context.now < hold.expires_at => Ok(call.id),
            Some(_) => Err(Refusal::Conflict(format!("approval {id} has expired"))),
            None if (1..=self.last_ids.approval).contains(&approval.0) => {
                Err(Refusal::Conflict(format!("approval {id} was already decided, expired or withdrawn")))
            }
            None => Err(Refusal::Unknown(format!("there is no approval {id}; `abide inbox` lists them"))),
        }
    }

    pub(super) fn expire_approvals(&mut self) {
        let expired = self.held().filter(|(_, hold)| hold.expires_at <= self.context.now);
        for (call, approval) in expired.map(|(call, hold)| (call.id, hold.approval)).collect::<Vec<_>>() {
            self.emit(Event::ApprovalDecided { call, approval, by: By::Abide, verdict: Verdict::Expired });
            let (how, text) = match self.is_run() {
                true => (How::Ran, "nobody answered in time"),
                false => (
                    How::Declined,
                    "[abide] Not run: this call needed an approval, and the request expired with no answer.",
                ),
            };
            self.finish_call(call, how, Outcome::failed(text));
        }
    }
}

//! Starting calls, and taking what became of them.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::Draft;
use crate::*;

impl Draft<'_> {
    pub(super) fn finish_call(&mut self, id: CallId, how: How, mut outcome: Outcome) {
        let (call, failed, stale_steps) = (self.open[&id].clone(), outcome.failed, self.turn.stale_steps);
        if let CallState::Held(Hold { approval, .. }) = call.state {
            self.emit(Event::ApprovalDecided { call: id, approval, by: By::Abide, verdict: Verdict::Withdrawn });
        }
        if call.approved && how == How::Ran && call.role == Role::Model {
            outcome.text.insert_str(0, "[abide] A person approved this call.\n");
        }
        let is_awaited = self.programs.values().any(|program| program.awaits.iter().any(|(_, call)| *call == id));
        self.wind_up_program(id, &mut outcome);
        self.emit(Event::CallFinished { call: id, how, outcome: Arc::new(outcome) });
        if let Some(unit) = call.unit {
            self.announce_end(unit, &call, how, failed, is_awaited);
        }
        match call.role {
            Role::Model if self.turn.stale_steps > stale_steps => self.point_out_loop(),
            Role::Check
                if !call.cancelled && self.closing().is_none() && !matches!(how, How::Skipped | How::Unknown) =>
            {
                self.take_check(id)
            }
            Role::Workflow => self.take_steps_call(id),
            Role::Model | Role::Check | Role::Request | Role::Vendor | Role::Program | Role::Rule | Role::Sent => {}
        }
    }

    pub(super) fn skip_unstarted(&mut self, which: impl Fn(&Call) -> bool, why: &str) {
        let calls: Vec<CallId> =
            self.open.values().filter(|call| call.is_unstarted() && which(call)).map(|call| call.id).collect();
        calls.into_iter().for_each(|call| self.skip(call, why));
    }

    pub(super) fn skip(&mut self, call: CallId, why: &str) {
        if self.open[&call].was_lost {
            let text = format!("[abide] This call's outcome was lost, and it was not tried again: {why}.");
            self.finish_call(call, How::Unknown, Outcome::failed(text));
        } else {
            self.finish_call(call, How::Skipped, Outcome::ok(format!("[abide] Not run: {why}.")));
        }
    }

    pub(super) fn answer_calls_that_need_not_run(&mut self) {
        let may_fail = |job: &Job| job.turn.failures_in_a_row < job.spec.limits.failures_in_a_row.get();
        while let Some(call) = self.next_call().filter(|call| call.role == Role::Model) {
            if self.phase == Phase::Working && (self.is_out_of_steps() || !may_fail(self)) {
                return;
            }
            let refused = self
                .fault(call)
                .or_else(|| call.is_background().then(|| self.check_room_for_unit().err()).flatten())
                .map(|fault| (How::Refused, Outcome::failed(fault)));
            let Some((how, outcome)) = refused.or_else(|| Some((How::Saved, self.saved_outcome(call)?))) else {
                return;
            };
            self.finish_call(call.id, how, outcome);
        }
    }

    /// Why the call cannot run as the model wrote it.
    fn fault(&self, call: &Call) -> Option<String> {
        if self.profile.tool(&call.tool).is_none() {
            return Some(self.no_such_tool(&call.tool));
        }
        let raw = call.arguments.as_str()?;
        let problem = match serde_json::from_str::<Value>(raw) {
            Ok(_) => "not a JSON object".to_owned(),
            Err(error) if error.is_eof() => "cut off, perhaps by the token limit".to_owned(),
            Err(error) => format!("not valid JSON ({error})"),
        };
        Some(format!("Nothing was run: the arguments were {problem}. Send the call again."))
    }

    pub(super) fn no_such_tool(&self, name: &str) -> String {
        let tools: Vec<&str> = self.profile.tools.iter().map(|tool| tool.name.as_str()).collect();
        format!("There is no tool `{name}`. Your tools are: {}.", tools.join(", "))
    }

    /// The earlier result that a repeated call gets instead of running.
    fn saved_outcome(&self, call: &Call) -> Option<Outcome> {
        let after_recovery = self.repeats.saved_after.is_some_and(|last| call.id > last);
        // A call that was lost is here because a person has allowed it another attempt.
        if call.read_only || call.was_lost || !after_recovery && self.repeats.verified.is_empty() {
            return None;
        }
        let key = fingerprint(&call.tool, &call.arguments);
        let (earlier, mark) = if let Some(earlier) = self.repeats.verified.get(&key) {
            (earlier, "a person verified that this call completed, so it is not run again in this turn")
        } else if after_recovery && call.arguments["fresh"] != true {
            let same = |(_, live): &(UnitId, &Call)| {
                live.id < call.id && !live.cancelled && fingerprint(&live.tool, &live.arguments) == key
            };
            if let Some((unit, _)) = self.live_units().find(same) {
                return Some(Outcome::ok(format!(
                    "[abide] Not run: this call has been live as unit {unit} since before abide restarted. To run it a \
                     second time, add \"fresh\": true."
                )));
            }
            // A call that failed, and is made again after other changes, is a test being run after its fix.
            let stands = |earlier: &&CallId| {
                !self.finished[*earlier].outcome.failed || self.repeats.last_change <= Some(**earlier)
            };
            let earlier = self.repeats.completed.get(&key).filter(stands)?;
            (earlier, "this call had already run before abide restarted. To run it again, add \"fresh\": true")
        } else {
            return None;
        };
        let saved = &self.finished.get(earlier)?.outcome;
        let text = format!("[abide] Not run: {mark}. This is the saved result of {earlier}.\n\n{}", saved.text);
        Some(Outcome { text, ..(**saved).clone() })
    }

    pub(super) fn take_preparation(&mut self, id: CallId, preparation: Preparation, judgement: Judgement) {
        let Some((preparation, judgement)) = self.clear_step(id, preparation, judgement) else { return };
        let Some(call) = self.next_call().filter(|call| call.id == id) else { return };
        // A check or a workflow's step is the person's own command.
        let judgement = if call.role.is_judged() { judgement } else { Judgement::Allowed };
        let preparation = match preparation {
            Preparation::Ready(intent) if intent != Intent::Vendor => {
                self.internal_intent(call).unwrap_or(Ok(intent)).map(Preparation::Ready)
            }
            other => Ok(other),
        };
        let refused = |why: String| (How::Refused, Outcome::failed(why));
        let (how, outcome) = match (preparation, &judgement, self.reason_to_hold(call, judgement.clone())) {
            (_, Judgement::Denied(why), _) => refused(format!("Nothing was run: {why}")),
            (Ok(Preparation::Refused(why)), ..) => refused(why),
            (Ok(Preparation::OnDisplay { .. } | Preparation::Deferred(_)), ..) => return,
            (Err(answer), ..) => answer,
            (Ok(_), _, Some(reason)) => return self.request_approval(id, reason, self.spec.limits.approval_expiry.0),
            (Ok(Preparation::Split { split, jobs_in_run }), ..) => {
                self.start_children(split, jobs_in_run).map_or_else(refused, |told| (How::Ran, Outcome::ok(told)))
            }
            (Ok(Preparation::HandOver(next)), ..) => return self.hand_over(id, next),
            (Ok(Preparation::Ready(intent)), ..) => {
                let Limits { foreground, program_foreground, .. } = self.spec.limits;
                let patience = if call.is_program() { program_foreground } else { foreground };
                let unit_at = (call.role == Role::Model && matches!(intent, Intent::Command { .. }))
                    .then(|| self.after(if call.is_background() { Duration::ZERO } else { patience.0 }));
                let is_spawned = call.role == Role::Program && call.is_background() && call.unit.is_none();
                self.emit(Event::CallStarted { call: id, attempt: call.attempt + 1, intent, unit_at });
                if is_spawned {
                    self.begin_unit(id, |unit| format!("It runs as unit {unit}."));
                }
                return;
            }
        };
        self.finish_call(id, how, outcome);
    }

    pub(super) fn take_finding(&mut self, call: CallId, attempt: u32, finding: Finding) {
        if !self.started().any(|started| started.id == call && started.attempt == attempt) {
            return;
        }
        match finding {
            Finding::Finished(outcome) => self.finish_call(call, How::Ran, outcome),
            Finding::Refused(why) => self.finish_call(call, How::Refused, Outcome::failed(why)),
            // It has no effects but its calls, and each of those is settled by itself.
            Finding::Uncertain { .. } | Finding::NeverRan
                if self
                    .programs
                    .get(&call)
                    .is_some_and(|program| program.offset > 0 || finding != Finding::NeverRan) =>
            {
                let text = "[abide] The program's process was lost, as in a reboot. Nothing is run again.";
                self.finish_call(call, How::Ran, Outcome::failed(text))
            }
            Finding::NeverRan => self.emit(Event::CallReset { call }),
            Finding::Uncertain { evidence } => self.emit(Event::CallUncertain { call, evidence }),
            Finding::Running => {}
        }
    }
}

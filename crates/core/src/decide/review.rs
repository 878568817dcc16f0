//! A person's verdict on calls whose outcome was lost.

use std::collections::BTreeSet;

use super::Draft;
use crate::*;

/// The result goes into every later request, so it gets the same room as a tool's.
const MAX_RESULT_CHARS: usize = 30_000;

impl Draft<'_> {
    pub(super) fn review(&mut self, by: By, revision: u64, decisions: Vec<Decision>) -> Result<(), Refusal> {
        if !self.needs_review() {
            return Err(Refusal::Conflict(format!(
                "job {} has no call to review: its status is {}",
                self.id,
                self.status()
            )));
        }
        if revision != self.seq {
            return Err(Refusal::Conflict(format!(
                "this review is stale: it is for revision {revision}, and the job is at {}. Look at the job again",
                self.seq
            )));
        }
        self.check_decisions(&decisions).map_err(Refusal::Invalid)?;

        self.check_folder()?;

        self.emit(Event::Reviewed { by, decisions: decisions.clone() });
        for decision in decisions {
            match decision {
                _ if self.open[&decision.call()].role == Role::Request => self.review_request(decision),
                Decision::Completed { call, result } if self.is_run() => {
                    self.finish_call(call, How::Verified, Outcome::ok(result))
                }
                Decision::Completed { call, result } => {
                    let text = format!(
                        "[abide] This call's outcome was lost. A person verified that it completed:\n\n{result}"
                    );
                    self.finish_call(call, How::Verified, Outcome::ok(text));
                }
                Decision::Retry { call } if self.open[&call].cancelled || self.is_run() => {
                    self.emit(Event::CallReset { call })
                }
                Decision::Retry { call } => {
                    self.emit(Event::CallReset { call });
                    let lost = self.open[&call].summary();
                    self.remark(format!(
                        "The first attempt at this call was cut off and may have had part of its effect, and a person \
                         allowed a second: {lost}"
                    ));
                }
            }
        }
        if let Some(reason) = self.context.missing.access.clone().filter(|_| self.phase == Phase::Working) {
            self.hold(reason);
        }
        Ok(())
    }

    fn check_decisions(&self, decisions: &[Decision]) -> Result<(), String> {
        let mut undecided: BTreeSet<CallId> = self.uncertain().map(|(call, _)| call.id).collect();
        for decision in decisions {
            let call = decision.call();
            if !undecided.remove(&call) {
                return Err(format!("call {call} is not uncertain, or is decided twice"));
            }
            if let Decision::Completed { result, .. } = decision
                && result.chars().count() > MAX_RESULT_CHARS
            {
                return Err(format!("the result of {call} is longer than {MAX_RESULT_CHARS} characters"));
            }
        }
        undecided
            .first()
            .map_or(Ok(()), |call| Err(format!("the review leaves out call {call}: decide every uncertain call")))
    }
}

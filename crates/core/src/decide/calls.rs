//! Starting calls, and taking what became of them.

use std::sync::Arc;

use serde_json::Value;

use super::Draft;
use crate::*;

impl Draft<'_> {
    pub(super) fn finish_call(&mut self, call: CallId, how: How, outcome: Outcome) {
        self.emit(Event::CallFinished { call, how, outcome: Arc::new(outcome) });
    }

    pub(super) fn answer_calls_that_need_not_run(&mut self) {
        while let Some(call) = self.next_call() {
            let refused = self.fault(call).map(|fault| (How::Refused, Outcome::failed(fault)));
            let Some((how, outcome)) = refused.or_else(|| Some((How::Saved, self.saved_outcome(call)?))) else {
                return;
            };
            self.finish_call(call.id, how, outcome);
        }
    }

    /// Why the call cannot run as the model wrote it.
    fn fault(&self, call: &Call) -> Option<String> {
        if self.profile.tool(&call.tool).is_none() {
            let tools: Vec<&str> = self.profile.tools.iter().map(|tool| tool.name.as_str()).collect();
            return Some(format!("There is no tool `{}`. Your tools are: {}.", call.tool, tools.join(", ")));
        }
        let raw = call.arguments.as_str()?;
        let problem = match serde_json::from_str::<Value>(raw) {
            Ok(_) => "not a JSON object".to_owned(),
            Err(error) if error.is_eof() => "cut off, perhaps by the token limit".to_owned(),
            Err(error) => format!("not valid JSON ({error})"),
        };
        Some(format!("Nothing was run: the arguments were {problem}. Send the call again."))
    }

    /// The earlier result that a repeated call gets instead of running.
    fn saved_outcome(&self, call: &Call) -> Option<Outcome> {
        let after_recovery = self.repeats.saved_after.is_some_and(|last| call.id > last);
        if call.read_only || !after_recovery && self.repeats.verified.is_empty() {
            return None;
        }
        let key = fingerprint(&call.tool, &call.arguments);
        let (earlier, mark) = if let Some(earlier) = self.repeats.verified.get(&key) {
            (earlier, "a person verified that this call completed, so it is not run again in this turn")
        } else if after_recovery && call.arguments["fresh"] != true {
            let earlier = self.repeats.completed.get(&key)?;
            (earlier, "this call had already run before abide restarted. To run it again, add \"fresh\": true")
        } else {
            return None;
        };
        let saved = &self.finished.get(earlier)?.outcome;
        let text = format!("[abide] Not run: {mark}. This is the saved result of {earlier}.\n\n{}", saved.text);
        Some(Outcome { text, ..(**saved).clone() })
    }

    pub(super) fn take_preparation(&mut self, id: CallId, preparation: Preparation) {
        let Some(call) = self.next_call().filter(|call| call.id == id) else { return };
        match preparation {
            Preparation::Ready(intent) => self.emit(Event::CallStarted { call: id, attempt: call.attempt + 1, intent }),
            Preparation::Refused(why) => self.finish_call(id, How::Refused, Outcome::failed(why)),
        }
    }

    pub(super) fn take_finding(&mut self, call: CallId, attempt: u32, finding: Finding) {
        if !self.started().any(|started| started.id == call && started.attempt == attempt) {
            return;
        }
        match finding {
            Finding::Finished(outcome) => self.finish_call(call, How::Ran, outcome),
            Finding::NeverRan => self.emit(Event::CallReset { call }),
            Finding::Uncertain { evidence } => self.emit(Event::CallUncertain { call, evidence }),
            Finding::Running => {}
        }
    }
}

//! `--check`: a person's command that judges the answer.

use std::sync::Arc;

use super::Draft;
use crate::*;

impl Draft<'_> {
    /// The job has its answer: check it if a check was asked for, and otherwise end.
    pub(super) fn check_or_close(&mut self) {
        let Some(command) = &self.spec.check else { return self.close(Ending::Done, None, Author::Agent) };
        let (call, arguments) = (self.next_call_id(), Arc::new(serde_json::json!({"command": command})));
        self.emit(Event::CallAdded { call, role: Role::Check, tool: "shell".into(), arguments });
    }

    pub(super) fn take_check(&mut self, call: CallId) {
        let outcome = self.finished[&call].outcome.clone();
        let (passed, attempt) = (!outcome.failed, self.turn.checks + 1);
        // abide's own notes, such as the exit status, stand in brackets after the output.
        let last_line = outcome.text.lines().rfind(|line| !line.trim().is_empty() && !line.starts_with('['));
        let number = last_line.and_then(|line| line.trim().parse::<f64>().ok()).filter(|number| number.is_finite());
        self.emit(Event::Checked {
            check: Check { passed, score: number.unwrap_or(f64::from(u8::from(passed))), attempt },
        });
        if !passed && attempt < self.spec.limits.check_attempts.get() {
            let command = self.spec.check.as_deref().unwrap_or_default();
            self.remark(format!(
                "Your answer was checked with `{command}`, which failed. Mend the cause, and answer again.\n{}",
                outcome.text
            ));
        }
    }

    /// Acts on the verdict once the job is working, since a check can end during a pause.
    pub(super) fn act_on_check(&mut self) {
        let Some(check) = self.check.filter(|_| self.turn.check_is_new && self.phase == Phase::Working) else { return };
        if self.inbox.has_message() {
            // The next request carries it, and the answer to that one is checked in its turn.
        } else if check.passed {
            // A chat can be ended just after a reply that was empty, cut or refused.
            let is_answer = |reply: &Reply| reply.finish == Finish::Complete && !reply.text().trim().is_empty();
            let answered = self.conversation.last().is_some_and(|entry| matches!(**entry, Entry::Reply { .. }))
                && self.last_reply().is_some_and(is_answer)
                && self.round.is_empty();
            self.close(Ending::Done, None, if answered { Author::Agent } else { Author::Abide });
        } else if check.attempt >= self.spec.limits.check_attempts.get() {
            let reason =
                format!("its check failed {} (limits.check_attempts)", text::count(check.attempt as usize, "time"));
            self.close(Ending::Failed, Some(reason), Author::Abide);
        }
    }
}

//! A run's decisions: the orders that it takes in its own way, and its ending.

mod starting;
mod steps;

use std::sync::Arc;

use serde_json::Value;

use super::Draft;
use crate::*;

/// A run keeps each for as long as it lasts.
const MAX_SIGNALS: usize = 1000;

impl Draft<'_> {
    /// Returns the input if a run takes it as any job does.
    pub(super) fn take_as_run(&mut self, input: Input) -> Result<Option<Input>, Refusal> {
        match input {
            Input::Say { .. }
            | Input::Notify { .. }
            | Input::Raise { .. }
            | Input::End { .. }
            | Input::ResumeWith { .. } => {
                return Err(Refusal::Conflict(format!(
                    "{0} is a workflow's run, which has no model; `abide workflow show {0}` names its steps' jobs",
                    self.id
                )));
            }
            Input::Cancel { by } => self.stop(by, false)?,
            Input::Resume { by } => self.resume_run(by)?,
            Input::TakeReport { child, usage, report } => self.take_steps_report(child, usage, report),
            Input::TakeReopening { .. } => {}
            other => return Ok(Some(other)),
        }
        Ok(None)
    }

    /// The run's own copy, which costs little.
    fn progress(&self) -> RunProgress {
        self.progress.clone().expect("only a run has steps")
    }

    fn resume_run(&mut self, by: By) -> Result<(), Refusal> {
        if let Phase::Closing(Closing { ending: Ending::Stopped, reason, .. })
        | Phase::Ended(Ended { ending: Ending::Stopped, reason, .. }) = &self.phase
        {
            let reason = reason.as_deref().unwrap_or_default();
            return Err(Refusal::Conflict(format!("run {} cannot be resumed: it was cancelled ({reason})", self.id)));
        }
        if self.pause().is_some() {
            self.resume(by.clone())?;
        } else if self.progress().paused_step().is_some() {
            self.check_signal(&by)?;
        } else {
            return Err(self.wrong_state("resumed"));
        }
        if self.pause().is_none() {
            self.relay(Relay::ResumeStep { by });
        }
        Ok(())
    }

    pub(super) fn take_signal(&mut self, by: By, name: String, payload: Value) -> Result<(), Refusal> {
        let not_a_run = || Refusal::Conflict(format!("job {} is not a workflow's run", self.id));
        let kept = self.progress.as_ref().ok_or_else(not_a_run)?.signals.len();
        let name = name.trim().to_owned();
        if !(1..=MAX_SIGNAL_NAME_CHARS).contains(&name.chars().count()) {
            return Err(Refusal::Invalid(format!("a signal has a name of 1 to {MAX_SIGNAL_NAME_CHARS} characters")));
        }
        check_value("a signal's payload", &payload).map_err(Refusal::Invalid)?;
        if self.is_closing_or_ended() {
            return Err(self.wrong_state("signalled"));
        }
        if kept >= MAX_SIGNALS {
            return Err(Refusal::Braked(format!("run {} has had {MAX_SIGNALS} signals, and takes no more", self.id)));
        }
        self.emit(Event::SignalReceived { by, name, payload: Arc::new(payload) });
        Ok(())
    }

    pub(super) fn go_on_with_run(&mut self) {
        match self.phase.clone() {
            Phase::Working => {
                self.end_due_steps();
                self.start_ready_steps();
                self.close_if_over();
            }
            // Each step's job saves its own work and writes its own plan.
            Phase::Pausing(_) => {
                let has_ended = |status| matches!(status, StepStatus::Done | StepStatus::Skipped);
                let text = format!(
                    "## Done\n{}\n\n## Left\n{}",
                    self.list_of_steps(has_ended),
                    self.list_of_steps(|status| !has_ended(status))
                );
                self.emit(Event::PlanSaved { by: Author::Abide, text });
            }
            Phase::Closing(closing) => {
                self.give_up_waits("the run was ending");
                for (place, ..) in
                    self.progress().active().filter(|(.., active)| matches!(active.work, StepWork::Job { .. }))
                {
                    self.end_step(place, StepStatus::Stopped, "", closing.reason.clone());
                }
                if !closing.cleaned_up && self.last_ids.call == 0 {
                    return self.emit(Event::CleanedUp);
                }
                self.go_on_closing(closing);
            }
            // Its job ended before the pause reached it, so no resume will ever come.
            Phase::Paused(_) if self.progress().wrapped().is_some() => self.close_if_over(),
            Phase::Idle { .. } | Phase::Paused(_) | Phase::Ended(_) => {}
        }
    }

    /// After a failure, the commands and jobs of other branches finish, since half of one may be worse than all.
    fn close_if_over(&mut self) {
        let progress = self.progress();
        if let Some((spec, step)) = progress.failed_step() {
            self.give_up_waits(&format!("step {} had failed", spec.id));
            if self.progress().active().next().is_some() {
                return;
            }
            let reason = step.reason.clone().unwrap_or_default();
            let (ending, what) = match step.stage {
                Stage::Ended(StepStatus::Stopped) => (Ending::Stopped, "was stopped"),
                Stage::Ended(StepStatus::TimedOut) => (Ending::TimedOut, "timed out"),
                _ => (Ending::Failed, "failed"),
            };
            match progress.wrapped() {
                Some(_) => self.close(ending, Some(reason), Author::Abide),
                None => self.close(Ending::Failed, Some(format!("step {} {what}: {reason}", spec.id)), Author::Abide),
            }
        } else if progress.steps.iter().all(|step| matches!(step.stage, Stage::Ended(_))) {
            match self.runs_output() {
                Ok(_) => self.close(Ending::Done, None, Author::Abide),
                Err(why) => self.close(Ending::Failed, Some(why), Author::Abide),
            }
        }
    }

    fn runs_output(&self) -> Result<String, String> {
        let progress = self.progress();
        let last = progress.all().filter(|(.., step)| step.stage == Stage::Ended(StepStatus::Done)).last();
        let output = |(_, spec, step): (usize, &StepSpec, &StepProgress)| match &step.output {
            Some(output) => as_text(output).into_owned(),
            None => format!("[abide] Step {} is done, but {}.", spec.id, step.reason.as_deref().unwrap_or_default()),
        };
        match &progress.workflow.output {
            Some(template) => self.fill_in("output", template, None),
            None => Ok(last.map(output).unwrap_or_default()),
        }
    }

    pub(super) fn runs_answer(&self, ending: Ending) -> String {
        match ending {
            Ending::Done => self.runs_output().unwrap_or_default(),
            Ending::Failed | Ending::Stopped | Ending::TimedOut => {
                format!("Its steps:\n{}", self.list_of_steps(|_| true))
            }
        }
    }
}

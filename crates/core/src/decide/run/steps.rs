//! Taking what became of a run's steps.

use std::sync::Arc;

use serde_json::Value;

use super::Draft;
use crate::*;

/// A step's reason is written with every commit of its run.
const REASON_CHARS: usize = 400;

impl Draft<'_> {
    pub(super) fn end_step(
        &mut self,
        place: usize,
        status: StepStatus,
        output: impl Into<Value>,
        reason: Option<String>,
    ) {
        let step = self.progress().workflow.steps[place].id.clone();
        let reason = reason.map(|reason| text::one_line(&reason, REASON_CHARS));
        self.emit(Event::StepEnded { step, status, output: Arc::new(output.into()), too_long: false, reason });
    }

    /// None stands for an output that is too long to keep.
    fn finish_step(&mut self, place: usize, output: Option<String>) {
        let (step, output) =
            (self.progress().workflow.steps[place].id.clone(), output.filter(|output| output.len() <= MAX_VALUE_BYTES));
        let (too_long, output) = (output.is_none(), Arc::new(output.into()));
        let reason = too_long.then(|| "its output is over 1 MiB, so only the log has it; pass it on in a file".into());
        self.emit(Event::StepEnded { step, status: StepStatus::Done, output, too_long, reason });
    }

    /// The attempt went wrong in a way that another may not.
    fn fail_attempt(&mut self, place: usize, status: StepStatus, output: &str, reason: String) {
        let progress = self.progress();
        let (spec, may_go_on) =
            (&progress.workflow.steps[place], self.closing().is_none() && progress.failed_step().is_none());
        if progress.steps[place].attempts > spec.retries || !may_go_on {
            return self.end_step(place, status, text::tail(output, MAX_VALUE_BYTES / 4), Some(reason));
        }
        let (step, reason) = (spec.id.clone(), text::one_line(&reason, REASON_CHARS));
        self.emit(Event::StepFailed { step, reason, retry_at: self.after(spec.retry_delay.0) });
    }

    pub(super) fn end_due_steps(&mut self) {
        let progress = self.progress();
        for (place, spec, active) in progress.active() {
            // Its clock has moved if an earlier step has just ended.
            let Some(counted) = self.progress().steps[place].active().cloned() else { continue };
            let is_overdue = self.step_times_out_at(spec, &counted).is_some_and(|at| at <= self.context.now);
            match &active.work {
                StepWork::Sleep { until } if *until <= self.context.now => {
                    self.end_step(place, StepStatus::Done, "", None)
                }
                StepWork::Signal { name } if let Some(payload) = progress.signal_for(place, name) => {
                    self.end_step(place, StepStatus::Done, (*payload).clone(), None)
                }
                StepWork::Signal { name } if is_overdue => self.fail_attempt(
                    place,
                    StepStatus::TimedOut,
                    "",
                    format!("the signal `{name}` did not come {}", within(spec)),
                ),
                // The next attempt waits for the job's report, so that the two never work side by side.
                StepWork::Job { job, .. } if is_overdue => {
                    self.emit(Event::StepOverdue { step: spec.id.clone() });
                    self.emit(Event::Relayed {
                        relay: Relay::Stop { by: By::Abide, now: true },
                        children: vec![job.clone()],
                    });
                }
                StepWork::Sleep { .. } | StepWork::Signal { .. } | StepWork::Job { .. } | StepWork::Call { .. } => {}
            }
        }
    }

    /// Ends the steps that have nothing under way.
    pub(super) fn give_up_waits(&mut self, why: &str) {
        self.skip_unstarted(|_| true, why);
        for (place, _, step) in self.progress().all() {
            let only_waits = |active: &Active| matches!(active.work, StepWork::Sleep { .. } | StepWork::Signal { .. });
            if step.active().is_some_and(only_waits) || matches!(step.stage, Stage::Retry { .. }) {
                self.end_step(place, StepStatus::Stopped, "", Some(why.into()));
            }
        }
    }

    pub(in crate::decide) fn take_steps_call(&mut self, call: CallId) {
        let progress = self.progress();
        let Some((place, ..)) = progress.active().find(|(.., active)| active.work == StepWork::Call { call }) else {
            return;
        };
        let finished = self.finished[&call].clone();
        let Outcome { text, failed, whole, .. } = &*finished.outcome;
        // What went wrong stands at the end.
        let reason = text::tail(text.trim_start_matches("[abide] "), REASON_CHARS).to_owned();
        match finished.how {
            How::Ran | How::Verified if !failed => self.finish_step(place, whole.is_none().then(|| text.clone())),
            How::Skipped | How::Unknown => self.end_step(place, StepStatus::Stopped, "", Some(reason)),
            How::Ran if self.closing().is_some_and(|closing| closing.killing) => {
                self.end_step(place, StepStatus::Stopped, text.clone(), Some(reason))
            }
            How::Declined => self.end_step(place, StepStatus::Failed, "", Some(reason)),
            How::Ran if finished.tool == step_tool::ASK => self.fail_attempt(place, StepStatus::TimedOut, "", reason),
            How::Ran | How::Verified | How::Refused | How::Saved => {
                self.fail_attempt(place, StepStatus::Failed, text, reason)
            }
        }
    }

    pub(super) fn take_steps_report(&mut self, job: JobId, usage: Usage, report: Option<ChildReport>) {
        let is_awaited = self.children.iter().any(|child| child.id == job && child.ending.is_none());
        let Some(ChildReport { ending, reason, answer, .. }) = report.filter(|_| is_awaited) else { return };
        self.emit(Event::ChildSpent { child: job.clone(), usage });
        self.emit(Event::ChildEnded { child: job.clone(), ending, worktree: None });
        let progress = self.progress();
        // A cancelled run does not wait for its jobs, but what they spent is still its own.
        let Some((place, spec, active)) = progress.with_job(&job) else { return };
        let reason = reason.unwrap_or_default();
        match ending {
            Ending::Done => self.finish_step(place, Some(answer)),
            _ if active.overdue => {
                self.fail_attempt(place, StepStatus::TimedOut, &answer, format!("its job did not end {}", within(spec)))
            }
            // Whoever stopped it does not want it again.
            Ending::Stopped => self.end_step(place, StepStatus::Stopped, answer, Some(reason)),
            Ending::Failed | Ending::TimedOut => self.fail_attempt(place, ending.into(), &answer, reason),
        }
    }

    pub(in crate::decide) fn take_standing(&mut self, job: JobId, status: Status, reason: Option<String>) {
        let Some(progress) = self.progress.clone() else { return };
        let Some((place, spec, active)) = progress.with_job(&job) else { return };
        if progress.wrapped().is_some() && status == Status::Paused {
            let reason = Some(format!("its job was paused: {}", reason.unwrap_or_default()));
            // For this run it has ended, so the run's own end does not stop it.
            self.emit(Event::ChildEnded { child: job, ending: Ending::Stopped, worktree: None });
            self.end_step(place, StepStatus::Stopped, "", reason.clone());
            self.close(Ending::Stopped, reason, Author::Abide);
        } else if active.standing != status {
            let reason = reason.map(|reason| text::one_line(&reason, REASON_CHARS));
            self.emit(Event::StepMoved { step: spec.id.clone(), status, reason });
        }
    }
}

fn within(spec: &StepSpec) -> String {
    format!("within its timeout of {}", text::duration(spec.timeout.unwrap_or_default().0))
}

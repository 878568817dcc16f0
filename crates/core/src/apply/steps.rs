//! A run's steps, from their start to their output.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::Applied;
use crate::*;

impl Job {
    pub(super) fn progress_mut(&mut self) -> Applied<&mut RunProgress> {
        self.progress.as_mut().ok_or("needs a run")
    }

    fn step_mut(&mut self, id: &str) -> Applied<&mut StepProgress> {
        let progress = self.progress_mut()?;
        let place = progress.workflow.steps.iter().position(|step| step.id == id).ok_or("names an unknown step")?;
        Ok(&mut progress.steps[place])
    }

    pub(super) fn active_mut(&mut self, id: &str) -> Applied<&mut Active> {
        if let Stage::Active(active) = &mut self.step_mut(id)?.stage {
            Ok(active)
        } else {
            Err("needs a step that has started")
        }
    }

    pub(super) fn start_step(&mut self, id: &str, attempt: u32, work: &StepWork, at: Timestamp) -> Applied {
        let step = self.step_mut(id)?;
        let active = Active { work: work.clone(), standing: Status::Running, time: Duration::ZERO, overdue: false };
        (step.stage, step.attempts, step.reason) = (Stage::Active(active), attempt, None);
        step.started_at.get_or_insert(at);
        if let StepWork::Job { job, request } = work {
            step.job = Some(job.clone());
            let agent = request.as_ref().and_then(|request| request.agent.clone()).unwrap_or_default();
            let assignments = vec![Assignment { agent, task: id.to_owned(), worktree: false }];
            self.add_children(std::slice::from_ref(job), &Split { assignments, ..Split::default() });
        }
        self.steps += 1;
        Ok(())
    }

    pub(super) fn note_standing(&mut self, id: &str, status: Status, reason: &Option<String>) -> Applied {
        self.active_mut(id)?.standing = status;
        self.step_mut(id)?.reason = reason.clone();
        Ok(())
    }

    pub(super) fn end_step(
        &mut self,
        id: &str,
        stage: Stage,
        output: Option<Arc<Value>>,
        reason: Option<String>,
        at: Timestamp,
    ) -> Applied {
        let step = self.step_mut(id)?;
        step.ended_at = matches!(stage, Stage::Ended(_)).then_some(at);
        (step.stage, step.output, step.reason) = (stage, output, reason);
        Ok(())
    }

    pub(super) fn count_steps_time(&mut self, time: Duration) {
        let active = self.progress.iter().flat_map(RunProgress::active);
        let timed = active.filter(|(_, spec, active)| spec.timeout.is_some() && self.steps_clock_runs(active));
        for place in Vec::from_iter(timed.map(|(place, ..)| place)) {
            if let Some(Stage::Active(active)) = self.progress.as_mut().map(|progress| &mut progress.steps[place].stage)
            {
                active.time += time;
            }
        }
    }
}

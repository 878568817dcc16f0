//! Pausing a job, with or without a plan, and letting it go on.

use super::Draft;
use crate::*;

impl Draft<'_> {
    /// Pauses the job for a reason of abide's own.
    pub(super) fn hold(&mut self, reason: String) {
        self.abandon_request();
        self.emit(Event::Paused { by: By::Abide, reason });
    }

    pub(super) fn pause_by(&mut self, by: By, reason: String, plan: bool, order: Option<JobId>) -> Result<(), Refusal> {
        self.check_signal(&by)?;
        let in_order = self.pause().is_some_and(|pause| pause.order.is_some());
        let event = match &self.phase {
            Phase::Working | Phase::Idle { .. } if plan => Event::PauseRequested { by, reason, order },
            Phase::Working | Phase::Idle { .. } | Phase::Pausing(_) if !plan => Event::Paused { by, reason },
            // It takes the job out of a pause-all, so that the next start leaves it paused.
            Phase::Paused(_) if in_order && order.is_none() => Event::Paused { by, reason },
            _ => return Err(self.wrong_state("paused")),
        };
        self.emit(event);
        self.abandon_request();
        Ok(())
    }

    pub(super) fn take_saved_work(&mut self, pause: u64, folders: Vec<SavedFolder>) {
        if pending(self).iter().any(|owed| owed.work == Work::SaveWork(pause)) {
            self.emit(Event::WorkSaved { folders });
        }
    }

    pub(super) fn go_on_pausing(&mut self, pausing: Pausing) {
        match pausing.excuse {
            _ if !pausing.work_saved || self.request.is_some() || self.process().is_some() => {}
            Some(excuse) => self.save_plan(Author::Abide, account::plan(self, excuse)),
            None if self.spent_budget().is_some() => {
                self.save_plan(Author::Abide, account::plan(self, "its budget is spent"))
            }
            None => self.ask_aside(Purpose::Plan, self.context.policy.signals.wind_down),
        }
    }

    pub(super) fn save_plan(&mut self, by: Author, text: String) {
        let saved = account::saved_work(self).map(|saved| format!("\n\n## Saved work\n{saved}")).unwrap_or_default();
        self.emit(Event::PlanSaved { by, text: format!("{}{saved}", text.trim()) });
    }

    pub(super) fn resume(&mut self, by: By) -> Result<(), Refusal> {
        self.check_signal(&by)?;
        self.check_reviewed()?;
        self.check_plan_written("resumed")?;
        let interrupted = matches!(self.phase, Phase::Idle { .. }) && self.turn.interruption.is_some();
        if !interrupted && !matches!(self.status(), Status::Paused | Status::Waiting) {
            return Err(self.wrong_state("resumed"));
        }
        self.check_folder()?;
        self.catch_up_with_settings();
        if interrupted {
            self.begin_turn();
        }
        self.go_on(by);
        Ok(())
    }

    /// Nobody is there to judge a changed world, so this asks for more than a person's resume does.
    pub(super) fn undo_pause_all(&mut self, by: By, order: JobId) -> Result<(), Refusal> {
        self.check_plan_written("resumed")?;
        if self.pause().and_then(|pause| pause.order.as_ref()) != Some(&order) {
            return Err(Refusal::Conflict(format!(
                "it was no longer paused by this order: its status is {}",
                self.status()
            )));
        }
        if let Some(gone) = self.gone() {
            return Err(Refusal::Invalid(gone));
        }
        self.go_on(by);
        Ok(())
    }

    pub(super) fn resume_if_messaged(&mut self) {
        let last_sender = |notice: &std::sync::Arc<Notice>| match &notice.source {
            Source::Person { name } => Some(By::Person { name: name.clone() }),
            Source::Abide | Source::Reminder | Source::Unit { .. } | Source::Outside | Source::Continuation => None,
        };
        let Some(by) = self.inbox.notices.iter().rev().find_map(last_sender).filter(|_| self.inbox.roused) else {
            return;
        };
        self.skip_unstarted(|_| true, "it was skipped, because a message came while the job was paused");
        self.go_on(by);
    }

    fn go_on(&mut self, by: By) {
        let pause = self.pause().filter(|pause| pause.idle.is_none()).cloned();
        self.emit(Event::Resumed { by });
        if let Some(Pause { plan: Some(plan), at, .. }) = pause {
            let paused = text::duration(elapsed(at, self.context.now));
            let author = if plan.by == Author::Agent { "you" } else { "abide" };
            let text = format!(
                "This job was paused for {paused}, and now goes on. Your answer {}. Any results above are newer than \
                 this plan, which {author} wrote at the pause:\n\n{}",
                self.spec.origin.destination(),
                plan.text
            );
            // After a compaction there is no work to go on with.
            let quiet = self.session.as_ref().is_some_and(Session::only_compacts);
            self.notify(Priority::Next, Source::Abide, text, quiet);
            self.point_to_branches();
        }
    }

    pub(super) fn take_up_models(&mut self) {
        if let Some(models) = self.context.models.clone().filter(|models| **models != *self.models) {
            self.emit(Event::ModelsChanged { models });
        }
    }

    pub(super) fn catch_up_with_settings(&mut self) {
        self.take_up_models();
        if self.context.missing.agent && !self.agent_withdrawn {
            let text = "Your settings were removed, so your commands no longer get the variables that they set.";
            self.notify(Priority::Now, Source::Abide, text.into(), false);
            self.emit(Event::AgentWithdrawn);
        }
        let tools = self.context.missing.tools.clone();
        if !tools.is_empty() {
            self.notify(
                Priority::Now,
                Source::Abide,
                format!("You no longer have these tools: {}.", tools.join(", ")),
                false,
            );
            self.emit(Event::ToolsWithdrawn { tools });
        }
    }

    fn check_signal(&self, by: &By) -> Result<(), Refusal> {
        let signals = &self.context.policy.signals;
        signals.check_enabled()?;
        let By::Agent { job, agent } = by else { return Ok(()) };
        signals.permit(job, agent, &self.head())?;
        if self.context.agents_signals >= signals.max_per_root {
            return Err(Refusal::Braked(format!(
                "agents have signalled this job's root {} in a day; a person can do it, or raise signals.max_per_root",
                text::count(self.context.agents_signals as usize, "time")
            )));
        }
        Ok(())
    }

    pub(super) fn check_reviewed(&self) -> Result<(), Refusal> {
        if self.needs_review() {
            return Err(Refusal::Conflict(format!("job {0} needs a review first: run `abide review {0}`", self.id)));
        }
        Ok(())
    }

    pub(super) fn check_folder(&self) -> Result<(), Refusal> {
        if self.context.missing.dir {
            let dir = self.spec.dir.display();
            return Err(Refusal::Conflict(format!("the job's folder {dir} is gone: bring it back, or stop the job")));
        }
        Ok(())
    }
}

impl Job {
    pub fn check_may_drop(&self) -> Result<(), Refusal> {
        self.check_plan_written("dropped")?;
        if matches!(self.phase, Phase::Paused(_) | Phase::Ended(_)) {
            return Ok(());
        }
        Err(Refusal::Conflict(format!(
            "only a paused or ended job can be dropped, and the status of {} is {}",
            self.id,
            self.status()
        )))
    }

    fn check_plan_written(&self, wanted: &str) -> Result<(), Refusal> {
        if let Phase::Pausing(_) = self.phase {
            return Err(Refusal::Conflict(format!(
                "job {} cannot be {wanted} while its plan is being written; try again shortly",
                self.id
            )));
        }
        Ok(())
    }
}

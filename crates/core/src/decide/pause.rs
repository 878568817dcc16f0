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
        // A peer's order has come through the job's parent. That peer's resume must not undo this server's order.
        let is_anothers =
            |pause: &Pause| matches!(pause.by, By::Peer { .. }) && pause.order.is_some() && pause.order != order;
        if order.is_some() && self.pause().is_some_and(is_anothers) {
            self.emit(Event::PauseRequested { by, reason, order });
            self.abandon_request();
            return Ok(());
        }
        self.begin_pause(by, reason, plan, order)
    }

    pub(super) fn begin_pause(
        &mut self,
        by: By,
        reason: String,
        plan: bool,
        order: Option<JobId>,
    ) -> Result<(), Refusal> {
        let relay = Relay::Pause { by: by.clone(), reason: reason.clone(), plan, order: order.clone() };
        let in_order = self.pause().is_some_and(|pause| pause.order.is_some());
        let event = match &self.phase {
            Phase::Working | Phase::Idle { .. } if plan => Event::PauseRequested { by, reason, order },
            Phase::Working | Phase::Idle { .. } | Phase::Pausing(_) if !plan => Event::Paused { by, reason },
            // It takes the job out of a pause-all, so that the next start leaves it paused.
            Phase::Paused(_) if in_order && order.is_none() => Event::Paused { by, reason },
            // abide's own pause left its children working.
            Phase::Paused(Pause { by: By::Abide, order: None, .. })
                if order.is_none() && self.live_children().next().is_some() =>
            {
                Event::Paused { by, reason }
            }
            _ => return Err(self.wrong_state("paused")),
        };
        self.emit(event);
        self.relay(relay);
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
        let jobs =
            account::children(self).map(|jobs| format!("\n\n## Jobs that it started\n{jobs}")).unwrap_or_default();
        self.emit(Event::PlanSaved { by, text: format!("{}{jobs}{saved}", text.trim()) });
    }

    pub(super) fn resume(&mut self, by: By) -> Result<(), Refusal> {
        self.check_signal(&by)?;
        self.check_display_is_free()?;
        self.check_reviewed()?;
        self.check_plan_written("resumed")?;
        let interrupted = matches!(self.phase, Phase::Idle { .. }) && self.turn.interruption.is_some();
        if !interrupted && !matches!(self.status(), Status::Paused | Status::Waiting) {
            return Err(self.wrong_state("resumed"));
        }
        if self.status() == Status::Waiting && self.awaits_children {
            // What it waits for may have been paused by abide.
            self.relay(Relay::Resume { by, order: None });
            return Ok(());
        }
        self.check_folder()?;
        if self.stays_paused() {
            return Ok(());
        }
        self.catch_up_with_settings();
        if interrupted {
            self.begin_turn();
        }
        self.go_on(by);
        Ok(())
    }

    /// Pauses the job anew if it has lost something. A person who has been told of a lost tool may go on without it.
    pub(super) fn stays_paused(&mut self) -> bool {
        let Some(reason) = self.gone().filter(|_| matches!(self.phase, Phase::Paused(_))) else { return false };
        let was_told = self.pause().is_some_and(|pause| pause.by == By::Abide && pause.reason == reason);
        if !was_told {
            self.hold(reason);
        }
        !was_told || self.context.missing.access.is_some()
    }

    /// Nobody is there to judge a changed world, so this asks for more than a person's resume does.
    pub(super) fn undo_pause_all(&mut self, by: By, order: JobId) -> Result<(), Refusal> {
        if self.pause().is_none() && self.left_order.as_ref() == Some(&order) {
            return Ok(());
        }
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
        let last = self.inbox.notices.iter().rfind(|notice| notice.is_message()).filter(|_| self.inbox.roused);
        let Some(by) = last.and_then(|message| message.writer()).map(|name| By::Person { name: name.into() }) else {
            return;
        };
        self.resume_for_message(by);
    }

    pub(super) fn resume_for_message(&mut self, by: By) {
        if let Some(reason) = self.context.missing.access.clone() {
            return self.hold(reason);
        }
        self.skip_unstarted(
            |call| !call.role.is_scripted(),
            "it was skipped, because a message came while the job was paused",
        );
        self.go_on(by);
    }

    pub(super) fn go_on(&mut self, by: By) {
        let relay = self.pause().map(|pause| Relay::Resume { by: by.clone(), order: pause.order.clone() });
        let pause = self.pause().filter(|pause| pause.idle.is_none() && !self.is_run()).cloned();
        self.emit(Event::Resumed { by });
        relay.into_iter().for_each(|relay| self.relay(relay));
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

    pub(super) fn check_signal(&self, by: &By) -> Result<(), Refusal> {
        let signals = &self.context.policy.signals;
        signals.check_enabled()?;
        signals.permit(by, &self.head())?;
        if by.is_braked() && self.context.agents_signals >= signals.max_per_root {
            let (who, place) = match by {
                By::Peer { .. } => ("agents and peers", format!(" on {}", signals.server)),
                _ => ("agents", String::new()),
            };
            let in_file = if place.is_empty() { String::new() } else { format!(" in abide.toml{place}") };
            return Err(Refusal::Braked(format!(
                "{who} have signalled this job's root {} in a day; a person{place} can do it, or raise signals.max_per_root{in_file}",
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
        if matches!(self.phase, Phase::Paused(_) | Phase::Ended(_)) || self.status() == Status::Paused {
            return Ok(());
        }
        Err(Refusal::Conflict(format!(
            "only a paused or ended job can be dropped, and the status of {} is {}",
            self.id,
            self.status()
        )))
    }

    pub(super) fn check_plan_written(&self, wanted: &str) -> Result<(), Refusal> {
        if let Phase::Pausing(_) = self.phase {
            return Err(Refusal::Conflict(format!(
                "job {} cannot be {wanted} while its plan is being written; try again shortly",
                self.id
            )));
        }
        Ok(())
    }
}

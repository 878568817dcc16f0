//! What ties a job to a run: as one of its steps, or with `workflows.wrap_jobs` as its only one.

use std::sync::Arc;

use super::*;
use crate::*;

/// A wrapped job has one run for each stretch between its pauses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Wrap {
    /// Counts from 1.
    number: u32,
    is_open: bool,
    /// The event that opened or closed that run.
    seq: u64,
}

impl Wrap {
    pub(crate) const FIRST: Self = Self { number: 1, is_open: true, seq: 1 };
    /// No file can have this name.
    pub const WORKFLOW: &str = "(job)";

    pub(crate) fn follow(&mut self, phase: &Phase, seq: u64) {
        let is_open = match phase {
            Phase::Working | Phase::Idle { .. } => true,
            Phase::Closing(_) => self.is_open,
            Phase::Pausing(_) | Phase::Paused(_) | Phase::Ended(_) => false,
        };
        if is_open != self.is_open {
            *self = Self { number: self.number + u32::from(is_open), is_open, seq };
        }
    }

    pub fn spec(job: JobHead, continues: Option<JobId>) -> Spec {
        let steps = vec![StepSpec::new("job", Vec::new(), StepTask::Follow { job: job.id })];
        let workflow = Workflow { name: Self::WORKFLOW.into(), steps, ..Workflow::default() };
        let lineage = Lineage { requester: job.requester, trigger: job.trigger, ..Lineage::default() };
        Spec { lineage, ..Spec::of_run(job.root, workflow, Map::new(), job.dir, continues) }
    }
}

impl Spec {
    /// A run has no agent. Its commands get what `[workflows]` gives them, under a name that no agent can have.
    pub const RUNS_AGENT: &str = "(workflow)";

    pub fn of_run(
        root: JobId,
        workflow: Workflow,
        input: Map<String, Value>,
        dir: PathBuf,
        continues: Option<JobId>,
    ) -> Self {
        Self {
            task: format!("Workflow {}", workflow.name),
            agent: Self::RUNS_AGENT.into(),
            kind: Kind::Task,
            dir,
            path: None,
            origin: Origin::Nobody,
            root,
            guard: Guard { ask: Ask::Never, sandbox: workflow.sandbox, ..Guard::default() },
            worker: Worker::Workflow { workflow: Arc::new(workflow), input: Arc::new(input), continues },
            limits: Limits::default(),
            check: None,
            lineage: Lineage::default(),
        }
    }
}

impl Job {
    /// The latest run that wraps it.
    pub fn wrapper(&self) -> Option<JobId> {
        self.wrap.map(|wrap| self.wrapper_number(wrap.number))
    }

    fn wrapper_number(&self, number: u32) -> JobId {
        JobId::derived(&format!("{} run {number}", self.id))
    }

    /// For an event that has just been applied.
    pub(crate) fn errand_for_wrapper(&self, record: &Record) -> Option<Errand> {
        let wrap = self.wrap.filter(|wrap| wrap.seq == record.seq)?;
        let (run, job) = (self.wrapper_number(wrap.number), self.id.clone());
        Some(match &self.phase {
            _ if wrap.is_open => {
                Errand::Wrap { run, job, continues: (wrap.number > 1).then(|| self.wrapper_number(wrap.number - 1)) }
            }
            Phase::Ended(Ended { ending, reason, answer, .. }) => {
                let report =
                    ChildReport { ending: *ending, reason: reason.clone(), answer: answer.to_string(), dir: None };
                Errand::Report { to: run, child: job, usage: self.usage_with_children(), report: Some(report) }
            }
            _ => Errand::Stand { to: run, job, status: Status::Paused, reason: self.status_and_reason().1 },
        })
    }

    /// Tells its run that its status is no longer what it was `before`.
    pub fn letter_of_standing(&self, before: Option<&Job>) -> Option<Letter> {
        let to = match &self.spec.origin {
            Origin::Run { run, .. } => run.clone(),
            _ => self.wrapper().filter(|_| self.wrap.is_some_and(|wrap| wrap.is_open))?,
        };
        let (status, reason) = self.status_and_reason();
        let is_news = before.map_or(status != Status::Running, |before| before.status() != status);
        let errand = Errand::Stand { to, job: self.id.clone(), status, reason };
        (is_news && !status.is_ended()).then(|| Letter { root: self.spec.root.clone(), errand })
    }

    /// The letter that starts a step's job.
    pub(crate) fn errand_for_step(&self, record: &Record) -> Option<Errand> {
        let Event::StepStarted { step, work: StepWork::Job { job, request: Some(request) }, .. } = &record.event else {
            return None;
        };
        Some(Errand::Start(Box::new(Start {
            id: job.clone(),
            request: (**request).clone(),
            origin: Origin::Run { run: self.id.clone(), step: step.clone() },
            lineage: Lineage { parent: Some(self.id.clone()), ..self.spec.lineage.clone() },
            budget: LimitChanges::default(),
            split: None,
        })))
    }
}

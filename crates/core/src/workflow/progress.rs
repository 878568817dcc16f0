//! How far a run has come.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;

use super::*;
use crate::{CallId, Ending, Job, NewJob, Phase, Status};

pub const MAX_SIGNAL_NAME_CHARS: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub struct RunProgress {
    pub workflow: Arc<Workflow>,
    pub input: Arc<Map<String, Value>>,
    /// In the order of the workflow's.
    pub steps: imbl::Vector<StepProgress>,
    /// Each name and payload that has come, oldest first.
    pub signals: imbl::Vector<(String, Arc<Value>)>,
    pub(crate) edges: Arc<[Vec<usize>]>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StepProgress {
    pub stage: Stage,
    pub attempts: u32,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    /// None if it was too long to keep.
    pub output: Option<Arc<Value>>,
    pub reason: Option<String>,
    /// That of its latest attempt.
    pub job: Option<JobId>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Stage {
    Pending,
    Active(Active),
    Retry { at: Timestamp },
    Ended(StepStatus),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Active {
    pub work: StepWork,
    /// What its job last said of itself.
    pub standing: Status,
    /// What counts toward its timeout, up to the last event.
    pub time: Duration,
    /// Its job has been told to stop for that timeout.
    pub overdue: bool,
}

/// What one attempt at a step waits for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum StepWork {
    Job {
        job: JobId,
        /// What its letter starts it with. Null if it exists already.
        request: Option<Arc<NewJob>>,
    },
    Call {
        call: CallId,
    },
    Sleep {
        until: Timestamp,
    },
    Signal {
        name: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StepStatus {
    Pending,
    Queued,
    Running,
    Waiting,
    NeedsApproval,
    NeedsReview,
    Pausing,
    Paused,
    Done,
    Skipped,
    Failed,
    Stopped,
    TimedOut,
}

impl fmt::Display for StepStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl From<Status> for StepStatus {
    fn from(status: Status) -> Self {
        match status {
            Status::Queued => Self::Queued,
            Status::Running | Status::Stopping => Self::Running,
            Status::Waiting | Status::Idle => Self::Waiting,
            Status::NeedsApproval => Self::NeedsApproval,
            Status::NeedsReview => Self::NeedsReview,
            Status::Pausing => Self::Pausing,
            Status::Paused => Self::Paused,
            Status::Done => Self::Done,
            Status::Failed => Self::Failed,
            Status::Stopped => Self::Stopped,
            Status::TimedOut => Self::TimedOut,
        }
    }
}

impl From<Ending> for StepStatus {
    fn from(ending: Ending) -> Self {
        Status::from(ending).into()
    }
}

impl StepProgress {
    pub fn active(&self) -> Option<&Active> {
        if let Stage::Active(active) = &self.stage { Some(active) } else { None }
    }
}

impl Active {
    pub fn is_paused(&self) -> bool {
        matches!(self.standing, Status::Pausing | Status::Paused)
    }
}

impl RunProgress {
    pub(crate) fn new(workflow: &Arc<Workflow>, input: &Arc<Map<String, Value>>) -> Self {
        let (attempts, started_at, ended_at, reason, job) = Default::default();
        let output = Some(Arc::new(Value::from("")));
        let pending = StepProgress { stage: Stage::Pending, attempts, started_at, ended_at, output, reason, job };
        Self {
            steps: std::iter::repeat_n(pending, workflow.steps.len()).collect(),
            edges: workflow.edges().into(),
            signals: imbl::Vector::new(),
            workflow: workflow.clone(),
            input: input.clone(),
        }
    }

    /// Each with its place.
    pub fn all(&self) -> impl Iterator<Item = (usize, &StepSpec, &StepProgress)> {
        self.workflow.steps.iter().zip(&self.steps).enumerate().map(|(at, (spec, step))| (at, spec, step))
    }

    pub fn active(&self) -> impl Iterator<Item = (usize, &StepSpec, &Active)> {
        self.all().filter_map(|(at, spec, step)| Some((at, spec, step.active()?)))
    }

    pub fn with_job(&self, id: &JobId) -> Option<(usize, &StepSpec, &Active)> {
        self.active().find(|(.., active)| matches!(&active.work, StepWork::Job { job, .. } if job == id))
    }

    pub fn paused_step(&self) -> Option<(usize, &StepSpec, &Active)> {
        self.active().find(|(.., active)| active.is_paused() && !active.overdue)
    }

    /// The step that keeps the run from being done.
    pub fn failed_step(&self) -> Option<(&StepSpec, &StepProgress)> {
        let failed = |stage: &Stage| matches!(stage, Stage::Ended(status) if ![StepStatus::Done, StepStatus::Skipped].contains(status));
        let all = self.all().filter(|(_, spec, step)| !spec.may_fail && failed(&step.stage));
        // Those that were stopped may only have made way for it.
        let first = all.min_by_key(|(.., step)| (step.ended_at, step.stage == Stage::Ended(StepStatus::Stopped)));
        first.map(|(_, spec, step)| (spec, step))
    }

    pub(crate) fn is_ready(&self, place: usize) -> bool {
        self.edges[place].iter().all(|need| matches!(self.steps[*need].stage, Stage::Ended(_)))
    }

    /// Waits in a row take one signal each, and waits side by side share one, whenever the signals came.
    pub(crate) fn signal_for(&self, place: usize, wanted: &str) -> Option<Arc<Value>> {
        let mut came = self.signals.iter().filter(|(name, _)| name == wanted).peekable();
        came.peek()?;
        came.nth(self.taken_before(place, wanted, &mut vec![None; self.edges.len()]))
            .map(|(_, payload)| payload.clone())
    }

    /// The most waits for this signal that have had one, on any one way to the step.
    fn taken_before(&self, place: usize, wanted: &str, known: &mut [Option<usize>]) -> usize {
        if let Some(taken) = known[place] {
            return taken;
        }
        let took_one = |at: usize| {
            self.steps[at].stage == Stage::Ended(StepStatus::Done)
                && matches!(&self.workflow.steps[at].task, StepTask::WaitSignal { name } if name == wanted)
        };
        let ways =
            self.edges[place].iter().map(|need| self.taken_before(*need, wanted, known) + usize::from(took_one(*need)));
        let taken = ways.max().unwrap_or(0);
        *known[place].insert(taken)
    }

    /// The job that this run only wraps.
    pub fn wrapped(&self) -> Option<&JobId> {
        if let StepTask::Follow { job } = &self.workflow.steps.first()?.task { Some(job) } else { None }
    }
}

impl Job {
    pub fn is_run(&self) -> bool {
        self.progress.is_some()
    }

    /// A step must not time out because a person has paused something, or has not looked at it yet.
    pub(crate) fn steps_clock_runs(&self, active: &Active) -> bool {
        match active.work {
            StepWork::Job { .. } => !active.overdue && matches!(active.standing, Status::Running | Status::Waiting),
            // The signal may be due from a step that cannot start.
            StepWork::Signal { .. } => self.phase == Phase::Working && !self.holds_steps_back(),
            // A keeper and an approval have times of their own.
            StepWork::Call { .. } | StepWork::Sleep { .. } => false,
        }
    }

    fn holds_steps_back(&self) -> bool {
        self.needs_review() || self.progress.as_ref().is_some_and(|progress| progress.paused_step().is_some())
    }

    pub(crate) fn step_times_out_at(&self, spec: &StepSpec, active: &Active) -> Option<Timestamp> {
        let left = spec.timeout.filter(|_| self.steps_clock_runs(active))?.0.saturating_sub(active.time);
        self.updated_at.checked_add(left).ok()
    }

    /// When a sleep ends, a step times out, or a retry is due.
    pub(crate) fn steps_wake_at(&self) -> Option<Timestamp> {
        let progress = self.progress.as_ref().filter(|_| self.phase == Phase::Working)?;
        let timeouts = progress.active().filter_map(|(_, spec, active)| self.step_times_out_at(spec, active));
        timeouts.chain(self.steps_due_at()).min()
    }

    /// When a sleep ends or a retry is due. Unlike a timeout, these come nearer while abide is down.
    pub(crate) fn steps_due_at(&self) -> Option<Timestamp> {
        let due = self.progress.as_ref()?.all().filter_map(|(_, spec, step)| match &step.stage {
            Stage::Active(Active { work: StepWork::Sleep { until }, .. }) => Some(*until),
            Stage::Retry { at } => Some(*at).filter(|_| self.may_start_step(spec)),
            Stage::Pending | Stage::Active(_) | Stage::Ended(_) => None,
        });
        due.min()
    }

    pub(crate) fn may_start_step(&self, spec: &StepSpec) -> bool {
        /// Each is a process, and they take no slots.
        const MAX_COMMANDS: usize = 32;
        let commands = || self.open.values().filter(|call| call.tool == "shell").count();
        !self.holds_steps_back() && (!matches!(spec.task, StepTask::Shell { .. }) || commands() < MAX_COMMANDS)
    }
}

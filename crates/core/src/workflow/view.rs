//! A run as the API and the command line show it.

use jiff::Timestamp;

use super::*;
use crate::*;

/// Every commit of a run writes all of its steps.
const SHOWN_CHARS: usize = 300;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = WorkflowRun)]
pub struct RunView {
    pub id: JobId,
    pub workflow: String,
    pub status: Status,
    /// Why it is not running, in words.
    pub reason: Option<String>,
    /// When a waiting run goes on.
    pub until: Option<Timestamp>,
    pub revision: u64,
    #[schema(value_type = Object)]
    pub input: Map<String, Value>,
    #[schema(value_type = String)]
    pub dir: PathBuf,
    pub root: JobId,
    /// `schedule` or `webhook`, if no person started it.
    pub trigger: Option<String>,
    /// The job that it wraps.
    pub job: Option<JobId>,
    /// The run that wrapped the same job until its pause.
    pub continues: Option<JobId>,
    pub paused_step: Option<String>,
    pub steps: Vec<StepView>,
    pub approvals: Vec<ApprovalView>,
    pub uncertain: Vec<UncertainView>,
    pub answer: Option<String>,
    /// Of its steps' jobs that have ended.
    pub usage: Usage,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

/// What a run has that a job has not, and that never changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RunHead {
    pub name: String,
    #[schema(value_type = Object)]
    pub input: Map<String, Value>,
    pub wraps: Option<JobId>,
    pub continues: Option<JobId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StepView {
    pub id: String,
    /// The key that gives it its kind in the file, such as `agent` or `wait_signal`; or `job`.
    pub kind: String,
    /// That key's value, in one line.
    pub what: String,
    pub needs: Vec<String>,
    pub status: StepStatus,
    pub reason: Option<String>,
    pub until: Option<Timestamp>,
    pub attempts: u32,
    pub job: Option<JobId>,
    /// Its call, while that is open.
    pub call: Option<CallId>,
    pub output: Value,
    /// Whether `output` is only the start.
    pub output_is_cut: bool,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
}

impl JobView {
    /// None for a job that is not a run.
    pub fn into_run(self) -> Option<RunView> {
        let Self { head, state } = self;
        let RunHead { name, input, wraps, continues } = head.workflow?;
        let paused = state.progress.iter().find(|step| matches!(step.status, StepStatus::Pausing | StepStatus::Paused));
        Some(RunView {
            id: head.id,
            workflow: name,
            status: state.status,
            reason: state.reason,
            until: state.until,
            revision: state.revision,
            input,
            dir: head.dir,
            root: head.root,
            trigger: head.trigger,
            job: wraps,
            continues,
            paused_step: paused.map(|step| step.id.clone()),
            steps: state.progress,
            approvals: state.approvals,
            uncertain: state.uncertain,
            answer: state.answer,
            usage: state.children_usage,
            created_at: head.created_at,
            updated_at: state.updated_at,
        })
    }
}

/// A value as a template puts it in.
pub fn as_text(value: &Value) -> std::borrow::Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        Value::Null => "".into(),
        other => other.to_string().into(),
    }
}

impl Job {
    pub(crate) fn run_head(&self) -> Option<RunHead> {
        let Worker::Workflow { workflow, input, continues } = &self.spec.worker else { return None };
        let wraps = self.progress.as_ref()?.wrapped().cloned();
        Some(RunHead { name: workflow.name.clone(), input: (**input).clone(), wraps, continues: continues.clone() })
    }

    pub(crate) fn step_views(&self) -> Vec<StepView> {
        let view = |(_, spec, step): (usize, &StepSpec, &StepProgress)| {
            let ((kind, what), (status, reason, until)) = (spec.task.heading(), self.step_status(spec, step));
            let output = step.output.as_deref().filter(|_| step.ended_at.is_some()).unwrap_or(&Value::Null);
            let whole = as_text(output);
            let start = text::head(&whole, SHOWN_CHARS);
            let call = step
                .active()
                .and_then(|active| if let StepWork::Call { call } = active.work { Some(call) } else { None });
            StepView {
                id: spec.id.clone(),
                kind: kind.into(),
                what: text::one_line(&what, MAX_SIGNAL_NAME_CHARS),
                needs: spec.needs.clone(),
                status,
                reason,
                until,
                attempts: step.attempts,
                job: step.job.clone(),
                call,
                output: if start.len() < whole.len() { start.into() } else { output.clone() },
                output_is_cut: start.len() < whole.len(),
                started_at: step.started_at,
                ended_at: step.ended_at,
            }
        };
        self.progress.iter().flat_map(RunProgress::all).map(view).collect()
    }

    fn step_status(&self, spec: &StepSpec, step: &StepProgress) -> (StepStatus, Option<String>, Option<Timestamp>) {
        let (reason, waits) = (step.reason.clone(), |why: String, until| (StepStatus::Waiting, Some(why), until));
        let active = match &step.stage {
            Stage::Pending => return (StepStatus::Pending, None, None),
            Stage::Ended(status) => return (*status, reason, None),
            Stage::Retry { at } => {
                return waits(
                    format!("it is tried again after attempt {}: {}", step.attempts, reason.unwrap_or_default()),
                    Some(*at),
                );
            }
            Stage::Active(active) => active,
        };
        match &active.work {
            StepWork::Job { .. } => (active.standing.into(), reason, None),
            StepWork::Sleep { until } => waits("it sleeps".into(), Some(*until)),
            StepWork::Signal { name } => {
                waits(format!("it waits for the signal `{name}`"), self.step_times_out_at(spec, active))
            }
            StepWork::Call { call } => match self.open.get(call).map(|call| &call.state) {
                Some(CallState::Held(hold)) => {
                    (StepStatus::NeedsApproval, Some("it waits for a person's answer".into()), Some(hold.expires_at))
                }
                Some(CallState::Uncertain { .. }) => {
                    (StepStatus::NeedsReview, Some("its outcome was lost".into()), None)
                }
                Some(CallState::Waiting | CallState::Started { .. }) | None => (StepStatus::Running, None, None),
            },
        }
    }

    /// For a working run. A step whose job is paused pauses the run.
    pub(crate) fn run_status(&self) -> Option<(Status, Option<String>)> {
        let progress = self.progress.as_ref().filter(|_| self.phase == Phase::Working)?;
        let words = |spec: &StepSpec, step: &StepProgress| {
            let job = step.job.as_ref().filter(|_| step.active().is_some());
            let job = job.map(|job| format!(" (job {job})")).unwrap_or_default();
            Some(format!("at step {}{job}: {}", spec.id, self.step_status(spec, step).1.unwrap_or_default()))
        };
        if let Some((at, spec, active)) = progress.paused_step() {
            let failed =
                progress.failed_step().map(|(failed, _)| format!(". Step {} has failed, so the run will", failed.id));
            let reason = words(spec, &progress.steps[at]).map(|reason| reason + &failed.unwrap_or_default());
            return Some((active.standing, reason));
        }
        if let Some((call, hold)) = self.held().next() {
            let (id, question) = (format!("{}-{}", self.id, hold.approval), as_text(&call.arguments["question"]));
            let question = text::one_line(&question, SHOWN_CHARS);
            return Some((
                Status::NeedsApproval,
                Some(format!("it asks “{question}”; answer with `abide approve {id}` or `abide decline {id}`")),
            ));
        }
        let live = Vec::from_iter(
            progress.all().filter(|(.., step)| matches!(step.stage, Stage::Active(_) | Stage::Retry { .. })),
        );
        let runs = live.iter().any(|(_, spec, step)| self.step_status(spec, step).0 == StepStatus::Running);
        Some(match live.first().filter(|_| !runs) {
            Some((_, spec, step)) => (Status::Waiting, words(spec, step)),
            None => (Status::Running, None),
        })
    }

    /// A Markdown list of the steps that fit.
    pub(crate) fn list_of_steps(&self, fits: impl Fn(StepStatus) -> bool) -> String {
        let line = |StepView { id, status, reason, .. }: StepView| {
            format!("- {id}: {status}{}", reason.map(|reason| format!(" ({reason})")).unwrap_or_default())
        };
        let lines = self.step_views().into_iter().filter(|step| fits(step.status)).map(line);
        lines.reduce(|lines, line| format!("{lines}\n{line}")).unwrap_or_else(|| "None.".into())
    }
}

impl Event {
    /// A line for a run's log, if the event is one that only runs have.
    pub fn news_of_step(&self) -> Option<String> {
        let because = |reason: &Option<String>| reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        Some(if let Self::StepStarted { step, attempt, work } = self {
            let again = if *attempt > 1 { format!(" (attempt {attempt})") } else { String::new() };
            let what = match work {
                StepWork::Job { job, .. } => format!(", as job {job}"),
                StepWork::Sleep { until } => format!(", and sleeps until {until:.0}"),
                StepWork::Signal { name } => format!(", and waits for the signal `{name}`"),
                StepWork::Call { .. } => String::new(),
            };
            format!("Step {step} began{again}{what}")
        } else if let Self::StepMoved { step, status, reason } = self {
            format!("The job of step {step} {}{}", status.in_words(), because(reason))
        } else if let Self::StepOverdue { step } = self {
            format!("Step {step} has passed its timeout, so its job is stopped")
        } else if let Self::StepFailed { step, reason, .. } = self {
            format!("Step {step} failed, and is tried again: {reason}")
        } else if let Self::StepEnded { step, status, reason, .. } = self {
            format!("Step {step} ended as {status}{}", because(reason))
        } else if let Self::SignalReceived { by, name, .. } = self {
            format!("The signal `{name}` came from {by}")
        } else {
            return None;
        })
    }
}

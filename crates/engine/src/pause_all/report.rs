//! Where a pause-all stands, and whether a restart is safe.

use abide_core::*;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{is_held, is_still, strays};
use crate::PeerPause;
use crate::ports::PauseOrder;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PauseAllReport {
    pub safe_to_restart: bool,
    pub verdict: PauseAllVerdict,
    /// The jobs that the order holds, and that the next start resumes.
    pub jobs: Vec<JobView>,
    pub not_paused: Vec<Remark>,
    /// The commands that a reboot would cut. A restart of abide alone does not.
    pub commands: Vec<Remark>,
    /// The steps of workflows' runs that go on all the same.
    #[serde(default)]
    pub steps: Vec<UnpausedStep>,
    pub peers: Vec<PeerPause>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct UnpausedStep {
    pub run: JobId,
    pub step: String,
    pub why: String,
}

/// The worst comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PauseAllVerdict {
    Safe,
    PlansNotConfirmed,
    NotSafe,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Remark {
    pub job: JobId,
    pub text: String,
}

impl PauseAllReport {
    pub(super) fn of(order: &PauseOrder, views: Vec<JobView>, refusals: &[Remark]) -> Self {
        let (mut jobs, mut not_paused, mut commands, mut confirmed) = (Vec::new(), Vec::new(), Vec::new(), true);
        let steps = views.iter().flat_map(|run| unpaused_steps(run, &views, refusals)).collect();
        for job in views {
            let remark = |text: String| Remark { job: job.head.id.clone(), text };
            commands.extend(job.state.commands.iter().map(|command| remark(command.summary.clone())));
            let stray = |call: &UncertainView| {
                format!("{}, perhaps, on its earlier node", summary(&call.tool, &call.arguments))
            };
            commands.extend(strays(&job).map(stray).map(remark));
            confirmed &= job.state.status != Status::Pausing;
            if !is_still(&job) && job.state.status != Status::Pausing {
                let refusal = refusals.iter().find(|refused| refused.job == job.head.id).cloned();
                let reason = job.state.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
                not_paused
                    .push(refusal.unwrap_or_else(|| remark(format!("its status is {}{reason}", job.state.status))));
            } else if is_held(&job, &order.id) {
                jobs.push(job);
            }
        }
        let verdict = match (not_paused.is_empty(), confirmed) {
            (false, _) => PauseAllVerdict::NotSafe,
            (true, false) => PauseAllVerdict::PlansNotConfirmed,
            (true, true) => PauseAllVerdict::Safe,
        };
        Self {
            safe_to_restart: verdict == PauseAllVerdict::Safe,
            verdict,
            jobs,
            not_paused,
            commands,
            steps,
            peers: Vec::new(),
        }
    }

    pub(crate) fn with_peers(self, peers: Vec<PeerPause>) -> Self {
        let verdict = peers.iter().map(|peer| peer.verdict).fold(self.verdict, PauseAllVerdict::max);
        Self { safe_to_restart: verdict == PauseAllVerdict::Safe, verdict, peers, ..self }
    }
}

fn unpaused_steps(run: &JobView, views: &[JobView], refusals: &[Remark]) -> Vec<UnpausedStep> {
    let why = |step: &StepView| match (step.kind.as_str(), step.status) {
        _ if step.ended_at.is_some() => None,
        ("shell", StepStatus::Running) if run.state.commands.iter().any(|command| Some(command.call) == step.call) => {
            Some("a command cannot pause. It runs on through a restart of abide, and a reboot would cut it".into())
        }
        ("sleep", StepStatus::Waiting) => {
            Some("a sleep goes by the clock. The steps after it wait for the resume".into())
        }
        ("ask", StepStatus::NeedsApproval) => Some("its question stays open, and can expire meanwhile".into()),
        _ => {
            let job = views.iter().find(|job| step.job.as_ref() == Some(&job.head.id))?;
            let refusal =
                refusals.iter().find(|refused| refused.job == job.head.id).map(|refused| refused.text.clone());
            let why = refusal.unwrap_or_else(|| format!("its status is {}", job.state.status));
            (!is_still(job) && job.state.status != Status::Pausing)
                .then(|| format!("its job {} did not pause: {why}", job.head.id))
        }
    };
    let line =
        |step: &StepView| Some(UnpausedStep { run: run.head.id.clone(), step: step.id.clone(), why: why(step)? });
    run.state.progress.iter().filter_map(line).collect()
}

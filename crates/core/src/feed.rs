//! What the world outside a job hears of it: signal events, which outlive the job, and notifications.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Signal {
    pub at: Timestamp,
    #[serde(flatten)]
    pub what: Signalled,
    /// Null for what concerns all jobs.
    pub job: Option<JobId>,
    /// The job's root; for what concerns all jobs, the order's own id.
    pub root: JobId,
    pub by: By,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Signalled {
    Pause { reason: String },
    PlanSaved { author: Author, branches: Vec<String> },
    Resume,
    ResumeFailed { reason: String },
    Drop,
    Emit { name: String, payload: serde_json::Value },
    PauseAll { reason: String, jobs: Vec<JobId> },
    PauseAllReport { report: ResumeReport },
}

/// What `notifications.command` reads on its stdin.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notification {
    /// The same if a crash makes it go out twice.
    pub id: String,
    pub at: Timestamp,
    pub r#type: Occasion,
    /// For a person.
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<JobView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report: Option<ResumeReport>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Occasion {
    NeedsApproval,
    NeedsReview,
    /// abide paused the job, and a person has to resume it.
    Paused,
    /// A limit or an error ended a chat's turn.
    Interrupted,
    Ended,
    PauseAllReport,
}

impl Job {
    pub fn signal(&self, at: Timestamp, by: By, what: Signalled) -> Signal {
        Signal { at, what, job: Some(self.id.clone()), root: self.spec.root.clone(), by }
    }

    pub fn branches(&self) -> Vec<String> {
        self.saved_work.iter().filter_map(|folder| folder.branch.clone()).collect()
    }

    /// The signal event for an event that has just been applied, if it is one.
    pub fn signal_for(&self, record: &Record) -> Option<Signal> {
        let (by, what) = if let Event::PauseRequested { by, reason, .. } | Event::Paused { by, reason } = &record.event
        {
            (by.clone(), Signalled::Pause { reason: reason.clone() })
        } else if let Event::PlanSaved { by, .. } = &record.event {
            (By::Abide, Signalled::PlanSaved { author: *by, branches: self.branches() })
        } else if let Event::Resumed { by } = &record.event {
            (by.clone(), Signalled::Resume)
        } else {
            return None;
        };
        Some(self.signal(record.at, by, what))
    }

    /// The notification for an event that has just been applied, if a person should hear of it.
    pub fn notification_for(&self, record: &Record) -> Option<Notification> {
        let event = &record.event;
        if self.progress.as_ref().is_some_and(|run| run.wrapped().is_some()) {
            return None;
        }
        let closed_by_restart = self.session.as_ref().is_some_and(|session| session.reply.closed);
        let goes_on_elsewhere = self.spec.lineage.parent.is_some() || self.turn.handed_over.is_some();
        let occasions = [
            (matches!(event, Event::ApprovalRequested { .. }), Occasion::NeedsApproval),
            (
                matches!(event, Event::CallUncertain { .. }) && !matches!(self.phase, Phase::Closing(_)),
                Occasion::NeedsReview,
            ),
            (matches!(event, Event::Paused { by: By::Abide, .. }), Occasion::Paused),
            (matches!(event, Event::Interrupted { .. }), Occasion::Interrupted),
            (matches!(event, Event::Ended { .. }) && !closed_by_restart && !goes_on_elsewhere, Occasion::Ended),
        ];
        let occasion = occasions.into_iter().find_map(|(fits, occasion)| fits.then_some(occasion))?;
        let view = self.view();
        let reason = view.state.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        let text = format!(
            "{} {} ({}) {}{reason}",
            if self.is_run() { "Run" } else { "Job" },
            self.id,
            text::whole_words(&self.spec.task, 60),
            view.state.status.in_words()
        );
        let id = format!("{}-{}", self.id, record.seq);
        Some(Notification { id, at: record.at, r#type: occasion, text, job: Some(view), report: None })
    }
}

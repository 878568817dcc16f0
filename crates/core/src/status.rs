//! A job's status, and why it is not running.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::*;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Queued,
    Running,
    Waiting,
    NeedsApproval,
    NeedsReview,
    Pausing,
    Paused,
    Stopping,
    Idle,
    Done,
    Failed,
    Stopped,
    TimedOut,
}

impl Status {
    pub const UNFINISHED: [Self; 9] = {
        use Status::*;
        [Queued, Running, Waiting, NeedsApproval, NeedsReview, Pausing, Paused, Stopping, Idle]
    };

    /// It finishes "The job …".
    pub fn in_words(self) -> String {
        let words = self.to_string().replace('_', " ");
        if matches!(self, Self::NeedsApproval | Self::NeedsReview | Self::Failed | Self::TimedOut) {
            words
        } else {
            format!("is {words}")
        }
    }

    pub fn is_ended(self) -> bool {
        matches!(self, Self::Done | Self::Failed | Self::Stopped | Self::TimedOut)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl From<Ending> for Status {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Done => Self::Done,
            Ending::Failed => Self::Failed,
            Ending::Stopped => Self::Stopped,
            Ending::TimedOut => Self::TimedOut,
        }
    }
}

impl Job {
    pub fn status(&self) -> Status {
        self.status_and_reason().0
    }

    pub(crate) fn status_and_reason(&self) -> (Status, Option<String>) {
        let paused = |Pause { by, reason, .. }: &Pause| match by {
            By::Abide => reason.clone(),
            _ if reason.is_empty() => format!("paused by {by}"),
            _ => format!("paused by {by}: {reason}"),
        };
        let (status, reason) = match (&self.phase, self.uncertain().next(), self.held().next()) {
            (Phase::Pausing(pausing), ..) => (Status::Pausing, paused(&pausing.pause)),
            (_, Some((call, _)), _) => (
                Status::NeedsReview,
                format!("the outcome of a call was lost ({}); decide with `abide review {}`", call.summary(), self.id),
            ),
            (Phase::Paused(_), ..) if let Some(TakeOver { by, reason, .. }) = &self.desk.taken_over => {
                (Status::Paused, format!("{by} {reason}; `abide hand-back {}` hands it back", self.id))
            }
            (Phase::Paused(pause), ..) => (Status::Paused, paused(pause)),
            _ if let Some(status) = self.run_status() => return status,
            (_, _, Some((call, Hold { approval, reason, .. }))) => {
                let id = format!("{}-{approval}", self.id);
                (
                    Status::NeedsApproval,
                    format!("{} is held because it {reason}; `abide approve {id}` lets it run", call.summary()),
                )
            }
            (Phase::Working, ..) if self.awaits_children => {
                let (live, all) = (self.live_children().count(), self.latest_children().count());
                (Status::Waiting, format!("it waits for {live} of its {}", text::count(all, "job")))
            }
            (Phase::Working, ..) if let Some(reason) = self.deferral() => (Status::Waiting, reason.to_owned()),
            (Phase::Working, ..) => match &self.retry {
                Some(Retry { at: Some(_), failure, .. }) => (Status::Waiting, failure.message.clone()),
                Some(_) | None if self.has_slot() => return (Status::Running, None),
                Some(_) | None => (Status::Queued, "it waits for a slot (limits.running)".into()),
            },
            (Phase::Idle { .. }, ..) if let Some((reason, _)) = &self.turn.interruption => {
                (Status::Idle, reason.to_string())
            }
            (Phase::Idle { cancelled: true }, ..) => {
                (Status::Idle, "its turn was cancelled, and it waits for a message".into())
            }
            (Phase::Idle { cancelled: false }, ..) => (Status::Idle, "it waits for a message".into()),
            (Phase::Closing(Closing { reason: None, .. }), ..) => return (Status::Running, None),
            (Phase::Closing(Closing { reason: Some(reason), .. }), ..) => (Status::Stopping, reason.clone()),
            (Phase::Ended(ended), ..) => return (ended.ending.into(), ended.reason.clone()),
        };
        (status, Some(reason))
    }
}

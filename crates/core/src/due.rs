//! Whether a schedule fires now. It knows nothing of what a fire starts.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Schedule;

/// A busy server is a little late. Beyond this, it was stopped or the clock has jumped.
const MAX_LATENESS: Duration = Duration::from_secs(60);
/// Keeps a long outage from being walked second by second.
const MAX_COUNTED: usize = 1000;
/// Keeps `overlap = "allow"` from piling up work without end.
pub const MAX_OVERLAPPING: usize = 20;

/// What becomes of the times at which the server was down, asleep or paused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Missed {
    Skip,
    #[default]
    #[serde(alias = "fire-once")]
    Once,
}

/// What becomes of a time at which the work of an earlier fire has not ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Overlap {
    #[default]
    Skip,
    #[serde(alias = "queue-one")]
    Queue,
    Allow,
}

#[derive(Clone, Debug)]
pub struct Timing {
    pub schedule: Schedule,
    pub missed: Missed,
    pub overlap: Overlap,
}

/// How far a schedule has come. Its format is permanent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScheduleCursor {
    pub schedule: String,
    /// When it was first seen.
    pub since: Timestamp,
    /// Every time up to here is dealt with. It never goes back, even if the clock does.
    pub through: Timestamp,
    /// The time that waits for earlier work to end.
    pub queued: Option<Timestamp>,
    /// The times skipped since the last fire.
    pub skipped: Option<Skipped>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Skipped {
    /// One outage adds at most 1,000.
    pub times: usize,
    /// Of the latest.
    pub cause: SkipCause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SkipCause {
    Missed,
    Overlap,
    /// What it starts could not be started.
    Unable,
}

impl SkipCause {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Missed => "abide was down, asleep or paused",
            Self::Overlap => "its earlier work had not ended",
            Self::Unable => "it could not start its work",
        }
    }
}

/// What is so when a schedule is looked at.
#[derive(Clone, Copy, Debug)]
pub struct Circumstances {
    pub now: Timestamp,
    /// Since when the server has been up, awake and free to fire.
    pub watching_since: Timestamp,
    /// How many earlier fires have work that has not ended.
    pub unfinished: usize,
    /// Whether a fire could start its work.
    pub able: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fire {
    /// No two fires of one cursor have the same.
    pub due: Timestamp,
    /// It makes up for missed times, or was queued.
    pub late: bool,
}

impl Timing {
    /// A new or changed schedule begins now, and owes nothing for the past.
    pub fn cursor(&self, stored: Option<&ScheduleCursor>, now: Timestamp) -> ScheduleCursor {
        let schedule = self.schedule.to_string();
        stored.filter(|stored| stored.schedule == schedule).cloned().unwrap_or_else(|| {
            let since = stored.map_or(now, |stored| stored.through.max(now));
            ScheduleCursor { schedule, since, through: since, queued: None, skipped: None }
        })
    }

    pub fn next(&self, cursor: &ScheduleCursor) -> Option<Timestamp> {
        self.schedule.next_after(cursor.since, cursor.through)
    }

    /// Moves the cursor past all that is due, which makes one fire at most. Commit the two together.
    pub fn advance(&self, cursor: &mut ScheduleCursor, circumstances: Circumstances) -> Option<Fire> {
        let Circumstances { now, watching_since, unfinished, able } = circumstances;
        let (since, through) = (cursor.since, cursor.through);
        let due_after = |after| self.schedule.next_after(since, after).filter(|time| *time <= now);
        let first = due_after(through);
        let times = std::iter::successors(first, |time| due_after(*time)).take(MAX_COUNTED).count();
        if first.is_some() {
            cursor.through = now;
        }
        let on_time = due_after(through.max(watching_since).max(now - MAX_LATENESS));
        let made_up = first.filter(|_| self.missed == Missed::Once);
        let late = |due| Fire { due, late: true };
        let owed = times + usize::from(cursor.queued.is_some());
        let fire =
            cursor.queued.take().map(late).or(on_time.map(|due| Fire { due, late: false })).or(made_up.map(late));

        let is_full = unfinished >= if self.overlap == Overlap::Allow { MAX_OVERLAPPING } else { 1 };
        let (times, cause) = match fire {
            None => (owed, SkipCause::Missed),
            Some(_) if !able => (owed, SkipCause::Unable),
            Some(Fire { due, .. }) if is_full => {
                cursor.queued = (self.overlap == Overlap::Queue).then_some(due);
                (owed - usize::from(cursor.queued.is_some()), SkipCause::Overlap)
            }
            Some(fire) => {
                cursor.skipped = None;
                return Some(fire);
            }
        };
        if times > 0 {
            cursor.skipped = Some(Skipped { times: times + cursor.skipped.map_or(0, |earlier| earlier.times), cause });
        }
        None
    }
}

//! The promises. Each check reads one job's story from its start, and notes the situations that put it to the test.

/// Ends the check with a complaint unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($complaint:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($complaint)+));
        }
    };
}

pub mod calls;
pub mod ending;
pub mod journal;
pub mod orders;
pub mod requests;

use crate::history::{Seen, Story};

pub type Verdict = Result<(), String>;
pub type Check = fn(&Story, &mut Seen) -> Verdict;

pub const CHECKS: &[(&str, Check)] = &[
    ("nothing runs without a committed start", calls::started_first),
    ("nothing mutating repeats without a decision", calls::one_effect_a_decision),
    ("a repeat runs, or gets the saved result, by the rules", calls::repeats_by_the_rules),
    ("a verified call never runs again", calls::verified_stays_done),
    ("a result says what happened in the world", calls::results_are_true),
    ("nothing starts after an acknowledged stop", ending::nothing_starts_after_a_stop),
    ("a command dies when its grace ends", ending::killed_after_the_grace),
    ("nothing is left after an ending", ending::nothing_is_left),
    ("every job ends, or waits for a named reason", ending::ends_or_says_why),
    ("an acknowledged job is neither lost nor doubled", orders::submitted_once),
    ("an acknowledged order is neither lost nor doubled", orders::kept_once),
    ("replay equals the live state", journal::replays),
    ("a blob is committed with the result that names it", journal::blobs_are_kept),
    ("a plain round costs two commits", journal::two_commits_a_round),
    ("a restart is recovered from once", journal::one_recovery_a_restart),
    ("a failing store is tried again slowly", journal::failing_store_is_spared),
    ("every request is valid", requests::valid),
];

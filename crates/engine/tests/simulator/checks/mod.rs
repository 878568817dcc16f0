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

pub mod approvals;
pub mod calls;
pub mod ending;
pub mod journal;
pub mod messages;
pub mod orders;
pub mod pauses;
pub mod progress;
pub mod requests;
pub mod slots;
pub mod spending;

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
    ("replay equals the live state", journal::replays),
    ("a blob is committed with the result that names it", journal::blobs_are_kept),
    ("a plain round costs two commits", journal::two_commits_a_round),
    ("a restart is recovered from once", journal::one_recovery_a_restart),
    ("a failing store is tried again slowly", journal::failing_store_is_spared),
    ("every request is valid", requests::valid),
    ("the task and each heard message stand in every later request, once", requests::essentials_stand),
    ("a compaction has a new cause", requests::compacts_for_a_cause),
    ("no more task jobs run than there are slots", slots::never_too_many),
    ("no job stays queued beside a free slot", slots::none_stranded),
    ("no request is made on a spent budget", spending::within_budgets),
    ("no request is made without credits", spending::within_credits),
    ("the ledger equals the journals and the top-ups", spending::ledger_adds_up),
    ("an acknowledged message is heard once", messages::heard_once),
    ("an abandoned reply is never acted on", messages::abandoned_for_good),
    ("a held call runs only on its own yes, and expiry is none", approvals::own_yes_in_time),
    ("nothing new starts while paused", pauses::nothing_starts),
    ("agents signal only whom and as often as they may", pauses::agents_keep_to_their_bounds),
    ("a restart is called safe only if every job held still", pauses::safe_means_still),
    ("a job has work, a timer, or someone to wait for", progress::never_stuck),
    ("no timer fires in a loop", progress::no_timer_loops),
    ("every notification goes out", progress::notifications_go_out),
];

/// These take each job for one that a person submitted, and each order for one that was given to that job.
pub const WITHOUT_CHILDREN: &[(&str, Check)] = &[
    ("an acknowledged job is neither lost nor doubled", orders::submitted_once),
    ("an acknowledged order is neither lost nor doubled", orders::kept_once),
    ("only a message or a resume wakes a paused or ended job", pauses::woken_only_by_order),
    ("an order resumes each of its jobs once, and has one report", pauses::one_resume_and_one_report),
];

fn variant(value: &impl std::fmt::Debug) -> String {
    format!("{value:?}").chars().take_while(|letter| letter.is_alphabetic()).collect()
}

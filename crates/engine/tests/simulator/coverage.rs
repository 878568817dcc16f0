//! The situations that the seeds must bring about. Without them a check would pass by having nothing to check.

use abide_core::*;

use crate::history::{Fact, Seen, Story};
use crate::setup::chosen_seeds;

pub const ALL: &[&[&str]] =
    &[CRASHES, FAULTS, MODEL, CALLS, PERSON, PAUSES, ENDINGS, STEERING, UNITS, SIGNALS, LIMITS, ENDURANCE];

pub const CRASHES: &[&str] = &[
    "crash before a commit",
    "crash after a commit",
    "settled shell: never ran",
    "settled shell: running",
    "settled shell: finished",
    "settled shell: uncertain",
    "settled edit: never ran",
    "settled edit: finished",
    "settled post: uncertain",
    "recovered while stopping",
    "saved result after a recovery",
    "fresh repeat ran",
    "plain round",
];

const FAULTS: &[&str] = &[
    "crash between commits",
    "crash during recovery",
    "commit failed written",
    "commit failed unwritten",
    "commit refused: Fenced",
    "commit refused: KeyTaken",
    "read failed",
    "job shown as waiting for the store",
    "late keeper turned away",
    "settled edit: uncertain",
];

const MODEL: &[&str] = &[
    "failure: Transient",
    "failure: Network",
    "failure: Limited",
    "failure: OutOfCredit",
    "failure: Overflow",
    "failure: Setting",
    "failure: Rejected",
    "reply: Cut",
    "reply: Refused",
    "unusable: the reply was empty",
    "unusable: the token limit cut the reply",
    "request with media",
    "write-up asked for",
];

const CALLS: &[&str] = &[
    "call: Ran",
    "call: Refused",
    "call: Skipped",
    "call: Saved",
    "call: Verified",
    "call: Unknown",
    "calls overlapped",
    "slow preparation cost a commit",
    "result kept as a blob",
    "ordinary repeat ran",
    "second effect after a retry",
    "verified call asked for again",
    "verified call asked for again, fresh",
];

const PERSON: &[&str] = &[
    "Stop acknowledged",
    "Resume acknowledged",
    "Review acknowledged",
    "Stop refused: Conflict",
    "Resume refused: Conflict",
    "Review refused: Conflict",
    "Review refused: Invalid",
    "order answered from its receipt",
    "job acknowledged twice",
    "resume told of a loss",
    "tools withdrawn",
];

/// Words from the reasons that abide gives.
const PAUSES: &[&str] = &[
    "recovery.max_age",
    "recovery.max_in_a_row",
    "its folder",
    "no longer in the settings",
    "no longer has a tool",
    "the model failed",
    "do not fit",
    "the provider said no",
];

const ENDINGS: &[&str] = &[
    "Done, written by Agent",
    "Failed, written by Abide",
    "Stopped, written by Agent",
    "Stopped, written by Abide",
    "command killed",
    "command exited within its grace",
    "leftover ended",
];

const STEERING: &[&str] = &[
    "message heard",
    "message kept unheard",
    "message while running",
    "message while waiting",
    "message while needs_approval",
    "message while pausing",
    "message while paused",
    "message while stopping",
    "message while idle",
    "message while done",
    "news kept while Paused",
    "news kept while Ended",
    "request abandoned for news",
    "approval: Approved",
    "approval: Declined",
    "approval: Expired",
    "approval: Withdrawn",
    "Approve refused: Conflict",
    "started on its own yes",
    "started on an earlier yes",
    "Cancel acknowledged",
    "End acknowledged",
    "notified",
];

/// Words from what the model is told.
const UNITS: &[&str] = &[
    "A message came, so you need not wait",
    "runs after u",
    "You answered while commands still run",
    ") failed:",
    ") finished:",
    ") was cancelled:",
    "and there is news",
    "and nothing happened",
    "The unit has ended",
    "The end of the output of unit",
    "To follow, ask again",
    "may not signal its own job",
    "never signal all jobs",
    "to signals.allow_agents",
];

const SIGNALS: &[&str] = &[
    "plan by Agent",
    "plan by Abide",
    "plan asked for beside a running call",
    "result kept while paused",
    "paused job dropped",
    "ended job dropped",
    "signal from agent trusted",
    "Pause refused: Braked",
    "verdict: Safe",
    "verdict: NotSafe",
    "verdict: PlansNotConfirmed",
    "order given again",
    "resumed by abide",
    "resumed by the operator",
    "reported as resumed",
    "reported as failed",
    "reported as skipped",
];

/// Words from the reasons for an ending or an interruption.
const LIMITS: &[&str] = &[
    "limits.time",
    "limits.steps",
    "limits.failures_in_a_row",
    "limits.tokens",
    "limits.cost",
    "limits.chat_",
    "limits.check_attempts",
    "credits are used up",
];

const ENDURANCE: &[&str] = &[
    "admitted from the queue",
    "recovered while queued",
    "wait ended",
    "switched to simulated/fallback",
    "models changed",
    "compacted by Agent",
    "compacted by Abide",
    "rounds kept in a compaction",
    "message outlived a compaction",
    "request for a text cut to the window",
    "chat interrupted",
    "check passed: true",
    "check passed: false",
    "chat checked at its end",
];

fn note_words(text: &str, wanted: &[&str], seen: &mut Seen) {
    wanted.iter().filter(|words| text.contains(*words)).for_each(|words| seen.add(*words));
}

/// Notes the situations that the journal shows by itself.
pub fn note_events(story: &Story, seen: &mut Seen) {
    for event in story.facts().flat_map(Fact::events) {
        match event {
            Event::Replied { reply, .. } => seen.add(format!("reply: {:?}", reply.finish)),
            Event::ReplyUnusable { reason } => seen.add(format!("unusable: {reason}")),
            Event::RequestFailed { failure, .. } => seen.add(format!("failure: {:?}", failure.kind)),
            Event::CallFinished { how, outcome, .. } => {
                seen.add(format!("call: {how:?}"));
                note_words(text::head(&outcome.text, 300), UNITS, seen);
            }
            Event::UnitBegan { handle, .. } => note_words(handle, UNITS, seen),
            Event::NoticeQueued { notice } => note_words(&notice.text, UNITS, seen),
            Event::PlanSaved { by, .. } => seen.add(format!("plan by {by:?}")),
            Event::ToolsWithdrawn { .. } => seen.add("tools withdrawn"),
            Event::Paused { reason, .. } => note_words(reason, PAUSES, seen),
            Event::Ended { ending, by, .. } => seen.add(format!("{ending:?}, written by {by:?}")),
            Event::Closing { reason, .. } => note_words(reason.as_deref().unwrap_or_default(), LIMITS, seen),
            Event::Interrupted { reason, .. } => {
                seen.add("chat interrupted");
                note_words(reason, LIMITS, seen);
            }
            Event::WaitEnded => seen.add("wait ended"),
            Event::ModelSwitched { model } => seen.add(format!("switched to {model}")),
            Event::ModelsChanged { .. } => seen.add("models changed"),
            Event::Compacted { by, keep, .. } => {
                seen.add(format!("compacted by {by:?}"));
                if *keep > 0 {
                    seen.add("rounds kept in a compaction");
                }
            }
            Event::Checked { check } => seen.add(format!("check passed: {}", check.passed)),
            Event::EndRequested { .. } => seen.add("chat checked at its end"),
            Event::Created { .. }
            | Event::Forked { .. }
            | Event::CallsInherited { .. }
            | Event::Admitted
            | Event::Slept { .. }
            | Event::CallAdded { .. }
            | Event::Requested { .. }
            | Event::RequestAbandoned { .. }
            | Event::ApprovalRequested { .. }
            | Event::ApprovalDecided { .. }
            | Event::AgentWithdrawn
            | Event::Answered { .. }
            | Event::Cancelled { .. }
            | Event::TurnBegan
            | Event::PauseRequested { .. }
            | Event::WorkSaved { .. }
            | Event::CallStarted { .. }
            | Event::CallReset { .. }
            | Event::CallUncertain { .. }
            | Event::CallDeferred { .. }
            | Event::TakenOver { .. }
            | Event::HandedBack { .. }
            | Event::Cornered
            | Event::Reviewed { .. }
            | Event::Recovered { .. }
            | Event::Resumed { .. }
            | Event::StopRequested { .. }
            | Event::GraceEnded
            | Event::ChildrenStarted { .. }
            | Event::ChildrenAwaited
            | Event::ChildSpent { .. }
            | Event::ChildEnded { .. }
            | Event::Relayed { .. }
            | Event::PausedWithParent
            | Event::ResumeRequested { .. }
            | Event::HandedOver { .. }
            | Event::ProgramCalled { .. }
            | Event::ProgramHeard { .. }
            | Event::ProgramAwaited { .. }
            | Event::ProgramAnswered { .. }
            | Event::ProgramShielded { .. }
            | Event::GlobalsChanged { .. }
            | Event::FactSet { .. }
            | Event::RuleTurned { .. }
            | Event::RuleRead { .. }
            | Event::EventTaken { .. }
            | Event::CallCancelled { .. }
            | Event::RuleSet { .. }
            | Event::RuleDropped { .. }
            | Event::RuleFired { .. }
            | Event::RuleRested { .. }
            | Event::EventRaised { .. }
            | Event::StepStarted { .. }
            | Event::StepMoved { .. }
            | Event::StepOverdue { .. }
            | Event::StepFailed { .. }
            | Event::StepEnded { .. }
            | Event::SignalReceived { .. }
            | Event::VendorLaunched { .. }
            | Event::VendorAdvanced { .. }
            | Event::VendorReady { .. }
            | Event::VendorSessionLost { .. }
            | Event::VendorTold { .. }
            | Event::PromptTaken { .. }
            | Event::VendorTurnBegan
            | Event::VendorSaid { .. }
            | Event::VendorCalled { .. }
            | Event::VendorSent { .. }
            | Event::VendorAsked { .. }
            | Event::SubagentBegan { .. }
            | Event::SubagentEnded { .. }
            | Event::VendorSpent { .. }
            | Event::VendorCompacted
            | Event::VendorWarned { .. }
            | Event::VendorTurnEnded { .. }
            | Event::VendorDismissed { .. }
            | Event::VendorEnding { .. }
            | Event::VendorMissed { .. }
            | Event::VendorEnded { .. }
            | Event::ChildReopened { .. }
            | Event::NoteProposed { .. }
            | Event::CleanedUp => {}
        }
    }
}

/// Tries the usual number of seeds, and then more until every situation has come about.
///
/// Any change to the engine deals each seed a new hand, which must not fail the test for want of a rare situation.
/// Seeds that were asked for by hand are held to the checks alone.
pub fn explore(usual_seeds: u64, groups: &[&[&str]], try_seed: impl Fn(u64, &mut Seen)) {
    let mut seen = Seen::default();
    if let Some(seeds) = chosen_seeds() {
        return seeds.for_each(|seed| try_seed(seed, &mut seen));
    }
    let mut unmet = groups.concat();
    for seed in 0..usual_seeds * 20 {
        try_seed(seed, &mut seen);
        unmet.retain(|situation| !seen.has(situation));
        if unmet.is_empty() && seed + 1 >= usual_seeds {
            return;
        }
    }
    panic!("these never came about: {unmet:#?}");
}

//! The one line that tells of an event which is neither a message nor a step.

use super::{Body, Mark};
use crate::*;

pub(super) fn line(event: &Event, is_vendor: bool) -> Option<Body> {
    let because = |reason: &str| if reason.is_empty() { String::new() } else { format!(": {reason}") };
    let author = |by: &Author| if *by == Author::Agent { "the agent" } else { "abide" };
    let (mark, text, detail) = match event {
        Event::RequestAbandoned { .. } if !is_vendor => (Some(Mark::SetAside), "A reply was set aside".into(), None),
        Event::PauseRequested { by, reason, .. } | Event::Paused { by, reason } => {
            (Some(Mark::Pause), format!("Paused by {by}{}", because(reason)), None)
        }
        Event::Recovered { summary, .. } => (Some(Mark::Restart), summary.clone(), None),
        Event::Ended { ending, reason, answer, .. } => {
            let text =
                format!("The job {}{}", Status::from(*ending).in_words(), because(reason.as_deref().unwrap_or("")));
            (Some(Mark::End), text, (*ending != Ending::Done).then(|| answer.clone()))
        }
        Event::Interrupted { reason, write_up } => {
            (Some(Mark::End), format!("The turn ended: {reason}"), Some(write_up.clone()))
        }
        Event::Cancelled { by } => (Some(Mark::End), format!("The turn was cancelled by {by}"), None),
        Event::PlanSaved { by, text } => (None, format!("Plan, by {}", author(by)), Some(text.clone())),
        Event::Compacted { summary, .. } => (None, "The conversation was compacted".into(), summary.clone()),
        Event::NoticeQueued { notice: Notice { source: Source::Child { .. } | Source::Outside, text, .. } } => {
            let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
            let first = first.trim_end_matches(" Its report:").trim_end_matches(" Its write-up:");
            (None, text::one_line(first, 300), Some(rest.to_owned()).filter(|rest| !rest.is_empty()))
        }
        other => (None, plain_line(other)?, None),
    };
    Some(Body::Line { mark, text, detail })
}

fn plain_line(event: &Event) -> Option<String> {
    Some(match event {
        Event::Forked { inheritance } => {
            format!("Forked from job {} after {}", inheritance.from, text::count(inheritance.step as usize, "step"))
        }
        Event::Slept { time } => format!("The machine was asleep for {}", text::duration(time.0)),
        Event::ReplyUnusable { reason } => format!("The reply could not be used: {reason}"),
        Event::RequestFailed { failure, .. } => format!("The request failed: {}", failure.message),
        Event::ModelSwitched { model } => format!("Going on with {model}"),
        Event::ModelsChanged { models } => format!("Going on with {}", models.first()?.name),
        Event::Checked { check } => {
            format!("The check {}, with a score of {}", if check.passed { "passed" } else { "failed" }, check.score)
        }
        Event::ApprovalDecided { by, verdict, .. } => match verdict {
            Verdict::Approved { always: false } => format!("Approved by {by}"),
            Verdict::Approved { always: true } => format!("Approved by {by}, also for the same call later in this job"),
            Verdict::Declined { reason: Some(reason) } => format!("Declined by {by}: {reason}"),
            Verdict::Declined { reason: None } => format!("Declined by {by}"),
            Verdict::Expired => "The approval expired".into(),
            Verdict::Withdrawn => return None,
        },
        Event::Reviewed { by, .. } => format!("Reviewed by {by}"),
        Event::HandedBack { by } => format!("The display was handed back by {by}"),
        Event::TakenOver { by, .. } => format!("The display was taken over by {by}"),
        Event::Cornered => "The pointer was pushed into a corner".into(),
        Event::CallDeferred { reason, .. } => format!("The step cannot start yet: {reason}"),
        Event::Resumed { by } => format!("Resumed by {by}"),
        Event::StopRequested { by, .. } => format!("Stop ordered by {by}"),
        Event::AgentWithdrawn => "Going on without the agent's settings".into(),
        Event::ToolsWithdrawn { tools } => format!("Going on without {}", tools.join(", ")),
        Event::ChildrenAwaited => "Waiting for its jobs".into(),
        Event::HandedOver { next } => format!("Handed over to {}", next.agent),
        Event::SubagentBegan { subagent, task, .. } => format!("Subagent {subagent} began: {task}"),
        Event::SubagentEnded { subagent, status, .. } => format!("Subagent {subagent}: {status}"),
        Event::VendorSessionLost { cause } => format!("Its session cannot be used: {cause}"),
        Event::VendorCompacted => "The conversation was compacted".into(),
        Event::NoteProposed { text, .. } => format!("It proposed a note: {text}"),
        Event::VendorWarned { text } => text.clone(),
        Event::RuleSet { .. }
        | Event::RuleDropped { .. }
        | Event::RuleFired { .. }
        | Event::RuleRested { .. }
        | Event::EventRaised { .. } => return event.news_of_rules(),
        Event::StepStarted { .. }
        | Event::StepMoved { .. }
        | Event::StepOverdue { .. }
        | Event::StepFailed { .. }
        | Event::StepEnded { .. }
        | Event::SignalReceived { .. } => {
            return event.news_of_step();
        }
        Event::Created { .. }
        | Event::CallsInherited { .. }
        | Event::Admitted
        | Event::Requested { .. }
        | Event::Replied { .. }
        | Event::WaitEnded
        | Event::Compacted { .. }
        | Event::RequestAbandoned { .. }
        | Event::NoticeQueued { .. }
        | Event::CallAdded { .. }
        | Event::CallStarted { .. }
        | Event::UnitBegan { .. }
        | Event::ApprovalRequested { .. }
        | Event::CallReset { .. }
        | Event::CallUncertain { .. }
        | Event::CallFinished { .. }
        | Event::ChildrenStarted { .. }
        | Event::ChildSpent { .. }
        | Event::ChildEnded { .. }
        | Event::ChildReopened { .. }
        | Event::Relayed { .. }
        | Event::PausedWithParent
        | Event::ResumeRequested { .. }
        | Event::VendorLaunched { .. }
        | Event::VendorAdvanced { .. }
        | Event::VendorReady { .. }
        | Event::VendorTold { .. }
        | Event::PromptTaken { .. }
        | Event::VendorTurnBegan
        | Event::VendorSaid { .. }
        | Event::VendorCalled { .. }
        | Event::VendorAsked { .. }
        | Event::VendorSent { .. }
        | Event::VendorSpent { .. }
        | Event::VendorTurnEnded { .. }
        | Event::VendorDismissed { .. }
        | Event::VendorEnding { .. }
        | Event::VendorMissed { .. }
        | Event::VendorEnded { .. }
        | Event::Recovered { .. }
        | Event::Answered { .. }
        | Event::Interrupted { .. }
        | Event::EndRequested { .. }
        | Event::Cancelled { .. }
        | Event::TurnBegan
        | Event::PauseRequested { .. }
        | Event::WorkSaved { .. }
        | Event::PlanSaved { .. }
        | Event::Paused { .. }
        | Event::Closing { .. }
        | Event::GraceEnded
        | Event::CleanedUp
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
        | Event::Ended { .. } => return None,
    })
}

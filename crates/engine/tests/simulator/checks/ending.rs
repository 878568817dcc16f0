//! Stops and endings.

use abide_core::*;
use jiff::SignedDuration;

use super::Verdict;
use crate::history::{Fact, Seen, Story};
use crate::person::is_waiting_for_signal;

/// The commit that ends the grace, and then the kill, take a moment.
const KILL_TIME: SignedDuration = SignedDuration::from_secs(1);

pub fn nothing_starts_after_a_stop(story: &Story, seen: &mut Seen) -> Verdict {
    let (mut committed, mut acknowledged, mut turn_began_at) = (false, false, 0);
    for fact in story.facts() {
        for Record { seq, event, .. } in fact.records() {
            if let Event::TurnBegan = event {
                (committed, acknowledged, turn_began_at) = (false, false, *seq);
            }
            let starts = matches!(event, Event::CallStarted { .. } | Event::Requested { purpose: Purpose::Work, .. });
            ensure!(!(committed && starts), "{event:?} was committed after the stop");
            committed |= matches!(event, Event::StopRequested { .. });
            if committed && matches!(event, Event::Recovered { .. }) {
                seen.add("recovered while stopping");
            }
            if let Event::Ended { ending, .. } = event {
                ensure!(!committed || *ending == Ending::Stopped, "it was stopped, and ended as {ending:?}");
            }
        }
        if let Fact::Answered { input, result: Ok((revision, Status::Stopping | Status::Stopped)), .. } = fact {
            acknowledged |= matches!(**input, Input::Stop { .. }) && *revision > turn_began_at;
        } else if let Fact::Began(deed) = fact {
            ensure!(!acknowledged, "{} began after the stop was acknowledged", deed.call);
        } else if let Fact::Asked(question) = fact {
            ensure!(!(acknowledged && question.calls_allowed), "the model was set to work after the stop");
        }
    }
    Ok(())
}

pub fn killed_after_the_grace(story: &Story, seen: &mut Seen) -> Verdict {
    // None while no server can be expected to kill: before a stop, and after a crash or a failed commit.
    let (mut kill_at, mut crashes) = (None, 0);
    for moment in &story.moments {
        for Record { seq, event, .. } in moment.fact.records() {
            if let (Event::GraceEnded, Some(job)) = (event, story.job_at(*seq)) {
                let none_awaited = job.started().all(|call| story.asked[&call.id].background);
                ensure!(none_awaited || kill_at.is_none_or(|at| at <= moment.at), "the grace ended early");
            } else if let Event::Ended { .. } = event {
                kill_at = None;
            } else if let Event::StopRequested { kill_at: at, .. } = event {
                kill_at = Some(moment.at.max(*at));
            }
        }
        crashes += u32::from(matches!(moment.fact, Fact::Crashed));
        let landed_after_crash = matches!(&moment.fact, Fact::Committed(written) if written.epoch <= crashes);
        if landed_after_crash || matches!(moment.fact, Fact::Crashed | Fact::CommitFailed) {
            kill_at = None;
        } else if let (Fact::Exited, Some(at)) = (&moment.fact, kill_at) {
            let late = moment.at.duration_since(at);
            ensure!(late < KILL_TIME, "a command was still running {late:#} after its grace had ended");
            seen.add("command exited within its grace");
        }
    }
    Ok(())
}

pub fn nothing_is_left(story: &Story, seen: &mut Seen) -> Verdict {
    let mut ended = false;
    for fact in story.facts() {
        // A request may still set out between the commit that abandons it and the store's answer.
        let acts = matches!(fact, Fact::Began(_) | Fact::Effect(_) | Fact::Exited);
        ensure!(!(ended && acts), "after the ending came {fact:?}");
        if let Fact::Committed(written) = fact {
            let has_ended = fact.events().any(|event| matches!(event, Event::Ended { .. }));
            ensure!(!has_ended || written.processes == 0, "it ended with {} processes still alive", written.processes);
            ended = written.state.status.is_ended();
            ensure!(!(ended && written.under_way), "it ended, and is still under way");
        } else if let Fact::DropAcknowledged = fact {
            seen.add(if ended { "ended job dropped" } else { "paused job dropped" });
            ended = true;
        }
    }
    Ok(())
}

pub fn ends_or_says_why(story: &Story, _: &mut Seen) -> Verdict {
    let said = |text: &Option<String>| text.as_ref().is_some_and(|text| !text.trim().is_empty());
    for written in story.commits() {
        let JobState { status, reason, until, answer, uncertain, revision, progress, .. } = &written.state;
        let is_a_steps = progress.iter().any(|step| step.job.is_some() && step.status == (*status).into());
        let explained = match status {
            Status::Running | Status::Pausing if is_a_steps => true,
            Status::Waiting if progress.iter().any(is_waiting_for_signal) => said(reason),
            Status::Done if !progress.is_empty() => answer.is_some(),
            Status::Running => written.under_way,
            Status::Stopping | Status::Pausing | Status::NeedsApproval => written.under_way && said(reason),
            Status::Waiting if until.is_none() => {
                said(reason) && written.state.children.iter().any(|it| it.ending.is_none())
            }
            Status::Waiting => written.under_way && said(reason),
            Status::NeedsReview => said(reason) && uncertain.iter().any(|call| !call.evidence.is_empty()),
            Status::Paused | Status::Queued | Status::Idle => said(reason),
            Status::Done => said(answer),
            Status::Failed | Status::Stopped | Status::TimedOut => said(answer) && said(reason),
        };
        ensure!(explained, "at revision {revision} it is {status}, and neither moves nor says why");
    }
    let last = story.commits().last().map(|written| written.state.status);
    ensure!(
        last.is_none_or(Status::is_ended) || story.was_dropped(),
        "it never ended, though all was calm: it is {last:?}"
    );
    Ok(())
}

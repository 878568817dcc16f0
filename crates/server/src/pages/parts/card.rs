//! A job's card, and what it shares with the job's page.

use abide_core::{Author, JobHead, JobView, Origin, Status, text};
use maud::{Markup, html};

use super::markdown::{markdown, preview};
use super::{clock, orders, sentence, spent, status, time, took};
use crate::pages::Viewer;

pub fn card(viewer: &Viewer, job: &JobView) -> Markup {
    let JobView { head, state } = job;
    let may_act = viewer.may_act(head);
    html! {
        article.panel.card id={ "job-" (head.id) } aria-labelledby={ "task-" (head.id) } {
            (facts(job))
            h3 id={ "task-" (head.id) } { a href=(address(head)) { (title(head, 160)) } }
            @if let Some(answer) = state.answer.as_ref().filter(|_| matches!(state.status, Status::Done | Status::Idle)) {
                p.muted.clip { (preview(answer)) }
            } @else if let Some(step) = state.latest_step.as_ref().filter(|_| state.status == Status::Running) {
                p.muted.clip { code { (step) } }
            }
            (standing(job, may_act))
            .card-foot {
                @if head.workflow.is_some() {
                    @let ended = state.progress.iter().filter(|step| step.ended_at.is_some()).count();
                    p.meta.tally { (ended) " of " (text::count(state.progress.len(), "step")) " ended" }
                } @else if state.steps > 0 || state.latest_step.is_some() {
                    details.fold id={ "steps-" (head.id) } data-load={ "/jobs/" (head.id) "/steps?revision=" (state.revision) } {
                        summary { "Steps " span.count { (state.steps as usize + state.commands.len()) } }
                        div data-keep {}
                    }
                }
                @if may_act { .row { (orders::buttons(viewer, job, false)) } }
            }
        }
    }
}

pub fn address(head: &JobHead) -> String {
    format!("/{}/{}", if head.workflow.is_some() { "runs" } else { "jobs" }, head.id)
}

pub fn title(head: &JobHead, max_chars: usize) -> String {
    let wrapped = head.workflow.as_ref().and_then(|run| run.wraps.as_ref());
    wrapped.map_or_else(|| text::one_line(&head.task, max_chars), |job| format!("Job {job}"))
}

/// Its status, whose it is, for how long and at what cost.
pub fn facts(JobView { head, state }: &JobView) -> Markup {
    let (began, usage) = (state.turn_began_at.unwrap_or(head.created_at), state.usage + state.children_usage);
    html! {
        .row.meta {
            span role="status" { (status(state)) }
            strong { @if head.workflow.is_some() { "run " (head.id) } @else { (head.agent) } }
            @if let (Some(room), Some(thread)) = (&head.room, &head.thread) { a.place href={ "/rooms/" (room) "#" (thread) } { "in " (room) } }
            @if let Origin::Peer { name } = &head.origin {
                span { "for the peer " (name) }
            } @else if let (Some(run), Some(step)) = (&head.run, &head.step) {
                a href={ "/runs/" (run) } { "step " (step) " of run " (run) }
            } @else if let Some(parent) = &head.parent { a.place href={ "/jobs/" (parent) } { "for job " (text::head(parent.as_str(), 4)) } }
            @if let Some(chat) = &head.chat { span { "from the channel " (chat.channel) } }
            @if let Some(trigger) = &head.trigger { span { "by the trigger " (trigger) } }
            @if let Some(node) = &state.node { span { @if state.pinned { "pinned to " } @else { "on " } (node) } }
            span.push.together {
                @if state.status.is_ended() || matches!(state.status, Status::Idle | Status::Paused) {
                    (took(began, state.updated_at))
                } @else { (clock(began)) }
                @if usage.tokens() > 0 { " · " (spent(usage)) }
            }
        }
    }
}

/// Why it is not moving, and what a person can do about that.
pub fn standing(JobView { head, state }: &JobView, may_act: bool) -> Markup {
    let reason = state.reason.as_deref().map(sentence);
    let goes_on = if head.workflow.is_some() { ". A wait ends at " } else { ". It goes on at " };
    html! {
        @if let Some(pause) = &state.paused {
            p.muted {
                @if state.status == Status::Pausing { "Saving its work and writing a plan. " }
                "Paused by " (pause.by) ", " (time(pause.at))
                @if pause.order.is_some() { ", with everything else" }
                @if !pause.reason.is_empty() { ": " (pause.reason) }
                @if state.stopped_subagents > 0 { ". " (text::count(state.stopped_subagents, "subagent")) " stopped" }
                @if !state.commands.is_empty() { ". Still running: " (text::count(state.commands.len(), "command")) }
            }
        } @else if let Some(reason) = reason.filter(|_| state.approvals.is_empty() && state.uncertain.is_empty()) {
            p.muted { (reason.trim_end_matches('.')) @if let Some(until) = state.until { (goes_on) (time(until)) } }
        }
        // An earlier pause outlasts the take-over, and does not tell of it.
        @if let Some(taken) = state.taken_over.as_ref().filter(|taken| state.paused.as_ref().is_none_or(|pause| pause.reason != taken.reason)) {
            p.muted { "Taken over by " (taken.by) ", " (time(taken.at)) }
        }
        @if let Some(trouble) = &state.undelivered { p.callout.warn { (sentence(trouble)) } }
        @if let Some(plan) = state.plan.as_ref().filter(|_| head.workflow.is_none()) {
            details.fold.plan id={ "plan-" (head.id) } {
                summary {
                    "Plan by " (if plan.by == Author::Agent { "the agent" } else { "abide" })
                    @if let Some(action) = &plan.next_action { ". Next: " (action) }
                }
                .callout { (markdown(&plan.text)) }
            }
        }
        @for approval in &state.approvals {
            @if head.workflow.is_some() { (orders::question(approval, may_act)) } @else { (orders::approval(approval, may_act)) }
        }
        @if !state.uncertain.is_empty() {
            .callout.warn.row {
                p.grow { "The outcome of " (text::count(state.uncertain.len(), "call")) " was lost, and abide will not guess." }
                a.button.primary href={ "/jobs/" (head.id) "/review" } { "Review and resume" }
            }
        }
    }
}

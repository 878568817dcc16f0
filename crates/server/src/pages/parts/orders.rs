//! The forms that give orders. Each goes to the same route as the command line's.

use abide_core::{ApprovalView, JobView, Status, text};
use maud::{Markup, html};

use super::{card, display, story, time};
use crate::pages::Viewer;

/// On a card. The job's own page has `in_full` set.
pub fn buttons(viewer: &Viewer, JobView { head, state }: &JobView, in_full: bool) -> Markup {
    use Status::*;
    let (id, status) = (&head.id, state.status);
    let children =
        if state.children.iter().any(|child| child.ending.is_none()) { " and the jobs that it started" } else { "" };
    let button = |order: &str, label: &str, question: Option<String>| {
        html! {
            form id={ (order.trim_start_matches("desktop/")) "-" (id) } data-send={ "POST /api/v1" (card::address(head)) "/" (order) } data-confirm=[&question] {
                button.quiet[!in_full].primary[in_full && matches!(order, "resume" | "desktop/hand-back")].danger[question.is_some()] { (label) }
            }
        }
    };
    let drop = |noun: &str, back: &str| {
        html! {
            @if status == Paused || status.is_ended() {
                form id={ "drop-" (id) } data-send={ "DELETE /api/v1/jobs/" (id) } data-go=[in_full.then_some(back)]
                    data-confirm={ "Drop this " (noun) "? Its log is deleted for good. What it changed in your folders stays." } {
                    button.danger.quiet[!in_full] { "Drop" }
                }
            }
        }
    };
    if head.workflow.is_some() {
        let question = "Cancel this run? Its commands are ended and its jobs are stopped, and it cannot be resumed.";
        return html! {
            @if matches!(status, Running | Waiting | NeedsApproval) { (button("pause", "Pause", None)) }
            @if status == Paused { (button("resume", "Resume", None)) }
            @if !status.is_ended() && status != Stopping { (button("cancel", "Cancel", Some(question.into()))) }
            (drop("run", "/runs"))
        };
    }
    let (has_desktop, is_taken) = (display::concerns(viewer, head), state.taken_over.is_some());
    html! {
        @if has_desktop && is_taken { (button("desktop/hand-back", "Hand back", None)) }
        @if has_desktop && !is_taken && in_full && !status.is_ended() && status != Stopping {
            (button("desktop/take-over", "Take over", None))
        }
        @if matches!(status, Queued | Running | Waiting | NeedsApproval) && state.paused.is_none() { (button("pause", "Pause", None)) }
        @if (status == Paused || state.interrupted) && !is_taken { (button("resume", if in_full { "Continue" } else { "Resume" }, None)) }
        @if status == Waiting && state.until.is_some() { (button("resume", "Try now", None)) }
        @if in_full && matches!(status, Queued | Running | Waiting | NeedsApproval | Pausing | Paused) {
            (button("cancel", "Cancel turn", Some("Cancel this turn? Its commands are ended, and the job waits for a message.".into())))
        }
        @if status == Idle || in_full && head.kind == abide_core::Kind::Chat && !status.is_ended() && status != Stopping {
            (button("end", "End", Some("End this conversation? What it left running is ended.".into())))
        }
        @if !status.is_ended() && !matches!(status, Idle | Stopping) {
            (button("stop", "Stop", Some(format!("Stop this job{children}? Its commands are ended, and it writes up what it has."))))
        }
        (drop("job", "/"))
    }
}

pub fn approval(approval: &ApprovalView, may_act: bool) -> Markup {
    let ApprovalView { id, tool, arguments, reason, expires_at, .. } = approval;
    let route = format!("POST /api/v1/approvals/{id}");
    html! {
        .approval.callout.warn.stack id={ "approval-" (id) } role="group" aria-label="A call that needs approval" {
            p { strong { (tool) } " needs approval because it " (reason) ". " span.muted { "Expires " (time(*expires_at)) } }
            (story::input(tool, arguments, usize::MAX))
            @if may_act {
                (decisions(id, html! {
                    form data-send=(route) data-body=r#"{"decision":"approve","always":true}"# {
                        button title="Also approve the same command from now on, in this job" { "Always in this job" }
                    }
                }))
            }
        }
    }
}

/// What a run's step asks.
pub fn question(approval: &ApprovalView, may_act: bool) -> Markup {
    let ApprovalView { id, arguments, reason, expires_at, .. } = approval;
    let route = format!("POST /api/v1/approvals/{id}");
    html! {
        .approval.callout.warn.stack id={ "approval-" (id) } role="group" aria-label="A question" {
            p.as-typed { strong { (text::spelt_out(arguments["question"].as_str().unwrap_or_default())) } }
            p.muted { "This " (reason) ". It expires " (time(*expires_at)) }
            @if may_act {
                form.row data-send=(route) data-body=r#"{"decision":"approve"}"# {
                    input.grow required data-draft name="answer" id={ "answer-" (id) } aria-label="Your answer" placeholder="Your answer" autocomplete="off";
                    button { "Answer" }
                }
                (decisions(id, html! {}))
            }
        }
    }
}

/// `more` stands between Approve and Decline.
fn decisions(id: &str, more: Markup) -> Markup {
    let route = format!("POST /api/v1/approvals/{id}");
    html! {
        .row {
            form data-send=(route) data-body=r#"{"decision":"approve"}"# { button.primary { "Approve" } }
            (more)
            form.row.grow.wide data-send=(route) data-body=r#"{"decision":"decline"}"# {
                input.grow data-draft name="reason" id={ "reason-" (id) } aria-label="Why you decline" placeholder="Why not? (optional)" autocomplete="off";
                button { "Decline" }
            }
        }
    }
}

/// `body` is JSON for the fields that go with the text.
pub fn composer(id: &str, send: &str, body: Option<String>, hint: &str) -> Markup {
    html! {
        form.composer id={ (id) "-form" } data-send=(send) data-body=[body] {
            textarea id=(id) name="text" rows="1" required data-draft aria-label=(hint) placeholder=(hint) {}
            button.primary { "Send" }
            p.error role="alert" data-keep {}
        }
    }
}

//! The peers' unfinished jobs, on the Live page.

use abide_core::{JobView, Status, text};
use futures::future::join_all;
use maud::{Markup, html};

use super::Viewer;
use super::parts::{card, sentence, status};

/// Those that `fits` lets through. Only the owner sees them.
pub(super) async fn sections(viewer: &Viewer, fits: impl Fn(&JobView) -> bool) -> Markup {
    let (app, mut names) = (&viewer.app, viewer.app.engine.peer_names());
    names.retain(|_| viewer.is_owner());
    let seen = join_all(names.iter().map(|name| app.glances.at(&app.engine, name))).await;
    html! {
        @for (name, seen) in names.iter().zip(seen) {
            section.stack id={ "peer-" (name) } aria-labelledby={ "peer-title-" (name) } {
                h2 id={ "peer-title-" (name) } { "On the peer " (name) }
                @match seen.as_deref() {
                    None => p.muted { "Waiting for its answer…" },
                    Some(Err(why)) => p.callout.warn { (sentence(&why.to_string())) },
                    Some(Ok(list)) if list.jobs.is_empty() => p.muted { "Nothing is unfinished there." },
                    Some(Ok(list)) => {
                        .cards { @for job in list.jobs.iter().rev().filter(|job| fits(job)) { (peers_card(name, job)) } }
                        @if list.next.is_some() { p.muted { "Only its newest " (list.jobs.len()) " are shown." } }
                    }
                }
            }
        }
    }
}

/// It has no links, since the job's pages are the peer's.
fn peers_card(peer: &str, JobView { head, state }: &JobView) -> Markup {
    use Status::*;
    // A peer's words must not choose the route.
    let id = percent_encoding::utf8_percent_encode(head.id.as_str(), percent_encoding::NON_ALPHANUMERIC).to_string();
    let button = |label: &str, method: &str, rest: &str, question: Option<&str>| {
        html! {
            form id={ (label) "-" (peer) "-" (id) } data-send={ (method) " /api/v1/peers/" (peer) "/jobs/" (id) (rest) } data-confirm=[question] {
                button.quiet.danger[question.is_some()] { (label) }
            }
        }
    };
    html! {
        article.panel.card id={ "job-" (peer) "-" (id) } {
            .row.meta {
                span role="status" { (status(state)) }
                strong { (head.agent) }
                span { (head.id) " on " (peer) }
                span.push { (text::count(state.steps as usize, "step")) }
            }
            h3 { (card::title(head, 160)) }
            @if let Some(reason) = &state.reason { p.muted { (sentence(reason)) } }
            @if let Some(action) = state.plan.as_ref().and_then(|plan| plan.next_action.as_ref()) { p.muted { "Next: " (action) } }
            .card-foot { .row {
                @if matches!(state.status, Queued | Running | Waiting | NeedsApproval) { (button("Pause", "POST", "/pause", None)) }
                @if state.status == Paused {
                    (button("Resume", "POST", "/resume", None))
                    (button("Drop", "DELETE", "", Some("Drop this job? Its log on the peer is deleted for good.")))
                }
            } }
        }
    }
}

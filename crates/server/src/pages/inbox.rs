//! A person's own requests.

use abide_core::Note;
use axum::http::HeaderMap;
use axum::response::Response;
use maud::{Markup, html};

use super::Viewer;
use super::frame::{Frame, Tab};
use super::page::{self, Page};
use super::parts::card::card;
use super::parts::{section, time};
use crate::Problem;

struct Inbox;

pub(super) async fn show(viewer: Viewer, headers: HeaderMap) -> Response {
    page::show(viewer, &headers, Inbox).await
}

impl Page for Inbox {
    async fn render(&mut self, viewer: &Viewer) -> Result<Frame, Problem> {
        let (held, ended) = (viewer.needs_you().await?, crate::inbox::ended(&viewer.app, &viewer.caller).await?);
        let notes = if viewer.is_owner() { viewer.app.engine.notes().await? } else { Vec::new() };
        let (accepted, proposed): (Vec<_>, Vec<_>) = notes.iter().partition(|note| note.accepted_at.is_some());
        let body = html! {
            .stack.roomy.narrow {
                h1 { "Inbox" }
                // Only the browser knows its state, so push.js fills it in.
                #push .stack data-keep {
                    label.choice { input type="checkbox" role="switch" disabled; "Notify me on this device" }
                    p.muted role="status" hidden {}
                }
                @if held.is_empty() && proposed.is_empty() { p.empty { "None of your requests needs you." } }
                (section("needs", "Needs you", held.iter().rev().map(|job| card(viewer, job)).collect()))
                (section("proposed", "Proposed notes", proposed.into_iter().map(note).collect()))
                @if !accepted.is_empty() {
                    details.fold #accepted {
                        summary { "Accepted notes " span.count { (accepted.len()) } }
                        .cards { @for accepted in accepted { (note(accepted)) } }
                    }
                }
                (section("ended", "Ended in the last 24 hours", ended.iter().map(|job| card(viewer, job)).collect()))
            }
        };
        Ok(Frame { title: "Inbox".into(), tab: Tab::Inbox, body, stream: Some("/inbox".into()), ..Frame::default() })
    }
}

fn note(Note { id, agent, text, job, task, proposed_at, accepted_at }: &Note) -> Markup {
    let decide = format!("POST /api/v1/approvals/{id}");
    html! {
        article.panel.card.approval id={ "note-" (id) } aria-label={ "A note of " (agent) } {
            .row.meta { strong { (agent) } span.push { (time(*proposed_at)) } }
            p { (text) }
            p.muted.clip { "After " a href={ "/jobs/" (job) } { (task) } }
            .row {
                @if accepted_at.is_some() {
                    form id={ "remove-" (id) } data-send={ "DELETE /api/v1/notes/" (id) } data-confirm="Remove this note? Jobs that have begun keep it." {
                        button.danger { "Remove" }
                    }
                } @else {
                    form id={ "accept-" (id) } data-send=(decide) data-body=r#"{"decision":"approve"}"#
                        data-done={ "New jobs of " (agent) " get this note." } { button.primary { "Accept" } }
                    form id={ "reject-" (id) } data-send=(decide) data-body=r#"{"decision":"decline"}"# { button { "Reject" } }
                }
            }
        }
    }
}

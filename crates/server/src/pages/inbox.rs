//! A person's own requests.

use axum::http::HeaderMap;
use axum::response::Response;
use maud::html;

use super::Viewer;
use super::frame::{Frame, Tab};
use super::page::{self, Page};
use super::parts::card::card;
use super::parts::section;
use crate::Problem;

struct Inbox;

pub(super) async fn show(viewer: Viewer, headers: HeaderMap) -> Response {
    page::show(viewer, &headers, Inbox).await
}

impl Page for Inbox {
    async fn render(&mut self, viewer: &Viewer) -> Result<Frame, Problem> {
        let (held, ended) = (viewer.needs_you().await?, crate::inbox::ended(&viewer.app, &viewer.caller).await?);
        let body = html! {
            .stack.roomy.narrow {
                h1 { "Inbox" }
                // Only the browser knows its state, so push.js fills it in.
                #push .stack data-keep {
                    label.choice { input type="checkbox" role="switch" disabled; "Notify me on this device" }
                    p.muted role="status" hidden {}
                }
                @if held.is_empty() { p.empty { "None of your requests needs you." } }
                (section("needs", "Needs you", held.iter().rev().map(|job| card(viewer, job)).collect()))
                (section("ended", "Ended in the last 24 hours", ended.iter().map(|job| card(viewer, job)).collect()))
            }
        };
        Ok(Frame { title: "Inbox".into(), tab: Tab::Inbox, body, stream: Some("/inbox".into()), ..Frame::default() })
    }
}

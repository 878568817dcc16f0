//! The list of rooms.

use abide_core::{Status, text};
use abide_engine::ports::MessageQuery;
use axum::http::HeaderMap;
use axum::response::Response;
use maud::html;

use super::Viewer;
use super::frame::{Frame, Tab};
use super::page::{self, Page};
use super::parts::markdown::preview;
use super::parts::time;
use crate::Problem;

struct Rooms;

pub(super) async fn show(viewer: Viewer, headers: HeaderMap) -> Response {
    page::show(viewer, &headers, Rooms).await
}

impl Page for Rooms {
    async fn render(&mut self, viewer: &Viewer) -> Result<Frame, Problem> {
        let (engine, mut cards) = (&viewer.app.engine, Vec::new());
        for room in engine.rooms().await?.into_iter().filter(|room| viewer.caller.may_watch(&room.name)) {
            let last = engine.messages(&MessageQuery::latest(&room.name, 1)).await?.pop();
            let jobs = engine.unfinished_in_room(&room.name, None).await?;
            let held = jobs
                .iter()
                .filter(|job| matches!(job.state.status, Status::NeedsApproval | Status::NeedsReview))
                .count();
            cards.push(html! {
                article.panel.card id={ "room-" (room.name) } {
                    .row {
                        h2.large { a href={ "/rooms/" (room.name) } { (room.name) } }
                        @if held > 0 { span.status.needs { (held) " held for a person" } }
                        @if jobs.len() > held { span.status.moving { (text::count(jobs.len() - held, "live job")) } }
                        @if let Some(last) = &last { span.meta.push { (time(last.at)) } }
                    }
                    p.row.meta { span { (room.agents.join(", ")) } code { (room.dir.display()) } }
                    @if let Some(last) = last { p.muted.clip { (last.author) ": " (preview(&last.text)) } }
                }
            });
        }
        let body = html! {
            .stack.narrow {
                .row { h1 { "Rooms" } @if viewer.is_owner() { a.button.push href="/settings#rooms" { "Add a room" } } }
                @if cards.is_empty() { p.empty { "A room is a lasting conversation with a team of agents, in one project folder. There is none yet." } }
                .cards { @for card in cards { (card) } }
            }
        };
        Ok(Frame { title: "Rooms".into(), tab: Tab::Rooms, body, stream: Some("/rooms".into()), ..Frame::default() })
    }
}

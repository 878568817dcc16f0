//! A room's page: its threads, and the work that is live in each.

use abide_core::*;
use abide_engine::ports::{JobFilter, JobQuery, MessageQuery};
use axum::http::HeaderMap;
use axum::response::Response;
use jiff::Timestamp;
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;

use super::Viewer;
use super::frame::{Frame, Tab};
use super::page::{self, Page};
use super::parts::card::{card, standing};
use super::parts::markdown::markdown;
use super::parts::{orders, query, spent, status, status_name, time, tone};
use crate::Problem;
use crate::extract::Params;
use crate::rooms::NamedRoom;

const MESSAGES_A_PAGE: usize = 60;
const MAX_THREAD_MESSAGES: usize = 200;
const MAX_THREAD_JOBS: usize = 60;

#[derive(Deserialize)]
pub(super) struct View {
    /// When the page was loaded. The steps of replies that ended before are gone.
    opened: Option<Timestamp>,
    before: Option<u64>,
}

struct RoomPage {
    room: Room,
    opened: Timestamp,
    before: Option<u64>,
}

pub(super) async fn show(
    viewer: Viewer,
    headers: HeaderMap,
    NamedRoom(room): NamedRoom,
    Params(view): Params<View>,
) -> Response {
    let page = RoomPage { room, opened: view.opened.unwrap_or_else(Timestamp::now), before: view.before };
    page::show(viewer, &headers, page).await
}

impl Page for RoomPage {
    async fn render(&mut self, viewer: &Viewer) -> Result<Frame, Problem> {
        let (engine, name) = (&viewer.app.engine, &self.room.name);
        let latest = engine
            .messages(&MessageQuery { before: self.before, ..MessageQuery::latest(name, MESSAGES_A_PAGE) })
            .await?;
        let unfinished = engine.unfinished_in_room(name, None).await?;
        let live = || unfinished.iter().filter_map(|job| job.head.thread.as_ref());
        let newest =
            latest.iter().rfind(|message| message.kind == MessageKind::Person).filter(|_| self.before.is_none());

        // A thread with live work is shown however old it is.
        let ids = latest.iter().map(Message::thread_or_own).chain(live().filter(|_| self.before.is_none()));
        let mut threads = Vec::new();
        for id in std::collections::BTreeSet::from_iter(ids) {
            let messages = self.thread(viewer, id, &latest).await?;
            let has_steps =
                live().any(|thread| thread == id) || newest.is_some_and(|newest| newest.thread_or_own() == id);
            let filter = JobFilter { thread: Some(id.clone()), ..JobFilter::default() };
            let query = JobQuery { filter, limit: MAX_THREAD_JOBS, ..JobQuery::default() };
            let mut jobs = if has_steps { viewer.jobs(query).await?.jobs } else { Vec::new() };
            jobs.reverse();
            threads.extend(messages.first().map(|first| (first.seq, self.markup(viewer, &messages, &jobs, newest))));
        }
        threads.sort_by_key(|(seq, _)| *seq);

        let (may_act, route) = (viewer.may_act_in(name), format!("/api/v1/rooms/{name}/messages"));
        let body = html! {
            .stack.narrow {
                .row {
                    h1 { (name) }
                    @if may_act && !latest.is_empty() {
                        form #clear .push data-send={ "DELETE " (route) } data-confirm="Clear this room? Its messages are deleted, and its jobs are stopped." {
                            button.quiet.danger { "Clear" }
                        }
                    }
                }
                p.row.meta {
                    span { strong { "@" (self.room.lead) } " leads" }
                    @for agent in self.room.agents.iter().skip(1) { strong { "@" (agent) } }
                    code { (self.room.dir.display()) }
                }
                @if let Some(first) = latest.first().filter(|_| latest.len() == MESSAGES_A_PAGE) {
                    p { a.button href={ "/rooms/" (name) "?before=" (first.seq) } { "Earlier messages" } }
                }
                @if threads.is_empty() { p.empty { "No messages yet. Ask " (self.room.lead) ", or name a teammate with @." } }
                #threads.stack { @for (_, thread) in threads { (thread) } }
                @if self.before.is_some() { p { a.button href={ "/rooms/" (name) } { "Latest messages" } } }
                #dock.dock {
                    @if may_act {
                        (orders::composer("message", &format!("POST {route}"), None, &format!("Message {name}")))
                    } @else { p.muted { "You may watch this room, but not act in it now." } }
                }
            }
        };
        let before = self.before.map(|before| before.to_string()).unwrap_or_default();
        let stream = format!("/rooms/{name}?{}", query(&[("opened", &self.opened.to_string()), ("before", &before)]));
        Ok(Frame {
            title: name.clone(),
            tab: Tab::Rooms,
            body,
            stream: Some(stream),
            follows: true,
            ..Frame::default()
        })
    }
}

impl RoomPage {
    /// Its first message, and its latest.
    async fn thread(&self, viewer: &Viewer, id: &MessageId, latest: &[Message]) -> Result<Vec<Message>, Problem> {
        if self.before.is_none() && latest.iter().any(|message| message.id == *id) {
            return Ok(latest.iter().filter(|message| message.thread_or_own() == id).cloned().collect());
        }
        let query = MessageQuery::latest(&self.room.name, MAX_THREAD_MESSAGES);
        let mut messages = viewer.app.engine.messages(&MessageQuery { id: Some(id.clone()), ..query.clone() }).await?;
        let rest = viewer.app.engine.messages(&MessageQuery { thread: Some(id.clone()), ..query }).await?;
        messages.extend(rest.into_iter().filter(|message| message.id != *id));
        Ok(messages)
    }

    fn markup(&self, viewer: &Viewer, messages: &[Message], jobs: &[JobView], newest: Option<&Message>) -> Markup {
        let (first, may_act) = (&messages[0], viewer.may_act_in(&self.room.name));
        let work = |message: &Message| {
            // A trigger's note has no reply of its own, and stands for the jobs that nobody asked for.
            let is_its = |job: &&JobView| {
                message.reply.as_ref() == Some(&job.head.root) || message.thread.is_none() && job.head.trigger.is_some()
            };
            self.work(
                viewer,
                &Vec::from_iter(jobs.iter().filter(is_its)),
                newest.is_some_and(|newest| newest.id == message.id),
            )
        };
        let is_run = jobs.iter().any(|job| !job.state.status.is_ended() && !job.state.children.is_empty());
        let (route, hint) = (
            format!("POST /api/v1/rooms/{}/messages", self.room.name),
            if is_run { "Direct the jobs. End with ? to ask the lead" } else { "Reply in this thread" },
        );
        html! {
            article.panel.thread id=(first.id) {
                (message(first))
                .replies.stack {
                    // Live work stands below the notes that announce it.
                    @for turn in messages.chunk_by(|_, next| next.kind == MessageKind::Note) {
                        @if turn[0].id != first.id { (message(&turn[0])) }
                        @for note in &turn[1..] { (message(note)) }
                        (work(&turn[0]))
                    }
                }
                @if may_act {
                    details.fold id={ "fold-" (first.id) } {
                        summary { @if is_run { "Direct this run" } @else { "Reply" } }
                        (orders::composer(&format!("reply-{}", first.id), &route, Some(json!({"thread": first.id}).to_string()), hint))
                    }
                }
            }
        }
    }

    /// What one message set going. Once it is answered, only a count is left, and only until a reload or the next message.
    fn work(&self, viewer: &Viewer, jobs: &[&JobView], is_newest: bool) -> Markup {
        let Some(root) = jobs.first().map(|job| &job.head.root) else { return Markup::default() };
        let (children, tops): (Vec<&JobView>, Vec<&JobView>) = jobs.iter().partition(|job| job.head.parent.is_some());
        if jobs.iter().all(|job| job.state.status.is_ended()) {
            let count = jobs.iter().map(|job| job.state.steps as usize + 1).sum();
            return html! {
                @if is_newest && jobs.iter().any(|job| job.state.updated_at >= self.opened) {
                    details.fold id={ "folded-" (root) } { summary { (text::count(count, "step")) } @for job in jobs { (steps(job)) } }
                }
            };
        }
        html! {
            .stack id={ "work-" (root) } {
                @for job in tops {
                    (steps(job))
                    @if !job.state.children.is_empty() {
                        (run(viewer, job, &children))
                    } @else if !job.state.status.is_ended() {
                        (standing(job, viewer.may_act(&job.head)))
                        @if viewer.may_act(&job.head) { .row { (orders::buttons(viewer, job, false)) } }
                    }
                }
                @if !children.is_empty() { .cards { @for child in children { (card(viewer, child)) } } }
            }
        }
    }
}

fn message(message: &Message) -> Markup {
    let ending = message.ending.filter(|ending| *ending != Ending::Done).map(Status::from);
    html! {
        .said.person[message.kind == MessageKind::Person].note[message.kind == MessageKind::Note] id={ "said-" (message.id) } {
            .row.meta {
                strong { (message.author) }
                @if let Some(status) = ending { span class={ "status " (tone(status)) } { (status_name(status)) } }
                (time(message.at))
                @if let Some(job) = &message.job { a href={ "/jobs/" (job) } { "Open the job" } }
            }
            @if message.kind == MessageKind::Person { p.as-typed { (message.text) } } @else { (markdown(&message.text)) }
            @if !message.sources.is_empty() {
                details.fold {
                    summary { (text::count(message.sources.len(), "source")) }
                    ul.plain.meta { @for source in &message.sources { li { code { (source) } } } }
                }
            }
        }
    }
}

fn steps(JobView { head, state }: &JobView) -> Markup {
    html! {
        div id={ "actions-" (head.id) } {
            .row.meta { a href={ "/jobs/" (head.id) } { strong { (head.agent) } } }
            ul.plain {
                @for action in &state.actions {
                    @let (tone, word) = match (action.state, action.kind) {
                        (ActionState::InProgress, ActionKind::WaitingForApproval) => ("needs", "in progress"),
                        (ActionState::InProgress, _) => ("moving", "in progress"),
                        (ActionState::Done, _) => ("good", "done"),
                        (ActionState::Failed, _) => ("bad", "failed"),
                    };
                    li.action.muted {
                        span class={ "dot " (tone) } {}
                        span.clip { (action.text) }
                        span.unseen[action.state != ActionState::Failed] { (word) }
                    }
                }
            }
        }
    }
}

fn run(viewer: &Viewer, job: &JobView, below: &[&JobView]) -> Markup {
    let may_act = viewer.may_act(&job.head);
    let JobView { head, state } = job;
    let (ended, all) = (state.children.iter().filter(|child| child.ending.is_some()).count(), state.children.len());
    // The lead hears of a child's spending only at its end, unless it has a budget.
    let usage = below.iter().fold(state.usage, |sum, child| sum + child.state.usage);
    html! {
        section.panel.card.run id={ "run-" (head.id) } aria-label="The run" {
            .row.meta {
                (status(state))
                strong { (ended) " of " (text::count(all, "job")) " ended" }
                span { (head.agent) @if ended == all { " is reviewing" } @else { " reviews them next" } }
                span.push { (spent(usage)) }
            }
            progress value=(ended) max=(all) aria-label="Jobs that have ended" {}
            @if state.status != Status::Waiting || state.until.is_some() { (standing(job, may_act)) }
            @if may_act { .card-foot { .row { (orders::buttons(viewer, job, false)) } } }
        }
    }
}

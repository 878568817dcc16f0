//! A job's page.

use std::time::{Duration, Instant};

use abide_core::story::Story;
use abide_core::{JobId, JobState, JobView, Status, SubagentStatus, text};
use abide_engine::Live;
use abide_engine::ports::{JobFilter, JobQuery};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use serde::Deserialize;

use super::Viewer;
use super::frame::Frame;
use super::history::Window;
use super::page::{self, Page};
use super::parts::markdown::markdown;
use super::parts::{card, charts, display, orders, sentence, status_name, story, time, tokens, tone};
use crate::Problem;
use crate::extract::{NamedJob, Params};

const MAX_CHILDREN: usize = 50;
/// How often the timeline follows a command. Drawing it reads the whole story, which is too much for every frame.
const TIMELINE_TIME: Duration = Duration::from_secs(2);

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Cursor {
    /// The first event that the page shows, and the last.
    from: u64,
    after: u64,
}

struct JobPage {
    id: JobId,
    cursor: Cursor,
    /// Only a stream reads all of it.
    story: Story,
    live: Live,
    timeline_drawn: Instant,
}

pub(super) async fn show(
    viewer: Viewer,
    headers: HeaderMap,
    NamedJob(id): NamedJob,
    Params(cursor): Params<Cursor>,
) -> Response {
    if let Some(run) = viewer.app.engine.job(&id).await.ok().filter(|job| job.head.workflow.is_some()) {
        return Redirect::to(&card::address(&run.head)).into_response();
    }
    let (story, live) = Default::default();
    page::show(viewer, &headers, JobPage { id, cursor, story, live, timeline_drawn: Instant::now() }).await
}

impl Page for JobPage {
    async fn render(&mut self, viewer: &Viewer) -> Result<Frame, Problem> {
        let job = viewer.app.engine.job(&self.id).await?;
        let title = text::one_line(&job.head.task, 60);
        if viewer.is_stream {
            let frame = self.news(viewer, &job).await?;
            return Ok(Frame { title, body: body(viewer, &job, None).await?, ..frame });
        }
        let window = Window::read(viewer, &job, job.state.revision + 1).await?;
        let stream = format!("/jobs/{}?from={}&after={}", self.id, window.from, job.state.revision);
        Ok(Frame {
            title,
            body: body(viewer, &job, Some(&window)).await?,
            stream: Some(stream),
            follows: true,
            ..Frame::default()
        })
    }
}

impl JobPage {
    async fn news(&mut self, viewer: &Viewer, job: &JobView) -> Result<Frame, Problem> {
        let (engine, before) = (&viewer.app.engine, self.story.seq);
        while self.story.seq < job.state.revision && !job.state.log_expired {
            let records = engine.events(&self.id, self.story.seq).await?;
            records.iter().for_each(|record| self.story.take(record));
            if records.is_empty() {
                break;
            }
        }
        let (story, live) = (&self.story, engine.live(&self.id).await);
        // A reply is no longer live just before it is committed, and must not blink out.
        if live.request.is_some() || story.seq > before || self.live.request.is_none() {
            self.live = live;
        }
        let mut frame = Frame { parts: vec![("now", self.now(job))], ..Frame::default() };
        if story.seq > before || (!job.state.commands.is_empty() && self.timeline_drawn.elapsed() > TIMELINE_TIME) {
            frame.parts.push(("timeline", charts::timeline(story, &job.state)));
            self.timeline_drawn = Instant::now();
        }
        if story.seq > before {
            frame.parts.push(("spending", charts::spending(story)));
            let changed = story.items.iter().filter(|item| item.changed > self.cursor.after);
            frame.additions = changed
                .map(|item| story::item(&job.head, item, (item.key.0 >= self.cursor.from).then_some("story")))
                .collect();
            self.cursor.after = story.seq;
        }
        let is_moving = matches!(job.state.status, Status::Running | Status::Pausing | Status::Stopping)
            || !job.state.commands.is_empty();
        Ok(Frame { cursor: Some(self.cursor.after), is_moving, ..frame })
    }

    /// What is not in the journal yet.
    fn now(&self, JobView { head, state }: &JobView) -> Markup {
        html! {
            #now.story {
                @for command in &state.commands {
                    @if let Some(output) = self.live.outputs.get(&command.call).filter(|output| !output.is_empty()) {
                        .step-body id={ "output-" (command.call) } {
                            p.label.clip { "output of " (command.summary) }
                            pre.output.live tabindex="0" { (text::spelt_out(output)) }
                        }
                    }
                }
                @if self.live.request.is_some() {
                    #draft.said.draft {
                        .row.meta { strong { (head.agent) } span { @if self.live.text.is_empty() { "is thinking…" } @else { "is writing…" } } }
                        (markdown(&self.live.text))
                    }
                }
            }
        }
    }
}

/// With no window, the parts that a stream sends by themselves are left empty.
async fn body(viewer: &Viewer, job: &JobView, window: Option<&Window>) -> Result<Markup, Problem> {
    let (JobView { head, state }, may_act, unread) = (job, viewer.may_act(&job.head), Story::default());
    let whole = window.filter(|window| window.from == 1).map_or(&unread, |window| &window.story);
    let may_fork = viewer.is_owner() && head.vendor.is_none() && !state.log_expired;
    let may_pause = matches!(
        state.status,
        Status::Queued | Status::Running | Status::Waiting | Status::NeedsApproval | Status::Pausing
    );
    let hint = match state.status {
        _ if state.taken_over.is_some() => "Send a message, for after the hand-back",
        Status::Paused => "Send a message, which continues the job",
        status if status.is_ended() => "Send a message, which starts another turn",
        _ => "Send a message",
    };
    Ok(html! {
        .job {
            header.stack {
                h1 { (text::one_line(&head.task, 140)) }
                @if let Some(why) = &head.guard.sandbox_missing { p.callout.warn { "This job's commands run without a sandbox. " (why) } }
                @if !state.log_expired { #timeline-place .panel data-keep { (charts::timeline(whole, state)) } }
            }
            .talk {
                h2.unseen { "Conversation" }
                @if state.log_expired {
                    .stack {
                        p.callout { "This job's log has expired (retention.logs). Its answer remains." }
                        (markdown(state.answer.as_deref().unwrap_or_default()))
                    }
                }
                #story.story role="log" aria-label="Conversation" data-keep { @if let Some(window) = window { (window.markup(head)) } }
                #now-place data-keep { #now {} }
                (display::display(viewer, job))
                #standing.stack { (card::standing(job, may_act)) }
                #dock.dock.stack {
                    (card::facts(job))
                    @if may_act && !state.log_expired { (orders::composer("message", &format!("POST /api/v1/jobs/{}/messages", head.id), None, hint)) }
                    .row.orders {
                        @if may_act { (orders::buttons(viewer, job, true)) }
                        @if may_fork { button data-opens="fork" { "Fork" } }
                        a.button href={ "/jobs/" (head.id) "/changes" } { "Changes" }
                        @if may_act && may_pause {
                            form #pause-now .push.meta.wide-only data-send={ "POST /api/v1/jobs/" (head.id) "/pause" } data-body=r#"{"plan":false}"# {
                                kbd { "Esc" } " pauses"
                            }
                        }
                    }
                }
            }
            aside.stack aria-label="Details" {
                (relatives(viewer, job).await?)
                (facts_and_rules(&job.state))
                details #details .panel.fold {
                    summary { "Details" }
                    .stack { (details(viewer, job)) #spending-place data-keep { (charts::spending(whole)) } }
                }
            }
        }
        @if may_fork { (fork(job)) }
    })
}

fn details(viewer: &Viewer, JobView { head, state }: &JobView) -> Markup {
    let word = |value: serde_json::Value| value.as_str().unwrap_or_default().to_owned();
    html! {
        dl.facts {
            dt { "Job" } dd { code { (head.id) } }
            @if let Some(run) = state.wrapper.as_ref().filter(|_| viewer.is_owner()) { dt { "Run" } dd { a href={ "/runs/" (run) } { (run) } } }
            dt { "Model" } dd { (state.model) }
            dt { "Folder" } dd { code { (head.dir.display()) } }
            dt { "Started" } dd { (time(head.created_at)) @if let Some(name) = head.asker() { " by " (name) } }
            dt { "Asks" } dd { (word(serde_json::json!(head.guard.ask))) }
            dt { "Sandbox" } dd { (word(serde_json::json!(head.guard.sandbox))) }
            @if let Some(desktop) = head.guard.desktop { dt { "Desktop" } dd { (word(serde_json::json!(desktop))) } }
            dt { "Steps" } dd { (state.steps) }
            dt { "Tokens" } dd { (tokens(state.usage.input_tokens)) " in, " (tokens(state.usage.output_tokens)) " out" }
            @if let Some(source) = &head.forked_from { dt { "Fork of" } dd { a href={ "/jobs/" (source) } { (source) } } }
            @if !state.branches.is_empty() { dt { "Branches" } dd { @for branch in &state.branches { code { (branch) } " " } } }
        }
    }
}

fn facts_and_rules(JobState { facts, rules, .. }: &JobState) -> Markup {
    html! {
        @if !facts.is_empty() {
            section #facts .panel.stack aria-labelledby="facts-title" {
                h2 #facts-title { "Facts " span.count { (facts.len()) } }
                dl.facts.named { @for (name, value) in facts { dt { (text::spelt_out(name)) } dd { code { (text::spelt_out(&value.to_string())) } } } }
            }
        }
        @if !rules.is_empty() {
            section #rules .panel.stack aria-labelledby="rules-title" {
                h2 #rules-title { "Rules " span.count { (rules.len()) } }
                @for rule in rules {
                    div {
                        .row.meta { strong { (rule.name) } @if rule.holds { span.status.good { "Holds" } } }
                        code { (text::spelt_out(&rule.summary)) }
                    }
                }
            }
        }
    }
}

async fn relatives(viewer: &Viewer, JobView { head, state }: &JobView) -> Result<Markup, Problem> {
    let filter = JobFilter { parent: Some(head.id.clone()), ..JobFilter::default() };
    let children = viewer.jobs(JobQuery { filter, limit: MAX_CHILDREN, ..JobQuery::default() }).await?.jobs;
    let subagent_tone = |status| match status {
        SubagentStatus::Running => "moving",
        SubagentStatus::Done => "good",
        SubagentStatus::Failed => "bad",
        SubagentStatus::Stopped => "still",
    };
    Ok(html! {
        @if !children.is_empty() {
            section #children .panel.stack {
                h2 { "Its jobs " span.count { (children.len()) } }
                @for JobView { head, state } in children.iter().rev() {
                    div {
                        .row.meta { span class={ "status " (tone(state.status)) } { (status_name(state.status)) } (head.agent) }
                        a href={ "/jobs/" (head.id) } { (text::one_line(&head.task, 80)) }
                    }
                }
            }
        }
        @if !state.subagents.is_empty() {
            section #subagents .panel.stack {
                h2 { "Subagents" }
                @for subagent in &state.subagents {
                    div {
                        .row.meta { span class={ "status " (subagent_tone(subagent.status)) } { (sentence(&subagent.status.to_string())) } (subagent.id) }
                        (subagent.task)
                    }
                }
            }
        }
    })
}

fn fork(job: &JobView) -> Markup {
    html! {
        dialog #fork aria-labelledby="fork-title" {
            form.stack data-send={ "POST /api/v1/jobs/" (job.head.id) "/fork" } data-go="/jobs/{id}" {
                h2 #fork-title { "Fork this job" }
                p.muted { "The new job has this one's history and folder. No call is run again, and nothing is undone." }
                label.field { "Message for the new job" textarea #fork-text name="text" rows="3" autofocus {} }
                label.field { "Steps to take over" input type="number" name="at" min="0" max=(job.state.steps) placeholder="All"; }
                p.error role="alert" data-keep {}
                .row { button.push type="button" data-closes { "Back" } button.primary { "Fork" } }
            }
        }
    }
}

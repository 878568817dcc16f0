//! The Live page: what needs a person, what is moving, and why the rest is not.

use std::collections::HashSet;

use abide_core::{By, JobId, JobView, Status, text};
use abide_engine::ports::{JobFilter, JobQuery, Listing};
use abide_engine::{PauseAllReport, PauseAllVerdict, UnpausedStep};
use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::Response;
use jiff::Timestamp;
use maud::{Markup, html};
use serde::Deserialize;

use super::frame::Frame;
use super::page::{self, Page};
use super::parts::card::card;
use super::parts::{query, section, spent};
use super::{Viewer, new_job, peers, visits};
use crate::Problem;
use crate::extract::Params;

/// More would make each change slow to show, and nobody reads them. A search finds the rest.
const MAX_CARDS: usize = 100;
const ENDED_CARDS: usize = 30;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Live {
    q: String,
    show: String,
    agent: String,
    /// When the last visit ended.
    since: Option<Timestamp>,
    before: Option<u64>,
}

struct Group {
    id: &'static str,
    title: &'static str,
    statuses: &'static [Status],
}

const ENDED: &[Status] = &[Status::Done, Status::Failed, Status::Stopped, Status::TimedOut];
const NEEDS_YOU: Group =
    Group { id: "needs", title: "Needs you", statuses: &[Status::NeedsApproval, Status::NeedsReview, Status::Paused] };
const GROUPS: [Group; 6] = [
    NEEDS_YOU,
    Group { id: "running", title: "Running now", statuses: &[Status::Running, Status::Stopping] },
    Group { id: "waiting", title: "Waiting", statuses: &[Status::Waiting] },
    Group { id: "queued", title: "Queued", statuses: &[Status::Queued] },
    Group { id: "paused", title: "Paused", statuses: &[Status::Pausing, Status::Paused] },
    Group { id: "idle", title: "Open chats", statuses: &[Status::Idle] },
];

pub(super) async fn show(viewer: Viewer, headers: HeaderMap, Params(mut live): Params<Live>) -> Response {
    let (since, cookie) = visits::note(&headers, Timestamp::now());
    live.since.get_or_insert(since);
    let mut response = page::show(viewer, &headers, live).await;
    response.headers_mut().extend(HeaderValue::try_from(cookie).map(|cookie| (header::SET_COOKIE, cookie)));
    response
}

impl Page for Live {
    async fn render(&mut self, viewer: &Viewer) -> Result<Frame, Problem> {
        let set = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        let filter =
            JobFilter { listing: Listing::Both, text: set(&self.q), agent: set(&self.agent), ..JobFilter::default() };
        let (mut sections, mut is_cut, mut shown) = (Vec::new(), false, HashSet::new());
        let among = |statuses| JobQuery { filter: filter.clone(), statuses, cursor: None, limit: MAX_CARDS };
        // In one look if they fit. A card that moved between two looks would blink out, with what was typed in it.
        let all = viewer.jobs(among(GROUPS.iter().flat_map(|group| group.statuses).copied().collect())).await?;
        for group in GROUPS.iter().filter(|group| self.show.is_empty() || self.show == group.id) {
            let own = if all.next.is_some() { Some(viewer.jobs(among(group.statuses.into())).await?) } else { None };
            let page = own.as_ref().unwrap_or(&all);
            let mut jobs = Vec::from_iter(page.jobs.iter().filter(|job| group.statuses.contains(&job.state.status)));
            // A job that abide paused waits for a person, and one that a person paused does not.
            let by_abide = |job: &JobView| job.state.paused.as_ref().is_some_and(|pause| pause.by == By::Abide);
            let belongs = |job: &JobView| self.show == "paused" || by_abide(job) == (group.id == NEEDS_YOU.id);
            jobs.retain(|job| job.state.status != Status::Paused || belongs(job));
            jobs.retain(|job| shown.insert(job.head.id.clone()));
            is_cut |= page.next.is_some();
            sections.push(section(group.id, group.title, jobs.iter().rev().map(|job| card(viewer, job)).collect()));
        }
        let is_quiet = sections.iter().all(|section| section.0.is_empty());
        let ended = self.ended(viewer, filter.clone(), &shown).await?;
        let on_peers =
            if self.show == "ended" { Markup::default() } else { peers::sections(viewer, |job| self.fits(job)).await };
        let order = if viewer.is_owner() { viewer.app.engine.standing_pause_all().await? } else { None };

        let body = html! {
            .stack.roomy.narrow {
                .stack {
                    .row {
                        h1 { "Live" }
                        @if viewer.is_owner() {
                            form #pause-all .push data-send="POST /api/v1/pause-all" data-body=r#"{"wait":false}"#
                                data-confirm="Pause every job? Each saves its work and writes a plan, and all go on at the next start." {
                                button { "Pause everything" }
                            }
                            button.primary data-opens="new-job" { "Start a job" }
                        }
                    }
                    (self.filters(viewer))
                    @if let Some(report) = &order { (verdict(report)) }
                }
                @for section in sections { (section) }
                @if is_cut { p.muted { "Only the newest " (MAX_CARDS) " of a kind are shown. Search to find others." } }
                @if is_quiet && (ended.0.is_empty() || self.is_unfiltered()) {
                    p.empty {
                        @if self.is_unfiltered() { "Nothing is running, and nothing needs you." } @else { "No job fits." }
                    }
                }
                (on_peers)
                (ended)
                @if self.is_unfiltered() { p.row.meta { a href="/?show=ended" { "All ended jobs" } } }
            }
            @if viewer.is_owner() { (new_job::dialog(viewer).await?) }
        };
        let (since, before) = (self.since.map(|since| since.to_string()), self.before.map(|before| before.to_string()));
        let stream = self.address(&[("since", &since.unwrap_or_default()), ("before", &before.unwrap_or_default())]);
        Ok(Frame { title: "Live".into(), body, stream: Some(stream), ..Frame::default() })
    }
}

impl Live {
    fn is_unfiltered(&self) -> bool {
        self.q.trim().is_empty() && self.show.is_empty() && self.agent.is_empty()
    }

    /// For a job that is not in this server's store.
    fn fits(&self, JobView { head, state }: &JobView) -> bool {
        let (words, group) = (self.q.trim().to_lowercase(), GROUPS.iter().find(|group| group.id == self.show));
        (head.task.to_lowercase().contains(&words) || head.id.as_str().starts_with(&words))
            && (self.agent.is_empty() || self.agent == head.agent)
            && group.is_none_or(|group| group.statuses.contains(&state.status))
    }

    fn address(&self, more: &[(&str, &str)]) -> String {
        format!("/?{}", query(&[&[("q", &*self.q), ("show", &self.show), ("agent", &self.agent)], more].concat()))
    }

    async fn ended(&self, viewer: &Viewer, mut filter: JobFilter, shown: &HashSet<JobId>) -> Result<Markup, Problem> {
        if !matches!(self.show.as_str(), "" | "ended") {
            return Ok(Markup::default());
        }
        filter.ended_since = self.since.filter(|_| self.is_unfiltered());
        let mut page =
            viewer.jobs(JobQuery { filter, statuses: ENDED.into(), cursor: self.before, limit: ENDED_CARDS }).await?;
        page.jobs.retain(|job| !shown.contains(&job.head.id));
        let total = page.jobs.iter().fold(abide_core::Usage::default(), |sum, job| sum + job.state.usage);
        let title = if self.is_unfiltered() { "Ended since your last visit" } else { "Ended" };
        Ok(html! {
            @if !page.jobs.is_empty() {
                section #ended .stack aria-labelledby="ended-title" {
                    .row { h2 #ended-title { (title) " " span.count { (page.jobs.len()) @if page.next.is_some() { "+" } } } span.meta.push { (spent(total)) } }
                    .cards { @for job in &page.jobs { (card(viewer, job)) } }
                    @if let Some(next) = page.next {
                        @let show = if self.show.is_empty() { "ended" } else { "" };
                        p { a.button href=(self.address(&[("show", show), ("before", &next.to_string())])) { "Older" } }
                    }
                }
            }
        })
    }

    fn filters(&self, viewer: &Viewer) -> Markup {
        let kinds = GROUPS.iter().map(|group| (group.id, group.title)).chain([("ended", "Ended")]);
        let agents = viewer.app.engine.agents().into_iter().filter(|_| viewer.is_owner());
        html! {
            form #filter .row role="search" action="/" {
                input.grow type="search" name="q" value=(self.q) aria-label="Search tasks and ids" placeholder="Search tasks" autocomplete="off";
                select name="show" aria-label="Status" {
                    option value="" { "Any status" }
                    @for (id, title) in kinds { option value=(id) selected[self.show == id] { (title) } }
                }
                @if viewer.is_owner() {
                    select name="agent" aria-label="Agent" {
                        option value="" { "Any agent" }
                        @for agent in agents { option selected[self.agent == agent.name] { (agent.name) } }
                    }
                }
            }
        }
    }
}

fn verdict(report: &PauseAllReport) -> Markup {
    let (tone, words) = match report.verdict {
        PauseAllVerdict::Safe => ("good", "Safe to restart."),
        PauseAllVerdict::PlansNotConfirmed => ("warn", "Not safe to restart yet: plans are still being written."),
        PauseAllVerdict::NotSafe => ("bad", "Not safe to restart: some jobs are not paused."),
    };
    let runs = report.jobs.iter().filter(|job| job.head.workflow.is_some()).count();
    let remarks = [("Not paused", &report.not_paused), ("A reboot would cut", &report.commands)];
    html! {
        div #verdict class={ "callout row " (tone) } {
            .grow role="status" {
                p { strong { (words) } " " (text::count(report.jobs.len() - runs, "job"))
                    @if runs > 0 { " and " (text::count(runs, "run")) }
                    " will go on at the next start of this server."
                }
                @for peer in &report.peers { p { "Not paused: the peer " (peer.name) ", " (peer.problem.as_deref().unwrap_or_default()) } }
                @for (what, remark) in remarks.iter().flat_map(|(what, remarks)| remarks.iter().map(move |remark| (what, remark))) {
                    p { (what) ": " a href={ "/jobs/" (remark.job) } { (remark.job) } ", " (remark.text) }
                }
                @for UnpausedStep { run, step, why } in &report.steps {
                    p { "Cannot pause: " a href={ "/runs/" (run) } { "step " (step) " of run " (run) } ", " (why) }
                }
            }
            form data-send="POST /api/v1/resume-all" { button { "Resume everything" } }
        }
    }
}

//! The workflows, and their latest runs.

use abide_core::{Hash, text};
use abide_engine::WorkflowView;
use abide_engine::ports::{JobFilter, JobQuery, Listing};
use axum::http::HeaderMap;
use axum::response::Response;
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::Value;

use super::frame::{Frame, Tab};
use super::page::{self, Page};
use super::parts::card::card;
use super::parts::{query, section, sentence, time};
use super::{Viewer, new_job};
use crate::Problem;
use crate::extract::Params;

const RUN_CARDS: usize = 30;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Runs {
    workflow: Option<String>,
    before: Option<u64>,
}

pub(super) async fn show(viewer: Viewer, headers: HeaderMap, Params(runs): Params<Runs>) -> Response {
    page::show(viewer, &headers, runs).await
}

fn address(workflow: Option<&str>, before: Option<u64>) -> String {
    let before = before.map(|before| before.to_string()).unwrap_or_default();
    format!("/runs?{}", query(&[("workflow", workflow.unwrap_or_default()), ("before", &before)]))
}

impl Page for Runs {
    async fn render(&mut self, viewer: &Viewer) -> Result<Frame, Problem> {
        let (only, mut workflows) = (self.workflow.as_deref(), viewer.app.engine.workflows().await?);
        workflows.retain(|workflow| only.is_none_or(|name| name == workflow.name));
        let filter = JobFilter { listing: Listing::Runs, workflow: self.workflow.clone(), ..JobFilter::default() };
        let runs =
            viewer.jobs(JobQuery { filter, cursor: self.before, limit: RUN_CARDS, ..JobQuery::default() }).await?;
        let dirs = new_job::recent_dirs(viewer).await?;
        let entry = |workflow: &WorkflowView| {
            let is_own = |name: &str| name == workflow.name;
            let last = runs.jobs.iter().find(|run| run.head.workflow.as_ref().is_some_and(|run| is_own(&run.name)));
            entry(workflow, last.map(|run| run.head.dir.display().to_string()).or(dirs.first().cloned()))
        };
        let body = html! {
            .stack.roomy.narrow {
                .row { h1 { "Runs" } @if only.is_some() { a.push href="/runs" { "All workflows" } } }
                @if workflows.is_empty() && only.is_none() {
                    p.empty { "There is no workflow yet. Write one as " code { "workflows/NAME.toml" } ", beside the settings." }
                }
                (section("workflows", "Workflows", workflows.iter().map(entry).collect()))
                (section("runs", "Latest runs", runs.jobs.iter().map(|run| card(viewer, run)).collect()))
                @if runs.next.is_some() { p { a.button href=(address(only, runs.next)) { "Older" } } }
            }
            datalist #dirs { @for dir in &dirs { option value=(dir) {} } }
        };
        Ok(Frame {
            title: "Runs".into(),
            tab: Tab::Runs,
            body,
            stream: Some(address(only, self.before)),
            ..Frame::default()
        })
    }
}

fn entry(workflow: &WorkflowView, dir: Option<String>) -> Markup {
    let WorkflowView { name, description, steps, problems, schedule, webhook, .. } = workflow;
    let id = format!("workflow-{}", Hash::of(name));
    html! {
        article.panel.card id=(id) aria-labelledby={ (id) "-name" } {
            h3 id={ (id) "-name" } { a href=(address(Some(name), None)) { (name) } }
            @if !description.is_empty() { p.muted { (description) } }
            @for problem in problems { p.callout.bad { (problem) } }
            @if let Some(problem) = schedule.as_ref().and_then(|schedule| schedule.problem.as_ref()).filter(|_| problems.is_empty()) {
                p.callout.warn { (sentence(problem)) }
            }
            @if problems.is_empty() {
                .row.meta {
                    span { (text::count(steps.len(), "step")) }
                    @if let Some(schedule) = schedule { span { (schedule.schedule) @if let Some(next) = schedule.next { ", next " (time(next)) } } }
                    @if *webhook { span { "by webhook" } }
                }
                details.fold id={ (id) "-start" } {
                    summary { "Start a run" span.unseen { " of " (name) } }
                    // It stays as the person sees it, unless the file comes to have other inputs.
                    div id={ (id) "-" (Hash::of(format!("{:?}", (&workflow.input_names, &workflow.input)))) } data-keep { (start_form(workflow, dir)) }
                }
            }
        }
    }
}

fn start_form(workflow: &WorkflowView, dir: Option<String>) -> Markup {
    let default = |name: &str| match workflow.input.get(name)? {
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    };
    html! {
        form.stack data-send={ "POST /api/v1/workflows/" (workflow.name) "/runs" } data-body=r#"{"input":{}}"# data-go="/runs/{id}" {
            @for name in &workflow.input_names {
                label.field { (name) textarea name={ "input." (name) } rows="1" placeholder=[default(name)] {} }
            }
            label.field {
                "Folder"
                input name="dir" list="dirs" required value=[dir] placeholder="/srv/project" autocapitalize="off" spellcheck="false";
            }
            p.error role="alert" {}
            .row { button.primary.push { "Start" } }
        }
    }
}

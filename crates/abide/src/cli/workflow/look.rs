//! `abide workflow list`, `runs` and `show`.

use std::num::NonZeroUsize;

use abide_core::{RunView, Status, StepView, text};
use abide_engine::{ScheduleView, WorkflowView};
use abide_server::{RunList, WorkflowList};
use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value;

use crate::cli::approve;
use crate::cli::look::{arguments, latest, status_words, uncertain, usage_words};
use crate::cli::triggers::say_fires;
use crate::client::Client;
use crate::terminal::{between, indent, note, say, say_json, time};

pub async fn list(client: &Client, json: bool) -> Result<()> {
    let list: WorkflowList = client.get("/workflows").await?;
    if json {
        return say_json(&list);
    }
    if list.workflows.is_empty() {
        note("No workflows. Write one as workflows/NAME.toml, beside abide.toml.");
    }
    for WorkflowView { name, description, steps, problems, schedule, webhook, .. } in list.workflows {
        let steps = if problems.is_empty() { text::count(steps.len(), "step") } else { "cannot run".into() };
        say(format!("{name}  {steps}  {}", text::one_line(&description, 200)).trim_end());
        problems.iter().for_each(|problem| say(format!("  {problem}")));
        if webhook {
            say(format!("  webhook: POST /hooks/workflows/{name}"));
        }
        if let Some(ScheduleView { schedule, last_at, last_run, next, queued, skipped, problem }) = schedule {
            say(format!("  schedule: {schedule}"));
            say_fires("run", last_at.zip(last_run), next, queued, skipped, problem);
        }
    }
    Ok(())
}

#[derive(clap::Args)]
pub struct Runs {
    /// Only the runs of this workflow.
    workflow: Option<String>,
    /// Only these statuses, such as running,paused.
    #[arg(long, value_delimiter = ',')]
    status: Vec<String>,
    /// How many of the latest runs to list. Unfinished runs are listed however old they are.
    #[arg(long, short = 'n', default_value = "20")]
    limit: NonZeroUsize,
    /// List every run.
    #[arg(long, short, conflicts_with = "limit")]
    all: bool,
}

impl Runs {
    pub async fn run(self, client: &Client, json: bool) -> Result<()> {
        let limit = if self.all { usize::MAX } else { self.limit.get() };
        let page = async |query: String| -> Result<_> {
            let mut query = form_urlencoded::Serializer::new(query);
            query.extend_pairs(self.workflow.as_deref().map(|name| ("workflow", super::start::name_in(name))));
            let RunList { runs, next } = client.get(&format!("/runs?{}", query.finish())).await?;
            Ok((runs, next))
        };
        let (runs, next) = latest(&self.status, limit, page).await?;
        let list = RunList { runs, next };
        if json {
            return say_json(&list);
        }
        if list.runs.is_empty() {
            note("No runs. Start one with `abide workflow run NAME`.");
            return Ok(());
        }
        say(format!("{:12}  {:14}  {:>7}  {:>7}  WORKFLOW", "RUN", "STATUS", "AGE", "STEPS"));
        list.runs.iter().for_each(row);
        if list.next.is_some() {
            note("Older runs: `abide workflow runs --all`.");
        }
        Ok(())
    }
}

fn row(run: &RunView) {
    let ended = run.steps.iter().filter(|step| step.ended_at.is_some()).count();
    let (age, steps) = (between(run.created_at, Timestamp::now()), format!("{ended}/{}", run.steps.len()));
    let what = [
        Some(run.job.as_ref().map_or_else(|| run.workflow.clone(), |job| format!("wraps job {job}"))),
        run.continues.as_ref().map(|earlier| format!("continues {earlier}")),
        run.trigger.as_ref().map(|trigger| format!("by {trigger}")),
    ];
    let what = Vec::from_iter(what.into_iter().flatten()).join(", ");
    say(format!("{:12}  {:14}  {age:>7}  {steps:>7}  {what}", run.id, run.status.to_string()));
    if run.reason.is_some() {
        say(format!("{:12}  {}", "", text::one_line(&status_words(run.status, run.until, run.reason.as_deref()), 300)));
    }
}

pub fn print(run: &RunView) {
    let field = |name: &str, value: String| say(format!("{name:9} {value}"));
    field("Run", run.id.to_string());
    field("Status", status_words(run.status, run.until, run.reason.as_deref()));
    if run.status == Status::Paused {
        let at = run.paused_step.as_ref().map(|step| format!("at step {step}; ")).unwrap_or_default();
        field("Paused", format!("{at}`abide workflow resume {}` continues it", run.id));
    }
    match &run.job {
        Some(job) => field("Wraps", format!("job {job}")),
        None => field("Workflow", run.workflow.clone()),
    }
    run.continues.iter().for_each(|earlier| field("Continues", earlier.to_string()));
    run.trigger.iter().for_each(|trigger| field("Trigger", trigger.clone()));
    field("Folder", run.dir.display().to_string());
    field("Started", time(run.created_at));
    if run.usage.tokens() > 0 {
        field("Usage", usage_words(run.usage));
    }
    if !run.input.is_empty() {
        let short = run.input.iter().map(|(key, value)| (key.clone(), Value::from(in_one_line(value))));
        say(format!("\nInput\n{}", arguments(&short.collect())));
    }
    say("\nSteps");
    let width = run.steps.iter().map(|step| step.id.chars().count()).max().unwrap_or_default();
    run.steps.iter().for_each(|step| print_step(step, width));
    run.approvals.iter().for_each(|approval| say(format!("\n{}", approve::held(approval))));
    run.uncertain.iter().for_each(|call| say(format!("\n{}", uncertain(call))));
    if let Some(answer) = run.answer.as_ref().filter(|answer| run.status == Status::Done && !answer.is_empty()) {
        say(format!("\nAnswer\n{}", indent(answer)));
    }
}

fn print_step(step: &StepView, width: usize) {
    let StepView { id, kind, what, status, reason, until, attempts, job, output, started_at, ended_at, .. } = step;
    let facts = [
        started_at.map(|start| between(start, ended_at.unwrap_or_else(Timestamp::now))),
        (*attempts > 1).then(|| format!("attempt {attempts}")),
        job.as_ref().filter(|_| kind != "job").map(|job| format!("job {job}")),
        until.map(|until| format!("until {}", time(until))),
    ];
    let facts = Vec::from_iter(facts.into_iter().flatten()).join(", ");
    let facts = if facts.is_empty() { facts } else { format!("  ({facts})") };
    say(format!("    {id:width$}  {:14}  {kind} {}{facts}", status.to_string(), text::one_line(what, 60)));
    let output = Some(in_one_line(output)).filter(|output| !output.is_empty()).map(|output| format!("→ {output}"));
    reason.clone().or(output).iter().for_each(|line| say(format!("    {:width$}  {line}", "")));
}

fn in_one_line(value: &Value) -> String {
    text::one_line(&abide_core::as_text(value), 200)
}

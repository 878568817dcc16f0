//! `abide ls`.

use abide_core::{JobView, Status, text};
use abide_server::JobList;
use anyhow::Result;
use jiff::Timestamp;

use crate::cli::peer::OnPeer;
use crate::client::Client;
use crate::terminal::{between, note, say, say_json, time};

#[derive(clap::Args)]
pub struct Ls {
    /// Only these statuses, such as running,paused.
    #[arg(long, value_delimiter = ',')]
    status: Vec<String>,
    /// How many of the latest jobs to list. Unfinished jobs are listed however old they are.
    #[arg(long, short = 'n', default_value = "20")]
    limit: std::num::NonZeroUsize,
    /// List every job.
    #[arg(long, short, conflicts_with = "limit")]
    all: bool,
    #[command(flatten)]
    on: OnPeer,
}

impl Ls {
    pub async fn run(self, client: &Client, json: bool) -> Result<()> {
        let client = &self.on.client(client)?;
        let limit = if self.all { usize::MAX } else { self.limit.get() };
        let page = async |query: String| -> Result<_> {
            let JobList { jobs, next } = client.get(&format!("/jobs?{query}")).await?;
            Ok((jobs, next))
        };
        let (jobs, next) = latest(&self.status, limit, page).await?;
        let list = JobList { jobs, next };
        if json {
            return say_json(&list);
        }
        if list.jobs.is_empty() {
            note(if client.peer.is_some() { "No jobs." } else { "No jobs. Start one with `abide run \"TASK\"`." });
            return Ok(());
        }
        say(format!("{:12}  {:14}  {:10}  {:>7}  {:>5}  TASK", "JOB", "STATUS", "AGENT", "AGE", "STEPS"));
        list.jobs.iter().for_each(row);
        if list.next.is_some() {
            note("Older jobs: `abide ls --all`.");
        }
        Ok(())
    }
}

/// Jobs or runs, and the cursor for the older ones.
type Page<T> = (Vec<T>, Option<u64>);

/// The latest, and with no `statuses` also the older ones that are unfinished. `page` gets one page for a query.
pub async fn latest<T>(
    statuses: &[String],
    limit: usize,
    page: impl AsyncFn(String) -> Result<Page<T>>,
) -> Result<Page<T>> {
    let (mut all, next) = fetch(&statuses.join(","), None, limit, &page).await?;
    if statuses.is_empty() && next.is_some() {
        let unfinished = Status::UNFINISHED.map(|status| status.to_string()).join(",");
        all.extend(fetch(&unfinished, next, usize::MAX, &page).await?.0);
    }
    Ok((all, next))
}

async fn fetch<T>(
    statuses: &str,
    mut after: Option<u64>,
    limit: usize,
    page: &impl AsyncFn(String) -> Result<Page<T>>,
) -> Result<Page<T>> {
    let mut all = Vec::new();
    loop {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.append_pair("status", statuses).append_pair("limit", &(limit - all.len()).to_string());
        query.extend_pairs(after.map(|after| ("after", after.to_string())));
        let (more, next) = page(query.finish()).await?;
        all.extend(more);
        if next.is_none() || all.len() >= limit {
            return Ok((all, next));
        }
        after = next;
    }
}

fn row(job: &JobView) {
    let JobView { head, state } = job;
    let (age, task) = (between(head.created_at, Timestamp::now()), text::one_line(&head.task, 60));
    say(format!(
        "{:12}  {:14}  {:10}  {age:>7}  {:>5}  {task}",
        head.id,
        state.status.to_string(),
        head.agent,
        state.steps
    ));
    if let (Some(run), Some(step)) = (&head.parent, &head.step) {
        say(format!("{:12}  step {step} of run {run}", ""));
    }
    if let Some(reason) = state.reason.as_deref().filter(|_| !state.status.is_ended()) {
        let reason = reason.trim_start_matches(&format!("{} ", state.status)).trim_end_matches('.');
        let until = state.until.map(|until| format!("until {}: ", time(until))).unwrap_or_default();
        let since = state.paused.as_ref().map(|pause| format!(", since {}", time(pause.at))).unwrap_or_default();
        say(format!("{:12}  {until}{}{since}", "", text::one_line(reason, 300)));
    }
    for command in state.commands.iter().filter(|_| state.paused.is_some()) {
        say(format!("{:12}  still running: {}", "", text::one_line(&command.summary, 100)));
    }
    if let Some(action) = state.plan.as_ref().and_then(|plan| plan.next_action.as_ref()) {
        say(format!("{:12}  next action: {action}", ""));
    }
    if state.stopped_subagents > 0 {
        say(format!("{:12}  {} stopped", "", text::count(state.stopped_subagents, "subagent")));
    }
    for subagent in state.subagents.iter().filter(|_| !state.status.is_ended()) {
        say(format!("{:>12}  {:14}  {}", format!("└ {}", subagent.id), subagent.status.to_string(), subagent.task));
    }
}

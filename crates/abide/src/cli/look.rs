//! `abide ls` and `abide show`.

use abide_core::{Amount, Check, JobView, OWNER, Status, TakeOver, UncertainView, Usage, on_peer, text};
use abide_server::JobList;
use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::peer::OnPeer;
use super::{approve, pause};
use crate::client::Client;
use crate::terminal::{between, indent, note, say, say_json, time};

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
        let mut list = fetch(client, &self.status.join(","), None, limit).await?;
        if self.status.is_empty() && list.next.is_some() {
            let unfinished = Status::UNFINISHED.map(|status| status.to_string()).join(",");
            list.jobs.extend(fetch(client, &unfinished, list.next, usize::MAX).await?.jobs);
        }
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

pub async fn fetch(client: &Client, statuses: &str, after: Option<u64>, limit: usize) -> Result<JobList> {
    let mut list = JobList { jobs: Vec::new(), next: after };
    loop {
        let mut query = page_query(statuses, list.next, limit - list.jobs.len());
        let page: JobList = client.get(&format!("/jobs?{}", query.finish())).await?;
        list.jobs.extend(page.jobs);
        list.next = page.next;
        if list.next.is_none() || list.jobs.len() >= limit {
            return Ok(list);
        }
    }
}

pub fn page_query(statuses: &str, after: Option<u64>, limit: usize) -> form_urlencoded::Serializer<'static, String> {
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.append_pair("status", statuses).append_pair("limit", &limit.to_string());
    query.extend_pairs(after.map(|after| ("after", after.to_string())));
    query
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
    if !state.status.is_ended() && state.reason.is_some() {
        let since = state.paused.as_ref().map(|pause| format!(", since {}", time(pause.at))).unwrap_or_default();
        say(format!("{:12}  {}{since}", "", text::one_line(&status_line(job), 300)));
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

/// What a line about it begins with.
pub fn noun(job: &JobView) -> &'static str {
    if job.head.workflow.is_some() { "Run" } else { "Job" }
}

pub fn status_line(JobView { state, .. }: &JobView) -> String {
    status_words(state.status, state.until, state.reason.as_deref())
}

/// The status with its reason, and until when.
pub fn status_words(status: Status, until: Option<Timestamp>, reason: Option<&str>) -> String {
    let until = until.map(|until| format!(" until {}", time(until))).unwrap_or_default();
    let status = status.to_string();
    let reason = reason.map(|reason| reason.trim_end_matches('.'));
    let reason = reason
        .map(|reason| reason.strip_prefix(&status).map_or_else(|| format!(" ({reason})"), str::to_owned))
        .unwrap_or_default();
    format!("{status}{until}{reason}")
}

pub async fn show(client: &Client, job: &str, json: bool) -> Result<()> {
    let job = client.job(job).await?;
    if json {
        return say_json(&job);
    }
    if let Some(run) = job.clone().into_run() {
        super::workflow::print(&run);
        return Ok(());
    }
    let JobView { head, state } = &job;
    let field = |name: &str, value: String| say(format!("{name:8} {value}"));
    field("Job", head.id.to_string());
    field("Status", status_line(&job));
    if let Some(TakeOver { by, at, .. }) = &state.taken_over {
        field("Taken", format!("over by {by} at {}; `abide hand-back {}` hands it back", time(*at), head.id));
    } else if let Some(pause) = &state.paused {
        let of_node = state.node.as_ref().map(|node| format!(" of the node {node}")).unwrap_or_default();
        let or_start =
            pause.order.as_ref().map(|_| format!(", and so does the next start{of_node}")).unwrap_or_default();
        let on = client.peer.as_ref().map(|peer| format!(" --peer {peer}")).unwrap_or_default();
        field(
            "Paused",
            format!("by {} at {}; `abide resume {}{on}` continues it{or_start}", pause.by, time(pause.at), head.id),
        );
    }
    field("Agent", format!("{} ({})", head.agent, state.model));
    state.session.iter().for_each(|session| field("Session", session.clone()));
    if let (Some(room), Some(thread)) = (&head.room, &head.thread) {
        field("Room", format!("{room}, in the thread {thread}"));
    }
    head.chat.iter().for_each(|chat| field("Channel", format!("{}, in the chat {}", chat.channel, chat.id)));
    state.undelivered.iter().for_each(|trouble| field("Unsent", trouble.clone()));
    match (&head.parent, &head.step) {
        (Some(run), Some(step)) => field("Run", format!("{run}, as its step {step}")),
        (parent, _) => parent.iter().for_each(|parent| field("Parent", parent.to_string())),
    }
    state.wrapper.iter().for_each(|run| field("Wrapper", format!("run {run}")));
    head.trigger.iter().for_each(|trigger| field("Trigger", trigger.clone()));
    head.asker().into_iter().filter(|name| name != OWNER).for_each(|name| field("Asked by", name));
    state.node.iter().for_each(|node| field("Node", format!("{node}{}", if state.pinned { ", pinned" } else { "" })));
    field("Folder", head.dir.display().to_string());
    if client.peer.is_none() {
        super::diff::worktree(client, &head.id).await?.into_iter().for_each(|at| field("Worktree", at));
    }
    let word = |value: Value| value.as_str().unwrap_or_default().to_owned();
    field("Ask", word(json!(head.guard.ask)));
    field("Sandbox", head.guard.sandbox_missing.as_deref().map_or_else(|| word(json!(head.guard.sandbox)), no_sandbox));
    head.guard.desktop.iter().for_each(|desktop| field("Desktop", word(json!(desktop))));
    field("Limits", head.limits.to_string());
    head.forked_from.iter().for_each(|source| field("Fork of", source.to_string()));
    state.warning.iter().for_each(|warning| field("Warning", warning.clone()));
    state.check.iter().for_each(|check| field("Check", check_line(check)));
    field("Started", time(head.created_at));
    let latest = state.latest_step.as_ref().map(|step| format!(", the latest {step}")).unwrap_or_default();
    field("Steps", format!("{}{latest}", state.steps));
    field("Usage", usage_line(&job));
    if state.log_expired {
        field("Log", "expired (retention.logs)".into());
    }
    for command in &state.commands {
        let unit = command.unit.map(|unit| format!("{unit} ")).unwrap_or_default();
        field("Running", format!("{unit}{}, for {}", command.summary, between(command.started_at, Timestamp::now())));
    }
    for (name, value) in &state.facts {
        field("Fact", format!("{} = {value}", text::one_line(name, 200)));
    }
    for rule in &state.rules {
        field("Rule", format!("{}{}: {}", rule.name, if rule.holds { " (holds)" } else { "" }, rule.summary));
    }
    for child in &state.children {
        let status = child.ending.map_or("live".into(), |ending| Status::from(ending).to_string());
        field("Child", format!("{} ({}) {status}: {}", child.id, child.agent, text::one_line(&child.task, 60)));
        if let Some((_, peer)) = on_peer(&child.agent).filter(|_| child.ending.is_none() && client.peer.is_none()) {
            field("", format!("`abide show {} --peer {peer}` says what it does or waits for", child.id));
        }
    }
    for subagent in &state.subagents {
        field("Subagent", format!("{} {}: {}", subagent.id, subagent.status, subagent.task));
    }
    state.saved_work.iter().for_each(|folder| field("Git", folder.to_string()));
    if !state.branches.is_empty() {
        field("Branches", state.branches.join(", "));
    }
    if state.unheard > 0 {
        field("Unheard", text::count(state.unheard, "message"));
    }
    say(format!("\nTask\n{}", indent(&head.task)));
    if let Some(plan) = &state.plan {
        say(format!("\nPlan, by {}\n{}", pause::author(plan.by), indent(&plan.text)));
    }
    state.approvals.iter().for_each(|approval| say(format!("\n{}", approve::held(approval))));
    for call in &state.uncertain {
        say(format!("\n{}", uncertain(call)));
    }
    if let Some(peer) = client.peer.as_ref().filter(|_| !state.approvals.is_empty() || !state.uncertain.is_empty()) {
        say(format!("\nOnly a person on {peer} can decide about this, with a command there."));
    }
    if let Some(answer) = &state.answer {
        say(format!(
            "\n{}\n{}",
            if matches!(state.status, Status::Done | Status::Idle) { "Answer" } else { "Write-up" },
            indent(answer)
        ));
    }
    Ok(())
}

pub fn check_line(Check { passed, score, attempt }: &Check) -> String {
    format!("{} at attempt {attempt}, with a score of {score}", if *passed { "passed" } else { "failed" })
}

pub fn no_sandbox(why: &str) -> String {
    format!("Warning: this job's commands run WITHOUT a sandbox, and can read abide's token. {why}")
}

pub fn usage_line(job: &JobView) -> String {
    let with = if job.state.children_usage.tokens() > 0 { ", its jobs included" } else { "" };
    format!("{}{with}", usage_words(job.state.usage + job.state.children_usage))
}

pub fn usage_words(usage: Usage) -> String {
    let about = if usage.estimated { "about " } else { "" };
    let cost = usage.cost.map(|cost| format!(", costing {}", Amount(cost))).unwrap_or_default();
    format!("{about}{} tokens in and {} out{cost}", usage.input_tokens, usage.output_tokens)
}

pub fn uncertain(call: &UncertainView) -> String {
    format!(
        "Uncertain call {}: {}\n{}\nEvidence\n{}",
        call.call,
        call.tool,
        arguments(&call.arguments),
        indent(&call.evidence)
    )
}

/// In full, and as text rather than JSON, since a person decides on them.
pub fn arguments(arguments: &Value) -> String {
    let Value::Object(fields) = arguments else { return indent(&arguments.to_string()) };
    let lines = fields.iter().map(|(name, value)| match value {
        Value::String(text) if text.contains('\n') => format!("{name}:\n{}", indent(text)),
        Value::String(text) => format!("{name}: {text}"),
        other => format!("{name}: {other}"),
    });
    indent(&lines.collect::<Vec<_>>().join("\n"))
}

//! `abide pause` and `abide resume`, for one job or for all.

use std::process::ExitCode;

use abide_core::{Author, JobView, ResumeReport, text};
use abide_engine::{PauseAllReport, PauseAllVerdict, PeerPause, Remark, UnpausedStep};
use abide_server::{PauseAllBody, PauseBody, ResumeBody};
use anyhow::Result;
use serde_json::json;

use super::order;
use super::peer::OnPeer;
use crate::client::{Client, job_path};
use crate::exit::Refused;
use crate::terminal::{note, say, say_json};

#[derive(clap::Args)]
pub struct Pause {
    #[arg(required_unless_present = "all")]
    job: Option<String>,
    /// Pause every job. The next start of the server resumes them.
    #[arg(long, conflicts_with_all = ["job", "no_plan", "peer"])]
    all: bool,
    /// With --all: also those of every peer.
    #[arg(long, conflicts_with = "job")]
    peers: bool,
    /// Hold at once, without saving work or writing a plan.
    #[arg(long)]
    no_plan: bool,
    /// With --all: do not wait for the plans.
    #[arg(long, conflicts_with = "job")]
    no_wait: bool,
    #[arg(long)]
    reason: Option<String>,
    #[command(flatten)]
    on: OnPeer,
}

impl Pause {
    pub async fn run(self, client: &Client, json: bool) -> Result<ExitCode> {
        let client = &self.on.client(client)?;
        if let Some(job) = &self.job {
            order::give(client, job, "pause", &PauseBody { plan: Some(!self.no_plan), reason: self.reason }, json)
                .await?;
            return Ok(ExitCode::SUCCESS);
        }
        if !self.no_wait {
            note("Pausing every job, and waiting for their plans…");
        }
        let body = PauseAllBody { reason: self.reason, wait: Some(!self.no_wait), peers: self.peers };
        let report: PauseAllReport = client.post("/pause-all", &body).await?;
        if json {
            say_json(&report)?
        } else {
            print(&report)
        }
        let as_asked = report.safe_to_restart || self.no_wait && report.verdict == PauseAllVerdict::PlansNotConfirmed;
        Ok(if as_asked { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// Under a heading for each node, if they are on several.
fn print_jobs(jobs: &[JobView], commands: &[Remark], steps: &[UnpausedStep]) {
    let mut jobs = Vec::from_iter(jobs);
    jobs.sort_by_key(|job| &job.state.node);
    for jobs in jobs.chunk_by(|one, next| one.state.node == next.state.node) {
        jobs[0].state.node.iter().for_each(|node| say(format!("On the node {node}:")));
        for JobView { head, state } in jobs {
            let plan =
                state.plan.as_ref().map_or("plan not confirmed".into(), |plan| format!("plan by {}", author(plan.by)));
            say(format!("{}  {plan}  {}", head.id, text::one_line(&head.task, 60)));
            state.saved_work.iter().filter(|_| state.plan.is_some()).for_each(|folder| say(format!("    {folder}")));
        }
    }
    if !commands.is_empty() {
        say("Still running. A restart of abide leaves these alone, but a reboot would cut them:");
        commands.iter().for_each(|command| say(format!("    {}  {}", command.job, command.text)));
    }
    if !steps.is_empty() {
        say("These steps of workflows cannot pause:");
        steps.iter().for_each(|it| say(format!("    {}  {}: {}", it.run, it.step, it.why)));
    }
}

fn print(report: &PauseAllReport) {
    if !report.peers.is_empty() {
        say(if report.jobs.is_empty() { "On this server: no job is held." } else { "On this server:" });
    }
    print_jobs(&report.jobs, &report.commands, &report.steps);
    for PeerPause { name, problem, jobs, commands, steps, .. } in &report.peers {
        let note = if problem.is_some() {
            " not known."
        } else if jobs.is_empty() {
            " no job is held."
        } else {
            ""
        };
        say(format!("On the peer {name}:{note}"));
        print_jobs(jobs, commands, steps);
    }
    let held = Vec::from_iter(report.jobs.iter().chain(report.peers.iter().flat_map(|peer| &peer.jobs)));
    let runs = held.iter().filter(|job| job.head.workflow.is_some()).count();
    let jobs = text::count(held.len() - runs, "job");
    let runs = if runs == 0 { String::new() } else { format!(" and {}", text::count(runs, "run")) };
    let is_spread = !report.peers.is_empty() || held.iter().any(|job| job.state.node.is_some());
    let of_each = if is_spread { ", each on its own machine" } else { "" };
    let then = format!("The next start resumes {jobs}{runs}{of_each}, and so does `abide resume --all`.");
    say(match report.verdict {
        PauseAllVerdict::Safe if held.iter().any(|job| !job.state.commands.is_empty()) => {
            format!("Safe to restart abide, but a reboot must wait for the commands above. {then}")
        }
        PauseAllVerdict::Safe => format!("Safe to restart. {then}"),
        PauseAllVerdict::PlansNotConfirmed => {
            format!("Plans not confirmed. After a restart now, abide writes the missing ones. {then}")
        }
        PauseAllVerdict::NotSafe => "Not safe to restart. These could not be paused:".into(),
    });
    report.not_paused.iter().for_each(|refusal| say(format!("    {}  {}", refusal.job, refusal.text)));
    for PeerPause { name, problem, not_paused, .. } in &report.peers {
        problem.iter().for_each(|problem| say(format!("    Any job on {name}: {problem}")));
        not_paused.iter().for_each(|refusal| say(format!("    {} on {name}  {}", refusal.job, refusal.text)));
    }
}

pub fn author(author: Author) -> &'static str {
    match author {
        Author::Agent => "the agent",
        Author::Abide => "abide",
    }
}

#[derive(clap::Args)]
pub struct Resume {
    #[arg(required_unless_present = "all")]
    job: Option<String>,
    /// Undo `pause --all` without a restart.
    #[arg(long, conflicts_with_all = ["job", "peer"])]
    all: bool,
    /// Go on with this PROVIDER/MODEL instead.
    #[arg(long, short, conflicts_with = "all")]
    model: Option<String>,
    #[command(flatten)]
    on: OnPeer,
}

impl Resume {
    pub async fn run(self, client: &Client, json: bool) -> Result<ExitCode> {
        let client = &self.on.client(client)?;
        let Some(job) = &self.job else { return resume_all(client, json).await };
        let job: JobView = client.post(&job_path(job, "/resume")?, &ResumeBody { model: self.model }).await?;
        order::report(&job, json)?;
        if let Some(pause) = &job.state.paused {
            note(format!("abide: job {} stays paused: {}", job.head.id, pause.reason));
            return Ok(ExitCode::FAILURE);
        }
        if !json {
            say(format!("Its answer {}.", job.head.origin.destination()));
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn resume_all(client: &Client, json: bool) -> Result<ExitCode> {
    let starts = client.login.is_none() && !client.home.has_server();
    if starts {
        crate::launch::find_or_start(&client.home).await?;
        note(
            "The server has started, and that resumes the jobs of a `pause --all`. `abide events --kind signal` has the report.",
        );
    }
    let report: ResumeReport = match client.post("/resume-all", &json!({})).await {
        // The start has left nothing to do, here or on a peer.
        Err(error) if starts && error.downcast_ref().is_some_and(|Refused(problem)| problem.status == 409) => {
            return Ok(ExitCode::SUCCESS);
        }
        report => report?,
    };
    if json {
        say_json(&report)?
    } else {
        say(&report)
    }
    Ok(if report.failed.is_empty() && report.still_paused.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

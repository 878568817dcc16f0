//! `abide inbox`, `approve` and `decline`, and the question that `run` asks on a terminal.

use abide_core::{ApprovalView, By, JobView, text};
use abide_server::{ApprovalBody, Choice, Inbox, InboxJob};
use anyhow::Result;
use tokio::task::JoinHandle;

use super::{look, order};
use crate::client::Client;
use crate::exit::Wrong;
use crate::terminal::{self, note, say, say_json, time};

pub async fn inbox(client: &Client, json: bool) -> Result<()> {
    let inbox: Inbox = client.get("/inbox").await?;
    if json {
        return say_json(&inbox);
    }
    if inbox.jobs.is_empty() {
        note("Nothing needs you.");
    }
    for InboxJob { job, link } in inbox.jobs.iter().rev() {
        let id = &job.head.id;
        say(format!("Job {id}: {}\n{link}", text::one_line(&job.head.task, 80)));
        job.state.approvals.iter().for_each(|approval| {
            say(format!("{}\nAnswer with `abide approve {1}` or `abide decline {1}`.", held(approval), approval.id))
        });
        job.state
            .uncertain
            .iter()
            .for_each(|call| say(format!("{}\nDecide with `abide review {id}`.", look::uncertain(call))));
        if job.state.paused.as_ref().is_some_and(|pause| pause.by == By::Abide) {
            say(format!("It is {}. Continue with `abide resume {id}`.", look::status_line(job)));
        }
        say("");
    }
    if !inbox.ended.is_empty() {
        say("Ended in the last 24 hours:");
    }
    for InboxJob { job: JobView { head, state }, link } in inbox.ended.iter().rev() {
        say(format!("{}  {}  {}  {link}", head.id, state.status, text::one_line(&head.task, 60)));
    }
    Ok(())
}

pub fn held(approval: &ApprovalView) -> String {
    let ApprovalView { id, tool, arguments, reason, expires_at, .. } = approval;
    format!(
        "Approval {id}: {tool} is held until {}, because it {reason}\n{}",
        time(*expires_at),
        look::arguments(arguments)
    )
}

async fn decide(client: &Client, id: &str, body: &ApprovalBody) -> Result<JobView> {
    if id.is_empty() || !id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        return Err(Wrong(format!("there is no approval `{id}`; `abide inbox` lists them")).into());
    }
    client.post(&format!("/approvals/{id}"), body).await
}

#[derive(clap::Args)]
pub struct Approve {
    /// The approval's id, from `abide inbox`.
    id: String,
    /// Also approve the same command from now on, in this job.
    #[arg(long)]
    always: bool,
}

impl Approve {
    pub async fn run(self, client: &Client, json: bool) -> Result<()> {
        let body = ApprovalBody { decision: Choice::Approve, reason: None, always: self.always };
        order::report(&decide(client, self.id.trim(), &body).await?, json)
    }
}

#[derive(clap::Args)]
pub struct Decline {
    /// The approval's id, from `abide inbox`.
    id: String,
    /// What the agent is told.
    #[arg(long)]
    reason: Option<String>,
}

impl Decline {
    pub async fn run(self, client: &Client, json: bool) -> Result<()> {
        let body = ApprovalBody { decision: Choice::Decline, reason: self.reason, always: false };
        order::report(&decide(client, self.id.trim(), &body).await?, json)
    }
}

/// Asks about held calls without keeping the job from being followed, since someone else may answer first.
#[derive(Default)]
pub struct Prompt {
    asking: Option<String>,
    /// A read cannot be called off, so one that outlasts its question serves the next.
    reading: Option<JoinHandle<Option<String>>>,
    input_ended: bool,
}

const QUESTION: &str = "Approve? y = yes, a = yes and always this command, n [REASON] = no:";

impl Prompt {
    pub fn show(&mut self, job: &JobView) {
        let approval = job.state.approvals.first().filter(|_| !self.input_ended && terminal::can_ask());
        if approval.map(|approval| &approval.id) == self.asking.as_ref() {
            return;
        }
        if self.asking.is_some() {
            note("(That was answered elsewhere.)");
        }
        self.asking = approval.map(|approval| approval.id.clone());
        if let Some(approval) = approval {
            // What was typed before the call was shown is no answer to it.
            terminal::discard_typed();
            self.reading.take_if(|reading| reading.is_finished());
            note(held(approval));
            terminal::put(QUESTION);
        }
    }

    /// The next line typed in answer. It never returns while nothing is asked.
    pub async fn typed(&mut self) -> Option<String> {
        if self.asking.is_none() {
            return std::future::pending().await;
        }
        let line = self.reading.get_or_insert_with(|| tokio::task::spawn_blocking(terminal::read_line)).await;
        self.reading = None;
        line.ok().flatten()
    }

    pub async fn answer(&mut self, client: &Client, line: Option<String>) {
        let (Some(line), Some(id)) = (line, self.asking.clone()) else {
            (self.input_ended, self.asking) = (true, None);
            return note("\nAnswer with `abide approve` or `abide decline`.");
        };
        let (word, reason) =
            line.split_once(' ').map_or((line.as_str(), None), |(word, reason)| (word, Some(reason.to_owned())));
        let (decision, always) = match (word.trim_end_matches([',', ':']).to_lowercase().as_str(), &reason) {
            ("y" | "yes", None) => (Choice::Approve, false),
            ("a" | "always", None) => (Choice::Approve, true),
            ("n" | "no", _) => (Choice::Decline, false),
            _ => return terminal::put(QUESTION),
        };
        self.asking = None;
        if let Err(error) = decide(client, &id, &ApprovalBody { decision, reason, always }).await {
            note(format!("abide: {error:#}"));
        }
    }
}

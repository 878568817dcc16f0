//! Commands that give a job one order.

use abide_core::{JobView, Status};
use abide_server::{Dropped, MessageBody, StopBody};
use anyhow::Result;
use serde::Serialize;

use super::look::{noun, status_line};
use super::run::text_argument;
use crate::client::{Client, job_path};
use crate::exit::Wrong;
use crate::terminal::{ask, can_ask, note, say, say_json};

/// Gives the order, and says where it has left the job.
pub async fn give(client: &Client, job: &str, order: &str, body: &impl Serialize, json: bool) -> Result<()> {
    report(&client.post(&job_path(job, &format!("/{order}"))?, body).await?, json)
}

pub fn report(job: &JobView, json: bool) -> Result<()> {
    if json {
        return say_json(job);
    }
    say(format!("{} {}: {}.", noun(job), job.head.id, status_line(job)));
    let when = match job.state.status {
        _ if job.state.unheard == 0 => return Ok(()),
        Status::NeedsApproval => "until the held call is approved or declined",
        Status::NeedsReview => "until the review is done",
        Status::Idle | Status::Stopped => "until another one starts a turn",
        _ => return Ok(()),
    };
    say(format!("A queued message is not heard {when}."));
    Ok(())
}

#[derive(clap::Args)]
pub struct Say {
    job: String,
    /// The message, or - to read it from stdin.
    #[arg(allow_hyphen_values = true)]
    text: String,
}

impl Say {
    pub async fn run(self, client: &Client, json: bool) -> Result<()> {
        give(client, &self.job, "messages", &MessageBody { text: text_argument(self.text)? }, json).await
    }
}

#[derive(clap::Args)]
pub struct Stop {
    job: String,
    /// Give a running step no time to finish.
    #[arg(long)]
    now: bool,
}

impl Stop {
    pub async fn run(self, client: &Client, json: bool) -> Result<()> {
        give(client, &self.job, "stop", &StopBody { now: self.now }, json).await
    }
}

#[derive(clap::Args)]
pub struct Drop {
    job: String,
    /// Do not ask first.
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    on: super::peer::OnPeer,
}

impl Drop {
    pub async fn run(self, client: &Client) -> Result<()> {
        let client = &self.on.client(client)?;
        let JobView { head, state } = client.job(&self.job).await?;
        if !self.yes {
            if !can_ask() {
                return Err(Wrong(format!("dropping job {} deletes it for good; confirm with --yes", head.id)).into());
            }
            let task = abide_core::text::one_line(&head.task, 60);
            let answer =
                ask(&format!("Delete job {} ({}: {task}) and its log for good? [y/N]", head.id, state.status))?;
            anyhow::ensure!(["y", "yes"].contains(&answer.to_lowercase().as_str()), "nothing was dropped");
        }
        let answer = client.once(reqwest::Method::DELETE, &job_path(head.id.as_str(), "")?).await?;
        note(format!("Job {} is dropped.", head.id));
        if answer.status() == reqwest::StatusCode::OK {
            answer.json::<Dropped>().await?.kept.iter().for_each(note);
        }
        if !state.branches.is_empty() {
            note(format!("Its branches are still in git: {}", state.branches.join(", ")));
        }
        Ok(())
    }
}

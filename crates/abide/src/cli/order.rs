//! Commands that give a job one order.

use abide_core::JobView;
use abide_server::StopBody;
use anyhow::Result;
use serde_json::json;

use super::look::status_line;
use crate::client::{Client, job_path};
use crate::terminal::{say, say_json};

#[derive(clap::Args)]
pub struct Resume {
    job: String,
}

impl Resume {
    pub async fn run(self, client: &Client, json: bool) -> Result<()> {
        report(&client.post(&job_path(&self.job, "/resume")?, &json!({})).await?, json)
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
        report(&client.post(&job_path(&self.job, "/stop")?, &StopBody { now: self.now }).await?, json)
    }
}

/// Says where the order has left the job.
pub fn report(job: &JobView, json: bool) -> Result<()> {
    if json {
        return say_json(job);
    }
    say(format!("Job {0}: {1}. Follow it with `abide wait {0}`.", job.head.id, status_line(job)));
    Ok(())
}

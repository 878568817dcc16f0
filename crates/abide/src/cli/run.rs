//! `abide run` and `abide wait`.

use std::path::PathBuf;
use std::process::ExitCode;

use abide_core::{JobView, NewJob, Status, text};
use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::follow::{Follower, Update};
use super::look::{status_line, usage_line};
use super::steps::Steps;
use crate::client::Client;
use crate::exit::{INTERRUPTED, Wrong};
use crate::terminal::{note, say, say_json};

#[derive(clap::Args)]
pub struct Run {
    /// What to do, or - to read that from stdin.
    task: String,
    /// An agent from the settings.
    #[arg(long, short)]
    agent: Option<String>,
    /// PROVIDER/MODEL, such as ollama/qwen3.
    #[arg(long, short)]
    model: Option<String>,
    /// The folder to work in.
    #[arg(long, short = 'C', default_value = ".")]
    dir: PathBuf,
    /// Print the job's id, and return at once.
    #[arg(long, short)]
    detach: bool,
}

impl Run {
    pub async fn run(self, client: &Client, json: bool) -> Result<ExitCode> {
        let dir = std::path::absolute(&self.dir)
            .map_err(|error| Wrong(format!("cannot find {}: {error}", self.dir.display())))?;
        if dir.to_str().is_none() {
            return Err(Wrong(format!("the folder's path {} is not UTF-8", dir.display())).into());
        }
        let task = text_or_stdin(self.task)?;
        let request =
            NewJob { task, dir, agent: self.agent, kind: None, model: self.model, path: std::env::var("PATH").ok() };
        // From here on, Ctrl-C must not leave a job running that the person has not been told about.
        let interrupt = signal(SignalKind::interrupt())?;
        let job: JobView = client.post("/jobs", &request).await?;
        if self.detach {
            if json {
                say_json(&job)?
            } else {
                say(&job.head.id)
            }
            return Ok(ExitCode::SUCCESS);
        }
        note(format!("Job {}, with {}, in {}", job.head.id, job.state.model, job.head.dir.display()));
        attend(client, &job, 0, interrupt, json).await
    }
}

pub fn text_or_stdin(text: String) -> Result<String, Wrong> {
    if text != "-" {
        return Ok(text);
    }
    std::io::read_to_string(std::io::stdin()).map_err(|error| Wrong(format!("cannot read stdin: {error}")))
}

pub async fn wait(client: &Client, job: &str, json: bool) -> Result<ExitCode> {
    let interrupt = signal(SignalKind::interrupt())?;
    let job = client.job(job).await?;
    if job.state.status.is_ended() {
        return conclude(&job, json);
    }
    let latest = job.state.latest_step.as_ref().map(|step| format!("; the latest step is {step}")).unwrap_or_default();
    note(format!("Job {}: {}{latest}", job.head.id, status_line(&job)));
    attend(client, &job, job.state.revision, interrupt, json).await
}

async fn attend(
    client: &Client,
    job: &JobView,
    shown_after: u64,
    mut interrupt: Signal,
    json: bool,
) -> Result<ExitCode> {
    let id = &job.head.id;
    let mut follower = Follower::new(client, id.clone());
    let mut steps = Steps::new(id, job.head.created_at, shown_after);
    loop {
        let update = tokio::select! {
            update = follower.next() => update?,
            _ = interrupt.recv() => break,
        };
        match update {
            Update::State(job) if job.state.status.is_ended() => {
                drop(steps);
                return conclude(&job, json);
            }
            update => steps.show(&update),
        }
    }
    drop(steps);
    note(format!("\nDetached; the job goes on. Come back with `abide wait {id}`, or end it with `abide stop {id}`."));
    Ok(ExitCode::from(INTERRUPTED))
}

fn conclude(job: &JobView, json: bool) -> Result<ExitCode> {
    let state = &job.state;
    note(format!(
        "Job {}: {}, {}, {}",
        job.head.id,
        status_line(job),
        text::count(state.steps as usize, "step"),
        usage_line(job)
    ));
    match &state.answer {
        _ if json => say_json(job)?,
        Some(answer) => say(answer.trim_end()),
        None => {}
    }
    Ok(if state.status == Status::Done { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

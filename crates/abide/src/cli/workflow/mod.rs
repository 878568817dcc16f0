//! `abide workflow`.

mod check;
mod look;
mod start;

use std::process::ExitCode;

use abide_core::{RunView, Status, text};
use abide_server::{PauseBody, SignalBody, StopBody};
use anyhow::Result;
pub use look::print;
use serde::Serialize;
use serde_json::{Value, json};

use super::look::status_words;
use super::run::{Form, text_argument};
use crate::client::Client;
use crate::exit::Wrong;
use crate::home::Home;
use crate::terminal::{say, say_json};

#[derive(clap::Subcommand)]
pub enum Workflow {
    /// List the workflows, with their schedules.
    #[command(alias = "ls")]
    List,
    /// Name the line of each flaw in a workflow, or in all of them. It needs no server.
    Check {
        #[arg(value_name = "NAME|FILE")]
        workflow: Option<String>,
    },
    /// Start a run, show its steps, and print its answer.
    Run(start::Start),
    /// List runs, newest first.
    Runs(look::Runs),
    /// Show a run and its steps.
    Show { run: String },
    /// Wait for a run to end, and print its answer.
    Wait { run: String },
    /// Send a run a signal. It is kept if its wait has not begun.
    Signal {
        run: String,
        name: String,
        /// Text, a JSON object or array, or - to read it from stdin.
        #[arg(allow_negative_numbers = true)]
        payload: Option<String>,
    },
    /// Pause a run, and the jobs of its steps.
    Pause {
        run: String,
        /// Hold at once, without saving work or writing plans.
        #[arg(long)]
        no_plan: bool,
        #[arg(long)]
        reason: Option<String>,
    },
    /// Let a paused run go on, or the job of its paused step.
    Resume { run: String },
    /// Stop a run for good, and end all that it started.
    Cancel {
        run: String,
        /// Give a running step no time to finish.
        #[arg(long)]
        now: bool,
    },
}

impl Workflow {
    pub async fn run(self, json: bool) -> Result<ExitCode> {
        let client = || Client::new(Home::find()?);
        match self {
            Self::Check { workflow } => return check::run(&super::login::local_home()?, workflow.as_deref(), json),
            Self::Run(start) => return start.run(&client()?, json).await,
            Self::Wait { run } => {
                let client = client()?;
                let id = fetch(&client, &run).await?.id;
                return super::run::wait(&client, id.as_str(), Form::of_run(json)).await;
            }
            Self::Resume { run } => {
                let run = give(&client()?, &run, "/resume", &json!({}), json).await?;
                return Ok(ExitCode::from(u8::from(run.status == Status::Paused)));
            }
            Self::List => look::list(&client()?, json).await?,
            Self::Runs(runs) => runs.run(&client()?, json).await?,
            Self::Show { run } if json => say_json(&fetch(&client()?, &run).await?)?,
            Self::Show { run } => print(&fetch(&client()?, &run).await?),
            Self::Signal { run, name, payload } => {
                let body = SignalBody { name, payload: payload.map(payload_from).transpose()?.unwrap_or_default() };
                give(&client()?, &run, "/signals", &body, json).await?;
            }
            Self::Pause { run, no_plan, reason } => {
                give(&client()?, &run, "/pause", &PauseBody { plan: Some(!no_plan), reason }, json).await?;
            }
            Self::Cancel { run, now } => drop(give(&client()?, &run, "/cancel", &StopBody { now }, json).await?),
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn payload_from(given: String) -> Result<Value, Wrong> {
    let text = if given == "-" { text_argument(given)?.trim_end_matches(['\r', '\n']).to_owned() } else { given };
    let json = serde_json::from_str(&text).ok().filter(|json: &Value| json.is_object() || json.is_array());
    Ok(json.unwrap_or(text.into()))
}

/// An id is typed by a person, so it must not become a route.
fn run_path(run: &str, rest: &str) -> Result<String, Wrong> {
    let run = run.trim();
    if run.is_empty() || !run.chars().all(|c| c.is_ascii_alphanumeric()) {
        return Err(Wrong(format!("there is no run `{}`; `abide workflow runs` lists them", text::one_line(run, 80))));
    }
    Ok(format!("/runs/{run}{rest}"))
}

pub async fn fetch(client: &Client, run: &str) -> Result<RunView> {
    client.get(&run_path(run, "")?).await
}

/// Gives the order, and says where it has left the run.
async fn give(client: &Client, run: &str, order: &str, body: &impl Serialize, json: bool) -> Result<RunView> {
    let run: RunView = client.post(&run_path(run, order)?, body).await?;
    if json {
        say_json(&run)?
    } else {
        say(format!("Run {}: {}.", run.id, status_words(run.status, run.until, run.reason.as_deref())))
    }
    Ok(run)
}

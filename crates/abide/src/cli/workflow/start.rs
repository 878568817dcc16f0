//! `abide workflow run`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use abide_core::{NewJob, RunView, check_name, text};
use abide_server::{RunBody, WorkflowList};
use anyhow::Result;
use serde_json::{Map, Value};
use tokio::signal::unix::{SignalKind, signal};

use crate::cli::look::no_sandbox;
use crate::cli::run::{Form, attend, new_job, text_argument};
use crate::client::Client;
use crate::exit::{INTERRUPTED, Wrong};
use crate::terminal::{note, say, say_json};
use crate::workflows::is_toml;

#[derive(clap::Args)]
pub struct Start {
    name: String,
    /// An input. It is text, except for true and false, or where the default is a number.
    #[arg(long, short, value_name = "KEY=VALUE")]
    input: Vec<String>,
    /// Inputs as a JSON object, or - to read that from stdin. --input is laid over it.
    #[arg(long, value_name = "JSON")]
    input_json: Option<String>,
    /// The folder to work in.
    #[arg(long, short = 'C', default_value = ".")]
    dir: PathBuf,
    /// The node that has the folder. Default: one that does, and first of all this one.
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Print the run's id, and return at once.
    #[arg(long, short)]
    detach: bool,
}

/// People also type a workflow's name as its file's.
pub fn name_in(typed: &str) -> &str {
    let typed = typed.trim();
    typed.rsplit_once('.').filter(|_| is_toml(Path::new(typed))).map_or(typed, |(name, _)| name)
}

impl Start {
    pub async fn run(self, client: &Client, json: bool) -> Result<ExitCode> {
        let name = name_in(&self.name);
        check_name("workflow", name).map_err(Wrong)?;
        let NewJob { dir, path, .. } = new_job(client, &self.dir)?;
        let body = RunBody { input: Some(self.input(client, name).await?), dir, path, node: self.node.clone() };
        let route = format!("/workflows/{name}/runs");
        // From here on, Ctrl-C must not leave a run going that the person has not been told about.
        let mut interrupt = signal(SignalKind::interrupt())?;
        let run: RunView = tokio::select! {
            biased;
            run = client.post(&route, &body) => run?,
            _ = interrupt.recv() => {
                note("\nInterrupted. If the run had already started, `abide workflow runs` lists it.");
                return Ok(ExitCode::from(INTERRUPTED));
            }
        };
        let job = client.job(run.id.as_str()).await?;
        job.head.guard.sandbox_missing.iter().for_each(|why| note(no_sandbox(why)));
        match (self.detach, json) {
            (true, true) => say_json(&run)?,
            (true, false) => say(&run.id),
            (false, _) => {
                note(format!("Run {} of {name}, in {}", run.id, run.dir.display()));
                return attend(client, &job, 0, interrupt, Form::of_run(json)).await;
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn input(&self, client: &Client, name: &str) -> Result<Map<String, Value>> {
        let json = self.input_json.clone().map(text_argument).transpose()?;
        let input = json.map(|json| serde_json::from_str(json.trim_start_matches('\u{feff}'))).transpose();
        let mut input: Map<String, Value> =
            input.map_err(|error| Wrong(format!("--input-json is not a JSON object: {error}")))?.unwrap_or_default();
        if self.input.is_empty() {
            return Ok(input);
        }
        let WorkflowList { workflows } = client.get("/workflows").await?;
        let defaults = workflows.into_iter().find(|it| it.name == name).map(|it| it.input).unwrap_or_default();
        for given in &self.input {
            let wrong = |why: &str| Wrong(format!("--input {}: {why}", text::one_line(given, 80)));
            let pair = given.split_once('=').filter(|(key, _)| !key.trim().is_empty());
            let (key, value) = pair.ok_or_else(|| wrong("write it as KEY=VALUE"))?;
            input.insert(key.trim().to_owned(), typed(value, defaults.get(key.trim())).map_err(wrong)?);
        }
        Ok(input)
    }
}

fn typed(value: &str, default: Option<&Value>) -> Result<Value, &'static str> {
    match default {
        Some(Value::Number(_)) => value
            .trim()
            .parse()
            .map(Value::Number)
            .map_err(|_| "its default is a number, so give one, such as 3 or 0.5"),
        Some(Value::Bool(_)) => value.trim().to_lowercase().parse().map(Value::Bool).map_err(|_| "give true or false"),
        Some(_) | None => Ok(value.parse().map_or_else(|_| value.into(), Value::Bool)),
    }
}

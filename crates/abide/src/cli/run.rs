//! `abide run` and `abide wait`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use abide_core::{Ask, JobView, Kind, NewJob, Status, text};
use abide_server::ForkBody;
use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::approve::Prompt;
use super::follow::{Follower, Update};
use super::limits::LimitFlags;
use super::look::{no_sandbox, noun, status_line, usage_line};
use super::steps::Steps;
use crate::client::{Client, job_path};
use crate::exit::{INTERRUPTED, Wrong};
use crate::terminal::{note, say, say_answer, say_json};

#[derive(clap::Args)]
pub struct Run {
    /// What to do, or - to read that from stdin.
    #[arg(allow_hyphen_values = true)]
    task: String,
    /// An agent from the settings, or claude, codex or opencode.
    #[arg(long, short)]
    agent: Option<String>,
    /// PROVIDER/MODEL, such as ollama/qwen3. For a vendor agent, the vendor's own name.
    #[arg(long, short)]
    model: Option<String>,
    /// Go on with a vendor session that was begun outside abide.
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// The folder to work in.
    #[arg(long, short = 'C', default_value = ".")]
    dir: PathBuf,
    /// The node that has the folder. Default: one that does, and first of all this one.
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Which calls wait for an approval: sensitive, changes, always or never.
    #[arg(long, value_name = "LEVEL", value_parser = crate::settings::word::<Ask>)]
    ask: Option<Ask>,
    /// Start a chat, which goes idle after each answer until `abide end`.
    #[arg(long)]
    chat: bool,
    /// Work in a new git worktree, on a new branch from the last commit.
    #[arg(long)]
    worktree: bool,
    /// Print the job's id, and return at once.
    #[arg(long, short)]
    detach: bool,
    /// A command that judges the answer. If it fails, the agent gets its output and tries again.
    #[arg(long, value_name = "CMD")]
    check: Option<String>,
    #[command(flatten)]
    limits: LimitFlags,
}

#[derive(clap::Args)]
pub struct Fork {
    job: String,
    /// A message for the new job.
    #[arg(allow_hyphen_values = true)]
    text: Option<String>,
    /// How many steps to take over. Default: all.
    #[arg(long, value_name = "STEP")]
    at: Option<u32>,
    /// PROVIDER/MODEL. Default: the other job's.
    #[arg(long, short)]
    model: Option<String>,
    /// Print the new job's id, and return at once.
    #[arg(long, short)]
    detach: bool,
}

impl Fork {
    pub async fn run(self, client: &Client, json: bool) -> Result<ExitCode> {
        let body = ForkBody { at: self.at, text: self.text.map(text_argument).transpose()?, model: self.model };
        start(client, &job_path(&self.job, "/fork")?, &body, self.detach, json).await
    }
}

impl Run {
    pub async fn run(self, client: &Client, json: bool) -> Result<ExitCode> {
        let new = new_job(client, &self.dir)?;
        let (task, kind) = (text_argument(self.task)?, self.chat.then_some(Kind::Chat));
        let request = NewJob {
            task,
            agent: self.agent,
            kind,
            model: self.model,
            session: self.session,
            ask: self.ask,
            limits: self.limits.changes()?,
            check: self.check,
            worktree: self.worktree,
            node: self.node,
            ..new
        };
        start(client, "/jobs", &request, self.detach, json).await
    }
}

/// A job in this folder, with this shell's PATH.
pub fn new_job(client: &Client, dir: &Path) -> Result<NewJob, Wrong> {
    let dir = std::path::absolute(dir).map_err(|error| Wrong(format!("cannot find {}: {error}", dir.display())))?;
    if dir.to_str().is_none() {
        return Err(Wrong(format!("the folder's path {} is not UTF-8", dir.display())));
    }
    // This machine's PATH means nothing on a team's server.
    let path = std::env::var("PATH").ok().filter(|_| client.login.is_none());
    Ok(NewJob { dir, path, ..NewJob::default() })
}

async fn start(
    client: &Client,
    path: &str,
    body: &impl serde::Serialize,
    detach: bool,
    json: bool,
) -> Result<ExitCode> {
    // From here on, Ctrl-C must not leave a job running that the person has not been told about.
    let mut interrupt = signal(SignalKind::interrupt())?;
    let job: JobView = tokio::select! {
        biased;
        job = client.post(path, body) => job?,
        _ = interrupt.recv() => {
            note("\nInterrupted. If the job had already started, `abide ls` lists it, and `abide stop JOB` ends it.");
            return Ok(ExitCode::from(INTERRUPTED));
        }
    };
    job.head.guard.sandbox_missing.iter().for_each(|why| note(no_sandbox(why)));
    super::diff::worktree(client, &job.head.id).await?.iter().for_each(|at| note(format!("Worktree {at}")));
    if detach {
        if json {
            say_json(&job)?
        } else {
            say(&job.head.id)
        }
        return Ok(ExitCode::SUCCESS);
    }
    note(format!("Job {}, with {}, in {}", job.head.id, job.state.model, job.head.dir.display()));
    note(format!("Limits: {}", job.head.limits));
    attend(client, &job, 0, interrupt, Form::of_job(json)).await
}

/// It may begin with a dash, as a list does, but a lone word with one is a misspelt flag.
pub fn text_argument(text: String) -> Result<String, Wrong> {
    match text.as_str() {
        "-" => std::io::read_to_string(std::io::stdin()).map_err(|error| Wrong(format!("cannot read stdin: {error}"))),
        flag if flag.starts_with('-') && !flag.contains(char::is_whitespace) => {
            Err(Wrong(format!("there is no flag {flag}; see --help")))
        }
        _ => Ok(text),
    }
}

/// Whether there is nothing more to wait for. The end of a turn is as good as an ending.
fn has_concluded(job: &JobView) -> bool {
    job.state.status.is_ended() || job.state.status == Status::Idle
}

/// What is printed at the end.
#[derive(Clone, Copy)]
pub enum Form {
    Answer,
    JobAsJson,
    RunAsJson,
}

impl Form {
    pub fn of_job(json: bool) -> Self {
        if json { Self::JobAsJson } else { Self::Answer }
    }

    pub fn of_run(json: bool) -> Self {
        if json { Self::RunAsJson } else { Self::Answer }
    }
}

pub async fn wait(client: &Client, job: &str, form: Form) -> Result<ExitCode> {
    let interrupt = signal(SignalKind::interrupt())?;
    let job = client.job(job).await?;
    if has_concluded(&job) {
        return conclude(client, &job, form).await;
    }
    let latest = job.state.latest_step.as_ref().map(|step| format!("; the latest step is {step}")).unwrap_or_default();
    note(format!("{} {}: {}{latest}", noun(&job), job.head.id, status_line(&job)));
    attend(client, &job, job.state.revision, interrupt, form).await
}

pub async fn attend(
    client: &Client,
    job: &JobView,
    shown_after: u64,
    mut interrupt: Signal,
    form: Form,
) -> Result<ExitCode> {
    let id = &job.head.id;
    let mut follower = Follower::new(client, id.clone());
    let mut steps = Steps::new(id, job.head.created_at, shown_after);
    let mut prompt = Prompt::default();
    loop {
        let update = tokio::select! {
            update = follower.next() => update?,
            line = prompt.typed() => {
                prompt.answer(client, line).await;
                continue;
            }
            _ = interrupt.recv() => break,
        };
        match &update {
            Update::State(job) if has_concluded(job) => {
                drop(steps);
                return conclude(client, job, form).await;
            }
            _ => steps.show(&update),
        }
        if let Update::State(job) = &update {
            prompt.show(job);
        }
    }
    drop(steps);
    let noun = noun(job).to_lowercase();
    note(format!(
        "\nDetached; the {noun} goes on. Come back with `abide wait {id}`, or end it with `abide stop {id}`."
    ));
    Ok(ExitCode::from(INTERRUPTED))
}

async fn conclude(client: &Client, job: &JobView, form: Form) -> Result<ExitCode> {
    let state = &job.state;
    note(format!(
        "{} {}: {}, {}, {}",
        noun(job),
        job.head.id,
        status_line(job),
        text::count(if job.head.workflow.is_some() { state.progress.len() } else { state.steps as usize }, "step"),
        usage_line(job)
    ));
    match form {
        Form::Answer => state.answer.iter().for_each(|answer| say_answer(answer)),
        Form::JobAsJson => say_json(job)?,
        Form::RunAsJson => say_json(&super::workflow::fetch(client, job.head.id.as_str()).await?)?,
    }
    Ok(
        if state.status == Status::Done || state.status == Status::Idle && state.answer.is_some() && !state.interrupted
        {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        },
    )
}

//! The tools for another program's agent. The server decides what that agent may do.

use std::path::{Path, PathBuf};
use std::time::Duration;

use abide_core::{Hash, JobView, NewJob, Status, ToolSpec, text};
use abide_server::{AgentsJobBody, AgentsJobs, AgentsPauseBody, MessageBody};
use anyhow::{Context, Result, bail, ensure};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::protocol::Tools;
use crate::client::{Client, job_path};
use crate::exit::Wrong;

/// Many clients give up on a call after a minute.
const MAX_WAIT_S: f64 = 50.0;
const POLL: Duration = Duration::from_millis(200);

pub struct Jobs {
    client: Client,
    /// The beginning of the agent's routes.
    base: String,
    /// The folder and the PATH.
    place: NewJob,
    specs: Vec<ToolSpec>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Start {
    task: String,
    agent: Option<String>,
    dir: Option<PathBuf>,
    worktree: Option<bool>,
    key: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Look {
    job: Option<String>,
    wait_s: Option<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Message {
    job: String,
    text: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pause {
    job: String,
    reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Resume {
    job: String,
}

impl Jobs {
    pub fn new(client: Client, agent: &str, dir: &Path) -> Result<Self> {
        let place = crate::cli::new_job(&client, dir)?;
        if client.login.is_none() && !place.dir.is_dir() {
            bail!(Wrong(format!("--dir: {} is not a folder", place.dir.display())));
        }
        let base = format!("/agents/{}", utf8_percent_encode(agent.trim(), NON_ALPHANUMERIC));
        Ok(Self { specs: specs(&place.dir), client, base, place })
    }

    async fn carry_out(&self, tool: &str, arguments: Value) -> Result<Value> {
        let client = &self.client;
        let job = match tool {
            "start" => self.start(parse(arguments)?).await?,
            "status" => match parse(arguments)? {
                Look { job: Some(job), wait_s } => self.wait(&job, wait_s.unwrap_or_default()).await?,
                Look { job: None, .. } => return self.list().await,
            },
            "message" => {
                let Message { job, text } = parse(arguments)?;
                client.post(&self.path(&job, "/messages")?, &MessageBody { text }).await?
            }
            "pause" => {
                let Pause { job, reason } = parse(arguments)?;
                client.post(&self.path(&job, "/pause")?, &AgentsPauseBody { reason }).await?
            }
            "resume" => client.post(&self.path(&parse::<Resume>(arguments)?.job, "/resume")?, &json!({})).await?,
            other => bail!("there is no tool `{other}`"),
        };
        Ok(report(job))
    }

    async fn start(&self, Start { task, agent, dir, worktree, key }: Start) -> Result<JobView> {
        let dir = dir.map_or_else(|| Ok(self.place.dir.clone()), |dir| self.inside(&dir))?;
        let body = AgentsJobBody { task, agent, dir, path: self.place.path.clone(), worktree: worktree == Some(true) };
        let path = format!("{}/jobs", self.base);
        let Some(key) = key.filter(|key| !key.trim().is_empty()) else { return self.client.post(&path, &body).await };
        // Agents choose short keys, which must not meet those of another agent or project.
        let own = Hash::of(json!([self.base, body.dir, key]).to_string());
        let started = self.client.post_with_key(&path, &body, own.as_str()).await;
        started.map_err(|error| anyhow::anyhow!(format!("{error:#}").replace(own.as_str(), &key)))
    }

    /// A job may write all of its folder, so the agent gets no other than the one that a person gave it.
    fn inside(&self, dir: &Path) -> Result<PathBuf> {
        ensure!(self.client.login.is_none(), "leave `dir` out: the folder is on a team's server");
        let (top, wanted) = (&self.place.dir, self.place.dir.join(dir));
        let real = wanted.canonicalize().with_context(|| format!("cannot work in {}", wanted.display()))?;
        ensure!(
            real.starts_with(top.canonicalize()?),
            "{} is outside {}, which a person chose with `abide mcp --dir`",
            real.display(),
            top.display()
        );
        Ok(real)
    }

    async fn wait(&self, job: &str, wait_s: f64) -> Result<JobView> {
        let (path, deadline) =
            (self.path(job, "")?, Instant::now() + Duration::from_secs_f64(wait_s.clamp(0.0, MAX_WAIT_S)));
        loop {
            let job: JobView = self.client.get(&path).await?;
            let moves_by_itself = matches!(
                job.state.status,
                Status::Queued | Status::Running | Status::Waiting | Status::Pausing | Status::Stopping
            );
            if !moves_by_itself || Instant::now() >= deadline {
                return Ok(job);
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn list(&self) -> Result<Value> {
        let AgentsJobs { jobs, teammates } = self.client.get(&format!("{}/jobs", self.base)).await?;
        let line = |JobView { head, state }: JobView| json!({"job": head.id, "agent": head.agent, "status": state.status, "task": text::one_line(&head.task, 200)});
        Ok(json!({"jobs": Vec::from_iter(jobs.into_iter().map(line)), "agents": teammates}))
    }

    fn path(&self, job: &str, rest: &str) -> Result<String> {
        Ok(format!("{}{}", self.base, job_path(job, rest)?))
    }
}

impl Tools for Jobs {
    fn specs(&self) -> &[ToolSpec] {
        &self.specs
    }

    async fn call(&self, tool: &str, arguments: Value) -> Result<String, String> {
        self.carry_out(tool, arguments).await.map(|result| result.to_string()).map_err(|error| format!("{error:#}"))
    }
}

fn parse<T: DeserializeOwned>(arguments: Value) -> Result<T> {
    serde_path_to_error::deserialize(arguments).map_err(|error| anyhow::anyhow!("wrong arguments: {error}"))
}

/// What a model needs of a job, without the fields that are empty.
fn report(JobView { head, state }: JobView) -> Value {
    // The reason names a command, which an agent with a shell might take for its own next step.
    let for_person = matches!(state.status, Status::NeedsApproval | Status::NeedsReview);
    let mut report = json!({
        "job": head.id,
        "agent": head.agent,
        "dir": head.dir,
        "status": state.status,
        "reason": state.reason,
        "note": for_person.then_some("Only a person may decide this. Tell your user, and do not run the command yourself."),
        "until": state.until,
        "steps": state.steps,
        "latest_step": state.latest_step,
        "plan": state.plan.map(|plan| plan.text),
        "answer": state.answer,
    });
    if let Some(fields) = report.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    report
}

fn specs(dir: &Path) -> Vec<ToolSpec> {
    let spec = |name: &str, description: &str, properties: Value, required: &[&str]| ToolSpec {
        name: name.into(),
        description: description.into(),
        parameters: json!({"type": "object", "properties": properties, "required": required}),
        read_only: name == "status",
    };
    let typed = |kind: &str, description: &str| json!({"type": kind, "description": description});
    let job = typed("string", "The job's id");
    vec![
        spec(
            "start",
            "Hand long work to another agent, as a job that goes on when this conversation ends or the machine restarts. \
             It returns at once with the job's id. The job sees only its task, so make that complete in itself.",
            json!({
                "task": typed("string", "What to do, and what to report"),
                "agent": typed("string", "Who does it. `status` with no job lists the agents"),
                "dir": typed("string", &format!("A folder under {} to work in. Default: that folder", dir.display())),
                "worktree": typed("boolean", "Work in its own git worktree, from the last commit"),
                "key": typed("string", "Any text unique to this job. Sent again with the same key, the call starts no second job"),
            }),
            &["task"],
        ),
        spec(
            "status",
            "Get a job's status, why it is not running, and its answer once it has ended. With no job, list your jobs and \
             the agents that you may start.",
            json!({
                "job": job,
                "wait_s": typed("number", &format!("Wait up to this many seconds, {MAX_WAIT_S} at most, until it ends, pauses or needs a person")),
            }),
            &[],
        ),
        spec(
            "message",
            "Send a job a message. It resumes a paused job, and starts a new turn in one that has ended.",
            json!({"job": job, "text": typed("string", "The message")}),
            &["job", "text"],
        ),
        spec(
            "pause",
            "Pause a job. It saves its work and writes a plan, which `status` then shows.",
            json!({"job": job, "reason": typed("string", "Why")}),
            &["job"],
        ),
        spec("resume", "Let a paused job go on.", json!({"job": job}), &["job"]),
    ]
}

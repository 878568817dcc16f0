use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use abide_core::{
    Ask, Channel, Job, JobId, Missing, Model, NewJob, NewRun, Notification, Policy, Refusal, Room, Sandbox, Spec,
    Timing, Trigger, Workflow,
};
use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::{Map, Value};

/// The machine and its settings.
#[async_trait]
pub trait Host: Send + Sync {
    fn now(&self) -> Timestamp;

    /// How long the machine has been asleep since a moment that `now` gave.
    fn slept_since(&self, since: Timestamp) -> Duration;

    fn new_id(&self) -> JobId;

    fn policy(&self) -> Policy;

    /// Fills a request in from the settings, or says what is wrong with it.
    async fn spec(&self, id: &JobId, request: NewJob) -> Result<Spec, String>;

    /// The same for a run, with its workflow as the file now has it.
    async fn run_spec(&self, _id: &JobId, request: NewRun) -> Result<Spec, Refusal> {
        Err(Refusal::Unknown(format!("there is no workflow `{}`", request.workflow)))
    }

    /// The job's models as the settings now describe them, with `first` in place of its own if given.
    async fn models(&self, job: &Job, first: Option<&str>) -> Result<Vec<Model>, String>;

    fn missing(&self, job: &Job) -> Missing;

    fn agents(&self) -> Vec<AgentCard>;

    /// The rooms in the settings.
    fn rooms(&self) -> Vec<Room>;

    fn channel(&self, name: &str) -> Option<Channel>;

    fn triggers(&self) -> Vec<Trigger>;

    fn workflows(&self) -> Vec<WorkflowCard> {
        Vec::new()
    }

    /// The real path of a folder that jobs can work in.
    fn folder(&self, dir: &Path) -> Result<PathBuf, String>;

    async fn notify(&self, notification: &Notification) -> Result<(), String>;
}

/// What is known of an agent before it has a job.
#[derive(Clone, Debug, Default)]
pub struct AgentCard {
    pub name: String,
    /// What its teammates are told of it.
    pub description: String,
    pub ask: Ask,
    pub sandbox: Sandbox,
    /// The agents that it may start outside a room, if the settings list them.
    pub teammates: Option<Vec<String>>,
    /// Those of `start_jobs` and `signal` that its `tools` or a deny rule keeps from it.
    pub withheld: Vec<&'static str>,
    /// It needs no settings, and has none.
    pub built_in: bool,
}

/// What is known of a workflow before it has a run.
pub struct WorkflowCard {
    pub name: String,
    /// As much of it as could be read.
    pub workflow: Arc<Workflow>,
    /// What keeps it from running.
    pub problems: Vec<String>,
    pub schedule: Option<RunSchedule>,
    pub webhook: Option<Webhook>,
}

#[derive(Clone)]
pub struct RunSchedule {
    pub timing: Timing,
    pub dir: PathBuf,
    pub input: Map<String, Value>,
}

pub struct Webhook {
    /// None if the server was not given it.
    pub secret: Option<String>,
    pub dir: PathBuf,
}

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use abide_core::{
    Ask, Channel, Intent, Job, JobId, Missing, Model, NewJob, NewRun, Notification, Policy, Refusal, Room, Sandbox,
    Spec, Timing, Trigger, Workflow,
};
use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::{Map, Value};

use super::{PeerCard, PeerRequest, Unanswered};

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

    fn place(&self) -> Place {
        Place::default()
    }

    /// The jobs for which this machine keeps claims or processes.
    fn kept_jobs(&self) -> Vec<JobId> {
        Vec::new()
    }

    /// Whether this machine has the claim of a call that started with this intent.
    fn started_here(&self, _intent: &Intent) -> bool {
        false
    }

    fn peers(&self) -> Vec<PeerCard> {
        Vec::new()
    }

    /// One try. An answer with no body is null.
    async fn call_peer(&self, peer: &str, _request: PeerRequest) -> Result<Value, Unanswered> {
        Err(Unanswered::Silent(format!("there is no peer `{peer}`")))
    }
}

/// This server among others.
#[derive(Default)]
pub struct Place {
    pub name: String,
    /// The real paths of those that are there.
    pub shared_dirs: Vec<PathBuf>,
    /// The channels that it can serve.
    pub channels: Vec<String>,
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

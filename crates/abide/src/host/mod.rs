//! Answers the engine's questions from the settings and the machine.

mod machine;
mod spec;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use abide_core::*;
use abide_engine::ports::{AgentCard, Host, PeerCard, PeerRequest, Place, Unanswered, WorkflowCard};
use abide_tools::{Changes, Toolbox};
use async_trait::async_trait;
use jiff::Timestamp;

use crate::home::random;
use crate::sleep::SleepWatch;
pub use machine::Machine;
use spec::{plain_name, usable_dir};

/// The machine together with its tools, which themselves ask the machine.
pub struct Workplace {
    pub machine: Arc<Machine>,
    pub tools: Arc<Toolbox>,
    pub sleep: SleepWatch,
    pub changes: Arc<Changes>,
    pub sessions: Arc<abide_server::Sessions>,
    pub peer_clients: crate::peers::PeerClients,
}

impl std::ops::Deref for Workplace {
    type Target = Machine;

    fn deref(&self) -> &Machine {
        &self.machine
    }
}

#[async_trait]
impl Host for Workplace {
    fn now(&self) -> Timestamp {
        self.sleep.now()
    }

    fn slept_since(&self, since: Timestamp) -> Duration {
        self.sleep.slept_since(since)
    }

    fn new_id(&self) -> JobId {
        JobId::from_random(random())
    }

    fn policy(&self) -> Policy {
        let mut policy = self.settings.valid().policy();
        policy.destinations.extend(self.sessions.push_chats());
        policy
    }

    async fn spec(&self, id: &JobId, request: NewJob) -> Result<Spec, String> {
        self.spec_of_job(id, request).await
    }

    async fn run_spec(&self, id: &JobId, request: NewRun) -> Result<Spec, Refusal> {
        let file = self.settings.workflows.find(&request.workflow)?;
        self.spec_of_run(id, &file, request).await.map_err(|why| Refusal::Invalid(self.secrets().hide(&why)))
    }

    fn workflows(&self) -> Vec<WorkflowCard> {
        let (settings, secrets) = (self.settings.valid(), std::cell::LazyCell::new(|| self.secrets()));
        let mut cards = Vec::from_iter(self.settings.workflows.all().iter().map(|file| file.card(&settings)));
        cards.iter_mut().flat_map(|card| &mut card.problems).for_each(|problem| *problem = secrets.hide(problem));
        cards
    }

    fn agents(&self) -> Vec<AgentCard> {
        self.settings.valid().agent_cards()
    }

    fn rooms(&self) -> Vec<Room> {
        self.settings.valid().rooms(self.settings.base())
    }

    fn channel(&self, name: &str) -> Option<Channel> {
        self.settings.valid().channel(name, self.settings.base())
    }

    fn triggers(&self) -> Vec<Trigger> {
        self.settings.valid().triggers.clone()
    }

    fn folder(&self, dir: &Path) -> Result<PathBuf, String> {
        usable_dir(dir)
    }

    fn place(&self) -> Place {
        let settings = self.settings.valid();
        let shared_dirs = settings.server.shared_dirs(self.settings.base()).filter_map(|dir| usable_dir(&dir).ok());
        let channels = settings.channel_names().filter(|name| settings.access(name).is_ok()).map(str::to_owned);
        Place { name: settings.server.name().into(), shared_dirs: shared_dirs.collect(), channels: channels.collect() }
    }

    fn kept_jobs(&self) -> Vec<JobId> {
        let folders = crate::retention::folders(&self.home.run_dir()).unwrap_or_default();
        folders.iter().filter(|name| JobId::is_whole(name)).map(|name| name.as_str().into()).collect()
    }

    fn started_here(&self, intent: &Intent) -> bool {
        self.tools.has_claims_for(intent)
    }

    fn peers(&self) -> Vec<PeerCard> {
        self.peer_cards()
    }

    async fn call_peer(&self, peer: &str, request: PeerRequest) -> Result<serde_json::Value, Unanswered> {
        self.peer_clients.call(self, peer, request).await
    }

    async fn notify(&self, notification: &Notification) -> Result<(), String> {
        let settings = self.settings.valid();
        let Some(command) = &settings.notifications.command else { return Ok(()) };
        let notification = &self.secrets().hide_in(notification)?;
        let withheld = settings.key_variables().into_iter().chain(self.settings.workflows.secret_variables()).collect();
        crate::notify::run(&command.argv(), &withheld, notification).await.map_err(|error| format!("{error:#}"))
    }

    async fn models(&self, job: &Job, first: Option<&str>) -> Result<Vec<Model>, String> {
        let (settings, original) = (self.settings.valid(), job.spec.worker.models());
        if let Worker::Vendor { vendor, .. } = job.spec.worker {
            let mut names: Vec<_> = job.models.iter().map(|model| Some(model.name.split_once('/')?.1)).collect();
            if let Some(first) = first {
                names[0] = Some(plain_name("model", first)?);
            }
            return names.into_iter().map(|name| settings.vendor_model(vendor, name, &job.spec.limits)).collect();
        }
        let mut names: Vec<String> = job.models.iter().map(|model| model.name.clone()).collect();
        if let Some(first) = first {
            let first = self.usable_model(&settings, first).await?;
            names =
                [first.clone()].into_iter().chain(names.into_iter().skip(1).filter(|name| *name != first)).collect();
        }
        // The agent's window is its own model's, unless it has been changed for the new one.
        let agents = settings.agent(&job.spec.agent).ok().and_then(|agent| agent.context_window);
        let window = |name: &str| {
            agents.filter(|window| {
                name == original[0].name || name == names[0] && window.get() != original[0].context_window
            })
        };
        names.iter().map(|name| settings.model(name.clone(), window(name), &job.spec.limits)).collect()
    }

    fn missing(&self, job: &Job) -> Missing {
        let settings = self.settings.valid();
        let agent = settings.agent(&job.spec.agent).ok();
        let gone = job.tools_used().into_iter().filter(|tool| agent.is_some_and(|agent| !settings.offers(agent, tool)));
        let tools = gone.map(str::to_owned).collect();
        Missing { dir: !job.spec.dir.is_dir(), agent: agent.is_none(), tools, access: None }
    }
}

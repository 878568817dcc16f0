//! Answers the engine's, the models' and the tools' questions from the settings and the machine.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use abide_agents::{Provider, Providers};
use abide_core::*;
use abide_desktop::{Permission, Setup};
use abide_engine::ports::{AgentCard, Host, PeerCard, PeerRequest, Place, Unanswered, WorkflowCard};
use abide_tools::{Bounds, Changes, Environment, HttpPolicy, McpServer, Rules, Toolbox};
use async_trait::async_trait;
use jiff::Timestamp;

use crate::home::{Home, random};
use crate::prompt;
use crate::settings::{AgentSettings, LiveSettings, Settings, split_model};
use crate::sleep::SleepWatch;
use crate::workflows::WorkflowFile;

pub struct Machine {
    pub settings: LiveSettings,
    pub home: Home,
}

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

impl Workplace {
    async fn guard(&self, ask: Ask, sandbox: Sandbox, setup: Setup) -> Result<Guard, String> {
        let desktop = setup.desktop;
        if let Some(desktop) = desktop
            && let Ok(Some(problem)) =
                tokio::task::spawn_blocking(move || abide_desktop::problem(desktop, &setup)).await
        {
            return Err(format!("this agent's desktop cannot be used: {problem}"));
        }
        match self.tools.sandbox_problem(sandbox).await {
            Some(problem) if sandbox == Sandbox::Isolated => {
                Err(format!("the `isolated` sandbox cannot run. {problem}"))
            }
            sandbox_missing => Ok(Guard { ask, sandbox, sandbox_missing, desktop }),
        }
    }

    async fn spec_of_run(&self, id: &JobId, file: &WorkflowFile, request: NewRun) -> Result<Spec, String> {
        let settings = self.settings.fresh().map_err(|wrong| wrong.0)?;
        let problems = file.problems(&settings);
        if !problems.is_empty() {
            return Err(problems.join("\n"));
        }
        let (input, dir) = (file.workflow.complete(request.input)?, usable_dir(&request.dir)?);
        let spec = Spec::of_run(id.clone(), (*file.workflow).clone(), input, dir, None);
        let guard = self.guard(spec.guard.ask, spec.guard.sandbox, Setup::default()).await?;
        Ok(Spec { path: usable_path(request.path)?, guard, limits: settings.limits_of_runs(), ..spec })
    }

    /// The model, and then its fallbacks.
    async fn usable_models(
        &self,
        settings: &Settings,
        agent: &AgentSettings,
        asked: Option<String>,
        limits: &Limits,
    ) -> Result<Vec<Model>, String> {
        let default = settings.agent(DEFAULT_AGENT).ok().filter(|default| default.vendor().is_none());
        let named = asked.or_else(|| agent.model.clone()).or_else(|| default?.model.clone());
        let model = named.map_or_else(|| settings.model_by_key(self.settings.base()), Ok)?;
        let mut models =
            vec![settings.model(self.usable_model(settings, &model).await?, agent.context_window, limits)?];
        for fallback in agent.fallback.iter() {
            // A fallback that cannot work is better found now than in the middle of the night.
            let name = self
                .usable_model(settings, fallback)
                .await
                .map_err(|problem| format!("the fallback {fallback}: {problem}"))?;
            if models.iter().all(|model| model.name != name) {
                models.push(settings.model(name, None, limits)?);
            }
        }
        Ok(models)
    }

    /// The model's full name, once its provider and key are known to be there.
    async fn usable_model(&self, settings: &Settings, model: &str) -> Result<String, String> {
        let (provider, name) = split_model(model)?;
        let provider = settings.provider(provider, self.settings.base())?;
        provider.key().await?;
        Ok(format!("{}/{name}", provider.name))
    }
}

fn vendor_worker(
    settings: &Settings,
    agent: &AgentSettings,
    vendor: Vendor,
    request: &NewJob,
    limits: &Limits,
) -> Result<Worker, String> {
    crate::vendors::find(vendor, agent.vendor_command(), request.path.as_deref())?;
    let session = request.session.as_deref().map(|id| plain_name("session id", id)).transpose()?;
    let first = request.model.as_ref().or(agent.model.as_ref());
    let names = std::iter::once(first).chain(agent.fallback.iter().filter(|name| Some(*name) != first).map(Some));
    let model = |name: Option<&String>| {
        settings.vendor_model(vendor, name.map(|name| plain_name("model", name)).transpose()?, limits)
    };
    Ok(Worker::Vendor {
        vendor,
        models: names.map(model).collect::<Result<_, _>>()?,
        reports_cost: abide_vendors::facts(vendor).reports_cost,
        instructions: agent.instructions.clone(),
        session: session.map(str::to_owned),
        tools: agent.tools().into_iter().filter(|tool| builtin::FOR_VENDORS.contains(&tool.name.as_str())).collect(),
    })
}

/// It becomes an argument of a vendor's program, where it must not pass for a flag.
fn plain_name<'a>(what: &str, name: &'a str) -> Result<&'a str, String> {
    let name = name.trim();
    let plain = name.starts_with(char::is_alphanumeric) && name.len() <= 200 && !name.contains(char::is_control);
    plain.then_some(name).ok_or_else(|| format!("`{}` is not a {what}", text::one_line(name, 80)))
}

fn usable_path(path: Option<String>) -> Result<Option<String>, String> {
    let has_nul = path.as_ref().is_some_and(|path| path.contains('\0'));
    if has_nul { Err("the path has a NUL character in it".into()) } else { Ok(path) }
}

fn usable_dir(dir: &Path) -> Result<PathBuf, String> {
    if !dir.is_absolute() {
        return Err(format!("the folder `{}` is not an absolute path", dir.display()));
    }
    let real = dir.read_dir().and_then(|_| dir.canonicalize());
    let real = real.map_err(|error| format!("cannot work in the folder {}: {error}", dir.display()))?;
    real.to_str().map(PathBuf::from).ok_or_else(|| format!("the folder's real path {} is not UTF-8", real.display()))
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
        let settings = self.settings.fresh().map_err(|wrong| wrong.0)?;
        let dir = usable_dir(&request.dir)?;
        let name = request.agent.clone().unwrap_or_else(|| DEFAULT_AGENT.into());
        let agent = settings.agent(&name)?;
        let limits = settings.limits(agent, &request.limits);
        let worker = match agent.vendor() {
            Some(vendor) => vendor_worker(&settings, agent, vendor, &request, &limits)?,
            None if request.session.is_some() => {
                return Err(format!("only a vendor agent can adopt a session, and `{name}` is not one; add --agent"));
            }
            None => {
                let models = self.usable_models(&settings, agent, request.model, &limits).await?;
                Worker::Model { models, profile: Arc::default() }
            }
        };
        let mut spec = Spec {
            task: request.task,
            agent: name.clone(),
            kind: request.kind.unwrap_or_default(),
            dir,
            path: usable_path(request.path)?,
            origin: Origin::Nobody,
            root: id.clone(),
            guard: self
                .guard(request.ask.unwrap_or(agent.ask.0), agent.sandbox.0, settings.desktop_setup(&name))
                .await?,
            limits,
            check: request.check,
            worker,
            lineage: Lineage::default(),
        };
        if let Some(command) = settings.browser_command(&name) {
            let examined = abide_tools::examine_browser(command, spec.guard.sandbox, spec.path.clone()).await;
            examined.map_err(|problem| format!("this agent's browser cannot be used: {problem}"))?;
        }
        let mcp_tools = match agent.vendor() {
            Some(_) => Ok(Vec::new()),
            None => crate::mcp::tools(self.tools.mcp(), &settings, agent, self.settings.base()).await,
        };
        // A server can quote its key in an error, or in a description.
        let mcp_tools = self.secrets().hide_in(&mcp_tools)??;
        if request.worktree {
            let added = self.changes.add_worktree(id, &spec).await;
            spec.dir = added.map_err(|why| format!("cannot give the job a worktree: {why}"))?;
        }
        if let Worker::Model { models, .. } = &spec.worker {
            // The prompt is read within the bounds that the rest of the spec sets.
            let system = prompt::system(agent, &spec, &self.bounds(&spec.agent));
            if system.is_err() {
                self.changes.remove(id, None).await;
            }
            let provider = settings.provider(split_model(&models[0].name)?.0, self.settings.base())?;
            let mut profile = agent.profile(system?, &provider);
            profile.tools.extend(mcp_tools);
            spec.worker = Worker::Model { models: models.clone(), profile: Arc::new(profile) };
        }
        Ok(spec)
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

impl Providers for Machine {
    fn provider(&self, name: &str) -> Result<Provider, String> {
        self.settings.valid().provider(name, self.settings.base())
    }
}

impl Environment for Machine {
    fn variables(&self, agent: &str) -> Vec<(String, String)> {
        self.settings.valid().variables_of(agent)
    }

    fn bounds(&self, agent: &str) -> Bounds {
        let (settings, base) = (self.settings.valid(), self.settings.base());
        let own =
            [&self.home.config, &self.home.data].map(|folder| folder.canonicalize().unwrap_or_else(|_| folder.clone()));
        // The settings file may be a link to somewhere else.
        let linked = Some(own[0].join("abide.toml")).filter(|file| file.is_symlink());
        let keys = settings.key_files(base).into_iter().chain(settings.server.tls_key(base));
        Bounds {
            hidden: own.into_iter().chain(linked).chain(self.settings.workflows.links()).chain(keys).collect(),
            writable: settings.writable_for(agent, base),
        }
    }

    fn rules(&self, agent: &str) -> Rules {
        self.settings.valid().agent(agent).and_then(|agent| agent.rules()).unwrap_or_default()
    }

    fn desktop(&self, agent: &str) -> Setup {
        self.settings.fresh().map(|settings| settings.desktop_setup(agent)).unwrap_or_else(|_| {
            let last = self.settings.valid().desktop_setup(agent);
            Setup { permission: Permission::Never, rules: Vec::new(), is_outdated: true, ..last }
        })
    }

    fn browser_command(&self, agent: &str) -> Option<Vec<String>> {
        self.settings.valid().browser_command(agent)
    }

    fn http(&self) -> HttpPolicy {
        self.settings.valid().http.policy().unwrap_or_default()
    }

    fn mcp_server(&self, agent: &str, tool: &str) -> Option<McpServer> {
        let settings = self.settings.valid();
        let offered = settings.offers(settings.agent(agent).ok()?, tool);
        let name = abide_tools::server_of(tool).filter(|_| offered)?;
        settings.mcp_servers(self.settings.base()).find(|server| server.name == name)
    }
}

//! Makes the spec of a new job or run, and refuses one that could not work.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use abide_core::*;
use abide_desktop::Setup;
use abide_tools::Environment;

use super::Workplace;
use crate::prompt;
use crate::settings::{AgentSettings, Settings, split_model};
use crate::workflows::WorkflowFile;

impl Workplace {
    pub(super) async fn spec_of_job(&self, id: &JobId, request: NewJob) -> Result<Spec, String> {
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

    pub(super) async fn spec_of_run(&self, id: &JobId, file: &WorkflowFile, request: NewRun) -> Result<Spec, String> {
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
    pub(super) async fn usable_model(&self, settings: &Settings, model: &str) -> Result<String, String> {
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
pub(super) fn plain_name<'a>(what: &str, name: &'a str) -> Result<&'a str, String> {
    let name = name.trim();
    let plain = name.starts_with(char::is_alphanumeric) && name.len() <= 200 && !name.contains(char::is_control);
    plain.then_some(name).ok_or_else(|| format!("`{}` is not a {what}", text::one_line(name, 80)))
}

fn usable_path(path: Option<String>) -> Result<Option<String>, String> {
    let has_nul = path.as_ref().is_some_and(|path| path.contains('\0'));
    if has_nul { Err("the path has a NUL character in it".into()) } else { Ok(path) }
}

pub(super) fn usable_dir(dir: &Path) -> Result<PathBuf, String> {
    if !dir.is_absolute() {
        return Err(format!("the folder `{}` is not an absolute path", dir.display()));
    }
    let real = dir.read_dir().and_then(|_| dir.canonicalize());
    let real = real.map_err(|error| format!("cannot work in the folder {}: {error}", dir.display()))?;
    real.to_str().map(PathBuf::from).ok_or_else(|| format!("the folder's real path {} is not UTF-8", real.display()))
}

//! What another program's agent may do under the rights of one of abide's agents.

use std::collections::BTreeMap;
use std::path::PathBuf;

use abide_core::builtin::{SIGNAL, START_JOBS};
use abide_core::*;

use crate::driver::Action;
use crate::ports::{AgentCard, JobQuery, Receipt};
use crate::{Engine, Error, team};

/// Keeps an agent that is caught in a loop from filling the queue.
const MAX_UNFINISHED: usize = 50;
/// How far back a list looks for jobs that have ended, and how many it names.
const RECENT_JOBS: usize = 200;
const MAX_LISTED: usize = 100;

/// All that an agent may choose about a job. The rest is the teammate's settings.
pub struct AgentsJob {
    pub task: String,
    /// Default: the acting agent if it is its own teammate, and otherwise the first.
    pub agent: Option<String>,
    pub dir: PathBuf,
    pub path: Option<String>,
    pub worktree: bool,
}

pub struct Acting {
    engine: Engine,
    own: AgentCard,
}

impl Engine {
    pub fn acting_as(&self, agent: &str) -> Result<Acting, Error> {
        let own = self.agents().into_iter().find(|card| card.name == agent).ok_or_else(|| {
            Error::NotFound(format!("there is no agent `{}` in the server's settings", text::one_line(agent, 80)))
        })?;
        Ok(Acting { engine: self.clone(), own })
    }
}

impl Acting {
    pub fn teammates(&self) -> Vec<AgentCard> {
        // Only a job can wait for an answer from a peer.
        let teammates = self.engine.teammates_of(&self.own.name, self.own.sandbox, None);
        teammates.into_iter().filter(|card| on_peer(&card.name).is_none()).collect()
    }

    pub async fn start(&self, wanted: AgentsJob, receipt: Option<Receipt>) -> Result<JobView, Error> {
        let (engine, AgentsJob { task, agent, dir, path, worktree }) = (&self.engine, wanted);
        if let Some(job) = engine.0.carried_out(receipt.as_ref()).await?.flatten() {
            return engine.job(&job).await;
        }
        self.check_has(START_JOBS)?;
        let (team, own) = (self.teammates(), &self.own.name);
        let default = team.iter().find(|card| card.name == *own).or(team.first()).map_or(own, |card| &card.name);
        let teammate = team::find(&team, agent.as_ref().unwrap_or(default)).map_err(Refusal::Forbidden)?;
        let unfinished = engine.unfinished().await?;
        if unfinished.iter().filter(|job| job.head.started_by.as_ref() == Some(own)).count() >= MAX_UNFINISHED {
            let why = format!("agent `{own}` has {MAX_UNFINISHED} unfinished jobs; wait until one has ended");
            return Err(Refusal::Braked(why).into());
        }
        let request = NewJob { task, agent: Some(teammate.name.clone()), dir, path, worktree, ..NewJob::default() };
        let id = engine.0.ports.host.new_id();
        let mut spec = engine.owners_spec(&id, request).await?;
        spec.guard.ask = spec.guard.ask.stricter(self.own.ask);
        spec.lineage.started_by = Some(own.clone());
        engine.order(&id, Action::fresh(spec), receipt).await
    }

    pub async fn job(&self, name: &str) -> Result<JobView, Error> {
        let job = self.engine.job(&self.engine.resolve(name).await?).await?;
        self.engine.0.ports.host.policy().signals.permit(&self.by(), &job.head)?;
        Ok(job)
    }

    /// The unfinished and the recent jobs that it may see, newest first.
    pub async fn jobs(&self) -> Result<Vec<JobView>, Error> {
        let recent = self.engine.jobs(&JobQuery { limit: RECENT_JOBS, ..JobQuery::default() }).await?.jobs;
        let (signals, by) = (self.engine.0.ports.host.policy().signals, self.by());
        let all = self.engine.unfinished().await?.into_iter().chain(recent);
        let seen = all.filter(|job| signals.permit(&by, &job.head).is_ok());
        let by_age: BTreeMap<_, _> = seen.map(|job| ((job.head.created_at, job.head.id.clone()), job)).collect();
        Ok(by_age.into_values().rev().take(MAX_LISTED).collect())
    }

    pub async fn say(&self, job: &str, text: String, receipt: Option<Receipt>) -> Result<JobView, Error> {
        self.signal(job, Input::Say { by: self.by(), text }, receipt).await
    }

    pub async fn pause(&self, job: &str, reason: String, receipt: Option<Receipt>) -> Result<JobView, Error> {
        self.signal(job, Input::Pause { by: self.by(), reason, plan: true, order: None }, receipt).await
    }

    pub async fn resume(&self, job: &str, receipt: Option<Receipt>) -> Result<JobView, Error> {
        self.signal(job, Input::Resume { by: self.by() }, receipt).await
    }

    /// The core decides whether the agent may.
    async fn signal(&self, job: &str, input: Input, receipt: Option<Receipt>) -> Result<JobView, Error> {
        self.check_has(SIGNAL)?;
        self.engine.act(&self.engine.resolve(job).await?, input, receipt).await
    }

    fn by(&self) -> By {
        By::Mcp { agent: self.own.name.clone() }
    }

    fn check_has(&self, tool: &str) -> Result<(), Refusal> {
        if self.own.withheld.contains(&tool) {
            let agent = &self.own.name;
            return Err(Refusal::Forbidden(format!(
                "this needs the tool `{tool}`, which agents.{agent}.tools or a deny rule keeps from agent `{agent}`"
            )));
        }
        Ok(())
    }
}

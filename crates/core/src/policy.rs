//! The settings that apply to running jobs as soon as they change, and whom they allow to signal a job.

use std::sync::Arc;
use std::time::Duration;

use crate::{By, Chat, JobHead, Refusal};

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    /// Task jobs at once.
    pub max_running: usize,
    /// Whether spending is drawn from the workspace's credits.
    pub credits: bool,
    pub max_recoveries_in_a_row: u32,
    pub max_recovery_age: Duration,
    pub signals: SignalPolicy,
    /// Whether notifications go to a command.
    pub notify: bool,
    /// Whether each new job gets a one-step run.
    pub wrap_jobs: bool,
    /// The chats that notifications go to.
    pub destinations: Vec<Chat>,
    /// The agents that may propose a note when a job ends.
    pub reflecting: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SignalPolicy {
    pub enabled: bool,
    pub wind_down: Duration,
    pub allow_agents: Arc<[String]>,
    pub allow_peers: Arc<[String]>,
    pub max_per_root: u32,
    pub save_work: bool,
    /// How long the parts of a report are waited for, and how long one is offered.
    pub report_wait: Duration,
    /// This server's name, since a peer must be told where to change a setting.
    pub server: String,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            max_running: 4,
            credits: false,
            max_recoveries_in_a_row: 3,
            max_recovery_age: Duration::from_hours(1),
            signals: SignalPolicy {
                enabled: true,
                wind_down: Duration::from_secs(120),
                allow_agents: Arc::default(),
                max_per_root: 6,
                save_work: true,
                allow_peers: Arc::default(),
                report_wait: Duration::from_mins(10),
                server: String::new(),
            },
            notify: false,
            wrap_jobs: false,
            destinations: Vec::new(),
            reflecting: Vec::new(),
        }
    }
}

impl SignalPolicy {
    pub fn check_enabled(&self) -> Result<(), Refusal> {
        let off = || Refusal::Forbidden("pause and resume are switched off; set signals.enabled = true".into());
        self.enabled.then_some(()).ok_or_else(off)
    }

    pub fn allows_any(&self, agent: &str) -> bool {
        self.allow_agents.iter().any(|allowed| allowed == "*" || allowed == agent)
    }

    pub fn permit_peer(&self, peer: &str) -> Result<(), Refusal> {
        let (server, is_allowed) = (
            &self.server,
            self.allow_peers.iter().any(|allowed| allowed == "*" || allowed.trim().eq_ignore_ascii_case(peer)),
        );
        is_allowed.then_some(()).ok_or_else(|| {
            Refusal::Forbidden(format!(
                "the peer {peer} may only look; to allow more, add \"{peer}\" to signals.allow_peers in abide.toml on {server}"
            ))
        })
    }

    /// Whether an agent or a peer may see, message, pause and resume `target`. It has no say about anyone else.
    pub fn permit(&self, by: &By, target: &JobHead) -> Result<(), Refusal> {
        let (mut qualified, mut place) = (None, String::new());
        if let By::Peer { name, agent } = by {
            self.permit_peer(name)?;
            qualified = agent.as_ref().map(|agent| format!("{agent}@{name}"));
            place = format!(" in abide.toml on {}", self.server);
        }
        let Some(agent) = by.agent() else { return Ok(()) };
        let started_it = match by {
            By::Agent { job, .. } if *job == target.id => {
                return Err(Refusal::Forbidden("an agent may not signal its own job".into()));
            }
            By::Agent { job, .. } => target.parent.as_ref() == Some(job),
            _ => target.started_by.as_deref() == qualified.as_deref().or(Some(agent)),
        };
        if started_it || self.allows_any(agent) || qualified.is_some_and(|agent| self.allows_any(&agent)) {
            return Ok(());
        }
        Err(Refusal::Forbidden(format!(
            "agent `{agent}` may signal only jobs that it started; to allow more, add \"{agent}\" to signals.allow_agents{place}"
        )))
    }
}

//! `abide.toml`: its keys and their defaults.

mod agent;
mod channel;
mod desktop;
mod edit;
mod http;
mod live;
mod mcp;
mod model;
mod operations;
mod parse;
mod peer;
mod provider;
mod room;
mod server;
mod shown;
mod trigger;
mod values;
mod variables;
mod workflows;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use abide_core::{LimitChanges, Limits, Policy, SignalPolicy, Span, Vendor};
use serde::{Deserialize, Serialize};

pub use abide_core::DEFAULT_AGENT;
pub use agent::{AgentSettings, split_model};
pub use channel::{Access, ChannelKind};
pub use desktop::change_desktop_rules;
pub use edit::{get, set};
pub use live::{LiveSettings, Stamp, stamp};
pub use parse::{located, nearest, read_within};
pub use peer::Peer;
use provider::ProviderSettings;
pub use server::{KeepAwake, ServerSettings, database_address, host_name, server_url, url_prefix};
pub use trigger::timing;
use values::CommandLine;
pub use values::{Names, Word, resolve, word};
pub use variables::is_variable_name;

/// The agents that need no settings.
static BUILT_IN: LazyLock<BTreeMap<String, AgentSettings>> = LazyLock::new(|| {
    let agent = |vendor: Vendor| (vendor.to_string(), AgentSettings::of_vendor(vendor));
    [Vendor::Claude, Vendor::Codex, Vendor::Opencode].map(agent).into()
});

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub server: ServerSettings,
    providers: BTreeMap<String, ProviderSettings>,
    agents: BTreeMap<String, AgentSettings>,
    models: BTreeMap<String, model::ModelSettings>,
    rooms: BTreeMap<String, room::RoomSettings>,
    channels: BTreeMap<String, channel::ChannelSettings>,
    peers: BTreeMap<String, peer::PeerSettings>,
    limits: LimitChanges,
    credits: CreditSettings,
    mcp: BTreeMap<String, mcp::McpSettings>,
    pub http: http::HttpSettings,
    desktop: desktop::DesktopSettings,
    recovery: RecoverySettings,
    signals: SignalSettings,
    pub notifications: NotificationSettings,
    workflows: workflows::WorkflowSettings,
    pub retention: operations::RetentionSettings,
    pub telemetry: operations::TelemetrySettings,
    /// Those of all agents.
    #[serde(skip)]
    pub triggers: Vec<abide_core::Trigger>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct CreditSettings {
    enabled: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RecoverySettings {
    max_in_a_row: u32,
    max_age: Span,
}

impl Default for RecoverySettings {
    fn default() -> Self {
        let policy = Policy::default();
        Self { max_in_a_row: policy.max_recoveries_in_a_row, max_age: Span(policy.max_recovery_age) }
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SignalSettings {
    enabled: bool,
    wind_down: Span,
    allow_agents: Names,
    allow_peers: Names,
    report_wait: Span,
    max_per_root: u32,
    save_work: bool,
}

impl Default for SignalSettings {
    fn default() -> Self {
        let SignalPolicy { enabled, wind_down, max_per_root, save_work, report_wait, .. } = Policy::default().signals;
        let (wind_down, report_wait, (allow_agents, allow_peers)) =
            (Span(wind_down), Span(report_wait), Default::default());
        Self { enabled, wind_down, allow_agents, allow_peers, report_wait, max_per_root, save_work }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NotificationSettings {
    pub command: Option<CommandLine>,
    destination: Option<String>,
    token_env: Option<String>,
}

impl Settings {
    pub fn policy(&self) -> Policy {
        let SignalSettings {
            enabled,
            wind_down,
            ref allow_agents,
            ref allow_peers,
            report_wait,
            max_per_root,
            save_work,
        } = self.signals;
        Policy {
            max_running: self.limits.running.map_or(Policy::default().max_running, |running| running.get() as usize),
            credits: self.credits.enabled,
            signals: SignalPolicy {
                enabled,
                wind_down: wind_down.0,
                allow_agents: allow_agents[..].into(),
                allow_peers: allow_peers[..].into(),
                report_wait: report_wait.0,
                server: self.server.name().into(),
                max_per_root,
                save_work,
            },
            notify: self.notifications.command.is_some(),
            wrap_jobs: self.workflows.wrap_jobs,
            destinations: self.destination().into_iter().flatten().collect(),
            reflecting: self.agents.iter().filter(|(_, agent)| agent.reflect).map(|(name, _)| name.clone()).collect(),
            max_recoveries_in_a_row: self.recovery.max_in_a_row,
            max_recovery_age: self.recovery.max_age.0,
        }
    }

    /// `[limits]`, then the agent's, then one run's. The `running` of `[limits]` is for all jobs together.
    pub fn limits(&self, agent: &AgentSettings, run: &LimitChanges) -> Limits {
        Limits::default().with(&LimitChanges { running: None, ..self.limits }).with(&agent.limits).with(run)
    }

    pub fn agent(&self, name: &str) -> Result<&AgentSettings, String> {
        self.agents.get(name).or_else(|| BUILT_IN.get(name)).ok_or_else(|| {
            let known = BTreeSet::from_iter(self.agents.keys().chain(BUILT_IN.keys()).map(String::as_str));
            let known = Vec::from_iter(known);
            format!(
                "there is no agent `{name}`; add [agents.{name}] to abide.toml, or use one of: {}",
                known.join(", ")
            )
        })
    }

    pub fn all_agents(&self) -> impl Iterator<Item = &AgentSettings> {
        self.agents.values()
    }

    /// Each with its name, and whether the file has it. The built-in ones come last.
    pub fn named_agents(&self) -> impl Iterator<Item = (&String, &AgentSettings, bool)> {
        let built_in = BUILT_IN.iter().filter(|(name, _)| !self.agents.contains_key(*name));
        let set = self.agents.iter().map(|(name, agent)| (name, agent, true));
        set.chain(built_in.map(|(name, agent)| (name, agent, false)))
    }

    /// The variables that a server reads from its environment because of these settings.
    pub fn variables_used(&self) -> BTreeSet<String> {
        let passed_on = self.agents.values().flat_map(|agent| agent.pass_env.iter().cloned());
        let passed_on = passed_on.chain(self.workflows.pass_env.iter().cloned());
        let passed_on = passed_on.chain(crate::telemetry::VARIABLES.map(str::to_owned));
        let passed_on = passed_on.chain(self.mcp.values().flat_map(|server| server.variables().cloned()));
        let uses_display = self.desktops().any(|(_, desktop)| desktop == abide_core::Desktop::Person);
        let of_display = ["DISPLAY", "XAUTHORITY", "DBUS_SESSION_BUS_ADDRESS", "AT_SPI_BUS_ADDRESS"]
            .into_iter()
            .filter(|_| uses_display)
            .map(str::to_owned);
        let passed_on = passed_on.chain(of_display);
        self.key_variables().into_iter().chain(passed_on).collect()
    }

    /// What the types alone cannot check.
    fn check(&self) -> Result<(), String> {
        self.server.check()?;
        for (name, provider) in &self.providers {
            provider.check().map_err(|problem| format!("providers.{name}: {problem}"))?;
        }
        for name in self.models.keys() {
            if word::<Vendor>(name).is_err() {
                split_model(name).map_err(|problem| format!("models: {problem}"))?;
            }
        }
        self.telemetry.check()?;
        self.check_mcp()?;
        self.check_peers()?;
        self.check_rooms()?;
        self.check_channels()?;
        self.http.policy()?;
        self.desktop.check()?;
        let secrets = self.key_variables();
        self.workflows.check(&secrets)?;
        for (name, agent) in &self.agents {
            agent.check(&secrets).map_err(|problem| format!("agents.{name}.{problem}"))?;
        }
        Ok(())
    }
}

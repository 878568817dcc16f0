//! `[agents.NAME]`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use abide_agents::{HostedDefinition, Provider};
use abide_core::{
    Ask, DESKTOP_TOOL, Desktop, Example, ExampleCall, LimitChanges, Profile, Sampling, Sandbox, ToolSpec, Vendor,
    builtin,
};
use abide_tools::{Rules, server_of};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::parse::nearest;
use super::values::{CommandLine, Names, Word, resolve};
use super::variables::{check_pass_env, is_variable_name, passed_on};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentSettings {
    pub model: Option<String>,
    pub(super) vendor: Option<Word<Vendor>>,
    pub(super) command: Option<CommandLine>,
    pub fallback: Names,
    pub context_window: Option<std::num::NonZeroU32>,
    pub(super) limits: LimitChanges,
    pub instructions: String,
    pub(super) reflect: bool,
    pub(super) description: String,
    pub(super) teammates: Option<Names>,
    pub(super) triggers: Vec<super::trigger::TriggerSettings>,
    /// Takes the place of abide's own.
    pub system_prompt: Option<String>,
    pub ask: Word<Ask>,
    pub sandbox: Word<Sandbox>,
    #[serde(deserialize_with = "super::desktop::of_agent")]
    pub desktop: Option<Desktop>,
    pub(super) rules: RuleSettings,
    writable: Vec<PathBuf>,
    pub(super) tools: Option<Vec<String>>,
    pub(super) mcp: Option<Names>,
    pub(super) hosted_tools: Vec<HostedDefinition>,
    temperature: Option<f64>,
    top_p: Option<f64>,
    max_tokens: Option<std::num::NonZeroU32>,
    extra: Map<String, Value>,
    examples: Vec<ExampleSettings>,
    env: BTreeMap<String, String>,
    pub(super) pass_env: Vec<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct RuleSettings {
    pub allow: Names,
    pub ask: Names,
    pub deny: Names,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ExampleSettings {
    task: String,
    #[serde(default)]
    calls: Vec<ExampleCallSettings>,
    answer: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ExampleCallSettings {
    tool: String,
    #[serde(default)]
    arguments: Map<String, Value>,
    result: String,
}

fn all_tools() -> Vec<ToolSpec> {
    abide_tools::specs()
        .into_iter()
        .chain(abide_engine::builtin_specs())
        .chain([abide_desktop::spec()])
        .chain(abide_tools::browser_specs())
        .collect()
}

impl AgentSettings {
    pub(super) fn of_vendor(vendor: Vendor) -> Self {
        Self { vendor: Some(Word(vendor)), ..Self::default() }
    }

    pub fn vendor(&self) -> Option<Vendor> {
        self.vendor.map(|vendor| vendor.0)
    }

    /// None for the vendor's usual program.
    pub fn vendor_command(&self) -> Option<Vec<String>> {
        self.command.as_ref().map(CommandLine::prefix)
    }

    pub fn has_tool(&self, name: &str) -> bool {
        if name == DESKTOP_TOOL {
            return matches!(self.desktop, Some(Desktop::Own | Desktop::Person));
        }
        if abide_core::is_browser_tool(name) {
            return self.desktop == Some(Desktop::Browser);
        }
        if name == "http" && self.sandbox.0 == Sandbox::Isolated {
            return false;
        }
        self.tools.as_ref().is_none_or(|tools| tools.iter().any(|tool| tool.eq_ignore_ascii_case(name)))
    }

    /// Those of the tools for working with other jobs that it may never use.
    pub(super) fn withheld(&self) -> Vec<&'static str> {
        let rules = self.rules().unwrap_or_default();
        builtin::FOR_VENDORS.into_iter().filter(|tool| !self.has_tool(tool) || rules.denies(tool)).collect()
    }

    /// The tools of MCP servers that `tools` names.
    pub fn mcp_tools(&self) -> impl Iterator<Item = &String> {
        self.tools.iter().flatten().filter(|tool| server_of(tool).is_some())
    }

    pub fn tools(&self) -> Vec<ToolSpec> {
        all_tools().into_iter().filter(|tool| self.has_tool(&tool.name)).collect()
    }

    /// `provider` is that of the job's first model.
    pub fn profile(&self, system: String, provider: &Provider) -> Profile {
        let Self { temperature, top_p, max_tokens, .. } = *self;
        let sampling =
            Sampling { temperature, top_p, max_tokens: max_tokens.map(Into::into), extra: self.extra.clone() };
        let hosted_tools = self.hosted_tools.iter().map(|tool| tool.for_provider(provider)).collect();
        Profile {
            system,
            tools: self.tools(),
            sampling,
            hosted_tools,
            examples: self.examples.iter().map(Example::from).collect(),
        }
    }

    /// What its commands get, besides the basics.
    pub fn variables(&self) -> Vec<(String, String)> {
        passed_on(&self.pass_env).chain(self.env.clone()).collect()
    }

    pub fn rules(&self) -> Result<Rules, String> {
        Rules::new(&self.rules.allow, &self.rules.ask, &self.rules.deny)
    }

    /// A relative path starts at `base`.
    pub fn writable(&self, base: &Path) -> Vec<PathBuf> {
        self.writable.iter().map(|path| resolve(path, base)).collect()
    }

    /// A problem starts with its key.
    pub(super) fn check(&self, secrets: &BTreeSet<String>) -> Result<(), String> {
        match self.vendor() {
            Some(vendor) => self.check_for_vendor(vendor)?,
            None => self.check_for_model()?,
        }
        self.rules().map_err(|problem| format!("rules: {problem}"))?;
        self.hosted_tools.iter().try_for_each(HostedDefinition::check).map_err(|why| format!("hosted_tools: {why}"))?;
        let all = all_tools();
        let names = || all.iter().map(|tool| tool.name.as_str());
        let mut own = self.tools.iter().flatten().filter(|tool| server_of(tool).is_none());
        if let Some(unknown) = own.find(|tool| !names().any(|name| name.eq_ignore_ascii_case(tool))) {
            let (near, all) = (nearest(unknown, names()), Vec::from_iter(names()).join(", "));
            return Err(format!("tools: there is no tool `{unknown}`; did you mean `{near}`? The tools are: {all}"));
        }
        if self.tools.iter().flatten().any(|tool| tool.eq_ignore_ascii_case(DESKTOP_TOOL))
            && !self.has_tool(DESKTOP_TOOL)
        {
            return Err("tools: `desktop` needs a display, so set `desktop = \"own\"` or `desktop = \"person\"`".into());
        }
        let mut of_browser = self.tools.iter().flatten().filter(|tool| abide_core::is_browser_tool(tool));
        if let Some(tool) = of_browser.find(|tool| !self.has_tool(tool)) {
            return Err(format!("tools: `{tool}` needs a browser, so set `desktop = \"browser\"`"));
        }
        let calls = || self.examples.iter().flat_map(|example| &example.calls);
        if let Some(call) = calls().find(|call| !names().any(|name| name == call.tool && self.has_tool(name))) {
            return Err(format!("examples: `{}` is not one of this agent's tools", call.tool));
        }
        check_pass_env(&self.pass_env, secrets)?;
        if let Some(name) = self.env.keys().find(|name| !is_variable_name(name)) {
            return Err(format!("env: `{name}` is not the name of a variable"));
        }
        for (key, value) in [("temperature", self.temperature), ("top_p", self.top_p)] {
            if value.is_some_and(|value| !(value >= 0.0 && value.is_finite())) {
                return Err(format!("{key}: it must be a number from 0 up"));
            }
        }
        Ok(())
    }

    fn check_for_model(&self) -> Result<(), String> {
        if self.command.is_some() {
            return Err("command: it names a vendor's program, so set `vendor` too".into());
        }
        let fallbacks = self.fallback.iter().map(|model| ("fallback", model));
        for (key, model) in self.model.iter().map(|model| ("model", model)).chain(fallbacks) {
            split_model(model).map_err(|problem| format!("{key}: {problem}"))?;
        }
        Ok(())
    }

    /// A setting that would be ignored is refused, since a person may be counting on it.
    fn check_for_vendor(&self, vendor: Vendor) -> Result<(), String> {
        let for_models = [
            ("context_window", self.context_window.is_some()),
            ("system_prompt", self.system_prompt.is_some()),
            ("tools", self.tools.is_some()),
            ("mcp", self.mcp.is_some()),
            ("desktop", self.desktop.is_some()),
            ("hosted_tools", !self.hosted_tools.is_empty()),
            ("temperature", self.temperature.is_some()),
            ("top_p", self.top_p.is_some()),
            ("max_tokens", self.max_tokens.is_some()),
            ("extra", !self.extra.is_empty()),
            ("examples", !self.examples.is_empty()),
        ];
        if let Some((key, _)) = for_models.iter().find(|(_, is_set)| *is_set) {
            return Err(format!("{key}: a vendor agent has no such setting; set it in the program's own settings"));
        }
        if self.reflect {
            return Err(format!("reflect: {vendor} ends with its job, so only a provider's model can propose a note"));
        }
        if self.sandbox.0 == Sandbox::Isolated {
            return Err(format!("sandbox: {vendor} needs the network to reach its model, so it cannot be `isolated`"));
        }
        if self.vendor_command().map_or(vendor == Vendor::Acp, |command| command.is_empty()) {
            return Err("command: name the program to run, such as [\"gemini\", \"--acp\"]".into());
        }
        Ok(())
    }
}

/// The provider's name and the model's.
pub fn split_model(model: &str) -> Result<(&str, &str), String> {
    let parts = model.trim().split_once('/').filter(|(provider, name)| !provider.is_empty() && !name.is_empty());
    parts.ok_or_else(|| format!("`{model}` is not PROVIDER/MODEL, such as ollama/qwen3"))
}

impl From<&ExampleSettings> for Example {
    fn from(example: &ExampleSettings) -> Self {
        let calls = example.calls.iter().map(|call| ExampleCall {
            tool: call.tool.clone(),
            arguments: call.arguments.clone().into(),
            result: call.result.clone(),
        });
        Self { task: example.task.clone(), calls: calls.collect(), answer: example.answer.clone() }
    }
}

//! `[providers.NAME]`, laid over the providers that need no settings.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use abide_agents::{Api, KeySource, PRESETS, Provider};
use abide_core::{Limits, Span};
use serde::{Deserialize, Serialize};

use super::values::{CommandLine, Word, http_url, resolve};
use super::{Settings, split_model};

#[derive(Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderSettings {
    api: Option<Word<Api>>,
    base_url: Option<String>,
    api_key_env: Option<String>,
    api_key_file: Option<PathBuf>,
    api_key_command: Option<CommandLine>,
    stall_timeout: Span,
    first_token_timeout: Span,
}

impl Default for ProviderSettings {
    fn default() -> Self {
        Self {
            api: None,
            base_url: None,
            api_key_env: None,
            api_key_file: None,
            api_key_command: None,
            stall_timeout: Span(Duration::from_secs(120)),
            first_token_timeout: Span(Duration::from_secs(600)),
        }
    }
}

impl ProviderSettings {
    fn key_sources(&self) -> usize {
        usize::from(self.api_key_env.is_some())
            + usize::from(self.api_key_file.is_some())
            + usize::from(self.api_key_command.is_some())
    }

    pub(super) fn check(&self) -> Result<(), String> {
        if self.key_sources() > 1 {
            return Err("set only one of api_key_env, api_key_file and api_key_command".into());
        }
        // The value is not repeated: whoever gets this wrong has often pasted the key itself.
        if self.api_key_env.as_ref().is_some_and(|name| !super::is_variable_name(name)) {
            return Err("api_key_env takes the name of a variable, such as \"LOCAL_KEY\", and not the key".into());
        }
        if self.base_url.as_ref().is_some_and(|url| http_url(url).is_none()) {
            return Err("base_url must be an address such as \"http://127.0.0.1:8080/v1\"".into());
        }
        if self.stall_timeout.0.is_zero() || self.first_token_timeout.0.is_zero() {
            return Err("a timeout of zero would fail every request".into());
        }
        Ok(())
    }
}

impl Settings {
    /// A relative key file is in `base`.
    pub fn provider(&self, name: &str, base: &Path) -> Result<Provider, String> {
        let name = self.providers.keys().find(|known| *known == name).cloned().unwrap_or_else(|| name.to_lowercase());
        let (preset, unset) = (PRESETS.iter().find(|preset| preset.name == name), ProviderSettings::default());
        let set = self.providers.get(&name).unwrap_or(&unset);
        let Some(base_url) = set.base_url.as_deref().or(preset.map(|preset| preset.base_url)) else {
            let with_address =
                self.providers.iter().filter(|(_, set)| set.base_url.is_some()).map(|(name, _)| name.as_str());
            let known: BTreeSet<&str> = PRESETS.iter().map(|preset| preset.name).chain(with_address).collect();
            return Err(format!(
                "there is no provider `{name}`. Run `abide config set providers.{name}.base_url URL`, or use one of: {}",
                Vec::from_iter(known).join(", ")
            ));
        };
        let key = match (&set.api_key_file, &set.api_key_command) {
            (Some(file), _) => KeySource::File(resolve(file, base)),
            (_, Some(command)) => KeySource::Command(command.argv()),
            (None, None) => {
                let variable = set.api_key_env.as_deref().or(preset.and_then(|preset| preset.key_env));
                variable.map_or(KeySource::None, |variable| KeySource::Env(variable.to_owned()))
            }
        };
        Ok(Provider {
            api: set.api.map(|api| api.0).or(preset.map(|preset| preset.api)).unwrap_or(Api::OpenaiChat),
            base_url: base_url.trim().trim_end_matches('/').to_owned(),
            key,
            stall_timeout: set.stall_timeout.0,
            first_token_timeout: set.first_token_timeout.0,
            name,
        })
    }

    /// Those that the settings name, and those whose usual key is in this process's environment.
    pub fn providers_in_use(&self) -> BTreeSet<String> {
        let native = self.all_agents().filter(|agent| agent.vendor().is_none());
        let named = native.filter_map(|agent| Some(split_model(agent.model.as_ref()?).ok()?.0));
        let named = named.filter(|name| !self.providers.contains_key(*name)).map(str::to_lowercase);
        let is_set = |variable| std::env::var_os(variable).is_some_and(|key| !key.is_empty());
        let keyed = PRESETS.iter().filter(|preset| preset.key_env.is_some_and(is_set));
        named.chain(keyed.map(|preset| preset.name.to_owned())).chain(self.providers.keys().cloned()).collect()
    }

    /// The usual model of the first provider whose key is found.
    pub fn model_by_key(&self, base: &Path) -> Result<String, String> {
        let mut variables = Vec::new();
        for preset in PRESETS {
            let Some(model) = preset.default_model else { continue };
            match self.provider(preset.name, base)?.key {
                KeySource::Env(name) if std::env::var_os(&name).is_none_or(|key| key.is_empty()) => {
                    variables.push(name)
                }
                _ => return Ok(format!("{}/{model}", preset.name)),
            }
        }
        Err(format!(
            "there is no model to use: none is set, and the running server was started without a key. Do one of these:\n  \
             - export one of {}, and run `abide restart`\n  \
             - name a local model: `abide run --model ollama/MODEL \"TASK\"`\n  \
             - set one for good: `abide config set agents.default.model PROVIDER/MODEL`\n  \
             - see abide work without any: `abide demo`",
            variables.join(", ")
        ))
    }

    /// With the defaults and what the presets supply written out, for showing.
    pub(super) fn with_presets(mut self) -> Self {
        let running = std::num::NonZeroU32::new(self.policy().max_running as u32);
        self.limits = Limits { running, ..Limits::default().with(&self.limits) }.into();
        for preset in PRESETS {
            let set = self.providers.entry(preset.name.into()).or_default();
            set.api.get_or_insert(Word(preset.api));
            set.base_url.get_or_insert(preset.base_url.into());
            if set.key_sources() == 0 {
                set.api_key_env = preset.key_env.map(str::to_owned);
            }
        }
        self
    }

    pub fn key_files(&self, base: &Path) -> Vec<PathBuf> {
        self.providers.values().filter_map(|provider| Some(resolve(provider.api_key_file.as_ref()?, base))).collect()
    }

    pub fn key_variables(&self) -> BTreeSet<String> {
        let usual = PRESETS.iter().filter_map(|preset| preset.key_env.map(str::to_owned));
        let hosted = self.agents.values().flat_map(|agent| &agent.hosted_tools).flat_map(|tool| tool.variables());
        let usual = usual.chain(hosted).chain(self.channel_variables());
        let usual = usual.chain(self.peer_variables()).chain(self.server.variables());
        usual.chain(self.providers.values().filter_map(|provider| provider.api_key_env.clone())).collect()
    }
}

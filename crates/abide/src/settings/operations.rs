//! `[retention]` and `[telemetry]`, and what `abide doctor` and the list of secrets need to know of the rest.

use std::collections::BTreeSet;
use std::time::Duration;

use abide_agents::PRESETS;
use abide_core::Span;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{AgentSettings, Settings, split_model};

#[derive(Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RetentionSettings {
    pub logs: Lifetime,
}

impl Default for RetentionSettings {
    fn default() -> Self {
        Self { logs: Lifetime(Some(Duration::from_hours(90 * 24))) }
    }
}

/// A duration, or `"off"` for no end.
#[derive(Debug)]
pub struct Lifetime(pub Option<Duration>);

impl<'de> Deserialize<'de> for Lifetime {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = toml::Value::deserialize(deserializer)?;
        if value.as_bool() == Some(false) || value.as_str().is_some_and(|text| text.trim().eq_ignore_ascii_case("off"))
        {
            return Ok(Self(None));
        }
        let wrong = |why: &str| Error::custom(format!("{why}; or write \"off\" to keep logs for good"));
        match Span::deserialize(value).map_err(|error| wrong(error.message()))? {
            // Many programs take zero for "no limit", and here it would delete everything.
            Span(Duration::ZERO) => Err(wrong("zero would delete each log as its job ends. Write a longer time")),
            Span(time) => Ok(Self(Some(time))),
        }
    }
}

impl Serialize for Lifetime {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        const DAY_S: u64 = 24 * 60 * 60;
        match self.0 {
            None => serializer.serialize_str("off"),
            // A `Span` would write 90 days as months, days, hours and minutes.
            Some(time) if time.as_nanos().is_multiple_of(Duration::from_secs(DAY_S).as_nanos()) => {
                serializer.collect_str(&format_args!("{}d", time.as_secs() / DAY_S))
            }
            Some(time) => Span(time).serialize(serializer),
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TelemetrySettings {
    pub otlp_endpoint: Option<String>,
}

impl TelemetrySettings {
    pub(super) fn check(&self) -> Result<(), String> {
        let is_http = |url: &str| reqwest::Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        if self.otlp_endpoint.as_deref().is_none_or(is_http) {
            return Ok(());
        }
        Err("telemetry.otlp_endpoint must be an address such as \"http://127.0.0.1:4318\"".into())
    }
}

impl Settings {
    pub fn all_agents(&self) -> impl Iterator<Item = &AgentSettings> {
        self.agents.values()
    }

    /// Each with its name, and whether the file has it. The built-in ones come last.
    pub fn named_agents(&self) -> impl Iterator<Item = (&String, &AgentSettings, bool)> {
        let built_in = super::BUILT_IN.iter().filter(|(name, _)| !self.agents.contains_key(*name));
        let set = self.agents.iter().map(|(name, agent)| (name, agent, true));
        set.chain(built_in.map(|(name, agent)| (name, agent, false)))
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
}

//! `[retention]` and `[telemetry]`.

use std::time::Duration;

use abide_core::Span;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::values::http_url;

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
        match self.0 {
            None => serializer.serialize_str("off"),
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
        if self.otlp_endpoint.as_deref().is_none_or(|url| http_url(url).is_some()) {
            return Ok(());
        }
        Err("telemetry.otlp_endpoint must be an address such as \"http://127.0.0.1:4318\"".into())
    }
}

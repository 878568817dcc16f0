//! Where models are served.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{KeySource, Secret};

/// A wire format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    OpenaiChat,
    OpenaiResponses,
    Anthropic,
}

impl Api {
    /// Its name in the settings and in the journal.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::OpenaiChat => "openai-chat",
            Self::OpenaiResponses => "openai-responses",
            Self::Anthropic => "anthropic",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Provider {
    pub name: String,
    pub api: Api,
    /// With the `/v1`.
    pub base_url: String,
    pub key: KeySource,
    /// Once a reply has begun, the longest gap without progress.
    pub stall_timeout: Duration,
    /// The longest wait for a reply to begin, or for reasoning that the provider does not show.
    pub first_token_timeout: Duration,
}

impl Provider {
    /// The key, if the provider has one. An error says what to do, and holds no secret.
    pub async fn key(&self) -> Result<Option<Secret>, String> {
        self.key.read(&self.name).await
    }
}

/// Looks providers up. It is asked for every request, so that changed settings reach running jobs.
pub trait Providers: Send + Sync {
    fn provider(&self, name: &str) -> Result<Provider, String>;
}

/// A provider that works without settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Preset {
    pub name: &'static str,
    pub api: Api,
    pub base_url: &'static str,
    pub key_env: Option<&'static str>,
    /// The model to use when none is named, without the `PROVIDER/`.
    pub default_model: Option<&'static str>,
}

/// When no model is named, the first of these whose key is found decides.
pub const PRESETS: &[Preset] = &[
    Preset {
        name: "anthropic",
        api: Api::Anthropic,
        base_url: "https://api.anthropic.com/v1",
        key_env: Some("ANTHROPIC_API_KEY"),
        default_model: Some("claude-opus-5-6"),
    },
    Preset {
        name: "openai",
        api: Api::OpenaiResponses,
        base_url: "https://api.openai.com/v1",
        key_env: Some("OPENAI_API_KEY"),
        default_model: Some("gpt-6.2-sol"),
    },
    Preset {
        name: "gemini",
        api: Api::OpenaiChat,
        base_url: "https://generativelanguage.googleapis.com/v1beta/openai",
        key_env: Some("GEMINI_API_KEY"),
        default_model: Some("gemini-4-hydrogen"),
    },
    Preset {
        name: "openrouter",
        api: Api::OpenaiChat,
        base_url: "https://openrouter.ai/api/v1",
        key_env: Some("OPENROUTER_API_KEY"),
        default_model: Some("~anthropic/claude-opus-latest"),
    },
    Preset {
        name: "ollama",
        api: Api::OpenaiChat,
        base_url: "http://127.0.0.1:11434/v1",
        key_env: None,
        default_model: None,
    },
    Preset {
        name: "llamacpp",
        api: Api::OpenaiChat,
        base_url: "http://127.0.0.1:8080/v1",
        key_env: None,
        default_model: None,
    },
];

//! What a model answered, or why it did not, in terms that belong to no one provider.

use std::ops::{Add, AddAssign};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

/// A complete reply. A stream that broke off is a [`Failure`], never a short reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Reply {
    /// The `PROVIDER/MODEL` that wrote it. Opaque parts and extras go back to this model alone.
    pub model: String,
    /// The wire format that it came in, since opaque parts mean nothing in another.
    pub api: String,
    /// In the order in which the model gave them.
    pub parts: Vec<Part>,
    pub finish: Finish,
    pub usage: Usage,
    /// Something that the person should know, such as that the server seems to have cut the prompt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

impl Reply {
    pub fn text(&self) -> String {
        let texts = self.parts.iter().filter_map(|part| match part {
            Part::Text { text, .. } => Some(text.as_str()),
            Part::Call(_) | Part::Opaque { .. } => None,
        });
        texts.collect::<Vec<_>>().join("\n\n")
    }

    pub fn calls(&self) -> impl Iterator<Item = &ModelCall> {
        self.parts.iter().filter_map(|part| match part {
            Part::Call(call) => Some(call),
            Part::Text { .. } | Part::Opaque { .. } => None,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Part {
    Text {
        text: String,
        /// Fields that the provider attached, and wants back.
        #[serde(default, skip_serializing_if = "Map::is_empty")]
        #[schema(value_type = Object)]
        extra: Map<String, Value>,
    },
    Call(ModelCall),
    /// A whole block that abide does not interpret, such as signed thinking or encrypted reasoning.
    Opaque {
        value: Value,
    },
}

impl Part {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into(), extra: Map::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ModelCall {
    /// The provider's id, which may be empty, repeated, or invalid at another provider.
    pub provider_id: String,
    pub tool: String,
    /// The text as it arrived, even if it is not JSON.
    pub arguments: String,
    /// Fields that the provider attached, and wants back.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schema(value_type = Object)]
    pub extra: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    Complete,
    /// The token limit cut the reply. None of its calls runs.
    Cut,
    /// The model or the provider's filter declined. None of its calls runs.
    Refused,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    /// The whole prompt, cached tokens included.
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// The part of `input_tokens` that was read from the provider's cache.
    #[serde(default)]
    pub cache_read_tokens: u64,
    /// The part of `input_tokens` that was written to the provider's cache.
    #[serde(default)]
    pub cache_write_tokens: u64,
    /// Null if no price is known.
    #[serde(default)]
    pub cost: Option<f64>,
    /// Whether abide estimated some of it, because the provider did not say.
    #[serde(default)]
    pub estimated: bool,
}

impl Usage {
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    /// What a running total has gained.
    pub fn since(&self, before: &Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_sub(before.input_tokens),
            output_tokens: self.output_tokens.saturating_sub(before.output_tokens),
            cache_read_tokens: self.cache_read_tokens.saturating_sub(before.cache_read_tokens),
            cache_write_tokens: self.cache_write_tokens.saturating_sub(before.cache_write_tokens),
            cost: self.cost.map(|cost| cost - before.cost.unwrap_or_default()),
            estimated: self.estimated,
        }
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(mut self, more: Self) -> Self {
        self += more;
        self
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.cache_read_tokens = self.cache_read_tokens.saturating_add(more.cache_read_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(more.cache_write_tokens);
        self.cost = more.cost.map(|cost| cost + self.cost.unwrap_or_default()).or(self.cost);
        self.estimated = self.estimated || more.estimated;
    }
}

/// A request that got no reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Failure {
    pub kind: FailureKind,
    /// For a person: what happened, and what to do if anything can be done. It holds no secret.
    pub message: String,
    /// When the provider said to come back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_at: Option<Timestamp>,
    /// What a stream that broke off had cost by then.
    #[serde(default)]
    pub usage: Usage,
    /// Whether the request may have reached the model, so that only its reply was lost.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cut: bool,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_at: None, usage: Usage::default(), cut: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// A server error, or a stream that stalled or broke off. The same request may work.
    Transient,
    /// The provider could not be reached.
    Network,
    /// A rate or usage limit.
    Limited,
    OutOfCredit,
    /// The conversation does not fit the model's context window.
    Overflow,
    /// A missing or wrong key, provider or model: a person has to change a setting.
    Setting,
    /// The provider rejects this request, and will do so again.
    Rejected,
}

//! Asks models over HTTP, in three wire formats: OpenAI Chat Completions, OpenAI Responses and Anthropic Messages.
//!
//! `request` turns a conversation into a body, `reply` turns a stream into a reply, and `complaint` says what
//! kind of failure an error is. `models` joins them for one attempt.

mod clients;
mod complaint;
mod hosted;
mod key;
mod models;
mod probe;
mod provider;
mod reply;
mod request;
mod retry_at;
mod target;

pub use hosted::HostedDefinition;
pub use key::{KeySource, Secret, keys_read};
pub use models::HttpModels;
pub use probe::{Probed, probe};
pub use provider::{Api, PRESETS, Preset, Provider, Providers};

//! Asks models over HTTP, in three wire formats: OpenAI Chat Completions, OpenAI Responses and Anthropic Messages.
//!
//! `request` turns a conversation into a body, `reply` turns a stream into a reply, and `complaint` says what
//! kind of failure an error is. `models` joins them for one attempt.

mod clients;
mod complaint;
mod key;
mod models;
mod provider;
mod reply;
mod request;
mod retry_at;
mod target;

pub use key::{KeySource, Secret};
pub use models::HttpModels;
pub use provider::{Api, PRESETS, Preset, Provider, Providers};

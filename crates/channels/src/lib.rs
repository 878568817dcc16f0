//! Each chat service's own API, behind one trait. Nothing here knows of jobs, rights or the store.

mod forge;
mod ntfy;
pub mod push;
pub mod request;
mod service;
pub mod signature;
mod slack;
pub mod split;
mod styled;
mod telegram;
mod webhook;
mod whatsapp;
mod words;

pub use forge::{GitHub, GitLab};
pub use ntfy::Ntfy;
pub use service::*;
pub use slack::Slack;
pub use telegram::Telegram;
pub use webhook::Webhook;
pub use whatsapp::WhatsApp;

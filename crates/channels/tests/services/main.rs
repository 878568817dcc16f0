//! Each service against a stand-in for its API, on loopback.

mod forge_markdown;
mod forges;
mod markup;
mod ntfy;
mod plumbing;
mod slack;
mod stand_in;
mod telegram;
mod whatsapp;

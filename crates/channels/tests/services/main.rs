//! Each service against a stand-in for its API, on loopback.

mod forge_markdown;
mod forges;
mod ntfy;
mod plumbing;
mod stand_in;

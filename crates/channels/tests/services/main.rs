//! Each service against a stand-in for its API, on loopback.

mod plumbing;
mod stand_in;

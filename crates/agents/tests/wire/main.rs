//! Tests `HttpModels` from outside, against a scripted server on loopback.
//!
//! The files in `../recordings` are what a real llama-server sent.

#![allow(clippy::unwrap_used, reason = "the helpers of tests may panic, as the tests do")]

mod compacted;
mod failures;
mod history;
mod hosted;
mod keys;
mod options;
mod replies;
mod rig;
mod streams;
mod waiting;

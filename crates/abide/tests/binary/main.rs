//! The real binary, from outside. Only the model is scripted.

#![expect(clippy::unwrap_used, reason = "a helper's panic fails the test that called it")]

mod api;
mod approvals;
mod commands;
mod local_model;
mod messages;
mod models;
mod pause;
mod recovery;
mod review;
mod rig;
mod sandbox;
mod stop;
mod store;
mod tools;

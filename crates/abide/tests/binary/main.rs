//! The real binary, from outside. Only the model is scripted.

#![expect(clippy::unwrap_used, reason = "a helper's panic fails the test that called it")]

mod api;
mod commands;
mod local_model;
mod models;
mod recovery;
mod review;
mod rig;
mod stop;
mod store;
mod tools;

//! The real binary, from outside. Only the model is scripted.

#![expect(clippy::unwrap_used, reason = "a helper's panic fails the test that called it")]

mod api;
mod approvals;
mod backup;
mod changes;
mod children;
mod commands;
mod context;
mod demo;
mod doctor;
mod hosted;
mod http;
mod limits;
mod local_model;
mod mcp;
mod messages;
mod models;
mod pause;
mod providers;
mod recovery;
mod retention;
mod review;
mod rig;
mod rooms;
mod sandbox;
mod second_chances;
mod secrets;
mod site;
mod stop;
mod store;
mod teams;
mod telemetry;
mod tools;
mod triggers;
mod vendors;

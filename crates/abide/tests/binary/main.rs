//! The real binary, from outside. Only the model is scripted.

#![expect(clippy::unwrap_used, reason = "a helper's panic fails the test that called it")]

mod access;
mod api;
mod approvals;
mod backup;
mod browser;
mod changes;
mod channels;
mod chat;
mod children;
mod commands;
mod context;
mod demo;
mod doctor;
mod hosted;
mod http;
mod limits;
mod local_model;
mod long_page;
mod mcp;
mod mcp_server;
mod messages;
mod models;
mod pause;
mod people;
mod providers;
mod recovery;
mod retention;
mod review;
mod rig;
mod rooms;
mod sandbox;
mod second_chances;
mod secrets;
mod settings;
mod sign_in;
mod site;
mod stop;
mod store;
mod teams;
mod telemetry;
mod tools;
mod triggers;
mod usage;
mod vendors;

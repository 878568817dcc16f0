//! The abide binary: settings, wiring and the command line.

mod awake;
mod channels;
mod chat;
mod cli;
mod client;
mod database;
mod demo;
mod doctor;
mod exit;
mod guarded;
mod home;
mod host;
mod launch;
mod log;
mod login;
mod mcp;
mod mcp_server;
mod notify;
mod peers;
mod prompt;
mod restore;
mod retention;
mod secrets;
mod serve;
mod service;
mod settings;
mod sleep;
mod spending;
mod telemetry;
mod terminal;
mod tls;
mod vendors;
mod wiring;
mod workflows;

use std::process::ExitCode;

fn main() -> ExitCode {
    let mut arguments = std::env::args_os().skip(1);
    // A keeper or a program needs no runtime, and there can be many.
    match arguments.next() {
        Some(mode) if mode == abide_keeper::MODE => abide_keeper::main(arguments),
        Some(mode) if mode == abide_tools::program::MODE => abide_tools::program::main(arguments),
        _ => cli::main().unwrap_or_else(|error| exit::report(&error)),
    }
}

//! The abide binary: settings, wiring and the command line.

mod channels;
mod chat;
mod cli;
mod client;
mod demo;
mod doctor;
mod exit;
mod guarded;
mod home;
mod host;
mod launch;
mod login;
mod mcp;
mod mcp_server;
mod notify;
mod prompt;
mod restore;
mod retention;
mod secrets;
mod serve;
mod settings;
mod sleep;
mod spending;
mod telemetry;
mod terminal;
mod tls;
mod vendors;
mod workflows;

use std::process::ExitCode;

fn main() -> ExitCode {
    let mut arguments = std::env::args_os().skip(1);
    // A keeper needs no runtime, and there is one for every command.
    if arguments.next().is_some_and(|first| first == abide_keeper::MODE) {
        return abide_keeper::main(arguments);
    }
    cli::main().unwrap_or_else(|error| exit::report(&error))
}

//! The command line.

mod config;
mod follow;
mod log;
mod look;
mod narrate;
mod order;
mod review;
mod run;
mod server;
mod steps;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::client::Client;
use crate::home::Home;
pub use follow::{Follower, Update};
pub use steps::Steps;

/// Runs long AI-agent jobs so that a crash, deploy or reboot costs nothing.
#[derive(Parser)]
#[command(name = "abide", version, after_help = "JOB is a job's id, or a unique prefix of it.")]
struct Cli {
    /// Print data as JSON.
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Start a job, show its steps, and print its answer.
    Run(run::Run),
    /// List jobs, newest first.
    Ls(look::Ls),
    /// Show a job's state.
    Show { job: String },
    /// Print a job's log.
    Log(log::Log),
    /// Print a job's log, and follow it until the job ends.
    Watch(log::Log),
    /// Wait for a job to end, and print its answer.
    Wait { job: String },
    /// Let a paused or waiting job go on.
    Resume(order::Resume),
    /// Decide about calls whose outcome was lost.
    Review(review::Review),
    /// Stop a job, and end all that it started.
    Stop(order::Stop),
    /// Run the server in the foreground.
    Serve(crate::serve::Serve),
    /// Restart the server, and hand it the keys in this shell. Commands keep running.
    Restart,
    /// End the server. Commands keep running, and jobs go on at the next start.
    Shutdown,
    /// Read or change the settings.
    #[command(subcommand)]
    Config(config::Config),
    /// Watch a job survive kill -9, with a scripted model and no key.
    Demo,
}

pub fn main() -> Result<ExitCode> {
    let cli = Cli::parse();
    let mut runtime = match cli.command {
        Command::Serve(_) => tokio::runtime::Builder::new_multi_thread(),
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    let runtime = runtime.enable_all().build()?;
    let result = runtime.block_on(cli.run());
    // A thread may still be waiting for a line on stdin.
    runtime.shutdown_background();
    result
}

impl Cli {
    async fn run(self) -> Result<ExitCode> {
        let json = self.json;
        let client = || Client::new(Home::find()?);
        match self.command {
            Command::Run(run) => return run.run(&client()?, json).await,
            Command::Wait { job } => return run::wait(&client()?, &job, json).await,
            Command::Watch(log) => return log.watch(&client()?, json).await,
            Command::Demo => return crate::demo::run().await,
            Command::Ls(ls) => ls.run(&client()?, json).await,
            Command::Show { job } => look::show(&client()?, &job, json).await,
            Command::Log(log) => log.print(&client()?, json).await,
            Command::Resume(resume) => resume.run(&client()?, json).await,
            Command::Review(review) => review.run(&client()?, json).await,
            Command::Stop(stop) => stop.run(&client()?, json).await,
            Command::Serve(serve) => serve.run(&Home::find()?).await,
            Command::Restart => server::restart(&client()?, json).await,
            Command::Shutdown => server::shut_down(&client()?).await,
            Command::Config(config) => config.run(&Home::find()?, json),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

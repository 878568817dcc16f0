//! The command line.

mod approve;
mod backup;
mod config;
mod credits;
mod diff;
mod events;
mod follow;
mod limits;
mod log;
mod login;
mod look;
mod manual;
mod move_store;
mod narrate;
mod node;
mod note;
mod open;
mod order;
mod pause;
mod peer;
mod review;
mod room;
mod run;
mod server;
mod service;
mod steps;
mod triggers;
mod user;
mod workflow;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::client::Client;
use crate::home::Home;
pub use follow::{Follower, Update};
pub use look::{arguments, no_sandbox, status_line, uncertain};
pub use open::Open;
pub use peer::describe as describe_peer;
pub use run::new_job;
pub use steps::Steps;

/// Runs long AI-agent jobs so that a crash, deploy or reboot costs nothing.
#[derive(Parser)]
#[command(
    name = "abide",
    version,
    after_help = "JOB is a job's id, a unique prefix of it, or AGENT@ORIGIN, such as coder@team for a room.",
    after_long_help = "JOB is a job's id, a unique prefix of it, or AGENT@ORIGIN, such as coder@team for a room.\n\n\
        A command that needs the server starts it. The settings are in ~/.config/abide/abide.toml, and the store and the \
        server's log in ~/.local/share/abide, unless ABIDE_HOME names one folder for all of them.\n\n\
        The exit status is 0 for success, 1 for a failure or a job that did not end as done, and 2 for a wrong call or setting."
)]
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
    /// Talk with an agent in the terminal, and steer it while it works.
    Chat(crate::chat::Chat),
    /// Start a new job from a point in another's history.
    Fork(run::Fork),
    /// List jobs, newest first.
    Ls(look::Ls),
    /// Show a job's state.
    Show {
        job: String,
        #[command(flatten)]
        on: peer::OnPeer,
    },
    /// Print a job's log.
    Log(log::Log),
    /// Print a job's log, and follow it until the job ends.
    Watch(log::Log),
    /// Print what a job changed, as a patch.
    Diff(diff::Diff),
    /// Wait for a job to end, and print its answer.
    Wait { job: String },
    /// Send a job a message. It resumes a paused job, and starts a new turn in an ended one.
    Say(order::Say),
    /// List your requests that need you, and those that ended in the last 24 hours.
    Inbox,
    /// Let a held call run, answer a workflow's question, or accept a note.
    Approve(approve::Approve),
    /// Refuse a held call, or reject a note.
    Decline(approve::Decline),
    /// List or remove the notes that agents have proposed for their own instructions.
    #[command(subcommand, alias = "notes")]
    Note(note::Note),
    /// Pause a job, or all of them, with its work saved and a plan written.
    Pause(pause::Pause),
    /// Let a paused or waiting job go on.
    Resume(pause::Resume),
    /// Pause a job at once, and take its display.
    TakeOver { job: String },
    /// Give a job its display back, and let it go on.
    HandBack { job: String },
    /// Abandon a job's turn and its units, and leave it ready for a message.
    Cancel { job: String },
    /// End a chat.
    End { job: String },
    /// Decide about calls whose outcome was lost.
    Review(review::Review),
    /// Stop a job, and end all that it started.
    Stop(order::Stop),
    /// Delete a paused or ended job for good.
    Drop(order::Drop),
    /// Talk with agents in a room, and manage rooms.
    #[command(subcommand)]
    Room(room::Room),
    /// Check, start and steer workflows.
    #[command(subcommand)]
    Workflow(workflow::Workflow),
    /// Manage the people who may use this server.
    #[command(subcommand)]
    User(user::User),
    /// List and drain the servers that share this one's database.
    #[command(subcommand, alias = "nodes")]
    Node(node::Node),
    /// List the other installations that this one knows.
    #[command(subcommand, alias = "peers")]
    Peer(peer::Peer),
    /// Print the events of all jobs.
    Events(events::Events),
    /// Show the workspace's credits and their ledger, or top them up.
    Credits(credits::Credits),
    /// Open the dashboard in a browser, signed in.
    Open(Open),
    /// Point the command line at a team's server.
    Login(login::Login),
    /// Forget the login, and use this machine's server again.
    Logout,
    /// Serve MCP on stdin and stdout, so that another program's agent can start and steer jobs.
    Mcp(crate::mcp_server::Mcp),
    /// Run the server in the foreground.
    Serve(crate::serve::Serve),
    /// Restart the server, and hand it the keys in this shell. Commands keep running.
    Restart,
    /// End the server. Commands keep running, and jobs go on at the next start.
    Shutdown,
    /// Run the server under systemd or launchd, so that it starts by itself.
    #[command(subcommand)]
    Service(service::Services),
    /// Copy the store to a file, whether or not the server runs.
    Backup(backup::Backup),
    /// Replace the store with a backup. Its unfinished jobs are paused.
    Restore(backup::Restore),
    /// Move the store into PostgreSQL, and verify the copy.
    MoveStore(move_store::MoveStore),
    /// Check the settings, the store, the server, the providers and the sandbox.
    Doctor,
    /// Read or change the settings.
    #[command(subcommand)]
    Config(config::Config),
    /// Print a shell's completions.
    Completions { shell: clap_complete::Shell },
    /// Print the man page, or write one for each command into a folder.
    Man { dir: Option<std::path::PathBuf> },
    /// Watch a job survive kill -9, with a scripted model and no key.
    Demo {
        /// Use this agent of yours instead, with its own login or key. It makes a few real requests.
        #[arg(long, value_name = "NAME")]
        agent: Option<String>,
        /// Watch a room of agents at work in the dashboard instead, until Ctrl-C.
        #[arg(long, conflicts_with = "agent")]
        open: bool,
    },
}

/// Inlined, its large frame would be on every keeper's stack too.
#[inline(never)]
pub fn main() -> Result<ExitCode> {
    let cli = Cli::parse();
    if let Command::Serve(serve) = &cli.command {
        serve.detach()?;
    }
    let mut runtime = match cli.command {
        Command::Serve(_) => tokio::runtime::Builder::new_multi_thread(),
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    let runtime = runtime.enable_all().build()?;
    let result = runtime.block_on(Box::pin(cli.run()));
    // A thread may still be waiting for a line on stdin.
    runtime.shutdown_background();
    result
}

impl Cli {
    async fn run(self) -> Result<ExitCode> {
        let json = self.json;
        let client = || Client::new(Home::find()?);
        let give = async |job: String, what| order::give(&client()?, &job, what, &serde_json::json!({}), json).await;
        match self.command {
            Command::Run(run) => return run.run(&client()?, json).await,
            Command::Chat(chat) => return chat.run(&client()?, json).await,
            Command::Fork(fork) => return fork.run(&client()?, json).await,
            Command::Room(room) => return room.run(&client()?, json).await,
            Command::Wait { job } => return run::wait(&client()?, &job, run::Form::of_job(json)).await,
            Command::Workflow(workflow) => return workflow.run(json).await,
            Command::Watch(log) => return log.watch(&client()?, json).await,
            Command::Pause(pause) => return pause.run(&client()?, json).await,
            Command::Resume(resume) => return resume.run(&client()?, json).await,
            Command::Demo { agent, open } => {
                if let Ok(Some(login)) = Home::find().and_then(|home| Ok(crate::login::Login::load(&home)?)) {
                    crate::terminal::note(format!("The demo runs on this machine, not on {}.", login.url));
                }
                return crate::demo::run(agent, open).await;
            }
            Command::Doctor => return crate::doctor::run(&client()?, json).await,
            Command::Backup(backup) => backup.run(&login::local_home()?, json).await,
            Command::MoveStore(it) => it.run(&login::local_home()?, json).await,
            Command::Node(node) => node.run(&client()?, json).await,
            Command::Peer(peer) => peer.run(&client()?, json).await,
            Command::Restore(restore) => restore.run(&login::local_home()?, json),
            Command::Ls(ls) => ls.run(&client()?, json).await,
            Command::Show { job, on } => look::show(&on.client(&client()?)?, &job, json).await,
            Command::Log(log) => log.print(&client()?, json).await,
            Command::Diff(diff) => diff.run(&client()?, json).await,
            Command::Say(say) => say.run(&client()?, json).await,
            Command::User(user) => user.run(&client()?, json).await,
            Command::Note(note) => note.run(&client()?, json).await,
            Command::Inbox => approve::inbox(&client()?, json).await,
            Command::Approve(approve) => approve.run(&client()?, json).await,
            Command::Decline(decline) => decline.run(&client()?, json).await,
            Command::Cancel { job } => give(job, "cancel").await,
            Command::End { job } => give(job, "end").await,
            Command::TakeOver { job } => give(job, "desktop/take-over").await,
            Command::HandBack { job } => give(job, "desktop/hand-back").await,
            Command::Drop(drop) => drop.run(&client()?).await,
            Command::Credits(credits) => credits.run(&client()?, json).await,
            Command::Events(events) => events.run(&client()?, json).await,
            Command::Review(review) => review.run(&client()?, json).await,
            Command::Stop(stop) => stop.run(&client()?, json).await,
            Command::Serve(serve) => serve.run(&login::local_home()?).await,
            Command::Mcp(mcp) => mcp.run().await,
            Command::Login(login) => login.run(Home::find()?, json).await,
            Command::Open(open) => open.run(&client()?, json).await,
            Command::Logout => login::log_out(&Home::find()?),
            Command::Restart => server::restart(&client()?, json).await,
            Command::Shutdown => server::shut_down(&client()?).await,
            Command::Service(service) => service.run(&login::local_home()?).await,
            Command::Completions { shell } => manual::completions(shell),
            Command::Man { dir } => manual::man(dir.as_deref()),
            Command::Config(config) => config.run(&login::local_home()?, json),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

//! `abide mcp`: abide as an MCP server, for another program's agent or for one of abide's own vendor jobs.

mod jobs;
mod pass;
mod protocol;
mod socket;

use std::path::PathBuf;

use abide_core::DEFAULT_AGENT;
use anyhow::Result;

use crate::client::Client;
use crate::home::Home;
pub use pass::Passes;
pub use socket::Socket;

#[derive(clap::Args)]
pub struct Mcp {
    /// Act under this agent's rights.
    #[arg(long, value_name = "NAME", default_value = DEFAULT_AGENT)]
    agent: String,
    /// The folder that its jobs work in, or under.
    #[arg(long, default_value = ".")]
    dir: PathBuf,
    /// Serve the tools of the vendor job that this file was made for.
    #[arg(long, hide = true, conflicts_with_all = ["agent", "dir"])]
    pass: Option<PathBuf>,
}

impl Mcp {
    pub async fn run(self) -> Result<()> {
        match self.pass {
            Some(file) => protocol::serve(&pass::Pass::read(&file)?).await,
            None => protocol::serve(&jobs::Jobs::new(Client::new(Home::find()?)?, &self.agent, &self.dir)?).await,
        }
    }
}

//! `abide peer`, and `--peer`.

use abide_core::check_name;
use abide_engine::{Greeting, PeerView};
use abide_server::PeerList;
use anyhow::Result;

use crate::client::Client;
use crate::exit::Wrong;
use crate::terminal::{note, say, say_json};

#[derive(clap::Args)]
pub struct OnPeer {
    /// Among this peer's jobs.
    #[arg(long, value_name = "NAME")]
    peer: Option<String>,
}

impl OnPeer {
    /// One whose requests about jobs go to the peer, if there is one.
    pub fn client(&self, client: &Client) -> Result<Client, Wrong> {
        let peer = self.peer.as_deref().map(str::trim);
        peer.iter().try_for_each(|peer| check_name("peer", peer)).map_err(Wrong)?;
        Ok(client.clone().through(peer))
    }
}

#[derive(clap::Subcommand)]
pub enum Peer {
    /// List the peers, and whether each answers.
    #[command(alias = "ls")]
    List,
}

impl Peer {
    pub async fn run(self, client: &Client, json: bool) -> Result<()> {
        let list: PeerList = client.get("/peers").await?;
        if json {
            return say_json(&list);
        }
        if list.peers.is_empty() {
            note("No peers. Add [peers.NAME] to abide.toml, with its `url` and `token_env`.");
            return Ok(());
        }
        say(format!("{:16}  {:8}  URL", "PEER", "HEALTH"));
        for PeerView { name, url, healthy, problem, may_signal, says } in list.peers {
            say(format!("{name:16}  {:8}  {url}", if healthy { "ok" } else { "down" }));
            let here = if may_signal { "It may signal jobs here." } else { "It may only look at jobs here." };
            say(format!("{:16}  {}. {here}", "", says.as_ref().map(describe).or(problem).unwrap_or_default()));
        }
        Ok(())
    }
}

pub fn describe(Greeting { name, version, takes_signals, agents, .. }: &Greeting) -> String {
    let takes = match agents[..] {
        _ if !takes_signals => "lets this server only look".into(),
        [] => "takes signals".into(),
        _ => format!("takes signals, and work for {}", agents.join(", ")),
    };
    format!("{name}, with abide {version}, {takes}")
}

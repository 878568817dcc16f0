//! `abide node`.

use std::time::Duration;

use abide_core::{check_name, text};
use abide_engine::{NodeStatus, NodeView};
use abide_server::NodeList;
use anyhow::{Result, bail};
use serde_json::json;

use crate::client::Client;
use crate::exit::Wrong;
use crate::terminal::{note, say, say_json, time};

const LOOK: Duration = Duration::from_millis(250);

#[derive(clap::Subcommand)]
pub enum Node {
    /// List the nodes, with their jobs and duties.
    #[command(alias = "ls")]
    List,
    /// Hand a node's jobs and duties to the others, and wait for that. It takes work again after its next start.
    Drain {
        /// Default: this one.
        name: Option<String>,
        /// Return at once.
        #[arg(long)]
        no_wait: bool,
    },
    /// Let a drained node take work again without a restart.
    Undrain { name: Option<String> },
    /// Forget a node that is gone for good.
    Remove { name: String },
}

impl Node {
    pub async fn run(self, client: &Client, json: bool) -> Result<()> {
        let node = match self {
            Self::List => return print(&list(client).await?, json),
            Self::Remove { name } => {
                let nodes = list(client).await?.nodes.into_iter();
                let named = nodes.filter(|node| node.name.eq_ignore_ascii_case(name.trim()));
                let stranded = Vec::from_iter(named.flat_map(|node| node.staying).map(|job| job.to_string()));
                client.once(reqwest::Method::DELETE, &path(client, Some(name), "").await?).await?;
                note("The node is forgotten.");
                if !stranded.is_empty() {
                    note(format!(
                        "Its jobs that could not move are held on this node. Stop them, or resume them once their folders are here: {}",
                        stranded.join(", ")
                    ));
                }
                return Ok(());
            }
            Self::Undrain { name } => client.post(&path(client, name, "/undrain").await?, &json!({})).await?,
            Self::Drain { name, no_wait } => {
                let node = client.post(&path(client, name, "/drain").await?, &json!({})).await?;
                if no_wait { node } else { drained(client, node).await? }
            }
        };
        if json { say_json(&node) } else { print(&NodeList { nodes: vec![node] }, json) }
    }
}

async fn list(client: &Client) -> Result<NodeList> {
    client.get("/nodes").await
}

async fn path(client: &Client, name: Option<String>, rest: &str) -> Result<String> {
    let name = match name {
        Some(name) => name,
        None => {
            let this = list(client).await?.nodes.into_iter().find(|node| node.is_this);
            this.ok_or_else(|| Wrong("this server has a store of its own; nodes need server.database".into()))?.name
        }
    };
    check_name("node", name.trim()).map_err(Wrong)?;
    Ok(format!("/nodes/{}{rest}", name.trim()))
}

async fn drained(client: &Client, NodeView { name, .. }: NodeView) -> Result<NodeView> {
    let mut told = None;
    loop {
        let (mut own, others): (Vec<_>, Vec<_>) =
            list(client).await?.nodes.into_iter().partition(|node| node.name == name);
        let Some(node) = own.pop().filter(|node| node.status == NodeStatus::Draining) else {
            bail!("the node {name} no longer drains; see `abide node list`");
        };
        let is_last = others.iter().all(|other| other.status != NodeStatus::Up);
        if node.movable.is_empty() && (node.duties.is_empty() || is_last) {
            note(match node.staying.len() {
                0 => format!("The node {name} is drained."),
                left => format!(
                    "No other node can take the last {} of {name}. A restart holds up only those.",
                    text::count(left, "job")
                ),
            });
            return Ok(node);
        }
        if told.replace(node.movable.len()) != Some(node.movable.len()) && !node.movable.is_empty() {
            note(format!(
                "{} still to move. A job moves when none of its commands runs.",
                text::count(node.movable.len(), "job")
            ));
        }
        tokio::time::sleep(LOOK).await;
    }
}

fn print(list: &NodeList, json: bool) -> Result<()> {
    if json {
        return say_json(list);
    }
    if list.nodes.is_empty() {
        note("This server has a store of its own. With server.database, several are the nodes of one installation.");
        return Ok(());
    }
    say(format!("{:20}  {:8}  {:8}  {:>7}  {:>7}  DUTIES", "NODE", "STATUS", "VERSION", "MOVABLE", "STAYING"));
    for node in &list.nodes {
        let name = format!("{}{}", node.name, if node.is_this { " (this)" } else { "" });
        let (status, last) = match node.status {
            NodeStatus::Up => ("up", node.duties.join(", ")),
            NodeStatus::Draining => ("draining", node.duties.join(", ")),
            NodeStatus::Away => ("away", format!("last seen {}", time(node.seen_at))),
        };
        say(format!(
            "{name:20}  {status:8}  {:8}  {:>7}  {:>7}  {last}",
            node.version,
            node.movable.len(),
            node.staying.len()
        ));
    }
    Ok(())
}

//! `[peers.NAME]`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use abide_core::{check_name, on_peer};
use serde::{Deserialize, Serialize};

use super::values::{Names, resolve};
use super::variables::{check_variables, read_variable};
use super::{Settings, server_url, url_prefix};

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PeerSettings {
    url: String,
    token_env: Option<String>,
    ca: Option<PathBuf>,
    #[serde(default)]
    agents: Names,
    dir: Option<PathBuf>,
}

pub struct Peer {
    pub name: String,
    pub url: String,
    /// From this process's environment.
    pub token: Result<String, String>,
    pub ca: Option<PathBuf>,
    pub agents: Vec<String>,
    pub dir: Option<PathBuf>,
}

impl Settings {
    /// A relative path starts at `base`.
    pub fn peers(&self, base: &Path) -> Vec<Peer> {
        let peer = |(name, set): (&String, &PeerSettings)| Peer {
            name: name.clone(),
            url: server_url(&set.url).as_ref().map(url_prefix).unwrap_or_default(),
            token: read_variable(&set.token_env)
                .and_then(|token| token.ok_or_else(|| format!("it has no token; set peers.{name}.token_env"))),
            ca: set.ca.as_ref().map(|file| resolve(file, base)),
            agents: set.agents.to_vec(),
            dir: set.dir.as_ref().map(|dir| resolve(dir, base)),
        };
        self.peers.iter().map(peer).collect()
    }

    pub(super) fn peer_variables(&self) -> impl Iterator<Item = String> {
        self.peers.values().filter_map(|peer| peer.token_env.clone())
    }

    /// An agent of this server's, or `AGENT@PEER`, which only the peer can check.
    pub(super) fn check_reachable(&self, agent: &str) -> Result<(), String> {
        match on_peer(agent).filter(|_| !self.agents.contains_key(agent)) {
            None => self.agent(agent).map(drop),
            Some((_, peer)) if self.peers.keys().any(|known| known.eq_ignore_ascii_case(peer)) => Ok(()),
            Some((_, peer)) => Err(format!("there is no peer `{peer}`; add [peers.{peer}] to abide.toml")),
        }
    }

    pub(super) fn check_peers(&self) -> Result<(), String> {
        let (mut names, mut variables) = (BTreeSet::new(), BTreeSet::new());
        for (name, peer) in &self.peers {
            check_name("peer", name).map_err(|problem| format!("peers: {problem}"))?;
            let wrong = |problem: &str| format!("peers.{name}: {problem}");
            server_url(&peer.url).map_err(wrong)?;
            check_variables(peer.token_env.iter()).map_err(|problem| wrong(&problem))?;
            self.check_known(&peer.agents).map_err(|problem| wrong(&problem))?;
            if !names.insert(name.to_ascii_lowercase()) {
                return Err(wrong("another peer's name differs only in letter case"));
            }
            if peer.token_env.as_ref().is_some_and(|variable| !variables.insert(variable)) {
                return Err(wrong("another peer has this token_env, and a peer is known by its token alone"));
            }
        }
        Ok(())
    }
}

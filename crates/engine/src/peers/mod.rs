//! Peers: other installations, each with a store of its own, that this one calls and is called by.

mod mail;
mod pause;
mod reports;

use abide_core::*;
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

pub use mail::Mail;
pub use pause::PeerPause;
pub use reports::ReportPart;

use crate::ports::{PeerCard, PeerRequest, Unanswered};
use crate::{Engine, Error};

/// What a server tells a peer of itself.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Greeting {
    pub name: String,
    pub version: String,
    /// What it calls the peer that asks.
    pub knows_you_as: String,
    pub takes_signals: bool,
    /// Those to which that peer may hand work.
    pub agents: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PeerView {
    pub name: String,
    pub url: String,
    pub healthy: bool,
    pub problem: Option<String>,
    /// Whether it may signal this server's jobs.
    pub may_signal: bool,
    /// Its own words, if it answers.
    pub says: Option<Greeting>,
}

impl Engine {
    pub fn peer_cards(&self) -> Vec<PeerCard> {
        self.0.ports.host.peers()
    }

    pub fn peer_names(&self) -> Vec<String> {
        self.0.ports.host.peers().into_iter().map(|peer| peer.name).collect()
    }

    pub fn peer(&self, name: &str) -> Result<PeerCard, Error> {
        let found = self.0.ports.host.peers().into_iter().find(|peer| peer.name.eq_ignore_ascii_case(name.trim()));
        let unknown = || format!("there is no peer `{0}`; add [peers.{0}] to abide.toml", text::one_line(name, 80));
        found.ok_or_else(|| Error::NotFound(unknown()))
    }

    /// It asks each of them.
    pub async fn peers(&self) -> Vec<PeerView> {
        let view = async |PeerCard { name, url, .. }| {
            let says = self.read_peer::<Greeting>(&name, PeerRequest::new("GET", "/peer")).await;
            let (problem, may_signal) =
                (says.as_ref().err().map(Unanswered::to_string), self.check_peer_may(&name).is_ok());
            PeerView { name, url, healthy: problem.is_none(), problem, may_signal, says: says.ok() }
        };
        join_all(self.0.ports.host.peers().into_iter().map(view)).await
    }

    pub fn greeting(&self, peer: &str) -> Result<Greeting, Error> {
        let (PeerCard { name, agents, .. }, takes_signals) = (self.peer(peer)?, self.check_peer_may(peer).is_ok());
        let (version, agents) = (env!("CARGO_PKG_VERSION").into(), if takes_signals { agents } else { Vec::new() });
        Ok(Greeting { name: self.name(), version, knows_you_as: name, takes_signals, agents })
    }

    pub async fn call_peer(&self, peer: &str, request: PeerRequest) -> Result<Value, Unanswered> {
        self.0.ports.host.call_peer(peer, request).await
    }

    pub async fn read_peer<T: serde::de::DeserializeOwned>(
        &self,
        peer: &str,
        request: PeerRequest,
    ) -> Result<T, Unanswered> {
        serde_json::from_value(self.call_peer(peer, request).await?)
            .map_err(|error| Unanswered::Silent(format!("the answer of the peer {peer} makes no sense: {error}")))
    }

    /// Whether an agent or a peer may signal the job.
    pub fn permit(&self, by: &By, job: &JobHead) -> Result<(), Error> {
        Ok(self.0.policy().signals.permit(by, job)?)
    }

    /// Whether it may do more than look.
    pub fn check_peer_may(&self, peer: &str) -> Result<(), Error> {
        Ok(self.0.policy().signals.permit_peer(peer)?)
    }
}

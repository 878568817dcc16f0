//! Calling a peer's API.

use std::collections::HashMap;
use std::time::Duration;

use abide_core::{Hash, text};
use abide_engine::ports::{PeerCard, PeerRequest, Unanswered};
use abide_server::{AGENT_HEADER, ORDER_HEADER, PEER_HEADER, Problem};
use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Client, RequestBuilder, StatusCode, Url};
use serde_json::Value;

use crate::host::Machine;
use crate::settings::Peer;

/// Each request has its own limit. This one is for a wait for a whole pause-all.
const LONGEST_REQUEST: Duration = Duration::from_hours(24);
const CONNECT_TIME: Duration = Duration::from_secs(5);
const MAX_ANSWER_BYTES: usize = 64 << 20;

/// By URL and authority, since loading certificates takes time.
#[derive(Default)]
pub struct PeerClients(Mutex<HashMap<(String, Option<String>), Client>>);

impl Machine {
    pub fn peer_cards(&self) -> Vec<PeerCard> {
        let card = |peer: Peer| PeerCard {
            token: self.token_of(&peer).ok().map(Hash::of),
            name: peer.name,
            url: peer.url,
            agents: peer.agents,
            dir: peer.dir,
        };
        self.settings.valid().peers(self.settings.base()).into_iter().map(card).collect()
    }

    fn token_of(&self, peer: &Peer) -> Result<String, String> {
        let token = peer.token.clone()?;
        if self.home.token().is_ok_and(|owners| owners == token) {
            return Err("its token is the owner's; make one for this pair, as with `openssl rand -hex 32`".into());
        }
        Ok(token)
    }
}

impl PeerClients {
    pub async fn call(&self, machine: &Machine, name: &str, request: PeerRequest) -> Result<Value, Unanswered> {
        let (settings, time_limit) = (&machine.settings, request.time_limit);
        let peer =
            settings.valid().peers(settings.base()).into_iter().find(|peer| peer.name.eq_ignore_ascii_case(name));
        let peer = peer.ok_or_else(|| Unanswered::Unreached(format!("the peer {name} is no longer in abide.toml")))?;
        let unusable = |why: String| Unanswered::Unreached(format!("cannot call the peer {name}: {why}"));
        let token = machine.token_of(&peer).map_err(unusable)?;
        let request = self.prepare(&peer, request).map_err(|error| unusable(format!("{error:#}")))?;
        let (status, body) = exchange(request.bearer_auth(token)).await.map_err(|error| {
            let (cause, why) = (error.downcast_ref::<reqwest::Error>(), error.root_cause());
            match cause {
                Some(cause) if crate::tls::is_distrust(cause) => {
                    unusable(format!("its certificate is not trusted ({why}); set peers.{name}.ca to its authority's"))
                }
                Some(cause) if cause.is_connect() || cause.is_builder() => {
                    Unanswered::Unreached(format!("cannot reach the peer {name} at {}: {why}", peer.url))
                }
                Some(cause) if cause.is_timeout() => {
                    Unanswered::Silent(format!("the peer {name} has not answered in {}", text::duration(time_limit)))
                }
                _ => Unanswered::Silent(format!("the answer of the peer {name} was lost: {why}")),
            }
        })?;
        let foreign = || Unanswered::Silent(format!("the peer {name} answered {status}, and not as abide does"));
        match status {
            StatusCode::NO_CONTENT => Ok(Value::Null),
            _ if status.is_success() => serde_json::from_slice(&body).map_err(|_| foreign()),
            _ => {
                let said = serde_json::from_slice::<Problem>(&body).map_err(|_| foreign())?.detail;
                let said = text::one_line(&machine.secrets().hide(&said), 1000);
                Err(match status.is_client_error() {
                    true => {
                        Unanswered::Refused { status: status.as_u16(), why: format!("the peer {name} refused: {said}") }
                    }
                    false => Unanswered::Silent(format!("the peer {name} failed: {said}")),
                })
            }
        }
    }

    fn prepare(&self, peer: &Peer, request: PeerRequest) -> Result<RequestBuilder> {
        let PeerRequest { method, path, body, idempotency_key, agent, order, time_limit } = request;
        let request = self.client(peer)?.request(method.parse()?, format!("{}/api/v1{path}", peer.url));
        let headers = [
            (PEER_HEADER, Some(env!("CARGO_PKG_VERSION").to_owned())),
            (AGENT_HEADER, agent.map(|agent| utf8_percent_encode(&agent, NON_ALPHANUMERIC).to_string())),
            (ORDER_HEADER, order.map(|order| order.to_string())),
            ("idempotency-key", idempotency_key),
        ];
        let headers = headers.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let request = headers.fold(request.timeout(time_limit), |request, (name, value)| request.header(name, value));
        Ok(body.iter().fold(request, RequestBuilder::json))
    }

    fn client(&self, Peer { url, ca, .. }: &Peer) -> Result<Client> {
        let key = (
            url.clone(),
            ca.as_deref().map(|file| crate::tls::read_pem("ca", file)).transpose().map_err(anyhow::Error::msg)?,
        );
        if let Some(client) = self.0.lock().get(&key) {
            return Ok(client.clone());
        }
        let mut builder =
            abide_tools::service_client(Some(&Url::parse(url)?), LONGEST_REQUEST).connect_timeout(CONNECT_TIME);
        if url.starts_with("http:") {
            // A proxy would read the token.
            builder = builder.no_proxy();
        } else if let Some(pem) = &key.1 {
            builder =
                builder.tls_backend_preconfigured(crate::tls::trust_authorities(pem).context("its `ca` is wrong")?);
        }
        let client = builder.build()?;
        self.0.lock().insert(key, client.clone());
        Ok(client)
    }
}

async fn exchange(request: RequestBuilder) -> Result<(StatusCode, Vec<u8>)> {
    let (mut response, mut body) = (request.send().await?, Vec::new());
    while let Some(chunk) = response.chunk().await? {
        body.extend(chunk);
        ensure!(body.len() <= MAX_ANSWER_BYTES, "it is over {} MiB", MAX_ANSWER_BYTES >> 20);
    }
    Ok((response.status(), body))
}

//! `login.json`: the team's server that the command line is pointed at.

use std::net::IpAddr;

use anyhow::Result;
use reqwest::{ClientBuilder, Url};
use serde::{Deserialize, Serialize};

use crate::exit::Wrong;
use crate::home::{Home, write_private};

#[derive(Clone, Serialize, Deserialize)]
pub struct Login {
    /// Without a slash at the end.
    pub url: String,
    pub token: String,
    /// The authorities to trust instead of the system's, as PEM.
    pub ca: Option<String>,
}

impl Login {
    /// A damaged file is an error, since going on without it would send a team's job to a local server.
    pub fn load(home: &Home) -> Result<Option<Self>, Wrong> {
        let path = home.login();
        if !path.exists() {
            return Ok(None);
        }
        let read = || anyhow::Ok(serde_json::from_slice(&std::fs::read(&path)?)?);
        read().map(Some).map_err(|error| {
            Wrong(format!("cannot read {}: {error}. Run `abide login URL` again, or `abide logout`", path.display()))
        })
    }

    pub fn save(&self, home: &Home) -> Result<()> {
        home.create()?;
        write_private(&home.login(), &serde_json::to_vec(self)?)
    }

    pub fn configure(&self, mut builder: ClientBuilder) -> Result<ClientBuilder> {
        let url = Url::parse(&self.url)?;
        let plain = url.scheme() == "http";
        if plain || is_loopback(&url) {
            // A proxy from the environment would read the token, or mean another machine.
            builder = builder.no_proxy();
        }
        Ok(match &self.ca {
            _ if plain => builder.tls_certs_only([]),
            Some(pem) => builder.tls_backend_preconfigured(crate::tls::trust_authorities(pem)?),
            None => builder,
        })
    }
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_is_loopback() {
        let loopback = |host: &str| Url::parse(&format!("http://{host}:1")).is_ok_and(|url| is_loopback(&url));
        assert!(["LOCALHOST", "127.0.0.2", "[::1]"].into_iter().all(loopback));
        assert!(!["localhost.example", "127.0.0.1.example", "192.0.2.1", "0.0.0.0"].into_iter().any(loopback));
    }
}

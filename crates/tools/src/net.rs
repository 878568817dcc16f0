//! What the `http` tool, the MCP client and the channels share.

use std::error::Error;
use std::time::Duration;

use reqwest::{Client, ClientBuilder, Response, Url, redirect, retry};
use url::Host;

use crate::http::is_public;

/// Keeps a host that drops packets from using up a request's whole time.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// Why a request has no answer. Each text is a clause.
#[derive(Debug)]
pub enum Fault {
    /// It provably had no effect.
    Unsent(String),
    /// It may have arrived.
    Lost(String),
}

impl Fault {
    pub fn why(self) -> String {
        let (Self::Unsent(why) | Self::Lost(why)) = self;
        why
    }
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        // An address may hold a secret.
        let error = error.without_url();
        let outermost: &dyn Error = &error;
        let cause = std::iter::successors(Some(outermost), |&error| error.source()).last().unwrap_or(outermost);
        if error.is_connect() || error.is_builder() {
            Self::Unsent(format!("no connection could be made ({cause})"))
        } else if error.is_timeout() {
            Self::Lost("the time ran out".into())
        } else {
            Self::Lost(format!("the connection broke ({cause})"))
        }
    }
}

/// A client that sends each request once, and nowhere else. `timeout` is the time that a request will be given.
pub fn client(url: &Url, timeout: Duration) -> ClientBuilder {
    builder(url.scheme() == "https", timeout)
}

/// The same for an address in the settings, which needs no proxy if it is private. None stands for a public HTTPS one.
pub fn service_client(url: Option<&Url>, timeout: Duration) -> ClientBuilder {
    let Some(url) = url else { return builder(true, timeout) };
    let local = match url.host() {
        Some(Host::Ipv4(address)) => !is_public(address.into()),
        Some(Host::Ipv6(address)) => !is_public(address.into()),
        Some(Host::Domain(_)) | None => url.domain() == Some("localhost"),
    };
    if local { client(url, timeout).no_proxy() } else { client(url, timeout) }
}

fn builder(tls: bool, timeout: Duration) -> ClientBuilder {
    // It fails only if one is installed already.
    #[expect(deprecated, reason = "ring is the one TLS provider in the tree")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = Client::builder()
        .user_agent(concat!("abide/", env!("CARGO_PKG_VERSION")))
        // It must run out first, because only a failure to connect proves that nothing was sent.
        .connect_timeout(CONNECT_TIMEOUT.min(timeout / 2))
        // A kept connection that the other side has just closed looks like a lost answer.
        .pool_max_idle_per_host(0)
        .retry(retry::never())
        .redirect(redirect::Policy::none());
    // Loading the system's certificates takes time, and fails on a machine that has none.
    if tls { builder } else { builder.tls_certs_only([]) }
}

/// Reads a body into `bytes`, and says whether all of it fitted.
pub async fn read_body(response: &mut Response, max_bytes: usize, bytes: &mut Vec<u8>) -> Result<bool, Fault> {
    while let Some(chunk) = response.chunk().await? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > max_bytes {
            bytes.truncate(max_bytes);
            return Ok(false);
        }
    }
    Ok(true)
}

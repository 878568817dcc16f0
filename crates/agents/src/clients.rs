//! HTTP clients, each built when it is first needed.

use std::error::Error;
use std::time::Duration;

use reqwest::{Client, redirect};
use tokio::sync::OnceCell;

use crate::target::Target;

/// Keeps a host that drops packets from using up the long wait for a first token.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// Keeps requests from being queued on an HTTP/2 connection that died while the machine slept.
const PING_INTERVAL: Duration = Duration::from_secs(30);

/// One client for each combination of with or without TLS, and local or not.
#[derive(Default)]
pub struct Clients([[OnceCell<Client>; 2]; 2]);

impl Clients {
    pub async fn get(&self, target: &Target) -> reqwest::Result<&Client> {
        let (tls, local) = (target.url.scheme() == "https", target.is_local());
        self.0[usize::from(tls)][usize::from(local)].get_or_try_init(|| async { build(tls, local) }).await
    }
}

fn build(tls: bool, local: bool) -> reqwest::Result<Client> {
    // It fails only if one is installed already.
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but is much quicker to build than aws-lc")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut builder = Client::builder()
        .user_agent(concat!("abide/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(PING_INTERVAL)
        // A redirect would take the key and the conversation to an address that nobody set.
        .redirect(redirect::Policy::none());
    if !tls {
        // Loading the system's certificates takes time, and fails on a machine that has none.
        builder = builder.tls_certs_only([]);
    }
    if local {
        builder = builder.no_proxy();
    }
    builder.build()
}

/// The innermost cause, such as "Connection refused". The outer ones say only that a request failed.
pub fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let outermost: &dyn Error = &error;
    std::iter::successors(Some(outermost), |&error| error.source()).last().unwrap_or(outermost).to_string()
}

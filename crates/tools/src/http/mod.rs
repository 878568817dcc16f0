//! The `http` tool, and when its requests are sent again. See docs/http.md.

mod addresses;
mod exchange;
mod request;

use std::collections::HashSet;
use std::time::Duration;

use abide_core::text::count;
use abide_core::{CallId, Finding, JobId};
use abide_engine::ports::{Attempt, Output, ToolCall};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use reqwest::{Client, StatusCode, Url};
use tokio_util::sync::CancellationToken;

pub use addresses::Hosts;
pub(crate) use addresses::is_public;
pub(crate) use request::Request;

use crate::net::Fault;

pub const TOOL: &str = "http";
pub const RESTARTED: &str = "abide restarted before an answer was recorded";
/// The wait before each sending to a host that honours keys. Their number keeps a broken host from holding a job.
const WAITS: [Duration; 3] = [Duration::ZERO, Duration::from_millis(500), Duration::from_secs(2)];
/// Hosts forget their keys, and would then carry the request out a second time.
const KEY_LIFE: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Debug)]
pub struct HttpPolicy {
    pub allow_private: Hosts,
    pub idempotent_hosts: Hosts,
    pub timeout: Duration,
    pub max_body_bytes: usize,
}

impl Default for HttpPolicy {
    fn default() -> Self {
        Self {
            allow_private: Hosts::default(),
            idempotent_hosts: Hosts::default(),
            timeout: Duration::from_secs(60),
            max_body_bytes: 4 << 20,
        }
    }
}

impl HttpPolicy {
    /// A client for an address that a user gave: https to a public host, or any host in `allow_private`.
    pub async fn client_for(&self, url: &Url) -> Result<Client, String> {
        if url.scheme() != "https" && !(url.scheme() == "http" && self.allow_private.names(url)) {
            return Err("it is not https, and the setting http.allow_private does not list its host".into());
        }
        exchange::client(url, self, self.timeout).await.map_err(Fault::why)
    }

    fn may_send_again(&self, request: &Request, attempt: &Attempt) -> bool {
        self.idempotent_hosts.names(&request.url) && Timestamp::now().duration_since(attempt.started_at) < KEY_LIFE
    }
}

#[derive(Default)]
pub struct Http {
    /// The calls that an earlier server may have sent.
    inherited: Mutex<HashSet<(JobId, CallId)>>,
}

/// Why the call is sensitive, if it is.
pub fn harm(call: &ToolCall) -> Option<String> {
    // A vendor program's call need not be one that abide could make itself.
    let text = |name| call.arguments[name].as_str();
    let method = text("method").unwrap_or("GET").to_ascii_uppercase();
    let url = text("url").and_then(|url| url.parse().ok());
    let shown = url.map_or_else(|| abide_core::text::one_line(&method, 20), |url| request::shown(&method, &url));
    let is_safe = ["GET", "HEAD", "OPTIONS"].contains(&method.as_str());
    (!is_safe).then(|| format!("sends a request that may change something ({shown})"))
}

impl Http {
    pub async fn run(&self, attempt: &Attempt, policy: &HttpPolicy, kill: CancellationToken) -> Finding<Output> {
        let request = match Request::parse(&attempt.call) {
            Ok(request) => request,
            Err(why) => return Finding::Refused(why),
        };
        let inherited = self.inherited.lock().remove(&(attempt.call.job.clone(), attempt.call.id));
        if kill.is_cancelled() && !inherited {
            return Finding::NeverRan;
        }
        let mut losses = Vec::from_iter(inherited.then(|| RESTARTED.to_owned()));
        let sending = kill.run_until_cancelled(send(&request, attempt, policy, &mut losses)).await;
        sending.unwrap_or_else(|| {
            losses.push("the call was ended before an answer came".into());
            uncertain(&request, attempt, &losses)
        })
    }

    /// `Running` has the same attempt carried on by `run`. `NeverRan` would let it pass for one that had no effect.
    pub fn settle(&self, attempt: &Attempt, policy: &HttpPolicy) -> Finding<Output> {
        match Request::parse(&attempt.call) {
            Ok(request) if policy.may_send_again(&request, attempt) => {
                self.inherited.lock().insert((attempt.call.job.clone(), attempt.call.id));
                Finding::Running
            }
            Ok(request) => uncertain(&request, attempt, &[RESTARTED.into()]),
            Err(why) => {
                Finding::Uncertain { evidence: format!("{RESTARTED}, and cannot read the call any more. {why}") }
            }
        }
    }
}

/// `losses` says what became of each sending since the first that may have arrived.
async fn send(request: &Request, attempt: &Attempt, policy: &HttpPolicy, losses: &mut Vec<String>) -> Finding<Output> {
    for wait in WAITS {
        if !losses.is_empty() && !policy.may_send_again(request, attempt) {
            break;
        }
        tokio::time::sleep(wait).await;
        match exchange::send(request, policy).await {
            Ok(response) if !request.method.is_safe() && leaves_open(response.status(), !losses.is_empty()) => {
                losses.push(format!("the answer was {}", response.status()));
            }
            Ok(response) => return Finding::Finished(exchange::read(request, response, policy.max_body_bytes).await),
            Err(Fault::Unsent(why)) if losses.is_empty() => {
                return Finding::Refused(format!("{} was not carried out: {why}.", request.shown()));
            }
            Err(fault) if request.method.is_safe() => {
                return Finding::Finished(Output::failed(format!("{} failed: {}.", request.shown(), fault.why())));
            }
            Err(fault) => losses.push(fault.why()),
        }
    }
    uncertain(request, attempt, losses)
}

/// Whether a status leaves the outcome unknown: a gateway lost the answer, or a repeat was turned away, which says
/// nothing about the first sending.
fn leaves_open(status: StatusCode, repeated: bool) -> bool {
    matches!(status.as_u16(), 502 | 504) || repeated && matches!(status.as_u16(), 401 | 403 | 408 | 409 | 429 | 500..)
}

fn uncertain(request: &Request, attempt: &Attempt, losses: &[String]) -> Finding<Output> {
    let key = request.headers.get("idempotency-key").and_then(|key| key.to_str().ok()).unwrap_or("none");
    let (what, at, times) = (request.shown(), crate::time(attempt.started_at), count(losses.len(), "time"));
    let evidence = format!(
        "{what} began at {at}, with the Idempotency-Key {key}, and may have arrived. It went without an outcome \
         {times}: {}.",
        losses.join("; then ")
    );
    Finding::Uncertain { evidence }
}

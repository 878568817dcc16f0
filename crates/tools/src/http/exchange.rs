//! Sending one request to an address that has been checked, and reading its answer.

use std::fmt::Write;
use std::net::SocketAddr;
use std::time::Duration;

use abide_engine::ports::Output;
use reqwest::header::{CONTENT_TYPE, HeaderMap, LOCATION};
use reqwest::{Client, Method, Response, Url};
use tokio::time::{Instant, timeout};
use url::Host;

use super::HttpPolicy;
use super::addresses::is_public;
use super::request::{Request, is_http};
use crate::files::read::{image, image_type};
use crate::net::{self, Fault};
use crate::threads::blocking;

/// Ends a loop of redirects.
const MAX_REDIRECTS: usize = 10;

/// Only a request that changes nothing follows redirects.
pub async fn send(request: &Request, policy: &HttpPolicy) -> Result<Response, Fault> {
    let (mut url, mut headers, began) = (request.url.clone(), request.headers.clone(), Instant::now());
    let left = || policy.timeout.saturating_sub(began.elapsed());
    for _ in 0..=MAX_REDIRECTS {
        let client = client(&url, policy, left()).await?;
        let sending = client.request(request.method.clone(), url.clone()).headers(headers.clone()).timeout(left());
        let sending = if request.body.is_empty() { sending } else { sending.body(request.body.clone()) };
        let response = sending.send().await?;
        let follows = request.method.is_safe() && matches!(response.status().as_u16(), 301..=303 | 307 | 308);
        let next = response.headers().get(LOCATION).and_then(|to| url.join(str::from_utf8(to.as_bytes()).ok()?).ok());
        let Some(next) = next.filter(|next| follows && is_http(next)) else { return Ok(response) };
        if next.origin() != url.origin() {
            // Any header may be a credential.
            headers = HeaderMap::new();
        }
        url = next;
    }
    Err(Fault::Lost(format!("it was redirected more than {MAX_REDIRECTS} times")))
}

/// It reaches the URL's host only at addresses that the policy allows, and follows no redirect.
pub async fn client(url: &Url, policy: &HttpPolicy, time: Duration) -> Result<Client, Fault> {
    let addresses = allowed_addresses(url, policy, time).await.map_err(Fault::Unsent)?;
    // A second look-up, or a proxy's own, could give an address that was not checked.
    let builder = net::client(url, time).no_proxy().resolve_to_addrs(url.host_str().unwrap_or_default(), &addresses);
    Ok(blocking(move || builder.build()).await?)
}

async fn allowed_addresses(url: &Url, policy: &HttpPolicy, time: Duration) -> Result<Vec<SocketAddr>, String> {
    let (host, port) = url.host().zip(url.port_or_known_default()).ok_or("the address has no host")?;
    let mut addresses: Vec<SocketAddr> = match host {
        Host::Ipv4(address) => vec![(address, port).into()],
        Host::Ipv6(address) => vec![(address, port).into()],
        Host::Domain(name) => {
            let found =
                timeout(time, tokio::net::lookup_host((name, port))).await.unwrap_or_else(|late| Err(late.into()));
            found.map_err(|error| format!("{name} could not be looked up ({error})"))?.collect()
        }
    };
    let allowed = &policy.allow_private;
    addresses.retain(|address| is_public(address.ip()) || allowed.names(url) || allowed.holds(url, address.ip()));
    if addresses.is_empty() {
        return Err(format!("{host}:{port} is a private address, and the setting http.allow_private does not list it"));
    }
    Ok(addresses)
}

/// The status says what became of the request, so a body that breaks off loses nothing but itself.
pub async fn read(request: &Request, mut response: Response, max_body_bytes: usize) -> Output {
    let mut text = format!("HTTP {}\n", response.status());
    if response.url().origin() != request.url.origin() || response.url().path() != request.url.path() {
        let _ = writeln!(text, "[Redirected to {}]", response.url());
    }
    for (name, value) in response.headers().iter().filter(|(name, _)| *name != "set-cookie") {
        let _ = writeln!(text, "{name}: {}", String::from_utf8_lossy(value.as_bytes()));
    }
    text.push('\n');
    let (mut body, mut media) = (Vec::new(), Vec::new());
    let whole = net::read_body(&mut response, max_body_bytes, &mut body).await;
    let is_image = response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"image/"));
    match image_type(&body).filter(|_| is_image && matches!(whole, Ok(true))).map(|kind| image(&body[..], kind)) {
        Some(Ok(shown)) => (text, media) = (text + &shown.text, shown.media),
        Some(Err(error)) => text += &format!("[Not shown: {error}.]"),
        None if body.contains(&0) => text += &format!("[{} bytes that are not text.]", body.len()),
        None => text += &String::from_utf8_lossy(&body),
    }
    let failed = response.status().as_u16() >= 400 || whole.is_err() && request.method == Method::GET;
    match whole {
        Ok(true) => {}
        Ok(false) => text += &format!("\n[The body is cut after {max_body_bytes} bytes (http.max_body_bytes).]"),
        Err(fault) => text += &format!("\n[The body is incomplete: {}.]", fault.why()),
    }
    Output { text, failed, media }
}

//! What keeps other sites away from a signed-in browser.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::Response;

use crate::{App, Problem};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      manifest-src 'self'; worker-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    // With `no-referrer` a browser would send `Origin: null` with our own forms.
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
    // Another port of this host counts as the same site, so its pages could otherwise embed a job's images.
    ("cross-origin-resource-policy", "same-origin"),
    ("x-dns-prefetch-control", "off"),
];

/// A route that sets one of them keeps its own.
pub(crate) async fn add_headers(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// For the routes that need no sign-in.
pub(crate) async fn guard(State(app): State<App>, request: Request, next: Next) -> Result<Response, Problem> {
    check_host(&app, &request)?;
    check_origin(&app, &request)?;
    Ok(next.run(request).await)
}

/// A site can point a name of its own at this server, and its pages would then count as ours.
pub(crate) fn check_host(app: &App, request: &Request) -> Result<(), Problem> {
    let host = authority(request).map(|authority| bare(authority.host())).unwrap_or_default();
    let public = app.public_url.parse::<Uri>().ok().and_then(|url| url.host().map(bare));
    let listen = app.listen.rsplit_once(':').map(|(host, _)| bare(host));
    let is_fixed = host == "localhost" || host.ends_with(".localhost") || host.parse::<IpAddr>().is_ok();
    if is_fixed || [public, listen].iter().flatten().any(|own| *own == host) {
        return Ok(());
    }
    let detail = format!(
        "this server is not known as `{host}`. If people reach it by that name, its owner can run \
         `abide config set server.public_url URL` and `abide restart`"
    );
    Err(Problem::new(StatusCode::FORBIDDEN, detail))
}

/// SameSite is not enough: a page on another port or a sibling domain gets the cookie sent too.
pub(crate) fn check_origin(app: &App, request: &Request) -> Result<(), Problem> {
    let headers = request.headers();
    let is_own = |origin: &str| {
        let (Ok(origin), Ok(public)) = (origin.parse::<Uri>(), app.public_url.parse::<Uri>()) else { return false };
        if origin.authority() == public.authority() {
            return origin.scheme() == public.scheme();
        }
        origin.scheme().is_some() && origin.authority() == authority(request).as_ref()
    };
    let is_same_origin = text(headers, "sec-fetch-site").is_none_or(|site| site == "same-origin");
    if request.method().is_safe() || is_same_origin && text(headers, "origin").is_some_and(is_own) {
        return Ok(());
    }
    let detail = "the request's Origin is not this server, so nothing was done. Behind a proxy, set `server.public_url` \
                  to the address in the browser. A script sends a bearer token instead";
    Err(Problem::new(StatusCode::FORBIDDEN, detail))
}

/// A header that is not text counts as present, and empty.
pub(crate) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// HTTP/2 has it in the address, and HTTP/1 in a header.
fn authority(request: &Request) -> Option<Authority> {
    request.uri().authority().cloned().or_else(|| text(request.headers(), header::HOST.as_str())?.parse().ok())
}

fn bare(host: &str) -> String {
    host.trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase()
}

//! The `http` tool's arguments, checked.

use abide_core::text::one_line;
use abide_engine::ports::ToolCall;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Url};
use serde_json::Value;

use crate::request::Arguments;

const METHODS: [Method; 7] =
    [Method::GET, Method::HEAD, Method::OPTIONS, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];
/// With these, a request could go to another site or do something else than the one that was judged.
const RESERVED_HEADERS: &str = "host content-length transfer-encoding connection upgrade idempotency-key \
                                x-http-method x-http-method-override x-method-override";
/// More than servers take, and far fewer than would overflow a header map.
const MAX_HEADERS: usize = 100;

pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: String,
}

impl Request {
    pub fn parse(call: &ToolCall) -> Result<Self, String> {
        let given = Arguments::of(call)?;
        let url = given.required_name("url")?.parse().ok().filter(is_http);
        let url = url.ok_or("`url` must be a whole address that starts with http:// or https://.")?;
        let method = given.get("method", "a string", Value::as_str)?.unwrap_or("GET");
        let method = METHODS.into_iter().find(|known| known.as_str().eq_ignore_ascii_case(method));
        let method = method.ok_or("`method` must be GET, HEAD, OPTIONS, POST, PUT, PATCH or DELETE.")?;
        let body = given.get("body", "a string", Value::as_str)?.unwrap_or_default().to_owned();
        if method.is_safe() && !body.is_empty() {
            return Err(format!("A {method} request takes no `body`. Name another `method`."));
        }
        let headers = given.get("headers", "an object", Value::as_object)?.into_iter().flatten();
        let headers: Vec<_> = headers.map(|(name, value)| header(name, value)).collect::<Result<_, _>>()?;
        if headers.len() > MAX_HEADERS {
            return Err(format!("`headers` can have {MAX_HEADERS} entries at most."));
        }
        let mut headers = HeaderMap::from_iter(headers);
        if !method.is_safe() {
            let key = HeaderValue::try_from(format!("abide-{}-{}", call.job, call.id));
            headers.insert("idempotency-key", key.map_err(|error| error.to_string())?);
            // Some servers refuse a POST that states no length, even if it is empty.
            headers.insert("content-length", body.len().into());
        }
        Ok(Self { method, url, headers, body })
    }

    pub fn shown(&self) -> String {
        shown(self.method.as_str(), &self.url)
    }
}

/// The method and the address, without the parts that may hold a secret.
pub fn shown(method: &str, url: &Url) -> String {
    one_line(&format!("{method} {}{}", url.origin().ascii_serialization(), url.path()), 200)
}

pub fn is_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

fn header(name: &str, value: &Value) -> Result<(HeaderName, HeaderValue), String> {
    let wrong = |why| format!("The header `{}` {why}.", one_line(name, 80));
    let name = HeaderName::try_from(name).map_err(|_| wrong("has a name that HTTP does not allow"))?;
    if RESERVED_HEADERS.split_whitespace().any(|reserved| name == reserved) {
        return Err(wrong("is not yours to set: leave it out"));
    }
    let value = value.as_str().and_then(|value| value.try_into().ok());
    Ok((name, value.ok_or_else(|| wrong("must be a string of one line"))?))
}

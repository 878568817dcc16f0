//! One request to a service, bounded in time and size.

use std::error::Error;
use std::time::Duration;

use http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::RequestBuilder;
use serde_json::Value;

use crate::{Retry, Trouble};

/// Keeps a service that never answers from holding up a channel's other messages.
pub const TIME_LIMIT: Duration = Duration::from_secs(30);
/// Keeps an endless answer from using up memory.
const MAX_ANSWER_BYTES: usize = 16 << 20;
/// Keeps a wait of zero from becoming a busy loop.
const MIN_WAIT: Duration = Duration::from_secs(1);
/// Keeps an absurd wait from silencing a channel for good.
const MAX_WAIT: Duration = Duration::from_secs(24 * 3600);
/// Keeps a service's words, or a proxy's page, from flooding a job's status.
const MAX_QUOTED_CHARS: usize = 300;

/// What a service answered, with any status.
#[derive(Debug)]
pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// Fails only if no whole answer came. `service` is the name for errors, which never hold the URL.
pub async fn send(service: &str, request: RequestBuilder) -> Result<Answer, Trouble> {
    send_within(service, request, TIME_LIMIT).await
}

pub async fn send_within(service: &str, request: RequestBuilder, limit: Duration) -> Result<Answer, Trouble> {
    let failed = |error: reqwest::Error| {
        let error = error.without_url();
        let outermost: &dyn Error = &error;
        let cause = std::iter::successors(Some(outermost), |&error| error.source()).last().unwrap_or(outermost);
        if error.is_builder() {
            Trouble::lasting(format!("no request to {service} can be made ({cause}); check its address and token"))
        } else {
            Trouble::passing(format!("{service} cannot be reached: {cause}"))
        }
    };
    let mut response = request.timeout(limit).send().await.map_err(failed)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        if body.len() + chunk.len() > MAX_ANSWER_BYTES {
            let mib = MAX_ANSWER_BYTES >> 20;
            return Err(Trouble::lasting(format!("{service} answered with more than {mib} MiB; check its address")));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Answer { status: response.status(), headers: std::mem::take(response.headers_mut()), body })
}

impl Answer {
    /// Null if the body is not JSON, as with a proxy's error page.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// A proxy's sign-in page comes with status 200 too.
    pub fn is_success(&self) -> bool {
        self.status.is_success() && (self.body.is_empty() || !self.json().is_null())
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The answer as a failure, in the service's own `words` if it gave any. Change `retry` where they say more.
    pub fn trouble(&self, service: &str, words: &str) -> Trouble {
        let words: String = words.trim().chars().take(MAX_QUOTED_CHARS).collect();
        let colon = if words.is_empty() { "" } else { ": " };
        let why = format!("{service} answered {}{colon}{}", self.status.as_u16(), words.replace(char::is_control, " "));
        let by_status = match self.status.as_u16() {
            408 | 429 | 500.. => Retry::Soon,
            400 | 410 | 413 | 422 => Retry::Never,
            _ => Retry::Seldom,
        };
        Trouble { why, retry: self.retry_after().unwrap_or(by_status) }
    }

    /// The `Retry-After` header, which is seconds or a date.
    fn retry_after(&self) -> Option<Retry> {
        let text = self.header("retry-after")?.trim();
        let until_date = || {
            let date = DateTimeParser::new().parse_timestamp(text).ok()?;
            Some(u64::try_from(date.as_second() - Timestamp::now().as_second()).unwrap_or(0))
        };
        text.parse().ok().or_else(until_date).map(after_seconds)
    }
}

/// A wait that a service named, kept within reason.
pub fn after_seconds(seconds: u64) -> Retry {
    Retry::After(Duration::from_secs(seconds).clamp(MIN_WAIT, MAX_WAIT))
}

//! A server behind streamable HTTP: each message is a POST, which is answered with JSON or an event stream.

use std::num::NonZeroUsize;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Response, StatusCode, Url};
use serde_json::Value;
use sse_core::{SseDecoder, SseEvent};

use super::rpc;
use crate::net::{self, Fault};
use crate::threads::blocking;

const SESSION: &str = "mcp-session-id";
/// Keeps the farewell to a dead server from lingering.
const FAREWELL: Duration = Duration::from_secs(5);
const MAX_EVENT_BYTES: NonZeroUsize = NonZeroUsize::new(rpc::MAX_MESSAGE_BYTES).expect("it is not zero");

pub struct Endpoint {
    client: Client,
    url: Url,
    headers: Mutex<HeaderMap>,
}

impl Endpoint {
    pub async fn new(url: &Url, headers: &[(String, String)], timeout: Duration) -> Result<Self, String> {
        let mut map = HeaderMap::new();
        for (name, value) in headers {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            let (name, mut value) = header.ok_or_else(|| format!("the header `{name}` is not valid in HTTP"))?;
            value.set_sensitive(true);
            map.insert(name, value);
        }
        map.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        let builder = net::service_client(Some(url), timeout);
        let client = blocking(move || builder.build()).await.map_err(|error| Fault::from(error).why())?;
        Ok(Self { client, url: url.clone(), headers: Mutex::new(map) })
    }

    pub fn agree_on(&self, version: &'static str) {
        self.headers.lock().insert("mcp-protocol-version", HeaderValue::from_static(version));
    }

    pub async fn tell(&self, message: &Value) -> Result<Response, Fault> {
        let headers = self.headers.lock().clone();
        Ok(self.client.post(self.url.clone()).headers(headers).json(message).send().await?)
    }

    pub async fn ask(&self, id: u64, request: Value) -> Result<Value, Fault> {
        let mut response = self.tell(&request).await?;
        match response.status() {
            status if status.is_success() => {}
            status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                return Err(Fault::Unsent(format!("the server answered {status}; check its token")));
            }
            StatusCode::NOT_FOUND if self.headers.lock().contains_key(SESSION) => {
                return Err(Fault::Lost("the server's session had expired".into()));
            }
            status => return Err(Fault::Lost(format!("the server answered {status}"))),
        }
        if let Some(session) = response.headers().get(SESSION).filter(|_| request["method"] == "initialize") {
            self.headers.lock().insert(SESSION, session.clone());
        }
        let kind = response.headers().get(CONTENT_TYPE).map(|kind| kind.as_bytes().to_ascii_lowercase());
        if kind.is_some_and(|kind| kind.starts_with(b"text/event-stream")) {
            return self.follow(id, response).await;
        }
        let mut body = Vec::new();
        if !net::read_body(&mut response, rpc::MAX_MESSAGE_BYTES, &mut body).await? {
            return Err(Fault::Lost(rpc::too_large()));
        }
        let answer = serde_json::from_slice(&body).ok().filter(|message| rpc::answered(message) == Some(id));
        answer.ok_or_else(|| Fault::Lost("what the server sent is not an MCP answer".into()))
    }

    async fn follow(&self, id: u64, mut response: Response) -> Result<Value, Fault> {
        let mut events = SseDecoder::with_limit(MAX_EVENT_BYTES);
        while let Some(mut chunk) = response.chunk().await? {
            while let Some(event) = events.next(&mut chunk) {
                let SseEvent::Message(event) = event.map_err(|_| Fault::Lost(rpc::too_large()))? else { continue };
                let Ok(message) = serde_json::from_str::<Value>(&event.data) else { continue };
                if let Some(reply) = rpc::reply_to(&message) {
                    // The call is under way, so a failure here says nothing about it.
                    let _ = self.tell(&reply).await;
                } else if rpc::answered(&message) == Some(id) {
                    return Ok(message);
                }
            }
        }
        Err(Fault::Lost("the server's stream ended without the answer".into()))
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        let headers = std::mem::take(self.headers.get_mut());
        if let Some(runtime) = tokio::runtime::Handle::try_current().ok().filter(|_| headers.contains_key(SESSION)) {
            runtime.spawn(self.client.delete(self.url.clone()).headers(headers).timeout(FAREWELL).send());
        }
    }
}

//! Requests to the server.

use std::time::Duration;

use abide_core::{Failure, FailureKind};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, Url, redirect};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::wire::Message;

pub const USER: &str = "opencode";
/// Ends the wait for a server that hangs.
const TIMEOUT: Duration = Duration::from_secs(180);
/// A step reads the reply under way and the one before it, however long the session is.
const PAGE_MESSAGES: &str = "3";
/// Keeps a reply that never ends from filling the memory.
const MAX_REPLY_BYTES: usize = 256 * 1024 * 1024;

pub struct Api<'a> {
    client: Client,
    url: Url,
    secret: &'a str,
}

pub fn broken(cause: impl std::fmt::Display) -> Failure {
    Failure::new(FailureKind::Transient, format!("opencode's server did not answer as it should: {cause}"))
}

impl<'a> Api<'a> {
    pub fn new(port: u16, secret: &'a str) -> Result<Self, Failure> {
        // It fails only if one is installed already.
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, but is quicker to build than aws-lc")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let builder = Client::builder().no_proxy().tls_certs_only([]).redirect(redirect::Policy::none());
        let url = Url::parse(&format!("http://127.0.0.1:{port}")).map_err(broken)?;
        Ok(Self { client: builder.build().map_err(broken)?, url, secret })
    }

    fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.extend(path);
        }
        self.client.request(method, url).basic_auth(USER, Some(self.secret))
    }

    /// The body, and the cursor of the page before it. None if there is no such thing.
    async fn call(&self, request: RequestBuilder) -> Result<Option<(String, Option<String>)>, Failure> {
        let mut response = request.timeout(TIMEOUT).send().await.map_err(broken)?;
        let cursor = response.headers().get("x-next-cursor").and_then(|value| value.to_str().ok()).map(String::from);
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > MAX_REPLY_BYTES {
                return Err(broken(format!("a reply is over {MAX_REPLY_BYTES} bytes")));
            }
        }
        let body = String::from_utf8_lossy(&bytes).into_owned();
        let (status, path) = (response.status(), response.url().path());
        match status {
            StatusCode::NOT_FOUND => Ok(None),
            StatusCode::BAD_REQUEST => Err(Failure::new(
                FailureKind::Setting,
                format!("opencode refused {path}. Check its settings and its version. It said: {body:.1000}"),
            )),
            _ if status.is_success() => Ok(Some((body, cursor))),
            _ => Err(broken(format!("{status} for {path}: {body:.1000}"))),
        }
    }

    async fn read<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<Option<T>, Failure> {
        self.call(request).await?.map(|(body, _)| serde_json::from_str(&body).map_err(broken)).transpose()
    }

    pub async fn find<T: DeserializeOwned>(&self, path: &[&str]) -> Result<Option<T>, Failure> {
        self.read(self.request(Method::GET, path)).await
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T, Failure> {
        self.find(path).await?.ok_or_else(|| broken(format!("it has no /{}", path.join("/"))))
    }

    pub async fn sessions_titled(&self, title: &str) -> Result<Vec<Value>, Failure> {
        Ok(self.read(self.request(Method::GET, &["session"]).query(&[("search", title)])).await?.unwrap_or_default())
    }

    /// A message is saved before its parts, so a kill can leave it empty.
    pub async fn has_stored(&self, session: &str, message: &str) -> Result<bool, Failure> {
        let found: Option<Message> = self.find(&["session", session, "message", message]).await?;
        Ok(found.is_some_and(|message| !message.parts.is_empty()))
    }

    /// What is no longer there needs no change, so that is no error. The reply is null then, or if it is not JSON.
    pub async fn change(&self, method: Method, path: &[&str], body: Value) -> Result<Value, Failure> {
        let reply = self.call(self.request(method, path).json(&body)).await?;
        Ok(reply.and_then(|(body, _)| serde_json::from_str(&body).ok()).unwrap_or_default())
    }

    /// A session's last messages, oldest first, from the newest that is `far_enough`.
    pub async fn messages(
        &self,
        session: &str,
        far_enough: impl Fn(&Message) -> bool,
    ) -> Result<Vec<Message>, Failure> {
        let (mut messages, mut before) = (Vec::new(), None);
        'pages: loop {
            let query = [("limit", Some(PAGE_MESSAGES)), ("before", before.as_deref())];
            let request = self.request(Method::GET, &["session", session, "message"]).query(&query);
            let (body, cursor) = self.call(request).await?.ok_or_else(|| broken(format!("{session} is gone")))?;
            for message in serde_json::from_str::<Vec<Message>>(&body).map_err(broken)?.into_iter().rev() {
                let last = far_enough(&message);
                messages.push(message);
                if last {
                    break 'pages;
                }
            }
            before = cursor;
            if before.is_none() {
                break;
            }
        }
        messages.reverse();
        Ok(messages)
    }

    pub async fn events(&self) -> Result<Response, Failure> {
        let sent = tokio::time::timeout(TIMEOUT, self.request(Method::GET, &["event"]).send()).await;
        sent.map_err(broken)?.and_then(Response::error_for_status).map_err(broken)
    }
}

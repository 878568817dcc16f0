//! The command line's side of the HTTP API.

use std::time::{Duration, Instant};

use abide_core::{JobView, Record};
use abide_server::EventPage;
use anyhow::{Context, Result};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use reqwest::{Method, RequestBuilder, Response, header};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sse_core::{SseDecoder, SseEvent, SseStream};

use crate::exit::{Refused, Wrong};
use crate::home::{Home, ServerInfo, random};
use crate::launch;

/// How long a request is sent again while the server is restarting.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Client {
    pub home: Home,
    http: reqwest::Client,
}

/// The path of a job, or of something under it. An id is typed by a person, so it must not become a route.
pub fn job_path(job: &str, rest: &str) -> Result<String> {
    let job = job.trim();
    if !job.contains('@') && (job.is_empty() || !job.chars().all(|c| c.is_ascii_alphanumeric())) {
        return Err(
            Wrong(format!("there is no job `{job}`: an id is letters and digits; `abide ls` lists them")).into()
        );
    }
    Ok(format!("/jobs/{}{rest}", percent_encoding::utf8_percent_encode(job, percent_encoding::NON_ALPHANUMERIC)))
}

impl Client {
    pub fn new(home: Home) -> Result<Self> {
        #[expect(deprecated, reason = "ring is the one TLS provider in the tree")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // The server is on this machine, so the token passes no proxy and no certificates need loading.
        Ok(Self { home, http: reqwest::Client::builder().no_proxy().tls_certs_only([]).build()? })
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.persist(Method::GET, path, |request| request).await
    }

    /// It carries an idempotency key, so it takes effect once however often it has to be sent.
    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        let key = hex::encode(random::<16>());
        self.persist(Method::POST, path, |request| request.header("idempotency-key", &key).json(body)).await
    }

    /// One attempt, whose answer need not be JSON.
    pub async fn once(&self, method: Method, path: &str) -> Result<Response> {
        self.send(&launch::find_or_start(&self.home).await?, method, path, |request| request).await
    }

    pub async fn job(&self, job: &str) -> Result<JobView> {
        self.get(&job_path(job, "")?).await
    }

    pub async fn events(&self, job: &str, after: u64) -> Result<EventPage<Record>> {
        self.get(&job_path(job, &format!("/events?after={after}"))?).await
    }

    /// Starts the server if need be, and tries again if it goes away in the middle.
    async fn persist<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<T> {
        let began = Instant::now();
        loop {
            let server = launch::find_or_start(&self.home).await?;
            let attempt = async { anyhow::Ok(self.send(&server, method.clone(), path, &fill).await?.bytes().await?) };
            match attempt.await {
                Ok(body) => {
                    return serde_json::from_slice(&body)
                        .context("the server's answer makes no sense; try `abide restart`");
                }
                Err(error) if is_passing(&error) && began.elapsed() < PATIENCE => {
                    tokio::time::sleep(Duration::from_millis(100)).await
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// One attempt, to a server that is known to run.
    pub async fn send(
        &self,
        server: &ServerInfo,
        method: Method,
        path: &str,
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response> {
        let request = self.http.request(method, format!("{}/api/v1{path}", server.url));
        let response = fill(request).bearer_auth(self.home.token().unwrap_or_default()).send().await?;
        anyhow::ensure!(
            response.status() != reqwest::StatusCode::UNAUTHORIZED,
            "the file `token` in {} has changed or gone since the server started. `kill {}` ends the server safely, \
             and the next command starts a new one",
            self.home.data.display(),
            server.pid
        );
        if response.status().is_success() { Ok(response) } else { Err(Refused(response.json().await?).into()) }
    }

    /// The events at `path`, until the connection ends.
    pub async fn stream<T: DeserializeOwned>(
        &self,
        server: &ServerInfo,
        path: &str,
    ) -> Result<BoxStream<'static, Result<T>>> {
        let response =
            self.send(server, Method::GET, path, |request| request.header(header::ACCEPT, "text/event-stream")).await?;
        // The server is our own, and an event can be as large as a reply.
        let mut events = SseStream::with_decoder(SseDecoder::with_limit(std::num::NonZeroUsize::MAX));
        events.attach(response.bytes_stream());
        let parse = async |event| match event {
            SseEvent::Message(message) => Ok(Some(serde_json::from_str(&message.data)?)),
            SseEvent::Retry(_) => Ok(None),
        };
        Ok(events.map_err(anyhow::Error::from).try_filter_map(parse).boxed())
    }

    pub async fn follow(
        &self,
        server: &ServerInfo,
        job: &str,
        after: u64,
    ) -> Result<BoxStream<'static, Result<Record>>> {
        self.stream(server, &job_path(job, &format!("/events?after={after}"))?).await
    }
}

/// Whether the server went away, rather than said no.
pub fn is_passing(error: &anyhow::Error) -> bool {
    let shutting_down = |refused: &Refused| refused.0.detail == abide_engine::Error::ShutDown.to_string();
    error.downcast_ref::<reqwest::Error>().is_some_and(|error| !error.is_builder())
        || error.downcast_ref().is_some_and(shutting_down)
}

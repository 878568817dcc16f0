//! The command line's side of the HTTP API.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use abide_core::{JobView, Record};
use abide_server::EventPage;
use anyhow::{Context, Result, anyhow};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use reqwest::{Method, RequestBuilder, Response, StatusCode, header};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sse_core::{SseDecoder, SseEvent, SseStream};

use crate::exit::{Refused, Wrong};
use crate::home::{Home, random};
use crate::login::Login;
use crate::{launch, tls};

/// How long a request is sent again while the server is restarting.
const PATIENCE: Duration = Duration::from_secs(60);
/// The same for a team's server that this command has not reached yet, which is more likely down than restarting.
const FIRST_PATIENCE: Duration = Duration::from_secs(5);
/// An address that drops packets, or a server that accepts and says nothing, would otherwise hang a command.
const ANSWER_PATIENCE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Client {
    pub home: Home,
    /// With one, no local server is used or started.
    pub login: Option<Login>,
    /// The peer whose jobs every request is about.
    pub peer: Option<String>,
    http: reqwest::Client,
    reached: Arc<AtomicBool>,
}

/// Who the token's holder is.
#[derive(Deserialize)]
pub struct Me {
    pub name: String,
    pub owner: bool,
}

/// Nothing answered at a team's URL, or a proxy did in the server's place.
#[derive(Debug, thiserror::Error)]
#[error("cannot reach the server at {url}: {why}. Check the URL, the network and the server")]
struct Unreachable {
    url: String,
    why: String,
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
        // A job's command belongs to the server that runs it, and does not act as the person who logged in.
        let login = if launch::enclosing_job(&home).is_some() { None } else { Login::load(&home)? };
        Self::with(home, login)
    }

    pub fn with(home: Home, login: Option<Login>) -> Result<Self> {
        tls::install_provider();
        let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        let builder = match &login {
            Some(login) => login.configure(builder.connect_timeout(ANSWER_PATIENCE))?,
            None => builder.no_proxy().tls_backend_preconfigured(tls::trust_own_server(home.served_certificate())?),
        };
        Ok(Self { home, login, peer: None, http: builder.build()?, reached: Arc::default() })
    }

    pub fn through(self, peer: Option<&str>) -> Self {
        Self { peer: peer.map(str::to_owned), ..self }
    }

    /// The server's URL, unless it is the local one and does not run.
    pub fn running(&self) -> Option<String> {
        match &self.login {
            Some(login) => Some(login.url.clone()),
            None => launch::running_server(&self.home).map(|server| server.url),
        }
    }

    /// The server's URL. Only a local one is started.
    pub async fn find_or_start(&self) -> Result<String> {
        match &self.login {
            Some(login) => Ok(login.url.clone()),
            None => Ok(launch::find_or_start(&self.home).await?.url),
        }
    }

    /// The pause before another attempt.
    pub async fn back_off(&self) {
        tokio::time::sleep(Duration::from_millis(if self.login.is_some() { 500 } else { 50 })).await
    }

    /// One attempt that shows whether the server answers and takes the token.
    pub async fn greet(&self, path: &str) -> Result<Response> {
        self.send(&self.find_or_start().await?, Method::GET, path, |request| request.timeout(ANSWER_PATIENCE)).await
    }

    pub async fn me(&self) -> Result<Me> {
        self.greet("/me").await?.json().await.context("the answer is not that of an abide server; check the URL")
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.persist(Method::GET, path, |request| request).await
    }

    /// It carries an idempotency key, so it takes effect once however often it has to be sent.
    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.post_with_key(path, body, &new_key()).await
    }

    pub async fn post_with_key<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize, key: &str) -> Result<T> {
        self.persist(Method::POST, path, |request| request.header("idempotency-key", key).json(body)).await
    }

    /// One attempt, whose answer need not be JSON.
    pub async fn once(&self, method: Method, path: &str) -> Result<Response> {
        self.send(&self.find_or_start().await?, method, path, |request| request).await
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
            let server = self.find_or_start().await?;
            let attempt = async { anyhow::Ok(self.send(&server, method.clone(), path, &fill).await?.bytes().await?) };
            match attempt.await {
                Ok(body) => {
                    return serde_json::from_slice(&body)
                        .context("the server's answer makes no sense; try `abide restart`");
                }
                Err(error) if is_passing(&error) && began.elapsed() < self.patience() => self.back_off().await,
                Err(error) => return Err(error),
            }
        }
    }

    fn patience(&self) -> Duration {
        if self.login.is_none() || self.reached.load(Ordering::Relaxed) { PATIENCE } else { FIRST_PATIENCE }
    }

    /// One attempt, to the server at this URL.
    pub async fn send(
        &self,
        server: &str,
        method: Method,
        path: &str,
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response> {
        let peer = self.peer.as_ref().map(|peer| format!("/peers/{peer}")).unwrap_or_default();
        let request = self.http.request(method, format!("{server}/api/v1{peer}{path}"));
        let token = self.login.as_ref().map_or_else(|| self.home.token().unwrap_or_default(), |it| it.token.clone());
        let sent = fill(request).bearer_auth(token).send().await;
        let response = sent.map_err(|error| self.unanswered(server, error))?;
        let status = response.status();
        if status.is_success() {
            self.reached.store(true, Ordering::Relaxed);
            return Ok(response);
        }
        if status == StatusCode::UNAUTHORIZED {
            return Err(self.token_refused(server));
        }
        if let Some(to) = response.headers().get(header::LOCATION).filter(|_| status.is_redirection()) {
            let advice = "the token follows no redirect. Log in with the server's own URL";
            return Err(Wrong(format!("{server} redirects to {to:?}, and {advice}")).into());
        }
        Err(match serde_json::from_slice(&response.bytes().await?) {
            Ok(problem) => Refused(problem).into(),
            Err(_) if matches!(status.as_u16(), 502..=504) => {
                Unreachable { url: server.into(), why: format!("a proxy answered {status}") }.into()
            }
            Err(_) => {
                anyhow!("{server} answered {status}, and not as an abide server does. Check the URL and any proxy")
            }
        })
    }

    fn unanswered(&self, server: &str, error: reqwest::Error) -> anyhow::Error {
        if self.login.is_none() || error.is_builder() {
            return error.into();
        }
        let (distrusted, why) = (tls::is_distrust(&error), anyhow::Error::from(error).root_cause().to_string());
        if distrusted {
            let advice = "If a private authority signed it, run `abide login URL --ca FILE`";
            return Wrong(format!("the certificate of {server} is not trusted ({why}). {advice}")).into();
        }
        Unreachable { url: server.into(), why }.into()
    }

    fn token_refused(&self, server: &str) -> anyhow::Error {
        if self.login.is_some() {
            let advice = format!("Ask the server's owner for a new one, and run `abide login {server}`");
            return Wrong(format!("{server} does not accept the token: it is wrong or revoked. {advice}")).into();
        }
        anyhow!(
            "the file `token` in {} has changed or gone since the server started. `kill {}` ends the server safely, \
             and the next command starts a new one",
            self.home.data.display(),
            self.home.server_info().map_or("PID".into(), |server| server.pid.to_string())
        )
    }

    /// The events at `path`, until the connection ends.
    pub async fn stream<T: DeserializeOwned>(&self, server: &str, path: &str) -> Result<BoxStream<'static, Result<T>>> {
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

    pub async fn follow(&self, server: &str, job: &str, after: u64) -> Result<BoxStream<'static, Result<Record>>> {
        self.stream(server, &job_path(job, &format!("/events?after={after}"))?).await
    }
}

pub fn new_key() -> String {
    hex::encode(random::<16>())
}

/// Whether the server went away, rather than said no.
pub fn is_passing(error: &anyhow::Error) -> bool {
    let shutting_down = |refused: &Refused| refused.0.detail == abide_engine::Error::ShutDown.to_string();
    error.downcast_ref::<reqwest::Error>().is_some_and(|error| !error.is_builder())
        || error.is::<Unreachable>()
        || error.downcast_ref().is_some_and(shutting_down)
}

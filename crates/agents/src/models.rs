//! One attempt at asking a model.

use std::sync::Arc;
use std::time::Duration;

use abide_core::{Entry, Failure, FailureKind, Reply, Sampling};
use abide_engine::ports::{ModelRequest, Models};
use async_trait::async_trait;
use reqwest::Response;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};

use crate::clients::{Clients, cause};
use crate::complaint::Complaint;
use crate::reply::{self, Patience};
use crate::target::Target;
use crate::{Api, Providers, request};

/// Keeps an endless error page from filling memory.
const MAX_ERROR_BYTES: usize = 64 * 1024;
/// Keeps an error whose body never ends from hiding its status.
const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(10);
/// Keeps a provider that pauses its turn again and again from being asked for ever. The reply then counts as cut.
const MAX_CONTINUATIONS: usize = 8;

pub struct HttpModels {
    providers: Arc<dyn Providers>,
    clients: Clients,
}

#[async_trait]
impl Models for HttpModels {
    async fn ask(&self, mut request: ModelRequest) -> Result<Reply, Failure> {
        let target = Target::resolve(self.providers.as_ref(), &request)
            .await
            .map_err(|message| Failure::new(FailureKind::Setting, message))?;
        let (mut reply, mut paused) = self.exchange(&target, &mut request).await?;
        let earlier = request.conversation.clone();
        // A provider pauses a long run of hosted tools, and goes on when it is sent the reply so far.
        for _ in 0..MAX_CONTINUATIONS {
            if !paused || reply.calls().next().is_some() {
                break;
            }
            request.conversation = earlier.clone();
            request
                .conversation
                .push_back(Arc::new(Entry::Reply { reply: Arc::new(reply.clone()), calls: Vec::new() }));
            let more;
            (more, paused) = self.exchange(&target, &mut request).await.map_err(|mut failure| {
                failure.usage += reply.usage;
                Failure { cut: true, ..failure }
            })?;
            reply.parts.extend(more.parts);
            reply.usage += more.usage;
            reply.finish = more.finish;
            reply.warning = reply.warning.or(more.warning);
        }
        Ok(reply)
    }
}

impl HttpModels {
    pub fn new(providers: Arc<dyn Providers>) -> Self {
        Self { providers, clients: Clients::default() }
    }

    /// The reply, and whether the provider only paused it.
    async fn exchange(&self, target: &Target, request: &mut ModelRequest) -> Result<(Reply, bool), Failure> {
        let mut warning = None;
        loop {
            let (body, size) = request::encode(target, request)?;
            let patience = Patience::new(&target.provider, request.first_token_timeout);
            let response = self.send(target, request, body, &patience).await?;
            if response.status().is_success() {
                let (reply, paused) = reply::read(response, target, request, size, patience).await?;
                return Ok((Reply { warning: reply.warning.or(warning), ..reply }, paused));
            }
            let complaint = read_complaint(response).await;
            if size.images == 0 || !complaint.is_about_images() {
                return Err(complaint.into_failure(target));
            }
            // The image stays in the history, so without this every later request of the job would fail too.
            request.media.clear();
            let words = target.quote(complaint.words());
            warning = Some(format!("{} refused the images, so the model did not see them: {words}", request.model));
        }
    }

    async fn send(
        &self,
        target: &Target,
        request: &ModelRequest,
        body: Vec<u8>,
        patience: &Patience,
    ) -> Result<Response, Failure> {
        let name = &target.provider.name;
        let client = self.clients.get(target).await.map_err(|error| {
            let message = format!("Cannot connect to {name}: {}. Install the system's CA certificates.", cause(error));
            Failure::new(FailureKind::Setting, message)
        })?;
        let sending = client
            .post(target.url.clone())
            .headers(headers(target, &request.profile.sampling))
            .header(CONTENT_TYPE, "application/json")
            .body(body)
            .send();
        patience.wait(sending).await?.map_err(|error| {
            let unreachable = error.is_connect();
            let cause = target.quote(&cause(error));
            if unreachable {
                let advice = if target.is_local() { "Start the model server" } else { "Check the network" };
                let address = target.address();
                let message = format!(
                    "Cannot reach {name} at {address}: {cause}. {advice}, or correct providers.{name}.base_url."
                );
                Failure::new(FailureKind::Network, message)
            } else {
                let message = format!("The connection to {name} broke: {cause}.");
                Failure { cut: true, ..Failure::new(FailureKind::Transient, message) }
            }
        })
    }
}

pub(crate) fn headers(target: &Target, sampling: &Sampling) -> HeaderMap {
    let secret = |text: &str| {
        let mut value = HeaderValue::from_str(text).expect("a key is printable ASCII");
        value.set_sensitive(true);
        value
    };
    let mut headers = HeaderMap::new();
    if let Some(key) = &target.key {
        headers.insert(AUTHORIZATION, secret(&format!("Bearer {}", key.expose())));
    }
    if target.provider.api == Api::Anthropic {
        let version = request::anthropic_version(target.service, sampling);
        headers.insert("anthropic-version", HeaderValue::from_static(version));
        // Servers that imitate Anthropic's look for the key in one header or the other.
        if let Some(key) = target.key.as_ref().filter(|_| target.url.host_str() != Some("api.anthropic.com")) {
            headers.insert("x-api-key", secret(key.expose()));
        }
    }
    headers
}

async fn read_complaint(mut response: Response) -> Complaint {
    let status = response.status();
    let headers = std::mem::take(response.headers_mut());
    let mut body = Vec::new();
    let reading = async {
        while body.len() < MAX_ERROR_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
    };
    // The status is enough to act on, whatever part of the body arrives.
    let _ = tokio::time::timeout(ERROR_BODY_TIMEOUT, reading).await;
    Complaint::from_response(status.as_u16(), headers, &body)
}

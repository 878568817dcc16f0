//! Web Push to signed-in browsers. Each is a chat of the outbox, named by its session.

use std::sync::Arc;

use abide_channels::Trouble;
use abide_channels::push::{Browser, Pushed, Sender};
use abide_core::{Chat, Dispatch, Hash, Occasion, Refusal, Topic, text};
use abide_engine::{Engine, Error};
use abide_tools::{Environment, HttpPolicy};
use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::OnceCell;
use utoipa::ToSchema;

use crate::extract::Posted;
use crate::sign_in::{Kind, session_id, unsaved};
use crate::{App, Caller, Problem, Sessions};

/// No channel in the settings can have this name.
pub const PUSH_CHANNEL: &str = "(push)";
/// It is written again at each sign-in, anyone's.
const MAX_SUBSCRIPTION_BYTES: usize = 4096;
/// Fits a push even if JSON escapes every one.
const MAX_BODY_CHARS: usize = 500;

/// What a browser's `PushSubscription` gives as JSON.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub(crate) struct Subscription {
    pub endpoint: String,
    keys: SubscriptionKeys,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
struct SubscriptionKeys {
    p256dh: String,
    auth: String,
}

impl Subscription {
    fn browser(&self) -> Result<Browser, String> {
        Browser::new(&self.endpoint, &self.keys.p256dh, &self.keys.auth)
    }
}

impl Sessions {
    /// Whether each may hear of a job is judged when its push leaves.
    pub fn push_chats(&self) -> impl Iterator<Item = Chat> {
        self.subscribed().into_iter().map(|id| Chat { channel: PUSH_CHANNEL.into(), id: id.to_string() })
    }
}

pub struct Pushes {
    engine: Engine,
    sessions: Arc<Sessions>,
    environment: Arc<dyn Environment>,
    owner: Hash,
    contact: String,
    sender: OnceCell<Sender>,
}

impl Pushes {
    pub fn new(
        engine: Engine,
        sessions: Arc<Sessions>,
        environment: Arc<dyn Environment>,
        token: &str,
        public_url: Option<&str>,
    ) -> Self {
        // Apple's service refuses a contact that is neither mail nor https.
        let contact = public_url.filter(|url| url.starts_with("https:")).unwrap_or("mailto:nobody@example.com").into();
        Self { engine, sessions, environment, owner: Hash::of(token), contact, sender: OnceCell::new() }
    }

    /// One try. It succeeds with nothing sent if the browser is no longer subscribed, or may not hear of this.
    pub async fn send(&self, dispatch: &Dispatch) -> Result<(), Trouble> {
        let passing = |error: Error| Trouble::passing(error.to_string());
        let Some(subscription) = self.listener(dispatch).await.map_err(passing)? else { return Ok(()) };
        let browser = subscription.browser().map_err(Trouble::lasting)?;
        // A name may have come to stand for another address since.
        let client = self.http().await.client_for(&browser.endpoint).await.map_err(Trouble::passing)?;
        let sender = self.sender().await.map_err(passing)?;
        if sender.send(&client, &self.contact, &browser, payload(dispatch).as_bytes()).await? == Pushed::Gone {
            self.sessions
                .unsubscribe(subscription.endpoint)
                .await
                .map_err(|error| Trouble::passing(unsaved(error).detail))?;
        }
        Ok(())
    }

    async fn listener(&self, dispatch: &Dispatch) -> Result<Option<Subscription>, Error> {
        let pass = self.sessions.with_id(Kind::Session, &dispatch.chat.id.as_str().into());
        let Some(pass) = pass else { return Ok(None) };
        let may_hear = match (Caller::among(&self.engine, &self.owner, &pass.token).await?, &dispatch.job) {
            (Some(Caller::Owner), _) => true,
            (Some(person), Some(job)) => match self.engine.job(job).await {
                Err(Error::NotFound(_)) => false,
                job => person.may_watch_job(&job?.head),
            },
            (Some(_), None) => false,
            (None, _) => {
                if let Some(push) = pass.push {
                    // If that cannot be saved, the next push tries again.
                    let _ = self.sessions.unsubscribe(push.endpoint).await;
                }
                return Ok(None);
            }
        };
        Ok(pass.push.filter(|_| may_hear))
    }

    async fn sender(&self) -> Result<&Sender, Error> {
        let invalid = |why| Error::from(Refusal::Invalid(why));
        let load = async || {
            let key = self.engine.push_key(Sender::new_key().map_err(invalid)?).await?;
            Sender::new(&key).map_err(invalid)
        };
        self.sender.get_or_try_init(load).await
    }

    async fn http(&self) -> HttpPolicy {
        let environment = self.environment.clone();
        tokio::task::spawn_blocking(move || environment.http()).await.unwrap_or_default()
    }
}

/// What worker.js shows.
fn payload(Dispatch { id, topic, job, text, verbatim, .. }: &Dispatch) -> String {
    let title = match topic {
        Topic::Notified(Occasion::Ended) => "A job has ended",
        Topic::Notified(Occasion::PauseAllReport) => "Pause-all report",
        _ => "A job needs a person",
    };
    let body =
        [Some(text), verbatim.as_ref()].into_iter().flatten().map(|text| text::one_line(text, MAX_BODY_CHARS / 2));
    let path = job.as_ref().map_or("/".into(), |job| format!("/jobs/{job}"));
    json!({"title": title, "body": Vec::from_iter(body).join("\n"), "tag": id, "path": path}).to_string()
}

#[derive(Serialize, ToSchema)]
pub(crate) struct PushView {
    /// The `applicationServerKey` to subscribe with.
    key: String,
    /// Where this session's pushes go.
    endpoint: Option<String>,
}

fn session(app: &App, headers: &HeaderMap) -> Result<(Hash, Option<Subscription>), Problem> {
    let found =
        session_id(app, headers).and_then(|id| Some((id.clone(), app.sessions.with_id(Kind::Session, &id)?.push)));
    let detail = "pushes go to a signed-in browser, not to a token: run `abide open`, and use the switch in the Inbox";
    found.ok_or_else(|| Problem::new(StatusCode::CONFLICT, detail))
}

/// Get the key for Web Push, and this browser's subscription.
#[utoipa::path(get, path = "/push", operation_id = "show_push",
    responses((status = 200, body = PushView), (status = "default", body = Problem)))]
pub(crate) async fn show(State(app): State<App>, headers: HeaderMap) -> Result<Json<PushView>, Problem> {
    let endpoint = session(&app, &headers)?.1.map(|push| push.endpoint);
    Ok(Json(PushView { key: app.pushes.sender().await?.public_key(), endpoint }))
}

/// Have notifications pushed to this browser, for as long as its session lasts.
#[utoipa::path(post, path = "/push", request_body = Subscription,
    responses((status = 204), (status = "default", body = Problem)))]
pub(crate) async fn subscribe(
    State(app): State<App>,
    headers: HeaderMap,
    Posted(subscription, _): Posted<Subscription>,
) -> Result<StatusCode, Problem> {
    let (id, _) = session(&app, &headers)?;
    if json!(subscription).to_string().len() > MAX_SUBSCRIPTION_BYTES {
        return Err(Problem::invalid(format!("the subscription is over {MAX_SUBSCRIPTION_BYTES} bytes")));
    }
    let endpoint = subscription.browser().map_err(Problem::invalid)?.endpoint;
    let allowed = app.pushes.http().await.client_for(&endpoint).await;
    allowed.map_err(|why| Problem::invalid(format!("abide will not push to that endpoint: {why}")))?;
    app.sessions.subscribe(id, subscription).await.map_err(unsaved)?;
    Ok(StatusCode::NO_CONTENT)
}

/// End this browser's subscription.
#[utoipa::path(delete, path = "/push", responses((status = 204), (status = "default", body = Problem)))]
pub(crate) async fn unsubscribe(State(app): State<App>, headers: HeaderMap) -> Result<StatusCode, Problem> {
    if let (_, Some(push)) = session(&app, &headers)? {
        app.sessions.unsubscribe(push.endpoint).await.map_err(unsaved)?;
    }
    Ok(StatusCode::NO_CONTENT)
}

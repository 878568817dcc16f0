//! Slack's Events API, interactivity and Web API. A chat is `CHANNEL`, or `CHANNEL:TS` for a thread.

mod event;
mod message;

use async_trait::async_trait;
use serde_json::{Value, json};

use crate::words::required;
use crate::{Account, Hook, Outgoing, Received, Rejection, Retry, Service, Trouble, request, signature};

const NAME: &str = "Slack";

pub struct Slack {
    client: reqwest::Client,
    api_url: String,
    token: String,
    secret: String,
}

impl Slack {
    pub fn new(account: Account, client: reqwest::Client) -> Result<Self, String> {
        Ok(Self {
            client,
            api_url: account.api_url_or("https://slack.com/api"),
            token: required(account.token.as_deref(), "token_env", "a variable that holds the app's bot token")?,
            secret: required(account.secret.as_deref(), "secret_env", "a variable that holds the signing secret")?,
        })
    }

    async fn call(&self, method: &str, body: &Value) -> Result<Value, Trouble> {
        let request = self.client.post(format!("{}/{method}", self.api_url)).bearer_auth(&self.token);
        let request = request.header("content-type", "application/json; charset=utf-8").json(body);
        let answer = request::send(NAME, request).await?;
        let body = answer.json();
        if body["ok"] == true {
            return Ok(body);
        }
        // Most errors come with status 200.
        let error = body["error"].as_str().unwrap_or_default();
        let mut trouble = answer.trouble(NAME, &error.replace(&self.token, "TOKEN"));
        match error {
            _ if matches!(trouble.retry, Retry::After(_)) => {}
            "ratelimited"
            | "rate_limited"
            | "internal_error"
            | "fatal_error"
            | "service_unavailable"
            | "request_timeout" => trouble.retry = Retry::Soon,
            "invalid_blocks" | "invalid_blocks_format" | "msg_blocks_too_long" | "msg_too_long" | "no_text" => {
                trouble.retry = Retry::Never;
            }
            "not_in_channel" | "channel_not_found" => trouble.why += "; invite the app to the channel",
            "missing_scope" => trouble.why += "; give the app the scope chat:write",
            "invalid_auth" | "token_revoked" | "token_expired" | "account_inactive" => {
                trouble.why += "; check the bot token";
            }
            _ => {}
        }
        Err(trouble)
    }

    fn verify(&self, request: &Hook) -> Result<(), Rejection> {
        let time = request.header("x-slack-request-timestamp");
        let signed = [b"v0:", time.as_bytes(), b":", &request.body].concat();
        let given = request.header("x-slack-signature").strip_prefix("v0=");
        if !given.is_some_and(|given| signature::is_right(&self.secret, &signed, given)) {
            return Err(Rejection::Unproven("X-Slack-Signature is missing or wrong; check the signing secret".into()));
        }
        if !request.is_fresh(time) {
            return Err(Rejection::Unproven("the request is over five minutes old; check this server's clock".into()));
        }
        Ok(())
    }

    /// The bot's own user. An event names one installation, which is the bot's unless the app has users' tokens too.
    async fn me(&self, envelope: &Value) -> Result<String, Trouble> {
        let named = &envelope["authorizations"][0];
        let who = if named["is_bot"] == true { named } else { &self.call("auth.test", &json!({})).await? };
        let id = who["user_id"].as_str().map(str::to_owned);
        id.ok_or_else(|| Trouble::lasting("Slack did not say who the bot is; check `api_url`"))
    }
}

#[async_trait]
impl Service for Slack {
    fn parts(&self, message: &Outgoing) -> Vec<Value> {
        message::parts(message)
    }

    async fn send(&self, chat: &str, part: &Value, _key: &str) -> Result<(), Trouble> {
        let mut body = part.clone();
        body["channel"] = chat.into();
        if let Some((channel, thread)) = chat.split_once(':') {
            (body["channel"], body["thread_ts"]) = (channel.into(), thread.into());
        }
        self.call("chat.postMessage", &body).await.map(drop)
    }

    async fn receive(&self, request: &Hook) -> Result<Received, Rejection> {
        self.verify(request)?;
        let unreadable = |error| Rejection::Unreadable(format!("the body is not Slack's JSON: {error}"));
        // A press comes as a form, and an event as JSON.
        if request.body.starts_with(b"payload=") {
            let payload = serde_json::from_slice(&request.json()).map_err(unreadable)?;
            return Ok(Received { messages: Vec::from_iter(event::press(&payload)), ..Received::default() });
        }
        let envelope: Value = serde_json::from_slice(&request.body).map_err(unreadable)?;
        let mut received = Received::default();
        match envelope["type"].as_str() {
            Some("url_verification") => received.answer = envelope["challenge"].as_str().unwrap_or_default().into(),
            Some("event_callback") => {
                received.messages.extend(event::message(&envelope["event"], &self.me(&envelope).await?));
            }
            Some("app_rate_limited") => tracing::warn!("Slack is dropping events, since the app gets too many"),
            _ => {}
        }
        Ok(received)
    }

    async fn check(&self) -> Result<String, Trouble> {
        let who = self.call("auth.test", &json!({})).await?;
        let [user, team] = ["user", "team"].map(|field| who[field].as_str().unwrap_or("?"));
        Ok(format!("@{user} in {team}"))
    }
}

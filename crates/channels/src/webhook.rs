//! Signed JSON in both directions, for a program of one's own.

use async_trait::async_trait;
use http::Method;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Account, Hook, Incoming, Outgoing, Received, Rejection, Service, Trouble, request, signature};

const NAME: &str = "the webhook's receiver";
const TIMESTAMP: &str = "abide-timestamp";
const SIGNATURE: &str = "abide-signature";
/// They become keys in the store, and names in the log.
const MAX_ID_BYTES: usize = 200;

pub struct Webhook {
    url: String,
    secret: String,
    client: reqwest::Client,
}

#[derive(Deserialize)]
struct Body {
    id: Value,
    sender: Value,
    text: String,
    chat: Option<Value>,
    context: Option<String>,
}

impl Webhook {
    pub const DEFAULT_CHAT: &str = "default";

    pub fn new(account: Account, client: reqwest::Client) -> Result<Self, String> {
        let url = account.api_url.ok_or("a webhook channel needs `url`, where its answers go")?;
        let secret = account.secret.ok_or("a webhook channel needs `secret_env`")?;
        Ok(Self { url, secret, client })
    }

    pub fn verify(secret: &str, request: &Hook) -> Result<(), String> {
        let (timestamp, signature) = (request.header(TIMESTAMP), request.header(SIGNATURE));
        if timestamp.is_empty() || signature.is_empty() {
            return Err("send the headers Abide-Timestamp and Abide-Signature".into());
        }
        let in_hex = signature.strip_prefix("sha256=").unwrap_or(signature);
        if !signature::is_right(secret, &signed(timestamp, &request.body), in_hex) {
            return Err("Abide-Signature is not the HMAC-SHA256 of the timestamp, a dot and the body".into());
        }
        request.is_fresh(timestamp).then_some(()).ok_or("Abide-Timestamp must be Unix seconds within 300 of now".into())
    }
}

fn signed(timestamp: &str, body: &[u8]) -> Vec<u8> {
    [timestamp.as_bytes(), b".", body].concat()
}

fn id(field: &str, value: Value) -> Result<String, String> {
    match value {
        Value::Number(number) if !number.is_f64() => Ok(number.to_string()),
        Value::String(text) if (1..=MAX_ID_BYTES).contains(&text.len()) && !text.contains(char::is_control) => Ok(text),
        _ => Err(format!("`{field}` must be a whole number, or one line of 1 to {MAX_ID_BYTES} bytes")),
    }
}

/// One of abide's own posts has no sender, so it cannot come back as a message.
fn read(body: &[u8]) -> Result<Incoming, String> {
    let body: Body = serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body))
        .map_err(|error| format!("the body must be JSON with `id`, `sender` and `text`: {error}"))?;
    Ok(Incoming {
        id: id("id", body.id)?,
        chat: id("chat", body.chat.unwrap_or(Webhook::DEFAULT_CHAT.into()))?,
        sender: id("sender", body.sender)?,
        text: body.text,
        context: body.context,
        ..Incoming::default()
    })
}

#[async_trait]
impl Service for Webhook {
    fn parts(&self, Outgoing { text, verbatim, buttons, link, facts }: &Outgoing) -> Vec<Value> {
        let own =
            [("text", json!(text)), ("verbatim", json!(verbatim)), ("buttons", json!(buttons)), ("link", json!(link))];
        let mut body = facts.as_object().cloned().unwrap_or_default();
        body.extend(own.map(|(name, value)| (name.to_owned(), value)));
        vec![body.into()]
    }

    async fn send(&self, chat: &str, part: &Value, key: &str) -> Result<(), Trouble> {
        let mut body = part.clone();
        body["chat"] = chat.into();
        let (body, timestamp) = (body.to_string(), Timestamp::now().as_second().to_string());
        let signature = signature::sign(&self.secret, &signed(&timestamp, body.as_bytes()));
        let post = (self.client.post(&self.url).header("content-type", "application/json"))
            .header("idempotency-key", key)
            .header(TIMESTAMP, timestamp)
            .header(SIGNATURE, format!("sha256={signature}"));
        let answer = request::send(NAME, post.body(body)).await?;
        if answer.status.is_success() {
            Ok(())
        } else {
            Err(answer.trouble(NAME, &String::from_utf8_lossy(&answer.body)))
        }
    }

    async fn receive(&self, request: &Hook) -> Result<Received, Rejection> {
        if request.method != Method::POST {
            return Err(Rejection::Unreadable("a message is a POST".into()));
        }
        Self::verify(&self.secret, request).map_err(Rejection::Unproven)?;
        Ok(Received { messages: vec![read(&request.body).map_err(Rejection::Unreadable)?], ..Received::default() })
    }

    /// Any status will do, since a receiver need take nothing but a POST, and a POST would be a message.
    async fn check(&self) -> Result<String, Trouble> {
        request::send(NAME, self.client.head(&self.url)).await.map(|_| "its receiver can be reached".into())
    }
}

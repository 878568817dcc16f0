//! WhatsApp's Cloud API. A chat is a person's phone number, or their business-scoped user id.

mod message;
mod notification;

use std::collections::HashMap;

use async_trait::async_trait;
use parking_lot::Mutex;
use reqwest::RequestBuilder;
use serde_json::Value;
use subtle::ConstantTimeEq;

use crate::words::required;
use crate::{Account, Dropped, Hook, Outgoing, Received, Rejection, Retry, Service, Trouble, request, signature};

const NAME: &str = "WhatsApp";
const WINDOW_CLOSED_CODE: u64 = 131047;
const WINDOW_CLOSED: &str =
    "WhatsApp takes messages only for 24 hours after a person last wrote; they must write again";
/// Each status of a message repeats this field of it.
const ECHOED: &str = "biz_opaque_callback_data";
/// After a burst, WhatsApp takes one message for each person in this time.
const PAIR_INTERVAL_SECONDS: u64 = 6;

pub struct WhatsApp {
    client: reqwest::Client,
    /// That of the phone number.
    url: String,
    phone_number_id: String,
    token: String,
    secret: String,
    verify_token: String,
    /// Why WhatsApp dropped a message that it had taken, for each chat that has not written since.
    unreachable: Mutex<HashMap<String, String>>,
}

impl WhatsApp {
    pub fn new(account: Account, client: reqwest::Client) -> Result<Self, String> {
        let token = required(account.token.as_deref(), "token_env", "a variable that holds the access token")?;
        let secret = required(account.secret.as_deref(), "secret_env", "a variable that holds the app secret")?;
        let verify_token =
            required(account.verify_token.as_deref(), "verify_token_env", "a variable that holds the verify token")?;
        let phone_number_id =
            required(account.phone_number_id.as_deref(), "phone_number_id", "Meta's id for the number")?;
        if !phone_number_id.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err("`phone_number_id` must be Meta's id for the number, all digits, and not the number".into());
        }
        let url = format!("{}/{phone_number_id}", account.api_url_or("https://graph.facebook.com/v25.0"));
        Ok(Self { client, url, phone_number_id, token, secret, verify_token, unreachable: Mutex::default() })
    }

    async fn call(&self, request: RequestBuilder) -> Result<Value, Trouble> {
        let answer = request::send(NAME, request.bearer_auth(&self.token)).await?;
        let body = answer.json();
        if answer.status.is_success() && body.is_object() && body["error"].is_null() {
            return Ok(body);
        }
        let error = &body["error"];
        let words = [&error["message"], &error["error_data"]["details"]].into_iter().filter_map(Value::as_str);
        // Meta quotes a malformed token.
        let mut trouble = answer.trouble(NAME, &words.collect::<Vec<_>>().join(": ").replace(&self.token, "TOKEN"));
        // The code says what went wrong. The status is 400 for nearly everything, rate limits included.
        trouble.retry = match error["code"].as_u64() {
            _ if matches!(trouble.retry, Retry::After(_)) => trouble.retry,
            None => trouble.retry,
            Some(WINDOW_CLOSED_CODE) => return Err(Trouble::lasting(WINDOW_CLOSED)),
            Some(131056) => request::after_seconds(PAIR_INTERVAL_SECONDS),
            Some(1 | 2 | 4 | 80007 | 130429 | 131000 | 131016 | 131057 | 133004) => Retry::Soon,
            // The subcode means that there is no such phone number id.
            Some(100 | 131008 | 131009 | 131021 | 131051) if error["error_subcode"] != 33 => Retry::Never,
            Some(_) => Retry::Seldom,
        };
        Err(trouble)
    }

    /// Meta's check that the webhook is the app owner's.
    fn handshake(&self, query: &str) -> Result<Received, Rejection> {
        let fields: HashMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
        let field = |name| fields.get(name).map_or("", |value| value);
        let is_right = bool::from(field("hub.verify_token").as_bytes().ct_eq(self.verify_token.as_bytes()));
        if field("hub.mode") != "subscribe" || !is_right {
            return Err(Rejection::Unproven("hub.verify_token is missing or wrong; check the verify token".into()));
        }
        Ok(Received { answer: field("hub.challenge").to_owned(), ..Received::default() })
    }
}

#[async_trait]
impl Service for WhatsApp {
    fn parts(&self, message: &Outgoing) -> Vec<Value> {
        let mut parts = message::parts(message);
        if let Some(job) = message.facts["job"].as_str() {
            parts.iter_mut().for_each(|part| part[ECHOED] = format!("abide {job}").into());
        }
        parts
    }

    async fn send(&self, chat: &str, part: &Value, _key: &str) -> Result<(), Trouble> {
        if let Some(why) = self.unreachable.lock().get(chat.trim_start_matches('+')) {
            return Err(Trouble::lasting(why));
        }
        let mut body = part.clone();
        body["messaging_product"] = "whatsapp".into();
        body["recipient_type"] = "individual".into();
        // In `to`, a user id such as `US.123` would be taken for a phone number.
        body[if chat.starts_with(char::is_alphabetic) { "recipient" } else { "to" }] = chat.into();
        self.call(self.client.post(format!("{}/messages", self.url)).json(&body)).await.map(drop)
    }

    async fn receive(&self, request: &Hook) -> Result<Received, Rejection> {
        if request.method == http::Method::GET {
            return self.handshake(&request.query);
        }
        signature::check_github(&self.secret, request).map_err(|why| Rejection::Unproven(why.into()))?;
        let notification = serde_json::from_slice(&request.body)
            .map_err(|error| Rejection::Unreadable(format!("the body is not WhatsApp's JSON: {error}")))?;
        let (messages, failures) = notification::read(&notification, &self.phone_number_id);
        let (dropped, causes): (Vec<Dropped>, Vec<_>) = failures.into_iter().unzip();
        let mut unreachable = self.unreachable.lock();
        unreachable.extend(dropped.iter().map(|dropped| dropped.chat.clone()).zip(causes));
        unreachable.retain(|chat, _| messages.iter().all(|message| message.chat != *chat));
        Ok(Received { messages, dropped, ..Received::default() })
    }

    async fn check(&self) -> Result<String, Trouble> {
        let number =
            self.call(self.client.get(&self.url).query(&[("fields", "verified_name,display_phone_number")])).await?;
        let [name, number] =
            ["verified_name", "display_phone_number"].map(|field| number[field].as_str().unwrap_or("?"));
        Ok(format!("{name}, {number}"))
    }
}

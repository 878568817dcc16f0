//! ntfy, which only carries notifications out. A chat is a topic.

use async_trait::async_trait;
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use crate::request::{self, after_seconds};
use crate::{Account, Outgoing, Retry, Service, Trouble, split};

const NAME: &str = "ntfy";
/// ntfy makes a file of a message of 4,096 bytes, and refuses JSON of twice that.
const MAX_MESSAGE_BYTES: usize = 4000;
const DAILY_QUOTA_CODE: u64 = 42908;

pub struct Ntfy {
    api_url: String,
    token: Option<String>,
    client: reqwest::Client,
}

impl Ntfy {
    pub fn new(account: Account, client: reqwest::Client) -> Result<Self, String> {
        let api_url = account.api_url_or("https://ntfy.sh");
        Ok(Self { api_url, token: account.token, client })
    }

    async fn call(&self, request: RequestBuilder) -> Result<Value, Trouble> {
        let answer = request::send(NAME, self.token.iter().fold(request, RequestBuilder::bearer_auth)).await?;
        let body = answer.json();
        if answer.is_success() {
            return Ok(body);
        }
        let mut trouble = answer.trouble(NAME, body["error"].as_str().unwrap_or_default());
        // It names no time. By default it allows another request every 5 s, and bans those who insist.
        if answer.status == 429 && trouble.retry == Retry::Soon {
            trouble.retry = after_seconds(if body["code"] == DAILY_QUOTA_CODE { 3600 } else { 10 });
        }
        Err(trouble)
    }
}

#[async_trait]
impl Service for Ntfy {
    /// Plain text, since ntfy's Markdown would load images.
    fn parts(&self, message: &Outgoing) -> Vec<Value> {
        let text = message.verbatim.iter().fold(message.text.clone(), |text, verbatim| text + "\n\n" + verbatim);
        let in_json = |c: char| match c {
            '"' | '\\' | '\n' => 2,
            ..' ' => 6,
            _ => c.len_utf8(),
        };
        // Or ntfy would put "triggered" in its place.
        let text = if text.trim().is_empty() { "(empty)" } else { text.trim() };
        let part = |piece| json!({"title": "abide", "message": piece, "click": message.link});
        split::pieces(text, MAX_MESSAGE_BYTES, in_json).into_iter().map(part).collect()
    }

    async fn send(&self, chat: &str, part: &Value, _key: &str) -> Result<(), Trouble> {
        let mut body = part.clone();
        body["topic"] = chat.into();
        self.call(self.client.post(format!("{}/", self.api_url)).json(&body)).await.map(drop)
    }

    async fn check(&self) -> Result<String, Trouble> {
        let path = if self.token.is_some() { "account" } else { "health" };
        let answer = self.call(self.client.get(format!("{}/v1/{path}", self.api_url))).await?;
        match answer["username"].as_str() {
            Some(user) => Ok(format!("publishes as {user}")),
            None if answer["healthy"] == true => Ok("publishes with no account".into()),
            None => Err(Trouble::lasting("that is not a healthy ntfy server; check `api_url`")),
        }
    }
}

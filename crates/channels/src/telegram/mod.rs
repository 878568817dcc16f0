//! Telegram's Bot API, by long polling. A chat is `ID`, or `ID:TOPIC` in a forum.

mod message;
mod update;

use std::collections::BTreeSet;
use std::sync::OnceLock;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};

use self::update::Bot;
use crate::request::{self, Answer};
use crate::words::required;
use crate::{Account, Incoming, Outgoing, Polled, Retry, Service, Trouble};

const NAME: &str = "Telegram";
/// How long Telegram holds a poll. Proxies tend to drop a connection that is quiet for a minute.
const POLL_WAIT: Duration = Duration::from_secs(25);
/// The cursor holds each, and anyone can add a bot to a group.
const MAX_MOVES: usize = 200;
/// Telegram answers 400 for these too, though the fault is the chat's and not the message's.
const CHAT_FAULTS: [&str; 7] =
    ["not found", "rights", "topic_", "chat_write_forbidden", "chat_restricted", "peer_id_invalid", "upgraded"];

pub struct Telegram {
    client: reqwest::Client,
    api_url: String,
    token: String,
    bot: OnceLock<Bot>,
}

impl Telegram {
    pub fn new(account: Account, client: reqwest::Client) -> Result<Self, String> {
        let token = required(account.token.as_deref(), "token_env", "a variable that holds the bot's token")?;
        // It becomes part of a URL.
        if !token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b":_-".contains(&byte)) {
            return Err("the variable of `token_env` must hold only a bot's token, such as 123456:AbC-dEf".into());
        }
        Ok(Self { client, api_url: account.api_url_or("https://api.telegram.org"), token, bot: OnceLock::new() })
    }

    async fn ask(&self, method: &str, body: &Value) -> Result<Answer, Trouble> {
        let request = self.client.post(format!("{}/bot{}/{method}", self.api_url, self.token)).json(body);
        let held = Duration::from_secs(body["timeout"].as_u64().unwrap_or(0));
        request::send_within(NAME, request, request::TIME_LIMIT + held).await
    }

    fn result(&self, answer: &Answer) -> Result<Value, Trouble> {
        let mut body = answer.json();
        if body["ok"] == true {
            return Ok(body["result"].take());
        }
        let words = body["description"].as_str().unwrap_or_default().replace(&self.token, "TOKEN");
        let mut trouble = answer.trouble(NAME, &words);
        let words = words.to_lowercase();
        if let Some(seconds) = body["parameters"]["retry_after"].as_u64() {
            trouble.retry = request::after_seconds(seconds);
        } else if matches!(answer.status.as_u16(), 401 | 404) {
            trouble.why += "; check the bot's token";
        } else if words.contains("other getupdates") {
            // The other one may be a server that is just ending.
            trouble.retry = Retry::Soon;
        } else if trouble.retry == Retry::Never && CHAT_FAULTS.iter().any(|fault| words.contains(fault)) {
            trouble.retry = Retry::Seldom;
        }
        Err(trouble)
    }

    async fn call(&self, method: &str, body: &Value) -> Result<Value, Trouble> {
        self.result(&self.ask(method, body).await?)
    }

    async fn who_am_i(&self) -> Result<Bot, Trouble> {
        let bot = serde_json::from_value(self.call("getMe", &json!({})).await?);
        bot.map_err(|_| Trouble::lasting("Telegram did not say who the bot is; check `api_url`"))
    }
}

#[async_trait]
impl Service for Telegram {
    fn parts(&self, message: &Outgoing) -> Vec<Value> {
        message::parts(message)
    }

    async fn send(&self, chat: &str, part: &Value, _key: &str) -> Result<(), Trouble> {
        let mut body = part.clone();
        let (id, topic) = chat.split_once(':').map_or((chat, None), |(id, topic)| (id, Some(topic)));
        body["chat_id"] = id.parse::<i64>().map_or_else(|_| id.into(), Value::from);
        if let Some(topic) = topic {
            let wrong = |_| Trouble::lasting(format!("`{chat}` is not a Telegram chat; write ID or ID:TOPIC"));
            body["message_thread_id"] = topic.parse::<i64>().map_err(wrong)?.into();
        }
        let mut answer = self.ask("sendMessage", &body).await?;
        // A group gets a new id when it becomes a supergroup.
        if let Some(moved) = answer.json()["parameters"]["migrate_to_chat_id"].as_i64() {
            body["chat_id"] = moved.into();
            answer = self.ask("sendMessage", &body).await?;
        }
        self.result(&answer).map(drop)
    }

    fn polls(&self) -> bool {
        true
    }

    async fn poll(&self, cursor: Option<&str>) -> Result<Polled, Trouble> {
        let bot = match self.bot.get() {
            Some(bot) => bot,
            None => self.who_am_i().await.map(|bot| self.bot.get_or_init(|| bot))?,
        };
        let mut words = cursor.unwrap_or_default().split(' ');
        let offset = words.next().and_then(|offset| offset.parse::<i64>().ok());
        let kinds = ["message", "callback_query"];
        let body = json!({"offset": offset.unwrap_or(0), "timeout": POLL_WAIT.as_secs(), "allowed_updates": kinds});
        let result = self.call("getUpdates", &body).await?;
        let updates = result.as_array().ok_or_else(|| Trouble::lasting("Telegram sent no updates; check `api_url`"))?;
        let next = updates.last().and_then(|update| update["update_id"].as_i64()?.checked_add(1));
        // A group gets a new id when it becomes a supergroup. It keeps its old one here, and so its job.
        let mut moves = BTreeSet::from_iter(words.map(str::to_owned));
        moves.extend(updates.iter().filter_map(update::moved).take(MAX_MOVES.saturating_sub(moves.len())));
        let as_before = |message: Incoming| {
            let old = moves.iter().find_map(|moved| moved.strip_prefix(&message.chat)?.strip_prefix('='));
            Incoming { chat: old.map_or_else(|| message.chat.clone(), str::to_owned), ..message }
        };
        Ok(Polled {
            messages: updates.iter().filter_map(|update| update::read(update, bot)).map(as_before).collect(),
            cursor: next.or(offset).map(|offset| moves.iter().fold(offset.to_string(), |all, moved| all + " " + moved)),
        })
    }

    /// A pressed button spins until it is answered.
    async fn acknowledge(&self, message: &Incoming) {
        if let Some(press) = &message.receipt
            && let Err(trouble) = self.call("answerCallbackQuery", &json!({"callback_query_id": press})).await
        {
            tracing::debug!(%trouble, "a press of a button was not answered");
        }
    }

    fn spell(&self, command: &str) -> String {
        format!("/{command}")
    }

    async fn check(&self) -> Result<String, Trouble> {
        let bot = self.who_am_i().await?;
        if self.call("getWebhookInfo", &json!({})).await?["url"].as_str().is_some_and(|url| !url.is_empty()) {
            return Err(Trouble::lasting(
                "the bot has a webhook, so it cannot be polled; call Telegram's deleteWebhook",
            ));
        }
        Ok(format!("@{}", bot.username))
    }
}

//! GitHub and GitLab, where a mention is a message, and its issue or request is the chat.

mod comments;
mod github;
mod gitlab;
mod markdown;
mod mention;
mod references;

use std::sync::OnceLock;

use jiff::Timestamp;
use serde_json::{Value, json};

pub use github::GitHub;
pub use gitlab::GitLab;

use crate::request::{Answer, after_seconds};
use crate::{Account, Incoming, Outgoing, Rejection, Retry, Trouble, split};

/// Keeps a description with a pasted log from filling the model's context.
const MAX_CONTEXT_CHARS: usize = 8000;
/// What both ask for when a limit names no time.
const LIMIT_WAIT_S: u64 = 60;

/// What the two have in common.
struct Forge {
    api_url: String,
    token: String,
    secret: String,
    client: reqwest::Client,
    /// From the settings, or else from the service once it has been asked.
    name: OnceLock<String>,
}

/// Something that a person has newly written.
struct Post<'a> {
    id: String,
    chat: String,
    author_id: u64,
    login: &'a str,
    text: &'a str,
    /// Such as `issue ada/site#7`.
    place: String,
    url: &'a str,
    title: &'a str,
    /// None if the post is the description.
    description: Option<&'a str>,
    /// The file and line of a comment on a diff.
    line: Option<(&'a str, Option<u64>)>,
}

impl Forge {
    fn new(account: Account, client: reqwest::Client, api_url: &str) -> Result<Self, String> {
        let api_url = account.api_url_or(api_url);
        let given = |value: Option<String>| value.filter(|value| !value.is_empty());
        let name = given(account.mention.map(|name| name.trim().trim_start_matches('@').to_owned()));
        Ok(Self {
            api_url,
            token: given(account.token).ok_or("it needs `token_env`, for a token that may write comments")?,
            secret: given(account.secret).ok_or("it needs `secret_env`, for the webhook's secret")?,
            client,
            name: name.map_or_else(OnceLock::new, OnceLock::from),
        })
    }

    /// `user` asks the service for the token's own.
    async fn name(&self, user: impl Future<Output = Result<String, Trouble>>) -> Result<&str, Trouble> {
        if let Some(name) = self.name.get() {
            return Ok(name);
        }
        let name = user.await?;
        Ok(self.name.get_or_init(|| name))
    }

    async fn message(
        &self,
        post: Option<Post<'_>>,
        user: impl Future<Output = Result<String, Trouble>>,
    ) -> Result<Option<Incoming>, Trouble> {
        let Some(post) = post.filter(|post| post.text.contains('@') && !post.text.starts_with(comments::MARKER)) else {
            return Ok(None);
        };
        let text = mention::without_mentions(post.text, self.name(user).await?);
        Ok(text.map(|text| Incoming {
            context: Some(post.context()),
            text: if text.is_empty() && post.description.is_none() { post.title.into() } else { text },
            id: post.id,
            chat: post.chat,
            sender: post.author_id.to_string(),
            login: Some(post.login.into()),
            receipt: None,
        }))
    }

    /// The commands are spelled only here, since that may take a request for abide's name.
    async fn comment(
        &self,
        part: &Value,
        user: impl Future<Output = Result<String, Trouble>>,
    ) -> Result<Value, Trouble> {
        let mut body = words(&part["body"]).to_owned();
        if let Some(buttons) = part["buttons"].as_array() {
            self.name(user).await?;
            body += "\n\nAnswer with a comment of its own:\n";
            for button in buttons {
                body += &format!("\n- {}: `{}`", words(&button["label"]), self.spell(words(&button["command"])));
            }
        }
        Ok(json!({"body": body}))
    }

    fn spell(&self, command: &str) -> String {
        format!("@{} {command}", self.name.get().map_or("NAME", String::as_str))
    }

    fn checked(&self, user: String) -> String {
        format!("posts as {user}, and listens for @{}", self.name.get_or_init(|| user.clone()))
    }
}

impl Post<'_> {
    fn context(&self) -> String {
        let mut context = format!("This comes from {} ({}).", self.place, self.url);
        if let Some((path, line)) = self.line {
            let line = line.map(|line| format!(", line {line}")).unwrap_or_default();
            context += &format!(" It is a comment on {path}{line}.");
        }
        context += &format!("\n\nTitle: {}", self.title);
        if let Some(description) = self.description.filter(|description| !description.is_empty()) {
            let start = split::first(description, MAX_CONTEXT_CHARS, |_| 1);
            context +=
                &format!("\n\n{start}{}", if start.len() < description.len() { "\n[The rest is cut.]" } else { "" });
        }
        context
    }
}

fn parts(message: &Outgoing, max_bytes: usize) -> Vec<Value> {
    let mut parts: Vec<_> =
        markdown::comments(message, max_bytes).into_iter().map(|body| json!({"body": body})).collect();
    if let Some(last) = parts.last_mut().filter(|_| !message.buttons.is_empty()) {
        last["buttons"] = json!(message.buttons);
    }
    parts
}

fn payload(json: &[u8]) -> Result<Value, Rejection> {
    serde_json::from_slice(json).map_err(|error| Rejection::Unreadable(format!("the payload is not JSON: {error}")))
}

/// An empty description is null.
fn words(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn number(value: &Value, what: &str) -> Result<u64, Rejection> {
    value.as_u64().ok_or_else(|| Rejection::Unreadable(format!("the payload has no {what}")))
}

fn user_name(service: &str, name: &Value) -> Result<String, Trouble> {
    let unnamed = || Trouble::lasting(format!("{service} named no user for the token; check `api_url`"));
    name.as_str().map(str::to_owned).ok_or_else(unnamed)
}

/// For a rate limit without `Retry-After`. `reset` is in seconds since 1970.
fn wait_for_limit(answer: &Answer, reset: Option<&str>) -> Retry {
    // The service's own clock, where it tells it, since this machine's may be off.
    let dated = answer.header("date").and_then(|date| jiff::fmt::rfc2822::parse(date).ok());
    let now = dated.map_or_else(Timestamp::now, |date| date.timestamp()).as_second().unsigned_abs();
    let reset = reset.and_then(|reset| reset.parse::<u64>().ok());
    after_seconds(reset.map_or(LIMIT_WAIT_S, |reset| reset.saturating_sub(now)))
}

fn is_path(path: &str) -> bool {
    let is_name = |name: &str| name.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_.".contains(&c));
    path.split('/').all(|name| is_name(name) && !matches!(name, "" | "." | ".."))
}

fn no_chat(chat: &str, example: &str) -> Trouble {
    Trouble { why: format!("`{}` is not a chat here; write it as {example}", chat.escape_debug()), retry: Retry::Never }
}

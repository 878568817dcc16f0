//! GitHub's webhooks and REST API. A chat is `OWNER/REPOSITORY#NUMBER`, in lower case.

use async_trait::async_trait;
use reqwest::RequestBuilder;
use serde_json::Value;

use super::{Forge, Post, is_path, no_chat, number, payload, user_name, wait_for_limit, words};
use crate::request::{self, Answer};
use crate::{Account, Hook, Outgoing, Received, Rejection, Retry, Service, Trouble, signature};

const NAME: &str = "GitHub";
/// GitHub Enterprise Server has this one too.
const API_VERSION: &str = "2022-11-28";
/// GitHub refuses more characters than this.
const MAX_COMMENT_BYTES: usize = 65_536;

pub struct GitHub(Forge);

impl GitHub {
    pub fn new(account: Account, client: reqwest::Client) -> Result<Self, String> {
        Forge::new(account, client, "https://api.github.com").map(Self)
    }

    async fn ask(&self, request: RequestBuilder) -> Result<Answer, Trouble> {
        let request = request
            .bearer_auth(&self.0.token)
            .header("accept", "application/vnd.github+json")
            .header("x-github-api-version", API_VERSION)
            .header("user-agent", concat!("abide/", env!("CARGO_PKG_VERSION")));
        request::send(NAME, request).await
    }

    fn result(answer: &Answer) -> Result<Value, Trouble> {
        let body = answer.json();
        if answer.is_success() {
            return Ok(body);
        }
        let said = format!("{} {}", words(&body["message"]), words(&body["errors"][0]["message"]));
        let mut trouble = answer.trouble(NAME, &said);
        let is_spent = answer.header("x-ratelimit-remaining") == Some("0");
        let is_limited = match answer.status.as_u16() {
            429 => true,
            403 => is_spent || said.to_lowercase().contains("rate limit"),
            422 => said.contains("submitted too quickly"),
            _ => false,
        };
        if is_limited && !matches!(trouble.retry, Retry::After(_)) {
            trouble.retry = wait_for_limit(answer, answer.header("x-ratelimit-reset").filter(|_| is_spent));
        }
        Err(trouble)
    }

    async fn user(&self) -> Result<String, Trouble> {
        user_name(
            NAME,
            &Self::result(&self.ask(self.0.client.get(format!("{}/user", self.0.api_url))).await?)?["login"],
        )
    }
}

#[async_trait]
impl Service for GitHub {
    fn parts(&self, message: &Outgoing) -> Vec<Value> {
        super::parts(message, MAX_COMMENT_BYTES)
    }

    async fn send(&self, chat: &str, part: &Value, _key: &str) -> Result<(), Trouble> {
        let place =
            chat.split_once('#').and_then(|(repository, number)| Some((repository, number.parse::<u64>().ok()?)));
        let place = place.filter(|(repository, _)| is_path(repository) && repository.matches('/').count() == 1);
        let (repository, number) = place.ok_or_else(|| no_chat(chat, "OWNER/REPOSITORY#NUMBER"))?;
        let url = format!("{}/repos/{repository}/issues/{number}/comments", self.0.api_url);
        let comment = self.0.comment(part, self.user()).await?;
        let mut answer = self.ask(self.0.client.post(url).json(&comment)).await?;
        // The repository was renamed or transferred. The token goes to no other server.
        let is_own = |moved: &&str| moved.strip_prefix(&self.0.api_url).is_some_and(|path| path.starts_with('/'));
        if let Some(moved) = answer.header("location").filter(is_own).filter(|_| answer.status.is_redirection()) {
            answer = self.ask(self.0.client.post(moved).json(&comment)).await?;
        }
        Self::result(&answer).map(drop)
    }

    async fn receive(&self, request: &Hook) -> Result<Received, Rejection> {
        signature::check_github(&self.0.secret, request).map_err(|why| Rejection::Unproven(why.into()))?;
        let event = payload(&request.json())?;
        let message = self.0.message(post(request.header("x-github-event"), &event)?, self.user()).await?;
        Ok(Received { messages: message.into_iter().collect(), ..Received::default() })
    }

    fn spell(&self, command: &str) -> String {
        self.0.spell(command)
    }

    async fn check(&self) -> Result<String, Trouble> {
        Ok(self.0.checked(self.user().await?))
    }
}

fn post<'a>(kind: &str, event: &'a Value) -> Result<Option<Post<'a>>, Rejection> {
    let (written, about) = match (kind, words(&event["action"])) {
        // An issue that was transferred is opened again, with `changes`.
        ("issues", "opened") if event["changes"].is_null() => ("issue", "issue"),
        ("pull_request", "opened") => ("pull_request", "pull_request"),
        ("issue_comment", "created") => ("comment", "issue"),
        ("pull_request_review_comment", "created") => ("comment", "pull_request"),
        ("pull_request_review", "submitted") => ("review", "pull_request"),
        _ => return Ok(None),
    };
    let (post, issue) = (&event[written], &event[about]);
    let chat =
        format!("{}#{}", words(&event["repository"]["full_name"]), number(&issue["number"], "number")?).to_lowercase();
    let is_request = about == "pull_request" || issue["pull_request"].is_object();
    Ok(Some(Post {
        // Not the delivery's id, which is another for each webhook that reports it.
        id: format!("{kind}/{}", number(&post["id"], "id")?),
        author_id: number(&post["user"]["id"], "author")?,
        login: words(&post["user"]["login"]),
        text: words(&post["body"]),
        place: format!("the GitHub {} {chat}", if is_request { "pull request" } else { "issue" }),
        chat,
        url: words(&issue["html_url"]),
        title: words(&issue["title"]),
        description: (written != about).then(|| words(&issue["body"])),
        line: post["path"].as_str().map(|path| (path, post["line"].as_u64())),
    }))
}

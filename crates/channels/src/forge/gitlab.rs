//! GitLab's webhooks and REST API. A chat is `PROJECT#ISSUE` or `PROJECT!REQUEST`, and for an internal thread
//! `/THREAD` follows.

use async_trait::async_trait;
use reqwest::RequestBuilder;
use serde_json::Value;

use super::{Forge, Post, is_path, no_chat, number, payload, user_name, wait_for_limit, words};
use crate::{Account, Hook, Outgoing, Received, Rejection, Retry, Service, Trouble, request};

const NAME: &str = "GitLab";
/// GitLab refuses more characters than this.
const MAX_NOTE_BYTES: usize = 1_000_000;

pub struct GitLab(Forge);

impl GitLab {
    pub fn new(account: Account, client: reqwest::Client) -> Result<Self, String> {
        let mut forge = Forge::new(account, client, "https://gitlab.com")?;
        if !forge.api_url.ends_with("/api/v4") {
            forge.api_url += "/api/v4";
        }
        Ok(Self(forge))
    }

    async fn call(&self, request: RequestBuilder) -> Result<Value, Trouble> {
        // Unlike PRIVATE-TOKEN, this header does not follow a redirect to another host.
        let answer = request::send(NAME, request.bearer_auth(&self.0.token)).await?;
        let body = answer.json();
        if answer.is_success() {
            return Ok(body);
        }
        let said = ["message", "error_description", "error"].into_iter().find_map(|field| body.get(field));
        let said = said.map(|said| said.as_str().map_or_else(|| said.to_string(), str::to_owned));
        let mut trouble = answer.trouble(NAME, &said.unwrap_or_default());
        if answer.status == 429 && !matches!(trouble.retry, Retry::After(_)) {
            trouble.retry = wait_for_limit(&answer, answer.header("ratelimit-reset"));
        }
        Err(trouble)
    }

    async fn user(&self) -> Result<String, Trouble> {
        user_name(NAME, &self.call(self.0.client.get(format!("{}/user", self.0.api_url))).await?["username"])
    }
}

#[async_trait]
impl Service for GitLab {
    fn parts(&self, message: &Outgoing) -> Vec<Value> {
        super::parts(message, MAX_NOTE_BYTES)
    }

    async fn send(&self, chat: &str, part: &Value, _key: &str) -> Result<(), Trouble> {
        let path = notes_path(chat).ok_or_else(|| no_chat(chat, "PROJECT#ISSUE or PROJECT!REQUEST"))?;
        let request = self.0.client.post(format!("{}/{path}", self.0.api_url));
        self.call(request.json(&self.0.comment(part, self.user()).await?)).await.map(drop)
    }

    async fn receive(&self, request: &Hook) -> Result<Received, Rejection> {
        crate::signature::check_gitlab(&self.0.secret, request).map_err(|why| Rejection::Unproven(why.into()))?;
        let event = payload(&request.body)?;
        let message = self.0.message(post(&event)?, self.user()).await?;
        Ok(Received { messages: message.into_iter().collect(), ..Received::default() })
    }

    fn spell(&self, command: &str) -> String {
        self.0.spell(command)
    }

    async fn check(&self) -> Result<String, Trouble> {
        Ok(self.0.checked(self.user().await?))
    }
}

fn notes_path(chat: &str) -> Option<String> {
    let (project, rest) = chat.split_once(['#', '!']).filter(|(project, _)| is_path(project))?;
    let kind = if chat[project.len()..].starts_with('#') { "issues" } else { "merge_requests" };
    let (number, thread) = match rest.split_once('/') {
        Some((number, thread)) => (number, is_path(thread).then(|| format!("discussions/{thread}/"))?),
        None => (rest, String::new()),
    };
    Some(format!("projects/{}/{kind}/{}/{thread}notes", project.replace('/', "%2F"), number.parse::<u64>().ok()?))
}

fn post(event: &Value) -> Result<Option<Post<'_>>, Rejection> {
    let (kind, post) = (words(&event["object_kind"]), &event["object_attributes"]);
    let (issue, is_request) = match (kind, post["action"].as_str(), words(&post["noteable_type"])) {
        ("issue" | "work_item", Some("open"), _) => (post, false),
        ("merge_request", Some("open"), _) => (post, true),
        // Versions that report no edits name no action.
        ("note", Some("create") | None, "Issue") => (&event["issue"], false),
        ("note", Some("create") | None, "MergeRequest") => (&event["merge_request"], true),
        _ => return Ok(None),
    };
    let author_id = number(&event["user"]["id"], "user")?;
    // Whoever moves or clones an issue opens it again, with another's words. An epic has no project.
    let is_anothers = post["author_id"].as_u64().is_some_and(|id| id != author_id);
    if is_anothers || post["system"] == true || event["project"].is_null() {
        return Ok(None);
    }
    let (what, sign) = if is_request { ("merge request", '!') } else { ("issue", '#') };
    let reference = format!("{sign}{}", number(&issue["iid"], "iid")?);
    let mut chat = format!("{}{reference}", number(&event["project"]["id"], "project")?);
    // A note with `internal` is silently public if the token lacks the right. A reply in the thread is refused instead.
    if post["internal"] == true || event["event_type"] == "confidential_note" && post["internal"] != false {
        chat += &format!("/{}", words(&post["discussion_id"]));
    }
    let (is_note, position) = (kind == "note", &post["position"]);
    Ok(Some(Post {
        id: format!("{}/{}", kind.replace("work_item", "issue"), number(&post["id"], "id")?),
        chat,
        author_id,
        login: words(&event["user"]["username"]),
        text: words(&post[if is_note { "note" } else { "description" }]),
        place: format!("the GitLab {what} {}{reference}", words(&event["project"]["path_with_namespace"])),
        url: words(&post["url"]),
        title: words(&issue["title"]),
        description: is_note.then(|| words(&issue["description"])),
        line: position["new_path"].as_str().map(|path| (path, position["new_line"].as_u64())),
    }))
}

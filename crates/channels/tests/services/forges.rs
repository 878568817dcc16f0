//! GitHub's and GitLab's webhooks and APIs.

use std::time::Duration;

use abide_channels::{Account, Button, GitHub, GitLab, Hook, Incoming, Outgoing, Rejection, Retry, Service, signature};
use axum::Json;
use axum::response::AppendHeaders;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Method, StatusCode};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::stand_in::{StandIn, client};

pub const MARKER: &str = "<!-- abide -->\n\n";
const SECRET: &str = "hook-secret";

pub fn account(url: &str) -> Account {
    let (token, secret, mention) = (Some("api-token".into()), Some(SECRET.into()), Some("@helper".into()));
    Account { api_url: Some(url.into()), token, secret, mention, ..Account::default() }
}

fn hook(headers: &[(&'static str, &str)], body: String) -> Hook {
    let headers =
        headers.iter().map(|(name, value)| (http::HeaderName::from_static(name), value.parse().expect("a value")));
    let now = Timestamp::constant(1_800_000_000, 0);
    Hook { method: Method::POST, query: String::new(), headers: headers.collect(), body: body.into(), now }
}

fn github_hook(kind: &str, content_type: &str, body: String) -> Hook {
    let signed = format!("sha256={}", signature::sign(SECRET, body.as_bytes()));
    hook(&[("x-github-event", kind), ("x-hub-signature-256", &signed), ("content-type", content_type)], body)
}

fn github_event(action: &str, text: &str) -> Value {
    let post =
        |id| json!({"id": id, "body": text, "user": {"id": 7, "login": "ada"}, "number": 3, "title": "It fails"});
    json!({"action": action, "repository": {"full_name": "ada/site"},
           "issue": post(1), "pull_request": post(2), "comment": post(3), "review": post(4)})
}

async fn on_github(kind: &str, event: &Value) -> Option<Incoming> {
    let service = GitHub::new(account(""), client()).expect("an account");
    service.receive(&github_hook(kind, "application/json", event.to_string())).await.expect("it is read").messages.pop()
}

fn gitlab_note(attributes: Value) -> Value {
    let mut event = json!({"object_kind": "note", "event_type": "note", "user": {"id": 7, "username": "ada"},
        "project": {"id": 42, "path_with_namespace": "ada/site"},
        "issue": {"iid": 3, "title": "It fails", "description": "Since Monday"}, "merge_request": {"iid": 4},
        "object_attributes": {"id": 9, "author_id": 7, "action": "create", "noteable_type": "Issue", "iid": 5,
                              "note": "@helper go", "description": "@helper go", "discussion_id": "6a9c"}});
    for (name, value) in attributes.as_object().expect("an object") {
        let holder = if event.get(name).is_some() { &mut event } else { &mut event["object_attributes"] };
        holder[name] = value.clone();
    }
    event
}

#[tokio::test]
async fn only_a_persons_own_mention_is_a_message() {
    for (text, expected) in [
        ("@helper fix it", Some("fix it")),
        ("@Helper, fix\r\n**it**", Some("fix\n**it**")),
        ("> old\n\nthen **@helper** é, @helper.", Some("> old\n\nthen é, .")),
        ("> @helper a\nlazy @helper", None),
        (">>>\n@helper a\n>>>", None),
        ("`@helper`\n\n    @helper\n\n```\n@helper\n```", None),
        ("<code>@helper</code> <!-- @helper -->\n\n<blockquote>\n\n@helper\n\n</blockquote>", None),
        ("@helpers @helper-2 @helper_x @helper.x @helper/team a@helper https://a.test/@helper @helpeé", None),
        ("<!-- abide -->\n\n@helper stop", None),
        ("> <!-- abide -->\n\n@helper stop", Some("> <!-- abide -->\n\nstop")),
    ] {
        let message = on_github("issue_comment", &github_event("created", text)).await;
        assert_eq!(message.map(|message| message.text).as_deref(), expected, "{text}");
    }
}

#[tokio::test]
async fn github_reports_new_posts_and_no_edits() {
    for (kind, action, id) in [
        ("issues", "opened", "issues/1"),
        ("pull_request", "opened", "pull_request/2"),
        ("issue_comment", "created", "issue_comment/3"),
        ("pull_request_review_comment", "created", "pull_request_review_comment/3"),
        ("pull_request_review", "submitted", "pull_request_review/4"),
    ] {
        let Incoming { id: got, chat, sender, login, context, .. } =
            on_github(kind, &github_event(action, "@helper go")).await.unwrap();
        assert_eq!([got, chat, sender, login.unwrap()], [id, "ada/site#3", "7", "ada"]);
        assert!(context.unwrap().contains("Title: It fails"));
        assert_eq!(on_github(kind, &github_event("edited", "@helper go")).await, None);
    }
    assert_eq!(on_github("ping", &json!({"zen": "Hello"})).await, None);
    assert_eq!(on_github("issues", &github_event("opened", "@helper")).await.unwrap().text, "It fails");
}

#[tokio::test]
async fn github_verifies_json_and_forms() {
    let service = GitHub::new(account(""), client()).unwrap();
    let event = github_event("created", "@helper 1 + 1 & é").to_string();
    let form = form_urlencoded::Serializer::new(String::new()).append_pair("payload", &event).finish();
    let mut request = github_hook("issue_comment", "application/x-www-form-urlencoded", form);
    assert_eq!(service.receive(&request).await.unwrap().messages[0].text, "1 + 1 & é");
    request.body = event.clone().into();
    for wrong in [request, hook(&[("x-github-event", "issue_comment")], event)] {
        assert!(matches!(service.receive(&wrong).await, Err(Rejection::Unproven(_))));
    }
    let cut = github_hook("issues", "application/json", "{".into());
    assert!(matches!(service.receive(&cut).await, Err(Rejection::Unreadable(_))));
    let unsigned = Account { secret: None, ..account("") };
    assert!(GitHub::new(unsigned, client()).err().unwrap().contains("secret_env"));
    assert!(GitLab::new(Account::default(), client()).err().unwrap().contains("token_env"));
}

#[tokio::test]
async fn gitlab_answers_where_it_was_asked() {
    let api = StandIn::start(|_| StatusCode::CREATED).await;
    let service = GitLab::new(account(&api.url), client()).unwrap();
    for (changes, expected) in [
        (json!({}), Some("issues/3/notes")),
        (json!({"noteable_type": "MergeRequest", "action": null}), Some("merge_requests/4/notes")),
        (json!({"object_kind": "issue", "action": "open"}), Some("issues/5/notes")),
        (json!({"object_kind": "merge_request", "action": "open"}), Some("merge_requests/5/notes")),
        (json!({"internal": true}), Some("issues/3/discussions/6a9c/notes")),
        (json!({"event_type": "confidential_note"}), Some("issues/3/discussions/6a9c/notes")),
        (json!({"event_type": "confidential_note", "internal": false}), Some("issues/3/notes")),
        (json!({"action": "update"}), None),
        (json!({"system": true}), None),
        (json!({"noteable_type": "Commit"}), None),
        (json!({"object_kind": "issue", "action": "open", "author_id": 8}), None),
    ] {
        let request = hook(&[("x-gitlab-token", SECRET)], gitlab_note(changes.clone()).to_string());
        let mut path = None;
        for message in service.receive(&request).await.unwrap().messages {
            assert_eq!([message.text, message.sender], ["go", "7"]);
            service.send(&message.chat, &service.parts(&Outgoing::default())[0], "k").await.unwrap();
            path = api.seen().pop().map(|seen| seen.uri.to_string());
        }
        assert_eq!(path, expected.map(|path| format!("/api/v4/projects/42/{path}")), "{changes}");
    }
    service.send("ada/site!4", &json!({}), "k").await.unwrap();
    assert_eq!(api.seen().pop().unwrap().uri, "/api/v4/projects/ada%2Fsite/merge_requests/4/notes");
    assert_eq!(service.send("42#3/", &json!({}), "k").await.unwrap_err().retry, Retry::Never);
}

#[tokio::test]
async fn gitlab_verifies_either_kind_of_token() {
    let body = gitlab_note(json!({})).to_string();
    let plain = GitLab::new(account(""), client()).unwrap();
    for headers in [&[][..], &[("x-gitlab-token", "hook-secre")]] {
        assert!(matches!(plain.receive(&hook(headers, body.clone())).await, Err(Rejection::Unproven(_))));
    }
    let secret = Some(format!("whsec_{}", BASE64_STANDARD.encode("key")));
    let signing = GitLab::new(Account { secret, ..account("") }, client()).unwrap();
    for (key, time, is_right) in
        [("key", "1800000010", true), ("other", "1800000010", false), ("key", "1799999000", false)]
    {
        let signed = hex::decode(signature::sign(key, format!("id.{time}.{body}").as_bytes())).unwrap();
        let signed = format!("v1,AAAA v1,{}", BASE64_STANDARD.encode(signed));
        let request =
            hook(&[("webhook-id", "id"), ("webhook-timestamp", time), ("webhook-signature", &signed)], body.clone());
        assert_eq!(signing.receive(&request).await.is_ok(), is_right, "{key} {time}");
    }
}

#[tokio::test]
async fn the_name_to_type_is_the_tokens_user_by_default() {
    let api = StandIn::start(|_| Json(json!({"login": "robot"}))).await;
    let service = GitHub::new(Account { mention: None, ..account(&api.url) }, client()).unwrap();
    let buttons = vec![Button { label: "Approve".into(), command: "approve a1".into() }];
    let parts = service.parts(&Outgoing { text: "May I?".into(), buttons, ..Outgoing::default() });
    service.send("ada/site#3", &parts[0], "k").await.unwrap();
    let [user, posted] = &api.seen()[..] else { panic!("{:?}", api.seen()) };
    assert_eq!([user.uri.path(), posted.uri.path()], ["/user", "/repos/ada/site/issues/3/comments"]);
    assert_eq!(posted.headers["authorization"], "Bearer api-token");
    assert!(posted.headers.contains_key("x-github-api-version") && posted.headers.contains_key("user-agent"));
    assert!(posted.json()["body"].as_str().unwrap().ends_with("- Approve: `@robot approve a1`"));
    assert_eq!(service.send("../site#3", &parts[0], "k").await.unwrap_err().retry, Retry::Never);
}

#[tokio::test]
async fn limits_and_errors_say_when_to_try_again() {
    let after = |seconds| Retry::After(Duration::from_secs(seconds));
    let (date, reset) = (("date", "Fri, 15 Jan 2027 08:00:00 GMT"), ("x-ratelimit-reset", "1800000900"));
    for (is_github, status, headers, message, expected) in [
        (true, 403, vec![date, reset, ("x-ratelimit-remaining", "0")], "API rate limit exceeded", after(900)),
        (
            true,
            403,
            vec![date, reset, ("x-ratelimit-remaining", "9")],
            "You have exceeded a secondary rate limit",
            after(60),
        ),
        (true, 429, vec![reset, ("retry-after", "7")], "", after(7)),
        (true, 403, vec![reset], "Resource not accessible by personal access token", Retry::Seldom),
        (true, 422, vec![], "Validation Failed", Retry::Never),
        (true, 502, vec![], "", Retry::Soon),
        (false, 429, vec![date, ("ratelimit-reset", "1800000030")], "", after(30)),
        (false, 429, vec![], "This endpoint has been requested too many times", after(60)),
        (false, 401, vec![], "401 Unauthorized", Retry::Seldom),
    ] {
        let status = StatusCode::from_u16(status).unwrap();
        let api =
            StandIn::start(move |_| (status, AppendHeaders(headers.clone()), Json(json!({"message": message})))).await;
        let service: Box<dyn Service> = match is_github {
            true => Box::new(GitHub::new(account(&api.url), client()).unwrap()),
            false => Box::new(GitLab::new(account(&api.url), client()).unwrap()),
        };
        let trouble = service.send("ada/site#3", &json!({}), "k").await.unwrap_err();
        assert_eq!((trouble.retry, trouble.why.contains(message)), (expected, true), "{trouble}");
    }
}

#[tokio::test]
async fn a_moved_repository_is_followed_and_a_sign_in_page_is_no_delivery() {
    let github = StandIn::start(|seen| {
        let moved = format!("http://{}/repositories/9", seen.headers["host"].to_str().unwrap());
        match seen.uri.path() {
            "/repositories/9" => (StatusCode::CREATED, [("location", moved)], "{}"),
            path if path.contains("/old/") => (StatusCode::TEMPORARY_REDIRECT, [("location", moved)], ""),
            _ => (StatusCode::OK, [("location", moved)], "<html>Sign in</html>"),
        }
    })
    .await;
    let service = GitHub::new(account(&github.url), client()).unwrap();
    service.send("ada/old#3", &json!({"body": "Done."}), "k").await.unwrap();
    assert_eq!(github.seen().pop().unwrap().json()["body"], "Done.");
    assert_eq!(service.send("ada/site#3", &json!({}), "k").await.unwrap_err().retry, Retry::Seldom);
}

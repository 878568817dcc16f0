use std::time::Duration;

use abide_channels::{Account, Hook, Rejection, Retry, Service, Slack, signature};
use axum::Json;
use axum::response::IntoResponse;
use http::{HeaderMap, Method, StatusCode};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::stand_in::{StandIn, client};

fn account(url: &str) -> Account {
    let (token, secret) = (Some("xoxb-1".into()), Some("secret".into()));
    Account { api_url: Some(url.into()), token, secret, ..Account::default() }
}

pub fn at(url: &str) -> Slack {
    Slack::new(account(url), client()).expect("a whole account")
}

async fn serving() -> StandIn {
    StandIn::start(|seen| match seen.json()["fail"].as_str() {
        Some("429") => {
            (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "3")], r#"{"error":"ratelimited"}"#).into_response()
        }
        Some(error) => Json(json!({"ok": false, "error": error})).into_response(),
        None => Json(json!({"ok": true, "user_id": "UME", "user": "abide", "team": "Acme"})).into_response(),
    })
    .await
}

fn signed(body: &str) -> Hook {
    let (now, mut headers) = (Timestamp::now(), HeaderMap::new());
    let signature = format!("v0={}", signature::sign("secret", format!("v0:{}:{body}", now.as_second()).as_bytes()));
    headers.insert("x-slack-request-timestamp", now.as_second().into());
    headers.insert("x-slack-signature", signature.parse().expect("a header"));
    Hook { method: Method::POST, query: String::new(), headers, body: body.to_owned().into(), now }
}

async fn heard(slack: &Slack, body: &str) -> String {
    let messages = slack.receive(&signed(body)).await.expect("it is signed").messages;
    messages.iter().map(|m| [&*m.id, &m.chat, &m.sender, &m.text].join(" ")).collect()
}

#[tokio::test]
async fn only_a_fresh_signed_request_is_read() {
    let slack = at(&serving().await.url);
    let hook = || signed(r#"{"type": "url_verification", "challenge": "abc"}"#);
    let aged = |seconds| {
        let hook = hook();
        Hook { now: hook.now + SignedDuration::from_secs(seconds), ..hook }
    };
    assert_eq!(slack.receive(&aged(300)).await.unwrap().answer, "abc");
    for wrong in
        [aged(301), aged(-301), Hook { body: "{}".into(), ..hook() }, Hook { headers: HeaderMap::new(), ..hook() }]
    {
        assert!(matches!(slack.receive(&wrong).await, Err(Rejection::Unproven(_))));
    }
    assert!(matches!(slack.receive(&signed("{")).await, Err(Rejection::Unreadable(_))));
}

#[tokio::test]
async fn events_become_what_people_say_to_abide() {
    let service = serving().await;
    let slack = at(&service.url);
    let typed =
        "a &lt;b&gt; &amp;lt; <http://x.py|x.py> <https://a.example|docs> <https://b.example> <#C2|ops> <@U2> <!here>";
    for (fields, expected) in [
        (json!({}), "C1:1.5 C1:1.5 U1 go"),
        (json!({"type": "app_mention"}), "C1:1.5 C1:1.5 U1 go"),
        (json!({"thread_ts": "1.0", "text": "so <@UME|abide>, go"}), "C1:1.5 C1:1.0 U1 so, go"),
        (json!({"thread_ts": "1.0", "parent_user_id": "UME", "text": "yes"}), "C1:1.5 C1:1.0 U1 yes"),
        (json!({"channel": "D1", "subtype": "file_share", "text": ""}), "D1:1.5 D1 U1 "),
        (
            json!({"channel": "D1", "text": typed}),
            "D1:1.5 D1 U1 a <b> &lt; x.py docs (https://a.example) https://b.example #ops @U2 @here",
        ),
        (json!({"text": "<@UMEX> go"}), ""),
        (json!({"bot_id": "B1"}), ""),
        (json!({"user": "UME"}), ""),
        (json!({"subtype": "channel_join"}), ""),
        (json!({"type": "app_mention", "edited": {"ts": "2.0"}}), ""),
    ] {
        let mut event = json!({"type": "message", "channel": "C1", "ts": "1.5", "user": "U1", "text": "<@UME> go"});
        event.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        for authorizations in [json!([{"user_id": "UME", "is_bot": true}]), json!([{"user_id": "U1", "is_bot": false}])]
        {
            let envelope = json!({"type": "event_callback", "event": event, "authorizations": authorizations});
            assert_eq!(heard(&slack, &envelope.to_string()).await, expected, "{fields}");
        }
    }
    assert_eq!(service.seen().len(), 11, "Slack is asked only when the event does not name the bot");
}

#[tokio::test]
async fn a_press_comes_from_the_chat_of_its_button() {
    let slack = at(&serving().await.url);
    for (thread, chat) in [(json!("1.0"), "C1:1.0"), (json!("2.0"), "C1"), (Value::Null, "C1")] {
        let payload = json!({
            "type": "block_actions", "user": {"id": "U1"}, "channel": {"id": "C1"},
            "message": {"ts": "2.0", "thread_ts": thread}, "actions": [{"value": "approve a1", "action_ts": "3.0"}],
        });
        let form =
            form_urlencoded::Serializer::new(String::new()).append_pair("payload", &payload.to_string()).finish();
        assert_eq!(heard(&slack, &form).await, format!("press:U1:3.0 {chat} U1 approve a1"));
    }
}

#[tokio::test]
async fn a_message_goes_to_its_thread_and_errors_say_when_to_try_again() {
    let service = serving().await;
    let slack = at(&service.url);
    slack.send("C1:1.0", &json!({"text": "a"}), "key").await.unwrap();
    let seen = &service.seen()[0];
    assert_eq!(
        (seen.uri.path(), seen.json()),
        ("/chat.postMessage", json!({"text": "a", "channel": "C1", "thread_ts": "1.0"}))
    );
    assert_eq!(seen.headers["authorization"], "Bearer xoxb-1");
    for (error, retry) in [
        ("429", Retry::After(Duration::from_secs(3))),
        ("internal_error", Retry::Soon),
        ("not_in_channel", Retry::Seldom),
        ("invalid_auth", Retry::Seldom),
        ("invalid_blocks", Retry::Never),
    ] {
        let trouble = slack.send("C1", &json!({"fail": error}), "key").await.unwrap_err();
        assert!(trouble.retry == retry && trouble.why.contains(error), "{trouble:?}");
    }
    assert_eq!(slack.check().await.unwrap(), "@abide in Acme");
    assert!(Slack::new(Account { secret: None, ..account("") }, client()).err().unwrap().contains("`secret_env`"));
}

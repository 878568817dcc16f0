use std::time::Duration;

use abide_channels::{Account, Hook, Rejection, Retry, Service, WhatsApp, signature};
use axum::Json;
use http::{HeaderMap, Method, StatusCode};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::stand_in::{StandIn, client};

fn account(url: &str) -> Account {
    Account {
        api_url: Some(url.into()),
        token: Some("EAASECRET".into()),
        secret: Some("secret".into()),
        verify_token: Some("a b".into()),
        phone_number_id: Some("42".into()),
        ..Account::default()
    }
}

pub fn at(url: &str) -> WhatsApp {
    WhatsApp::new(account(url), client()).expect("a whole account")
}

/// It fails with the `error` of the request's own body.
async fn serving() -> StandIn {
    StandIn::start(|seen| match seen.json().get("error") {
        Some(error) => (StatusCode::BAD_REQUEST, Json(json!({"error": error}))),
        None => (StatusCode::OK, Json(json!({"verified_name": "Acme", "display_phone_number": "+1 555"}))),
    })
    .await
}

fn signed(entries: Value) -> Hook {
    let body = json!({"object": "whatsapp_business_account", "entry": entries}).to_string();
    let signature = format!("sha256={}", signature::sign("secret", body.as_bytes()));
    let mut headers = HeaderMap::new();
    headers.insert("x-hub-signature-256", signature.parse().expect("a header"));
    Hook { method: Method::POST, query: String::new(), headers, body: body.into(), now: Timestamp::now() }
}

fn entry(number_id: &str, field: &str, list: Value) -> Value {
    let metadata = json!({"phone_number_id": number_id, "display_phone_number": "1555"});
    json!({"changes": [{"field": "messages", "value": {"metadata": metadata, field: list}}]})
}

fn text(id: &str, from: &str) -> Value {
    json!({"id": id, "from": from, "type": "text", "text": {"body": "hello"}})
}

#[tokio::test]
async fn a_handshake_needs_the_verify_token_and_a_post_the_signature() {
    let whatsapp = at(&serving().await.url);
    let get = |query: &str| Hook { method: Method::GET, query: query.into(), ..signed(json!([])) };
    let right = get("hub.mode=subscribe&hub.verify_token=a%20b&hub.challenge=123");
    assert_eq!(whatsapp.receive(&right).await.unwrap().answer, "123");
    for wrong in [
        get("hub.mode=subscribe&hub.verify_token=a&hub.challenge=123"),
        get(""),
        Hook { body: "{}".into(), ..signed(json!([])) },
        Hook { headers: HeaderMap::new(), ..signed(json!([])) },
    ] {
        assert!(matches!(whatsapp.receive(&wrong).await, Err(Rejection::Unproven(_))));
    }
}

#[tokio::test]
async fn a_batch_yields_what_people_say_to_this_number() {
    let press = json!({"type": "button_reply", "button_reply": {"id": "approve a1", "title": "Approve"}});
    let batch = json!([
        entry(
            "42",
            "messages",
            json!([text("a", "1"), text("own", "1555"), {"id": "r", "from": "1", "type": "reaction"}])
        ),
        entry("43", "messages", json!([text("other", "1")])),
        entry("42", "statuses", json!([{"id": "s", "status": "read", "recipient_id": "1"}])),
        entry(
            "42",
            "messages",
            json!([
                {"id": "b", "from": "1", "from_user_id": "US.1", "type": "interactive", "interactive": press},
                {"id": "c", "from_user_id": "US.2", "type": "image", "image": {"id": "9"}},
            ])
        ),
    ]);
    let messages = at(&serving().await.url).receive(&signed(batch)).await.unwrap().messages;
    let heard: Vec<_> = messages.iter().map(|m| [&*m.id, &m.chat, &m.sender, &m.text].join(" ")).collect();
    assert_eq!(heard, ["a 1 1 hello", "b 1 1 approve a1", "c US.2 US.2 "]);
    assert_eq!(messages[1].login.as_deref(), Some("US.1"));
}

#[tokio::test]
async fn a_message_waits_while_the_window_is_closed() {
    let service = serving().await;
    let (whatsapp, part) = (at(&service.url), json!({"type": "text"}));
    let hook = || signed(json!([entry("42", "messages", json!([text("a", "1")]))]));
    let failed = json!({"id": "w", "status": "failed", "recipient_id": "1", "errors": [{"code": 131047}],
        "biz_opaque_callback_data": "abide j1"});
    let received = whatsapp.receive(&signed(json!([entry("42", "statuses", json!([failed]))]))).await.unwrap();
    assert_eq!((&*received.dropped[0].chat, received.dropped[0].job.as_deref()), ("1", Some("j1")));
    let trouble = whatsapp.send("1", &part, "key").await.unwrap_err();
    assert!(trouble.retry == Retry::Seldom && trouble.why.contains("24 hours") && service.seen().is_empty());

    whatsapp.receive(&hook()).await.unwrap();
    whatsapp.send("1", &part, "key").await.unwrap();
    whatsapp.send("US.2", &part, "key").await.unwrap();
    let seen = service.seen();
    assert_eq!((&seen[0].method, seen[0].uri.path()), (&Method::POST, "/42/messages"));
    assert_eq!(seen[0].headers["authorization"], "Bearer EAASECRET");
    assert_eq!([&seen[0].json()["to"], &seen[1].json()["recipient"]], ["1", "US.2"]);
}

#[tokio::test]
async fn an_errors_code_says_when_to_try_again() {
    let whatsapp = at(&serving().await.url);
    for (code, subcode, retry) in [
        (130429, 0, Retry::Soon),
        (131056, 0, Retry::After(Duration::from_secs(6))),
        (131047, 0, Retry::Seldom),
        (190, 0, Retry::Seldom),
        (100, 33, Retry::Seldom),
        (100, 0, Retry::Never),
    ] {
        let error = json!({"error": {"code": code, "error_subcode": subcode, "message": "Malformed EAASECRET"}});
        let trouble = whatsapp.send("1", &error, "key").await.unwrap_err();
        assert!(trouble.retry == retry && !trouble.why.contains("SECRET"), "{code}: {trouble:?}");
    }
    assert_eq!(whatsapp.check().await.unwrap(), "Acme, +1 555");
    for (account, setting) in [
        (Account { verify_token: Some(" ".into()), ..account("") }, "`verify_token_env`"),
        (Account { phone_number_id: None, ..account("") }, "`phone_number_id`"),
        (Account { phone_number_id: Some("+1555".into()), ..account("") }, "`phone_number_id`"),
    ] {
        assert!(WhatsApp::new(account, client()).err().unwrap().contains(setting));
    }
}

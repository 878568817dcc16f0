use std::time::Duration;

use abide_channels::{Account, Retry, Service, Telegram};
use axum::Json;
use http::StatusCode;
use serde_json::{Value, json};

use crate::stand_in::{StandIn, client};

pub fn at(url: &str) -> Telegram {
    let account = Account { api_url: Some(format!("{url}/")), token: Some("9:SECRET\n".into()), ..Account::default() };
    Telegram::new(account, client()).expect("a whole account")
}

async fn serving(updates: Value, webhook: &'static str) -> StandIn {
    StandIn::start(move |seen| {
        let result = match seen.uri.path() {
            "/bot9:SECRET/getMe" => json!({"id": 9, "username": "abide_bot"}),
            "/bot9:SECRET/getUpdates" => updates.clone(),
            _ => json!({"url": webhook}),
        };
        Json(json!({"ok": true, "result": result}))
    })
    .await
}

#[tokio::test]
async fn a_poll_keeps_what_people_say_to_abide() {
    let (private, group) = (json!({"id": 5, "type": "private"}), json!({"id": -7, "type": "supergroup"}));
    let messages = [
        json!({"chat": private, "text": "hello"}),
        json!({"chat": private, "photo": []}),
        json!({"chat": private, "photo": [], "caption": "this"}),
        json!({"chat": group, "text": "/stop@Abide_Bot now"}),
        json!({"chat": group, "text": "@abide_bot: look", "message_thread_id": 3, "is_topic_message": true}),
        json!({"chat": group, "text": "😀 so @abide_bot go", "message_thread_id": 4}),
        json!({"chat": group, "text": "yes", "reply_to_message": {"from": {"id": 9}}}),
        // None of these is for abide.
        json!({"chat": group, "text": "/stop@other_bot"}),
        json!({"chat": group, "text": "/etc/hosts, a@abide_bot and @abide_bot2"}),
        json!({"chat": group, "text": "/stop", "sender_chat": group}),
        json!({"chat": private, "pinned_message": {}}),
        json!({"chat": private, "text": "beep", "from": {"id": 8, "is_bot": true}}),
    ];
    let mut updates = Vec::new();
    for (number, mut message) in messages.into_iter().enumerate() {
        message["message_id"] = number.into();
        if message["from"].is_null() {
            message["from"] = json!({"id": 5, "is_bot": false});
        }
        updates.push(json!({"update_id": number, "message": message}));
    }
    let press = json!({"id": "77", "from": {"id": 5}, "message": {"chat": group}, "data": "approve a1"});
    updates.push(json!({"update_id": 20, "callback_query": press}));
    updates.push(json!({"update_id": 21, "edited_message": updates[0]["message"]}));
    let service = serving(updates.into(), "").await;
    let telegram = at(&service.url);

    let polled = telegram.poll(None).await.unwrap();
    let heard: Vec<_> =
        polled.messages.iter().map(|m| format!("{} {} {} {}", m.id, m.chat, m.sender, m.text)).collect();
    let expected = [
        "5:0 5 5 hello",
        "5:1 5 5 ",
        "5:2 5 5 this",
        "-7:3 -7 5 /stop now",
        "-7:4 -7:3 5 look",
        "-7:5 -7 5 😀 so go",
        "-7:6 -7 5 yes",
        "press:77 -7 5 approve a1",
    ];
    assert_eq!(heard, expected);

    telegram.poll(polled.cursor.as_deref()).await.unwrap();
    for message in &polled.messages {
        telegram.acknowledge(message).await;
    }
    let asked: Vec<_> = service.seen().iter().skip(1).map(|seen| seen.json()).collect();
    assert_eq!([&asked[0]["offset"], &asked[1]["offset"]], [0, 22]);
    assert_eq!(asked[2..], [json!({"callback_query_id": "77"})]);
}

#[tokio::test]
async fn a_message_goes_to_its_topic_or_follows_a_group_that_moved() {
    let service = StandIn::start(|seen| match seen.json()["chat_id"].as_i64() {
        Some(-1) => (StatusCode::BAD_REQUEST, Json(json!({"ok": false, "parameters": {"migrate_to_chat_id": -1001}}))),
        _ => (StatusCode::OK, Json(json!({"ok": true, "result": {}}))),
    })
    .await;
    for chat in ["-7:3", "-1"] {
        at(&service.url).send(chat, &json!({"text": "a"}), "key").await.unwrap();
    }
    let seen = service.seen();
    assert_eq!(seen[0].json(), json!({"text": "a", "chat_id": -7, "message_thread_id": 3}));
    assert_eq!(seen[2].json(), json!({"text": "a", "chat_id": -1001}));
}

#[tokio::test]
async fn errors_say_when_to_try_again_and_hold_no_token() {
    let service = StandIn::start(|seen| {
        (StatusCode::from_u16(seen.json()["error_code"].as_u64().unwrap() as u16).unwrap(), seen.body.clone())
    })
    .await;
    for (code, description, seconds, retry) in [
        (429, "Too Many Requests: retry after 8", Some(8), Retry::After(Duration::from_secs(8))),
        (502, "no upstream for /bot9:SECRET/sendMessage", None, Retry::Soon),
        (409, "Conflict: terminated by other getUpdates request", None, Retry::Soon),
        (401, "Unauthorized", None, Retry::Seldom),
        (403, "Forbidden: bot was blocked by the user", None, Retry::Seldom),
        (400, "Bad Request: chat not found", None, Retry::Seldom),
        (400, "Bad Request: TOPIC_CLOSED", None, Retry::Seldom),
        (400, "Bad Request: message is too long", None, Retry::Never),
    ] {
        let error = json!({"error_code": code, "description": description, "parameters": {"retry_after": seconds}});
        let trouble = at(&service.url).send("5", &error, "key").await.unwrap_err();
        assert_eq!(trouble.retry, retry, "{description}");
        assert!(trouble.why.contains(&description[..11]) && !trouble.why.contains("SECRET"), "{trouble}");
    }
    assert!(!at("no address").check().await.unwrap_err().why.contains("SECRET"));
}

#[tokio::test]
async fn a_check_names_the_bot_or_what_is_wrong() {
    assert_eq!(at(&serving(json!([]), "").await.url).check().await.unwrap(), "@abide_bot");
    let trouble = at(&serving(json!([]), "https://a.example").await.url).check().await.unwrap_err();
    assert!(trouble.why.contains("deleteWebhook"), "{trouble}");
    for token in [None, Some("9:a/b?".to_owned())] {
        let error = Telegram::new(Account { token, ..Account::default() }, client()).err().unwrap();
        assert!(error.contains("`token_env`"), "{error}");
    }
}

#[tokio::test]
async fn a_group_keeps_its_id_when_it_becomes_a_supergroup() {
    let moved = json!({"update_id": 1, "message": {"chat": {"id": -100}, "migrate_from_chat_id": -7}});
    let cursor = at(&serving(json!([moved]), "").await.url).poll(None).await.unwrap().cursor;
    let message = json!({"message_id": 1, "chat": {"id": -100}, "from": {"id": 5}, "text": "/stop"});
    let later = serving(json!([{"update_id": 2, "message": message}]), "").await;
    assert_eq!(at(&later.url).poll(cursor.as_deref()).await.unwrap().messages[0].chat, "-7");
}

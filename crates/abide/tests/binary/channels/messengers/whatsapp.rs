use abide_channels::signature::sign;
use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;

use super::*;

const SECRET: &str = "App-Secret-0123";
const PERSON: &str = "15551234567";

#[derive(Default)]
struct WhatsApp;

fn buttons(post: &Value) -> impl Iterator<Item = &Value> {
    list(&post["interactive"]["action"]["buttons"]).map(|button| &button["reply"])
}

fn is_valid(post: &Value) -> bool {
    let fits = |text: &Value, limit| (1..=limit).contains(&utf16_len(text));
    let content_fits = if post["type"] == "text" {
        fits(&post["text"]["body"], 4096)
    } else {
        fits(&post["interactive"]["body"]["text"], 1024)
            && (1..=3).contains(&buttons(post).count())
            && buttons(post).all(|button| fits(&button["title"], 20) && fits(&button["id"], 256))
    };
    content_fits && post["messaging_product"] == "whatsapp" && post["to"] == PERSON
}

fn notification(number: usize, kind: &str, content: Value) -> Value {
    let message = json!({"id": format!("wamid.{number}"), "from": PERSON, "type": kind, kind: content});
    let value = json!({"metadata": {"phone_number_id": "42"}, "messages": [message]});
    json!({"object": "whatsapp_business_account", "entry": [{"changes": [{"field": "messages", "value": value}]}]})
}

impl Api for WhatsApp {
    const WAIT: Duration = Duration::from_secs(1);

    fn settings(rig: &mut Rig) -> Value {
        for (name, value) in [("ACCESS", "EAA-Token-0123"), ("APP", SECRET), ("VERIFY", "Verify-0123")] {
            rig.export(name, value);
        }
        json!({
            "kind": "whatsapp", "token_env": "ACCESS", "secret_env": "APP", "verify_token_env": "VERIFY",
            "phone_number_id": 42, "allow": ["+1 555 123-4567"],
        })
    }

    fn answer(&mut self, posts: &mut Posts, path: &str, headers: &HeaderMap, body: Value) -> Response {
        let error = |status, code| (status, Json(json!({"error": {"code": code, "message": "No."}}))).into_response();
        match path {
            _ if headers["authorization"] != "Bearer EAA-Token-0123" => error(StatusCode::UNAUTHORIZED, 190),
            "/42" => Json(json!({"verified_name": "Acme", "display_phone_number": "+1 555"})).into_response(),
            "/42/messages" if is_valid(&body) => match posts.take(body) {
                true => Json(json!({"messages": [{"id": "wamid.out"}]})).into_response(),
                false => error(StatusCode::TOO_MANY_REQUESTS, 130429),
            },
            _ => error(StatusCode::BAD_REQUEST, 100),
        }
    }

    fn message(number: usize, text: &str) -> Value {
        notification(number, "text", json!({"body": text}))
    }

    fn press(number: usize, post: &Value, command: &str) -> Option<Value> {
        let button = buttons(post).find(|button| button["id"] == command)?;
        Some(notification(number, "interactive", json!({"type": "button_reply", "button_reply": button})))
    }

    fn deliver(&mut self, rig: &Rig, news: &Value) -> Option<reqwest::RequestBuilder> {
        let signature = format!("sha256={}", sign(SECRET, news.to_string().as_bytes()));
        Some(rig.anonymous("POST", "/hooks/channels/chat").header("x-hub-signature-256", signature).json(news))
    }

    fn text(post: &Value) -> &str {
        post["text"]["body"].as_str().unwrap_or_else(|| str(&post["interactive"]["body"]["text"]))
    }
}

#[test]
fn a_request_is_answered_once_across_a_crash() {
    answers_once_across_a_crash(&Messenger::<WhatsApp>::start());
}

#[test]
fn limits_are_kept_a_redelivery_is_dropped_and_a_handshake_is_met() {
    let rig = keeps_limits_and_drops_a_redelivery::<WhatsApp>("Acme, +1 555");
    let handshake = |token| {
        let path = format!("/hooks/channels/chat?hub.mode=subscribe&hub.verify_token={token}&hub.challenge=123");
        rig.send(rig.anonymous("GET", &path))
    };
    assert_eq!(handshake("Verify-0123"), (200, json!(123)));
    assert_eq!(handshake("another").0, 401);
}

#[test]
fn an_answer_that_is_taken_and_then_dropped_shows_on_its_job_and_is_sent_again() {
    let service = Messenger::<WhatsApp>::start();
    let rig = serving(&service, [text("THEANSWER")]);
    service.write(&rig, "Work.");
    service.awaits("THEANSWER");
    let failed = json!({"id": "wamid.out", "status": "failed", "recipient_id": PERSON, "errors": [{"code": 131047}]});
    let value = json!({"metadata": {"phone_number_id": "42"}, "statuses": [failed]});
    let news = json!({"entry": [{"changes": [{"field": "messages", "value": value}]}]});
    assert_eq!(rig.send(WhatsApp.deliver(&rig, &news).unwrap()).0, 200);
    let job = job_number(&rig, 1);
    until("the job says why", || rig.job(&job)["undelivered"].to_string().contains("24 hours"));
    service.write(&rig, "status");
    has(service.awaits("did not reach you"), "THEANSWER");
}

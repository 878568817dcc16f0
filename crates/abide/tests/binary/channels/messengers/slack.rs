use abide_channels::signature::sign;
use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;

use super::*;

const SECRET: &str = "Signing-Secret-0123";
/// That of the person's first message, under which the rest are written.
const THREAD: &str = "1.000100";

/// Its person is U1, in a thread of C1.
#[derive(Default)]
struct Slack {
    deliveries: usize,
}

fn buttons(post: &Value) -> impl Iterator<Item = &Value> {
    list(&post["blocks"]).filter(|block| block["type"] == "actions").flat_map(|block| list(&block["elements"]))
}

fn fault(post: &Value) -> Option<&'static str> {
    let is_wrong = |button: &Value| {
        let same_id = buttons(post).filter(|other| other["action_id"] == button["action_id"]);
        same_id.count() > 1 || utf16_len(&button["text"]["text"]) > 75 || utf16_len(&button["value"]) > 2000
    };
    let faults = [
        (post["channel"] != "C1" || post["thread_ts"] != THREAD, "channel_not_found"),
        (!(1..=4000).contains(&utf16_len(&post["text"])), "msg_too_long"),
        (post["blocks"].to_string().len() > 13_000, "msg_blocks_too_long"),
        (list(&post["blocks"]).count() > 50 || buttons(post).any(is_wrong), "invalid_blocks"),
    ];
    faults.into_iter().find_map(|(is_so, fault)| is_so.then_some(fault))
}

impl Api for Slack {
    const WAIT: Duration = Duration::from_secs(2);

    fn settings(rig: &mut Rig) -> Value {
        rig.export("BOT", "xoxb-0123-token");
        rig.export("SIGNING", SECRET);
        json!({"kind": "slack", "token_env": "BOT", "secret_env": "SIGNING", "allow": ["U1"]})
    }

    fn answer(&mut self, posts: &mut Posts, path: &str, headers: &HeaderMap, body: Value) -> Response {
        let error = |error| Json(json!({"ok": false, "error": error}));
        match path {
            _ if headers["authorization"] != "Bearer xoxb-0123-token" => error("invalid_auth"),
            "/auth.test" => Json(json!({"ok": true, "user": "abide", "user_id": "UME", "team": "Acme"})),
            "/chat.postMessage" => match fault(&body) {
                Some(fault) => error(fault),
                None if posts.take(body) => Json(json!({"ok": true})),
                None => {
                    return (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "2")], error("ratelimited"))
                        .into_response();
                }
            },
            _ => error("unknown_method"),
        }
        .into_response()
    }

    fn message(number: usize, text: &str) -> Value {
        let (ts, text, thread) = (format!("{number}.000100"), format!("<@UME> {text}"), (number > 1).then_some(THREAD));
        let event = json!({"user": "U1", "channel": "C1", "ts": ts, "thread_ts": thread, "text": text});
        json!({"type": "event_callback", "event": event, "authorizations": [{"user_id": "UME", "is_bot": true}]})
    }

    fn press(number: usize, post: &Value, command: &str) -> Option<Value> {
        let mut action = buttons(post).find(|button| button["value"] == command)?.clone();
        action["action_ts"] = format!("{number}.000100").into();
        Some(json!({
            "type": "block_actions", "user": {"id": "U1"}, "channel": {"id": "C1"}, "actions": [action],
            "message": {"ts": "9.000100", "thread_ts": THREAD},
        }))
    }

    /// Messages come as each kind of event in turn, so that a redelivery is also the other kind.
    fn deliver(&mut self, rig: &Rig, news: &Value) -> Option<reqwest::RequestBuilder> {
        self.deliveries += 1;
        let body = if news["type"] == "block_actions" {
            form_urlencoded::Serializer::new(String::new()).append_pair("payload", &news.to_string()).finish()
        } else {
            let mut news = news.clone();
            news["event_id"] = format!("Ev{}", self.deliveries).into();
            news["event"]["type"] = ["message", "app_mention"][self.deliveries % 2].into();
            news.to_string()
        };
        Some(signed(rig, body))
    }

    fn text(post: &Value) -> &str {
        str(&post["text"])
    }
}

fn signed(rig: &Rig, body: String) -> reqwest::RequestBuilder {
    let now = jiff::Timestamp::now().as_second();
    let signature = format!("v0={}", sign(SECRET, format!("v0:{now}:{body}").as_bytes()));
    let request = rig.anonymous("POST", "/hooks/channels/chat").header("x-slack-request-timestamp", now);
    request.header("x-slack-signature", signature).body(body)
}

#[test]
fn a_request_is_answered_once_across_a_crash() {
    answers_once_across_a_crash(&Messenger::<Slack>::start());
}

#[test]
fn limits_are_kept_a_redelivery_is_dropped_and_a_challenge_is_met() {
    let rig = keeps_limits_and_drops_a_redelivery::<Slack>("@abide in Acme");
    let challenge = || signed(&rig, json!({"type": "url_verification", "challenge": "abc"}).to_string());
    assert_eq!(rig.send(challenge()), (200, json!("abc")));
    assert_eq!(rig.send(challenge().body("{}")).0, 401);
}

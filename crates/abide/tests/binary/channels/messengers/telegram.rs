use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;

use super::*;

/// Its person is 12345, in topic 7 of a forum.
#[derive(Default)]
pub struct Telegram {
    /// Those that no offset has confirmed.
    updates: Vec<Value>,
    last_update: u64,
    answered_presses: usize,
}

fn in_topic(number: usize) -> Value {
    json!({"message_id": number, "chat": {"id": -100, "type": "supergroup"}, "message_thread_id": 7, "is_topic_message": true})
}

fn buttons(post: &Value) -> impl Iterator<Item = &str> {
    list(&post["reply_markup"]["inline_keyboard"]).flat_map(list).map(|button| str(&button["callback_data"]))
}

fn fault(post: &Value) -> Option<&'static str> {
    let length = utf16_len(&post["text"]);
    let end = |entity: &Value| entity["offset"].as_u64().unwrap() + entity["length"].as_u64().unwrap();
    let faults = [
        (post["chat_id"] != -100 || post["message_thread_id"] != 7, "chat not found"),
        (!(1..=4096).contains(&length), "message is too long"),
        (list(&post["entities"]).count() > 100, "ENTITIES_TOO_LONG"),
        (list(&post["entities"]).any(|entity| end(entity) > length as u64), "entity ends after the end of the text"),
        (buttons(post).any(|data| data.len() > 64), "BUTTON_DATA_INVALID"),
    ];
    faults.into_iter().find_map(|(is_so, fault)| is_so.then_some(fault))
}

fn error(status: StatusCode, description: &str, parameters: Value) -> Response {
    let body =
        json!({"ok": false, "error_code": status.as_u16(), "description": description, "parameters": parameters});
    (status, Json(body)).into_response()
}

impl Api for Telegram {
    const WAIT: Duration = Duration::from_secs(2);

    fn settings(rig: &mut Rig) -> Value {
        rig.export("BOT", "9:Bot-Token-0123");
        json!({"kind": "telegram", "token_env": "BOT", "allow": [12345]})
    }

    fn answer(&mut self, posts: &mut Posts, path: &str, _: &HeaderMap, body: Value) -> Response {
        let result = match path.strip_prefix("/bot9:Bot-Token-0123/") {
            Some("getMe") => json!({"id": 9, "is_bot": true, "username": "abide_bot"}),
            Some("getWebhookInfo") => json!({"url": ""}),
            Some("getUpdates") => {
                self.updates.retain(|update| update["update_id"].as_u64() >= body["offset"].as_u64());
                json!(self.updates)
            }
            Some("answerCallbackQuery") => {
                self.answered_presses += 1;
                json!(true)
            }
            Some("sendMessage") => {
                if let Some(fault) = fault(&body) {
                    return error(StatusCode::BAD_REQUEST, fault, json!({}));
                } else if !posts.take(body) {
                    return error(StatusCode::TOO_MANY_REQUESTS, "Too Many Requests", json!({"retry_after": 2}));
                }
                in_topic(0)
            }
            _ => return error(StatusCode::NOT_FOUND, "Not Found", json!({})),
        };
        Json(json!({"ok": true, "result": result})).into_response()
    }

    fn message(number: usize, text: &str) -> Value {
        let mut message = in_topic(number);
        message["from"] = json!({"id": 12345, "is_bot": false});
        message["text"] =
            json!(if text.contains(' ') { format!("@abide_bot {text}") } else { format!("/{text}@abide_bot") });
        json!({"message": message})
    }

    fn press(number: usize, post: &Value, command: &str) -> Option<Value> {
        let data = buttons(post).find(|&data| data == command)?;
        let press = json!({"id": number.to_string(), "from": {"id": 12345}, "message": in_topic(0), "data": data});
        Some(json!({"callback_query": press}))
    }

    fn deliver(&mut self, _: &Rig, news: &Value) -> Option<reqwest::RequestBuilder> {
        let mut update = news.clone();
        self.last_update += 1;
        update["update_id"] = self.last_update.into();
        self.updates.push(update);
        None
    }

    fn text(post: &Value) -> &str {
        str(&post["text"])
    }
}

#[test]
fn a_request_is_answered_once_across_a_crash() {
    let service = Messenger::<Telegram>::start();
    answers_once_across_a_crash(&service);
    until("the press is answered", || service.state.lock().api.answered_presses == 1);
}

#[test]
fn limits_are_kept_and_a_redelivery_is_dropped() {
    keeps_limits_and_drops_a_redelivery::<Telegram>("@abide_bot");
}

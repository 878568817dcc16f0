//! What a webhook from Meta says to abide.

use serde_json::Value;

use super::{ECHOED, WINDOW_CLOSED, WINDOW_CLOSED_CODE};
use crate::{Dropped, Incoming};

/// The messages to one number, in order, and those from it that failed, with why.
///
/// An app's webhook gets those of all its numbers, in batches.
pub fn read(notification: &Value, phone_number_id: &str) -> (Vec<Incoming>, Vec<(Dropped, String)>) {
    let changes = list(&notification["entry"]).flat_map(|entry| list(&entry["changes"]));
    let values = changes.filter(|change| change["field"] == "messages").map(|change| &change["value"]);
    let (mut messages, mut failures) = (Vec::new(), Vec::new());
    for value in values.filter(|value| value["metadata"]["phone_number_id"] == phone_number_id) {
        let own = &value["metadata"]["display_phone_number"];
        messages.extend(list(&value["messages"]).filter_map(message).filter(|message| *own != message.sender));
        failures.extend(list(&value["statuses"]).filter_map(failure));
    }
    (messages, failures)
}

fn failure(status: &Value) -> Option<(Dropped, String)> {
    let error = status["errors"].get(0).filter(|_| status["status"] == "failed")?;
    let chat = status["recipient_id"].as_str().or(status["recipient_user_id"].as_str())?;
    let job = status[ECHOED].as_str().and_then(|echoed| echoed.strip_prefix("abide "));
    let why = match error["code"].as_u64() {
        Some(WINDOW_CLOSED_CODE) => WINDOW_CLOSED.into(),
        _ => format!("WhatsApp could not deliver it ({}); it is sent again once they write", error["title"]),
    };
    Some((
        Dropped { id: format!("failed {}", status["id"].as_str()?), chat: chat.into(), job: job.map(Into::into) },
        why,
    ))
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// Nothing for a reaction, an edit, a note of WhatsApp's own, or a message in a group.
fn message(message: &Value) -> Option<Incoming> {
    let kind = message["type"].as_str().filter(|_| message["group_id"].is_null())?;
    let content = &message[kind];
    let text = match kind {
        "text" => content["body"].as_str()?,
        "interactive" => content["button_reply"]["id"].as_str()?,
        "button" => content["payload"].as_str()?,
        "image" | "video" | "document" | "audio" | "sticker" | "location" | "contacts" => {
            content["caption"].as_str().unwrap_or_default()
        }
        _ => return None,
    };
    // Someone who has a username may come with no phone number.
    let [phone, user] = ["from", "from_user_id"].map(|field| message[field].as_str().filter(|id| !id.is_empty()));
    let sender = phone.or(user)?;
    Some(Incoming {
        id: message["id"].as_str()?.to_owned(),
        chat: sender.to_owned(),
        sender: sender.to_owned(),
        login: phone.and(user).map(str::to_owned),
        text: text.trim().to_owned(),
        ..Incoming::default()
    })
}

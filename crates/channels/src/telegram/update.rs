//! What an update from Telegram says to abide.

use serde::Deserialize;
use serde_json::Value;

use crate::Incoming;

/// The fields of a message that a person sent with something other than text. The rest are notes such as "joined".
const MEDIA: [&str; 10] =
    ["photo", "document", "voice", "audio", "video", "video_note", "animation", "sticker", "location", "contact"];

#[derive(Deserialize)]
pub struct Bot {
    pub id: i64,
    pub username: String,
}

/// Nothing for an edit, a bot's post, or talk in a group that is not meant for abide.
pub fn read(update: &Value, bot: &Bot) -> Option<Incoming> {
    if let Some(press) = update.get("callback_query") {
        let id = press["id"].as_str()?;
        return Some(Incoming {
            id: format!("press:{id}"),
            chat: chat(&press["message"])?,
            sender: person(press)?,
            text: press["data"].as_str()?.to_owned(),
            receipt: Some(id.to_owned()),
            ..Incoming::default()
        });
    }
    let message = update.get("message")?;
    let only_media = || MEDIA.iter().any(|field| message.get(field).is_some()).then_some("");
    let text = message["text"].as_str().or(message["caption"].as_str()).or_else(only_media)?;
    let (text, is_addressed) = without_name(text.trim(), &bot.username)?;
    let is_reply = message["reply_to_message"]["from"]["id"] == bot.id;
    if !(is_addressed || is_reply || message["chat"]["type"] == "private") {
        return None;
    }
    Some(Incoming {
        // Unlike an update's number, which starts afresh after a quiet week, this is never used again.
        id: format!("{}:{}", message["chat"]["id"], message["message_id"].as_i64()?),
        chat: chat(message)?,
        sender: person(message)?,
        text,
        ..Incoming::default()
    })
}

/// `NEW=OLD`, if a group has become a supergroup.
pub fn moved(update: &Value) -> Option<String> {
    let message = &update["message"];
    Some(format!("{}={}", message["chat"]["id"].as_i64()?, message["migrate_from_chat_id"].as_i64()?))
}

/// A post in the name of a group or a channel has a made-up sender, which all such posts share.
fn person(post: &Value) -> Option<String> {
    let id = post["from"]["id"].as_i64()?;
    (post["from"]["is_bot"] != true && post.get("sender_chat").is_none()).then(|| id.to_string())
}

fn chat(message: &Value) -> Option<String> {
    let id = message["chat"]["id"].as_i64()?;
    // Outside a forum, a mere reply has a thread too, to which nothing can be sent.
    Some(match message["message_thread_id"].as_i64().filter(|_| message["is_topic_message"] == true) {
        Some(topic) => format!("{id}:{topic}"),
        None => id.to_string(),
    })
}

/// The text without `@name`, and whether it is a command or had the name. Nothing for another bot's command.
fn without_name(text: &str, name: &str) -> Option<(String, bool)> {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let split_name = |text| str::split_at(text, str::find(text, |c| !is_in_name(c)).unwrap_or(str::len(text)));
    if let Some((command, rest)) = text.strip_prefix('/').map(split_name) {
        if let Some((named, rest)) = rest.strip_prefix('@').map(split_name) {
            return named.eq_ignore_ascii_case(name).then(|| (format!("/{command}{rest}"), true));
        }
        if !command.is_empty() && rest.chars().next().is_none_or(char::is_whitespace) {
            return Some((text.to_owned(), true));
        }
    }
    let mention = text.match_indices('@').find_map(|(at, _)| {
        let (named, rest) = split_name(&text[at + 1..]);
        (named.eq_ignore_ascii_case(name) && !text[..at].ends_with(is_in_name)).then_some((&text[..at], rest))
    });
    Some(match mention {
        Some((before, after)) => (crate::words::around_mention(before, after), true),
        None => (text.to_owned(), false),
    })
}

//! What an event or a press of a button in Slack says to abide.

use serde_json::Value;

use crate::Incoming;
use crate::words::around_mention;

/// The other subtypes are edits, deletions, bots' posts and notes such as "joined".
const SUBTYPES_OF_PEOPLE: [&str; 3] = ["file_share", "thread_broadcast", "me_message"];

/// Nothing for an edit, a bot's post, or talk in a channel that is not meant for abide, whose user is `me`.
pub fn message(event: &Value, me: &str) -> Option<Incoming> {
    let (channel, ts, sender) = (event["channel"].as_str()?, event["ts"].as_str()?, event["user"].as_str()?);
    let is_new = matches!(event["type"].as_str()?, "message" | "app_mention") && event["edited"].is_null();
    let is_typed = event["subtype"].as_str().is_none_or(|subtype| SUBTYPES_OF_PEOPLE.contains(&subtype));
    if !is_new || !is_typed || !event["bot_id"].is_null() || sender == me {
        return None;
    }
    let text = event["text"].as_str().unwrap_or_default();
    let mention = text.split_once(&format!("<@{me}>")).or_else(|| {
        let (before, rest) = text.split_once(&format!("<@{me}|"))?;
        Some((before, rest.split_once('>')?.1))
    });
    let is_direct = event["channel_type"] == "im" || channel.starts_with('D');
    if !is_direct && mention.is_none() && event["parent_user_id"] != me {
        return None;
    }
    let text = mention.map_or_else(|| text.trim().to_owned(), |(before, after)| around_mention(before, after));
    Some(Incoming {
        // Not the event's id: one message can come both as `message` and as `app_mention`.
        id: format!("{channel}:{ts}"),
        chat: chat(channel, event["thread_ts"].as_str().or((!is_direct).then_some(ts))),
        sender: sender.to_owned(),
        text: plain(&text),
        ..Incoming::default()
    })
}

pub fn press(payload: &Value) -> Option<Incoming> {
    let action = payload["actions"].get(0).filter(|_| payload["type"] == "block_actions")?;
    let (channel, sender) = (payload["channel"]["id"].as_str()?, payload["user"]["id"].as_str()?);
    // A message that has replies names itself as their thread, but is not in it.
    let thread = payload["message"]["thread_ts"].as_str().filter(|&thread| payload["message"]["ts"] != thread);
    Some(Incoming {
        id: format!("press:{sender}:{}", action["action_ts"].as_str()?),
        chat: chat(channel, thread),
        sender: sender.to_owned(),
        text: action["value"].as_str()?.to_owned(),
        ..Incoming::default()
    })
}

fn chat(channel: &str, thread: Option<&str>) -> String {
    thread.map_or_else(|| channel.to_owned(), |thread| format!("{channel}:{thread}"))
}

/// The text as it was typed, without Slack's `<target|label>` and escapes.
fn plain(mut text: &str) -> String {
    let mut plain = String::new();
    while let Some((before, rest)) = text.split_once('<')
        && let Some((inside, after)) = rest.split_once('>')
    {
        let (target, label) = inside.split_once('|').unwrap_or((inside, ""));
        // Slack adds a scheme to what looks like an address, such as `setup.py`.
        let was_guessed =
            ["", "http://", "mailto:", "tel:"].iter().any(|scheme| target.strip_prefix(scheme) == Some(label));
        plain += before;
        plain += &match (target.split_at_checked(1), label) {
            (Some(("!", name)), "") => format!("@{name}"),
            (_, "") => target.to_owned(),
            (Some((sign @ ("@" | "#"), _)), _) => format!("{sign}{label}"),
            _ if was_guessed || target.starts_with('!') => label.to_owned(),
            _ => format!("{label} ({target})"),
        };
        text = after;
    }
    (plain + text).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

//! Channels, their chats, and what a person writes in one.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::JobId;

/// One conversation in a channel.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Chat {
    pub channel: String,
    /// The service's own.
    pub id: String,
}

/// Who may write in a channel, and what their messages start.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Channel {
    pub name: String,
    pub agent: String,
    pub dir: PathBuf,
    /// The room whose rights apply to users. Default: one with that agent and folder.
    pub room: Option<String>,
    pub allow: Vec<String>,
    /// The user that a sender is.
    pub users: BTreeMap<String, String>,
    /// The chat that is meant when none is named.
    pub only_chat: Option<String>,
    /// Whether the chat `A:B` is a thread that everyone in `A` can read.
    pub has_threads: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sender {
    pub id: String,
    pub login: Option<String>,
}

/// A message from a chat. Its format is permanent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Said {
    /// Also the id of the job that it starts, if it starts one.
    pub id: JobId,
    pub chat: Chat,
    pub sender: Sender,
    pub text: String,
    /// What a new job must know of the place.
    pub context: Option<String>,
    /// For a decision that names no approval: those that the chat had been shown when it came.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shown: Vec<String>,
}

impl Chat {
    /// The root of its letters, which keeps them in order and apart from those of other chats.
    pub fn root(&self) -> JobId {
        JobId::derived(&format!("chat {} {}", self.channel, self.id))
    }
}

impl Channel {
    pub fn allows(&self, sender: &Sender) -> bool {
        self.allow.iter().any(|entry| sender.is(entry))
    }

    pub fn user_of(&self, sender: &Sender) -> Option<&str> {
        self.users.iter().find(|(entry, _)| sender.is(entry)).map(|(_, user)| user.as_str())
    }

    pub fn chat(&self, id: Option<&str>) -> Result<Chat, String> {
        let (channel, id) = (self.name.clone(), id.map(str::trim).filter(|id| !id.is_empty()));
        let unclear = format!("the channel {channel} can have several chats, so name one");
        Ok(Chat { channel, id: id.or(self.only_chat.as_deref()).ok_or(unclear)?.to_owned() })
    }
}

impl Sender {
    /// The digits of an id or a phone number, as people write them.
    pub fn number(entry: &str) -> Option<String> {
        let digits = entry.replace(['+', ' ', '-', '(', ')'], "");
        (!digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())).then_some(digits)
    }

    fn is(&self, entry: &str) -> bool {
        let entry = entry.trim();
        let is_login = |login: &String| login.eq_ignore_ascii_case(entry.trim_start_matches('@'));
        // Anyone can take another person's id as their login.
        self.id == entry || Self::number(entry).map_or(self.login.as_ref().is_some_and(is_login), |id| self.id == id)
    }

    pub fn name(&self) -> &str {
        self.login.as_ref().unwrap_or(&self.id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sender_is_known_by_id_or_login_and_a_login_never_passes_for_an_id() {
        let channel = Channel { allow: ["+49 170 1", "@Ada", "U0X"].map(String::from).into(), ..Channel::default() };
        for (id, login, allowed) in [
            ("491701", None, true),
            ("7", Some("ada"), true),
            ("U0X", None, true),
            ("7", Some("491701"), false),
            ("ada", None, false),
        ] {
            let sender = Sender { id: id.into(), login: login.map(Into::into) };
            assert_eq!(channel.allows(&sender), allowed, "{sender:?}");
        }
    }
}

//! `[channels.NAME]`, and `notifications.destination`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use abide_channels::Account;
use abide_core::{Channel, Chat, Sender, check_name, on_peer};
use serde::{Deserialize, Serialize};

use super::values::{Word, http_url, resolve};
use super::variables::{check_variables, read_variable};
use super::{DEFAULT_AGENT, Settings, server_url, url_prefix};

/// Stands for the channel of an ntfy destination. No channel in the settings can have this name.
const NTFY: &str = "(ntfy)";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChannelKind {
    Telegram,
    Slack,
    WhatsApp,
    GitHub,
    GitLab,
    Webhook,
    #[serde(skip_deserializing)]
    Ntfy,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChannelSettings {
    kind: Word<ChannelKind>,
    api_url: Option<String>,
    url: Option<String>,
    token_env: Option<String>,
    secret_env: Option<String>,
    verify_token_env: Option<String>,
    phone_number_id: Option<Id>,
    mention: Option<String>,
    #[serde(default)]
    allow: Ids,
    #[serde(default)]
    users: BTreeMap<String, String>,
    agent: Option<String>,
    dir: Option<PathBuf>,
    room: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a number or a string")]
enum Id {
    Number(i64),
    Text(String),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a list of ids or logins, such as [12345, \"ada\"]")]
enum Ids {
    Many(Vec<Id>),
    One(Id),
}

/// All that is needed to talk to a service.
#[derive(Clone, PartialEq)]
pub struct Access {
    pub kind: ChannelKind,
    pub account: Account,
}

impl Id {
    fn text(&self) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Text(text) => text.trim().to_owned(),
        }
    }
}

impl Default for Ids {
    fn default() -> Self {
        Self::Many(Vec::new())
    }
}

impl ChannelSettings {
    fn variables(&self) -> impl Iterator<Item = &String> {
        [&self.token_env, &self.secret_env, &self.verify_token_env].into_iter().flatten()
    }

    fn address(&self) -> Option<&str> {
        self.url.as_deref().or(self.api_url.as_deref()).map(str::trim)
    }

    fn check(&self) -> Result<(), String> {
        if self.url.is_some() && (self.kind.0 != ChannelKind::Webhook || self.api_url.is_some()) {
            return Err("a webhook channel has a `url`, and the other kinds may have an `api_url`".into());
        }
        if self.dir.is_none() && self.agent.as_deref().and_then(on_peer).is_none() {
            return Err("it needs a `dir`, the folder that its jobs work in".into());
        }
        if self.address().is_some_and(|url| http_url(url).is_none()) {
            return Err("its address is not an http or https URL".into());
        }
        check_variables(self.variables())
    }
}

impl Settings {
    /// A relative folder starts at `base`.
    pub fn channel(&self, name: &str, base: &Path) -> Option<Channel> {
        let set = self.channels.get(name)?;
        let allow = match &set.allow {
            Ids::Many(ids) => ids.iter().map(Id::text).collect(),
            Ids::One(id) => vec![id.text()],
        };
        let only_chat = match (set.kind.0, &allow[..]) {
            // There, the chat with a person has that person's id.
            (ChannelKind::Telegram | ChannelKind::WhatsApp, [only]) => Sender::number(only),
            (ChannelKind::Webhook, _) => Some(abide_channels::Webhook::DEFAULT_CHAT.into()),
            _ => None,
        };
        let dir = resolve(set.dir.as_deref().unwrap_or(Path::new("")), base);
        Some(Channel {
            name: name.into(),
            agent: set.agent.as_deref().unwrap_or(DEFAULT_AGENT).into(),
            dir,
            room: set.room.clone(),
            allow,
            users: set.users.clone(),
            only_chat,
            has_threads: set.kind.0 == ChannelKind::Slack,
        })
    }

    /// What is set for a channel's senders, and can have no effect.
    pub fn doubt_about(&self, channel: &Channel) -> Option<String> {
        let (name, kind) = (&channel.name, self.channels.get(&channel.name)?.kind.0);
        let is_no_id = |entry: &&String| match kind {
            ChannelKind::Telegram => Sender::number(entry).is_none(),
            ChannelKind::Slack => !entry.starts_with(['U', 'W']) || entry.contains(char::is_lowercase),
            _ => false,
        };
        let as_sender = |entry: &String| Sender {
            id: Sender::number(entry).unwrap_or_else(|| entry.clone()),
            login: Some(entry.trim_start_matches('@').into()),
        };
        if channel.allow.is_empty() {
            Some(format!(
                "Nobody may write in it. Add senders to channels.{name}.allow; the server's log names those who try."
            ))
        } else if let Some(entry) = channel.allow.iter().find(is_no_id) {
            Some(format!("`{entry}` in channels.{name}.allow is no sender's id; the server's log names those who try."))
        } else {
            let entry = channel.users.keys().find(|entry| !channel.allows(&as_sender(entry)))?;
            Some(format!("`{entry}` is in channels.{name}.users, and not in its `allow`."))
        }
    }

    /// Those of the settings, and that of an ntfy destination.
    pub fn channel_names(&self) -> impl Iterator<Item = &str> {
        self.channels.keys().map(String::as_str).chain(self.ntfy().map(|_| NTFY))
    }

    /// With its secrets from this process's environment.
    pub fn access(&self, channel: &str) -> Result<Access, String> {
        if let Some(Ok((server, _))) = self.ntfy().filter(|_| channel == NTFY) {
            let token = read_variable(&self.notifications.token_env)?;
            let account = Account { api_url: Some(server), token, ..Account::default() };
            return Ok(Access { kind: ChannelKind::Ntfy, account });
        }
        let set = self.channels.get(channel).ok_or("it is no longer in abide.toml")?;
        let account = Account {
            api_url: set.address().map(str::to_owned),
            token: read_variable(&set.token_env)?,
            secret: read_variable(&set.secret_env)?,
            verify_token: read_variable(&set.verify_token_env)?,
            phone_number_id: set.phone_number_id.as_ref().map(Id::text),
            mention: set.mention.clone(),
        };
        Ok(Access { kind: set.kind.0, account })
    }

    pub(super) fn channel_variables(&self) -> impl Iterator<Item = String> {
        self.channels.values().flat_map(ChannelSettings::variables).chain(&self.notifications.token_env).cloned()
    }

    pub fn channel_addresses(&self) -> impl Iterator<Item = &str> {
        self.channels.values().filter_map(ChannelSettings::address)
    }

    /// The server and the topic, if the destination is an address.
    fn ntfy(&self) -> Option<Result<(String, String), String>> {
        let destination = self.notifications.destination.as_deref()?.trim();
        let address = destination.strip_prefix("ntfy:").unwrap_or(destination);
        address.contains("://").then(|| {
            let address = url_prefix(&server_url(address)?);
            let parts = address.rsplit_once('/').filter(|(server, _)| !server.ends_with('/'));
            let (server, topic) = parts.ok_or("the address needs a topic, as in https://ntfy.sh/TOPIC")?;
            Ok((server.into(), topic.into()))
        })
    }

    /// The chat that notifications go to.
    pub(super) fn destination(&self) -> Result<Option<Chat>, String> {
        let Some(destination) = self.notifications.destination.as_deref().map(str::trim) else { return Ok(None) };
        if let Some(ntfy) = self.ntfy() {
            return Ok(Some(Chat { channel: NTFY.into(), id: ntfy?.1 }));
        }
        let (name, chat) = destination.split_once(':').unwrap_or((destination, ""));
        let channel = self.channel(name.trim(), Path::new("/"));
        let channel = channel.ok_or("it is neither a channel in these settings nor the URL of an ntfy topic")?;
        let chat = channel.chat(Some(chat)).map_err(|why| format!("{why}, as in \"{name}:CHAT\""))?;
        // It must be spelt as the chat's own messages come, or its commands would count as another chat's.
        match self.channels[&chat.channel].kind.0 {
            ChannelKind::GitHub => Ok(Some(Chat { id: chat.id.to_lowercase(), ..chat })),
            ChannelKind::GitLab if chat.id.split(['#', '!']).next().is_some_and(|it| it.parse::<u64>().is_err()) => {
                Err(format!("name a GitLab project by its id, as in \"{name}:42#7\""))
            }
            _ => Ok(Some(chat)),
        }
    }

    pub(super) fn check_channels(&self) -> Result<(), String> {
        for (name, channel) in &self.channels {
            check_name("channel", name).map_err(|problem| format!("channels: {problem}"))?;
            let agent = self.check_reachable(channel.agent.as_deref().unwrap_or(DEFAULT_AGENT));
            agent.and(channel.check()).map_err(|problem| format!("channels.{name}: {problem}"))?;
        }
        check_variables(self.notifications.token_env.iter()).map_err(|problem| format!("notifications: {problem}"))?;
        self.destination().map(drop).map_err(|problem| format!("notifications.destination: {problem}"))
    }
}

//! What abide asks of a chat service.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

/// One channel's settings, with its secrets read. Each service checks for the ones that it needs.
#[derive(Clone, PartialEq, Default)]
pub struct Account {
    /// Default: the service's own.
    pub api_url: Option<String>,
    /// For abide's requests to the service.
    pub token: Option<String>,
    /// Proves that a webhook came from the service.
    pub secret: Option<String>,
    /// WhatsApp: what Meta repeats when the webhook is set up.
    pub verify_token: Option<String>,
    /// WhatsApp: the id of the number that abide answers from.
    pub phone_number_id: Option<String>,
    /// GitHub and GitLab: the name after the `@`. Default: that of the token's own user.
    pub mention: Option<String>,
}

impl Account {
    /// With no slash at its end.
    pub fn api_url_or(&self, default: &str) -> String {
        self.api_url.as_deref().unwrap_or(default).trim_end_matches('/').to_owned()
    }
}

#[async_trait]
pub trait Service: Send + Sync {
    /// The requests' bodies for one message: escaped, each within the service's limits, and the buttons on the last.
    ///
    /// It is pure, so that after a restart the parts that were sent already can be left out. It is never empty.
    fn parts(&self, message: &Outgoing) -> Vec<Value>;

    /// One try. `key` is the same for each try of one part.
    async fn send(&self, chat: &str, part: &Value, key: &str) -> Result<(), Trouble>;

    /// Whether the service has to be asked for messages, rather than calling abide.
    fn polls(&self) -> bool {
        false
    }

    /// Waits for the messages after `cursor`. The service may forget the ones before it, so commit those first.
    async fn poll(&self, _cursor: Option<&str>) -> Result<Polled, Trouble> {
        Err(Trouble::lasting("this kind of channel is not polled"))
    }

    /// Verifies and reads a request to the channel's webhook. abide's own posts are left out.
    async fn receive(&self, _request: &Hook) -> Result<Received, Rejection> {
        Err(Rejection::Unreadable("this kind of channel has no webhook".into()))
    }

    /// Tells the service that a message is committed, where it wants more than the webhook's answer. It may fail.
    async fn acknowledge(&self, _message: &Incoming) {}

    /// The text that a person sends to give a command such as `approve ID`.
    fn spell(&self, command: &str) -> String {
        command.to_owned()
    }

    /// Asks the service whether the account works, and changes nothing. Returns a few words on who abide is there.
    async fn check(&self) -> Result<String, Trouble>;
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outgoing {
    /// Untrusted Markdown.
    pub text: String,
    /// Untrusted text that follows, and is shown exactly as it is, such as a command to approve.
    pub verbatim: Option<String>,
    /// A service that has no buttons says what to send instead.
    pub buttons: Vec<Button>,
    /// The job's page.
    pub link: Option<String>,
    /// For a program at the other end: `id`, `type`, `job` and the like.
    pub facts: Value,
}

/// A press comes back as a message whose text is the command.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Button {
    /// At most 20 characters.
    pub label: String,
    /// At most 64 bytes of ASCII.
    pub command: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Incoming {
    /// The same when the service delivers it again, and different for every other message of this account.
    pub id: String,
    /// Where an answer goes, as [`Service::send`] takes it. A thread is a chat of its own.
    pub chat: String,
    /// The id by which the service vouches for the sender. It never changes hands.
    pub sender: String,
    /// A unique name that the service also vouches for, such as a GitHub login. Never a display name.
    pub login: Option<String>,
    /// Plain text, without the mention of abide. It is empty if the message had only media.
    pub text: String,
    /// What a new job must know of the place, such as an issue's title and address.
    pub context: Option<String>,
    /// For [`Service::acknowledge`].
    pub receipt: Option<String>,
}

#[derive(Debug, Default)]
pub struct Polled {
    pub messages: Vec<Incoming>,
    /// For the next poll.
    pub cursor: Option<String>,
}

pub struct Hook {
    pub method: http::Method,
    pub query: String,
    pub headers: http::HeaderMap,
    pub body: Bytes,
    pub now: Timestamp,
}

impl Hook {
    /// Empty if it is not there.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().trim()
    }

    /// Whether a signed time, in Unix seconds, is within five minutes. An older request may be a recording.
    pub fn is_fresh(&self, time: &str) -> bool {
        time.parse().is_ok_and(|time| self.now.as_second().abs_diff(time) <= 300)
    }

    /// The body, or its field `payload` if it is a form, as GitHub sends by default. curl calls any body a form.
    pub fn json(&self) -> Bytes {
        let field = self.body.starts_with(b"payload=").then(|| form_urlencoded::parse(&self.body).next()).flatten();
        field.map_or_else(|| self.body.clone(), |(_, json)| json.into_owned().into())
    }
}

#[derive(Debug, Default)]
pub struct Received {
    pub messages: Vec<Incoming>,
    pub dropped: Vec<Dropped>,
    /// The plain text of the 200 answer, such as a challenge.
    pub answer: String,
}

/// One of abide's messages that the service took, and then could not deliver.
#[derive(Debug, PartialEq)]
pub struct Dropped {
    /// The same when the service reports it again.
    pub id: String,
    pub chat: String,
    /// As its `facts` had it.
    pub job: Option<String>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Rejection {
    /// Its signature is missing, wrong or stale.
    #[error("{0}")]
    Unproven(String),
    #[error("{0}")]
    Unreadable(String),
    /// It cannot be judged just now, so the service should deliver it again.
    #[error(transparent)]
    Later(#[from] Trouble),
}

/// Why a request to the service failed. The words never hold a token.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{why}")]
pub struct Trouble {
    pub why: String,
    pub retry: Retry,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retry {
    /// The network or the service is down.
    Soon,
    /// The service named the time.
    After(Duration),
    /// A person has to mend something, such as the token or the bot's place in a chat.
    Seldom,
    /// The service refuses this very message.
    Never,
}

impl Trouble {
    pub fn passing(why: impl Into<String>) -> Self {
        Self { why: why.into(), retry: Retry::Soon }
    }

    pub fn lasting(why: impl Into<String>) -> Self {
        Self { why: why.into(), retry: Retry::Seldom }
    }
}

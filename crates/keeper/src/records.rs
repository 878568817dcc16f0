//! What the server and a keeper tell each other. They can be of different releases, so all of it is versioned.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

/// What a keeper tells its launcher once it holds the claim. Anything else is the reason why it does not.
pub(crate) const CLAIMED: &str = "claimed";

/// What to run. It can hold secrets, so it travels over a pipe and is never stored.
#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    pub argv: Vec<String>,
    pub dir: PathBuf,
    /// The command's whole environment, apart from [`crate::MARKER`].
    pub env: Vec<(String, String)>,
    pub timeout: Duration,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dialogue: Option<Dialogue>,
    /// All that the command reads, outside a dialogue.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stdin: Option<String>,
    /// Whether its stderr is spooled apart from its stdout, outside a dialogue.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stderr_apart: bool,
}

impl Order {
    pub fn new(argv: Vec<String>, dir: PathBuf, env: Vec<(String, String)>, timeout: Duration) -> Self {
        Self { argv, dir, env, timeout, dialogue: None, stdin: None, stderr_apart: false }
    }

    /// A dialogue lasts for as long as the server wants, so it has no timeout.
    pub fn in_dialogue(self, dialogue: Dialogue) -> Self {
        Self { timeout: Duration::MAX, dialogue: Some(dialogue), ..self }
    }
}

/// The keeper holds the command's stdin, keeps all of its stdout, and ends what it leaves running.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Dialogue {
    /// The command is ended when its stdout passes this.
    pub max_output_bytes: u64,
}

impl Default for Dialogue {
    /// Weeks of work stay below it, and a command that prints without end does not fill a large disk.
    fn default() -> Self {
        Self { max_output_bytes: 4 << 30 }
    }
}

/// How a command ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    pub ending: Ending,
    /// Why the keeper ended the command, if it did.
    pub cut: Option<Cut>,
    /// Whether the keeper was told to terminate shortly before. It ignores that, but in a shutdown the command
    /// got the same signal.
    pub keeper_signalled: bool,
    /// Whether processes that the command started were still alive.
    pub left_running: bool,
    /// Why some of the output is not on disk.
    pub spool_error: Option<String>,
    /// Why the keeper ended a dialogue: it could not have gone on without losing a line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
}

impl Exit {
    /// Whether the command and its keeper were both signalled from outside, as when a machine shuts down.
    pub fn looks_like_shutdown(&self) -> bool {
        self.keeper_signalled && self.cut.is_none() && self.ending.is_termination()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Status(i32),
    Signal(i32),
    /// The program could not be started, for this reason.
    NotStarted(String),
    /// It outlived SIGKILL: it belongs to another user, or is stuck in the kernel.
    Unkillable,
}

impl Ending {
    /// Whether a signal of the kind that a shutdown sends ended it. A shell reports its child's as 128 more.
    pub(crate) fn is_termination(&self) -> bool {
        let signal = match self {
            Self::Status(status) => status - 128,
            Self::Signal(signal) => *signal,
            Self::NotStarted(_) | Self::Unkillable => return false,
        };
        [libc::SIGTERM, libc::SIGHUP, libc::SIGINT, libc::SIGKILL].contains(&signal)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cut {
    Timeout,
    /// The server asked for it.
    Request,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SiteRecord {
    pub id: String,
}

#[derive(Serialize)]
pub(crate) struct ClaimRecord {
    /// For a person who looks into the folder. Nothing is ever signalled by it.
    pub pid: u32,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    record: T,
}

/// One line of JSON. No shorter part of the object parses, so a torn record is never taken for a whole one.
pub(crate) fn encode(record: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(&Versioned { version: VERSION, record })?;
    line.push(b'\n');
    Ok(line)
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    let Versioned { version, record } = serde_json::from_slice(bytes)?;
    if version > VERSION {
        return Err(io::Error::other(format!("format {version} is from a newer abide; restart the server with it")));
    }
    Ok(record)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exit_record_of_format_1_is_read_despite_unknown_fields() {
        let record = br#"{"version":1,"ending":{"status":3},"cut":"timeout","keeper_signalled":false,
            "left_running":true,"spool_error":null,"later":[1]}   "#;
        let exit: Exit = decode(record).unwrap();
        assert_eq!((exit.ending, exit.cut, exit.left_running), (Ending::Status(3), Some(Cut::Timeout), true));
    }

    #[test]
    fn a_newer_format_is_refused() {
        let error = decode::<SiteRecord>(br#"{"version":2,"id":"x"}"#).err().unwrap();
        assert!(error.to_string().contains("newer abide"));
    }
}

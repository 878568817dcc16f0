//! What each vendor's driver provides, and what it gets.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use abide_engine::ports::{Exchange, Progress};
use async_trait::async_trait;

/// How long a program is to wait for abide's tools and verdicts, which may be waiting for a person. It is 23 days, near
/// the most that a JavaScript timer holds.
pub(crate) const TOOL_PATIENCE: Duration = Duration::from_secs(2_000_000);

/// What is known of a program before it runs.
pub struct Facts {
    /// The default `command`. Empty if there is none.
    pub command: &'static [&'static str],
    /// The version that abide's tests drive.
    pub tested: &'static str,
    /// How to install it, and how to log in. Each finishes "Run …".
    pub install: &'static str,
    pub log_in: &'static str,
    /// The server's variables that it gets, as they hold its login or its settings. A name may end with `*`.
    pub variables: &'static [&'static str],
    /// Whether it reports what it spends in money, and so needs no price in the settings.
    pub reports_cost: bool,
    /// Whether it leaves promptly, between turns, when its input is closed.
    pub leaves_at_end_of_input: bool,
}

/// What a launch knows besides the exchange.
pub struct Setting<'a> {
    pub user_home: &'a Path,
    /// The program's environment so far.
    pub env: &'a [(String, String)],
    /// See [`Process::secret`].
    pub secret: &'a str,
}

impl Setting<'_> {
    /// An empty variable counts as unset.
    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        self.env.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.as_str()).filter(|value| !value.is_empty())
    }
}

/// What a driver adds to the agent's `command`.
#[derive(Default)]
pub struct Launch {
    pub arguments: Vec<String>,
    /// They replace those of the same name.
    pub env: Vec<(String, String)>,
    /// Where it keeps its login and sessions, which its sandbox lets it write. Missing folders are created.
    pub folders: Vec<PathBuf>,
    /// Likewise, if they exist.
    pub files: Vec<PathBuf>,
}

#[async_trait]
pub trait Driver: Send + Sync {
    fn facts(&self) -> &'static Facts;

    /// An error is for a person, and says what to change.
    fn launch(&self, exchange: &Exchange, setting: &Setting) -> Result<Launch, String>;

    /// As `Vendors::exchange`, for a process that has been launched. The exchange's places are this driver's own.
    ///
    /// None means that the process has ended and that there is nothing more to report.
    async fn exchange(&self, exchange: &Exchange, process: &dyn Process) -> io::Result<Option<Progress>>;
}

/// A launched program, which may have ended. Every method can be dropped midway.
#[async_trait]
pub trait Process: Send + Sync {
    /// Random, the same for this process across restarts, and never journaled.
    fn secret(&self) -> &str;

    /// Hands a line to its stdin. Numbers count from 1 without gaps, and one that the keeper has seen is dropped.
    /// So is one for a process that has ended.
    async fn send(&self, number: u64, line: &str) -> io::Result<()>;

    /// Waits for whole lines of its stdout from `offset`, and returns some of them with the offset after the last.
    ///
    /// None means that it has ended, and that no line is left.
    async fn read(&self, offset: u64) -> io::Result<Option<(Vec<String>, u64)>>;

    /// Returns once it has ended.
    async fn ended(&self);
}

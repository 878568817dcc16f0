//! Providers' keys: reading them, and keeping them out of messages.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use abide_core::text;
use tokio::io::{AsyncRead, AsyncReadExt};

/// Keeps a wrong path or command from filling memory. The longest real keys are signed tokens of a few KiB.
const MAX_KEY_BYTES: usize = 16 * 1024;
/// Keeps a password manager that waits for a person from holding a job for ever.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// Keeps a key command from running before every request, and a replaced key from staying in use.
const COMMAND_KEY_LIFETIME: Duration = Duration::from_secs(300);

#[derive(Clone, PartialEq, Eq)]
pub enum KeySource {
    None,
    Env(String),
    File(PathBuf),
    /// A program and its arguments. It prints the key.
    Command(Vec<String>),
}

impl fmt::Debug for KeySource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("None"),
            Self::Env(name) => f.debug_tuple("Env").field(name).finish(),
            Self::File(path) => f.debug_tuple("File").field(path).finish(),
            // Arguments can hold a secret of their own.
            Self::Command(command) => f.debug_tuple("Command").field(&command.first()).finish_non_exhaustive(),
        }
    }
}

/// A key. It cannot be printed by accident.
#[derive(Clone)]
pub struct Secret {
    text: Arc<str>,
    /// Whether it is an earlier output of a key command, and so may have expired since.
    pub(crate) remembered: bool,
}

impl Secret {
    pub fn expose(&self) -> &str {
        &self.text
    }

    fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.is_empty() {
            return Err("is empty".into());
        }
        if !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("holds more than a key: a key is one line of ASCII, without spaces".into());
        }
        Ok(Self { text: text.into(), remembered: false })
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

impl KeySource {
    pub(crate) async fn read(&self, provider: &str) -> Result<Option<Secret>, String> {
        let read = match self {
            Self::None => return Ok(None),
            Self::Env(name) => return from_env(name, provider).map(Some),
            Self::File(path) => in_time(from_file(path)).await,
            Self::Command(command) => in_time(remembered_or_run(command)).await,
        };
        read.inspect(|key| note_read(provider, key))
            .map(Some)
            .map_err(|why| format!("No key for {provider}: {} {why}.", self.describe(provider)))
    }

    /// The setting that the key comes from, for messages.
    pub(crate) fn describe(&self, provider: &str) -> String {
        match self {
            Self::None => format!("providers.{provider}.api_key_env, api_key_file or api_key_command"),
            Self::Env(name) => format!("the variable {name} (providers.{provider}.api_key_env)"),
            Self::File(path) => format!("the file {} (providers.{provider}.api_key_file)", path.display()),
            Self::Command(_) => format!("the output of providers.{provider}.api_key_command"),
        }
    }

    /// Makes the next request run the key command again.
    pub(crate) fn forget(&self) {
        if let Self::Command(command) = self {
            COMMAND_KEYS.lock().remove(command);
        }
    }
}

/// Keeps a command that prints a new key each time from filling memory.
const MAX_KEYS_READ: usize = 64;

static KEYS_READ: parking_lot::Mutex<Vec<(String, Secret)>> = parking_lot::Mutex::new(Vec::new());

/// The latest keys that files and commands have given this process, each with its provider's name.
pub fn keys_read() -> Vec<(String, Secret)> {
    KEYS_READ.lock().clone()
}

fn note_read(provider: &str, key: &Secret) {
    let mut keys = KEYS_READ.lock();
    keys.retain(|(name, known)| name != provider || known.text != key.text);
    keys.insert(0, (provider.to_owned(), key.clone()));
    keys.truncate(MAX_KEYS_READ);
}

fn from_env(name: &str, provider: &str) -> Result<Secret, String> {
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        // It is not quoted, because the usual mistake is to put the key itself there.
        return Err(format!("providers.{provider}.api_key_env must be the name of a variable, not the key itself."));
    }
    let value = std::env::var_os(name).filter(|value| !value.is_empty()).ok_or_else(|| {
        format!(
            "The running server was started without {name}. Export it and run `abide restart`, or set \
             providers.{provider}.api_key_file or api_key_command, so that the key is there after a reboot."
        )
    })?;
    Secret::parse(&value.to_string_lossy())
        .map_err(|why| format!("The variable {name} {why}. Export it again and run `abide restart`."))
}

async fn in_time(read: impl Future<Output = Result<Secret, String>>) -> Result<Secret, String> {
    let late = |_| format!("did not arrive within {}", text::duration(READ_TIMEOUT));
    tokio::time::timeout(READ_TIMEOUT, read).await.map_err(late)?
}

async fn read_limited(source: impl AsyncRead + Unpin) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = source.take(MAX_KEY_BYTES as u64 + 1).read_to_end(&mut bytes).await;
    if read.map_err(|error| format!("cannot be read: {error}"))? > MAX_KEY_BYTES {
        return Err(format!("is longer than {} KiB, so it is not a key", MAX_KEY_BYTES / 1024));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

async fn from_file(path: &Path) -> Result<Secret, String> {
    let file = tokio::fs::File::open(path).await.map_err(|error| format!("cannot be read: {error}"))?;
    Secret::parse(&read_limited(file).await?)
}

/// A command's last key. The lock is held while it runs, so that jobs that start together run it once.
type CommandKey = Arc<tokio::sync::Mutex<Option<(Secret, Instant)>>>;

/// It is global because a `Provider` is made anew from the settings for every request.
static COMMAND_KEYS: LazyLock<parking_lot::Mutex<HashMap<Vec<String>, CommandKey>>> = LazyLock::new(Default::default);

async fn remembered_or_run(command: &[String]) -> Result<Secret, String> {
    let slot = Arc::clone(COMMAND_KEYS.lock().entry(command.to_vec()).or_default());
    let asked_at = Instant::now();
    let mut slot = slot.lock().await;
    if let Some((key, at)) = slot.as_ref().filter(|(_, at)| at.elapsed() < COMMAND_KEY_LIFETIME) {
        return Ok(Secret { remembered: *at < asked_at, ..key.clone() });
    }
    let key = run(command).await?;
    *slot = Some((key.clone(), Instant::now()));
    Ok(key)
}

async fn run(command: &[String]) -> Result<Secret, String> {
    let (program, arguments) = command.split_first().ok_or("is missing: the setting names no program")?;
    let mut child = tokio::process::Command::new(program)
        .args(arguments)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        // What it complains of may quote the key.
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| format!("is missing: the program cannot be started: {error}"))?;
    let output = read_limited(child.stdout.take().expect("stdout is piped")).await?;
    let status = child.wait().await.map_err(|error| format!("cannot be read: {error}"))?;
    if !status.success() {
        return Err(format!("is missing: the command failed ({status}). Run it yourself to see why"));
    }
    Secret::parse(&output)
}

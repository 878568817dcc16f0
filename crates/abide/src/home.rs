//! The folders and files of one installation.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use etcetera::BaseStrategy;
use serde::{Deserialize, Serialize};

use crate::exit::Wrong;

#[derive(Clone, Debug)]
pub struct Home {
    pub config: PathBuf,
    pub data: PathBuf,
}

/// `server.json`. It is left behind by a crash and removed by a shutdown, so only the lock shows that a server runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServerInfo {
    pub url: String,
    pub pid: u32,
    /// Tells a restarted server from the one before it, whose pid it keeps.
    pub started_at: jiff::Timestamp,
    /// Whether a command started it, rather than a person or a service manager running `abide serve`.
    pub background: bool,
}

impl Home {
    pub fn find() -> Result<Self> {
        if let Some(folder) = std::env::var_os("ABIDE_HOME").filter(|folder| !folder.is_empty()) {
            return Ok(Self::at(&std::path::absolute(folder)?));
        }
        let base =
            etcetera::choose_base_strategy().map_err(|_| Wrong("there is no home folder: set ABIDE_HOME".into()))?;
        Ok(Self { config: base.config_dir().join("abide"), data: base.data_dir().join("abide") })
    }

    pub fn at(folder: &Path) -> Self {
        Self { config: folder.to_owned(), data: folder.to_owned() }
    }

    pub fn create(&self) -> Result<()> {
        for folder in [&self.config, &self.data] {
            let created = DirBuilder::new().recursive(true).mode(0o700).create(folder);
            created.map_err(|error| Wrong(format!("cannot create abide's home {}: {error}", folder.display())))?;
        }
        Ok(())
    }

    pub fn settings(&self) -> PathBuf {
        self.config.join("abide.toml")
    }

    pub fn store(&self) -> PathBuf {
        self.data.join("abide.db")
    }

    pub fn run_dir(&self) -> PathBuf {
        self.data.join("run")
    }

    /// It holds the socket for vendor programs' calls. It is never removed, since their sandboxes have it mounted.
    pub fn mcp_dir(&self) -> PathBuf {
        self.data.join("mcp")
    }

    pub fn changes(&self) -> PathBuf {
        self.data.join("changes")
    }

    /// Beside the data folder, since sandboxes hide all that is in it.
    pub fn worktrees(&self) -> PathBuf {
        let mut path = self.data.canonicalize().unwrap_or_else(|_| self.data.clone()).into_os_string();
        path.push("-worktrees");
        path.into()
    }

    pub fn log(&self) -> PathBuf {
        self.data.join("server.log")
    }

    /// Its modification time is when a server was last known to run.
    pub fn heartbeat(&self) -> PathBuf {
        self.data.join("alive")
    }

    pub fn server_json(&self) -> PathBuf {
        self.data.join("server.json")
    }

    /// The certificate that the server shows, as DER.
    pub fn served_certificate(&self) -> PathBuf {
        self.data.join("server.der")
    }

    /// In the data folder, which sandboxes hide.
    pub fn login(&self) -> PathBuf {
        self.data.join("login.json")
    }

    /// It holds keys, so it too is where sandboxes hide it.
    pub fn service(&self) -> PathBuf {
        self.data.join("service.json")
    }

    pub fn sessions(&self) -> PathBuf {
        self.data.join("sessions.json")
    }

    /// It leads a browser to the latest sign-in link, so it too is where sandboxes hide it.
    pub fn open_page(&self) -> PathBuf {
        self.data.join("open.html")
    }

    pub fn server_info(&self) -> Option<ServerInfo> {
        serde_json::from_slice(&std::fs::read(self.server_json()).ok()?).ok()
    }

    /// The lock that makes one server a home, or None if another has it.
    pub fn try_lock(&self) -> Result<Option<File>> {
        let file = open_private(&self.data.join("server.lock"))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).context("cannot lock abide's home"),
        }
    }

    pub fn has_server(&self) -> bool {
        let lock = File::open(self.data.join("server.lock"));
        lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub fn token(&self) -> Result<String> {
        let path = self.data.join("token");
        Ok(std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?.trim().to_owned())
    }

    /// Only the holder of the lock may call it.
    pub fn token_or_new(&self) -> Result<String> {
        let path = self.data.join("token");
        if !path.exists() || self.token()?.is_empty() {
            write_private(&path, format!("{}\n", hex::encode(random::<32>())).as_bytes())?;
        }
        self.token()
    }
}

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

/// Opens a file for appending, and creates it for the owner alone.
pub fn open_private(path: &Path) -> Result<File> {
    OpenOptions::new()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)
        .with_context(|| format!("cannot open {}", path.display()))
}

/// Replaces a file in one step, with one that only its owner can read.
pub fn write_private(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let folder = path.parent().filter(|folder| folder != &Path::new("")).unwrap_or(Path::new("."));
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        anyhow::Ok(File::open(folder)?.sync_all()?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

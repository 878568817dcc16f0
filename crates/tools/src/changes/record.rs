//! What abide's home holds about a job's snapshots and worktree. The format is permanent.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use abide_core::Spec;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Record {
    version: u32,
    /// It gives the sandbox in which git runs, also once the job's journal is gone.
    pub spec: Spec,
    pub snapshots: Snapshots,
    pub worktree: Option<Worktree>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Snapshots {
    Unchanged,
    Taken(Taken),
    Missing { why: String },
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Taken {
    pub top: PathBuf,
    pub pathspecs: Vec<String>,
    pub before: String,
    /// None while the job goes on, and if the last snapshot failed.
    pub after: Option<String>,
    pub ended: bool,
    /// Whether changes that others made between two turns could not be taken out.
    pub mixed: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Worktree {
    pub path: PathBuf,
    pub branch: String,
    /// The working tree that it was made from.
    pub source: PathBuf,
    /// The commit at which the branch began.
    pub base: String,
}

impl Record {
    pub fn new(spec: &Spec) -> Self {
        let spec = Spec { task: String::new(), ..spec.clone() };
        Self { version: VERSION, spec, snapshots: Snapshots::Unchanged, worktree: None }
    }

    pub fn read(path: &Path) -> io::Result<Option<Self>> {
        let record: Self = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => serde_json::from_slice(&bytes?)?,
        };
        if record.version > VERSION {
            return Err(io::Error::other(format!("{} is from a newer abide", path.display())));
        }
        Ok(Some(record))
    }

    pub fn write(&self, path: &Path) -> io::Result<()> {
        let (folder, new) = (path.parent().unwrap_or(path), path.with_extension("new"));
        fs::create_dir_all(folder)?;
        let mut file = File::create(&new)?;
        file.write_all(&serde_json::to_vec(self)?)?;
        file.sync_all()?;
        fs::rename(new, path)?;
        File::open(folder)?.sync_all()
    }
}

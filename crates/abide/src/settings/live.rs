//! The settings of a running server, which follow the file without a restart.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::{Settings, parse};
use crate::exit::Wrong;
use crate::workflows::Workflows;

/// A file this new may be in the middle of being saved, or change again within one tick of the file system's clock.
const SETTLING: Duration = Duration::from_secs(2);

/// It is another after any change of its file.
pub type Stamp = (u64, i64, i64);

/// None for a file that has not settled.
pub fn stamp(file: &Metadata) -> Option<Stamp> {
    (age(file) > Some(SETTLING)).then(|| (file.ino(), file.ctime(), file.ctime_nsec()))
}

fn age(file: &Metadata) -> Option<Duration> {
    file.modified().ok()?.elapsed().ok()
}

pub struct LiveSettings {
    pub workflows: Workflows,
    path: PathBuf,
    last: Mutex<Last>,
}

struct Last {
    text: String,
    settings: Arc<Settings>,
    /// Of the file that `text` came from. While it is the same, a decision costs a `stat` and no read.
    stamp: Option<Stamp>,
}

impl LiveSettings {
    pub fn open(path: PathBuf) -> Result<Self, Wrong> {
        let text = parse::read(&path)?;
        let settings = Arc::new(Settings::parse(&text, &path)?);
        let workflows = Workflows::beside_settings(path.parent().unwrap_or(Path::new("/")));
        Ok(Self { workflows, path, last: Mutex::new(Last { text, settings, stamp: None }) })
    }

    /// The variables that a server reads from its environment.
    pub fn variables_used(&self) -> BTreeSet<String> {
        self.valid().variables_used().into_iter().chain(self.workflows.secret_variables()).collect()
    }

    /// Where relative paths in the file start.
    pub fn base(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("/"))
    }

    /// The file as it is now, for what a person is starting and can be told about.
    pub fn fresh(&self) -> Result<Arc<Settings>, Wrong> {
        let (mut last, file) = (self.last.lock(), self.path.metadata().ok());
        let (age, stamp) = (file.as_ref().and_then(age), file.as_ref().and_then(stamp));
        if stamp.is_some() && stamp == last.stamp {
            return Ok(last.settings.clone());
        }
        let text = parse::read(&self.path)?;
        // Editors empty a file before they write it.
        let being_saved = text.is_empty() && age.is_some_and(|age| age <= SETTLING);
        if text != last.text && !being_saved {
            last.settings = Arc::new(Settings::parse(&text, &self.path)?);
            last.text = text;
        }
        last.stamp = stamp;
        Ok(last.settings.clone())
    }

    /// The file as it is now, or else the last valid settings, so that a half-made edit does not disturb running jobs.
    pub fn valid(&self) -> Arc<Settings> {
        self.fresh().unwrap_or_else(|_| self.last.lock().settings.clone())
    }
}

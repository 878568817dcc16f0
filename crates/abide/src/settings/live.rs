//! The settings of a running server, which follow the file without a restart.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Settings, parse};
use crate::exit::Wrong;

/// Every decision asks for the settings, and not each of those should cost a read.
const REREAD_AFTER: Duration = Duration::from_millis(100);

pub struct LiveSettings {
    path: PathBuf,
    last: Mutex<Last>,
}

struct Last {
    text: String,
    settings: Arc<Settings>,
    read_at: Instant,
}

impl LiveSettings {
    pub fn open(path: PathBuf) -> Result<Self, Wrong> {
        let text = parse::read(&path)?;
        let settings = Arc::new(Settings::parse(&text, &path)?);
        Ok(Self { path, last: Mutex::new(Last { text, settings, read_at: Instant::now() }) })
    }

    /// Where relative paths in the file start.
    pub fn base(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("/"))
    }

    /// The file as it is now, for what a person is starting and can be told about.
    pub fn fresh(&self) -> Result<Arc<Settings>, Wrong> {
        let mut last = self.last.lock();
        last.read_at = Instant::now();
        let text = parse::read(&self.path)?;
        if text != last.text {
            last.settings = Arc::new(Settings::parse(&text, &self.path)?);
            last.text = text;
        }
        Ok(last.settings.clone())
    }

    /// The last valid settings, so that a half-made edit does not disturb running jobs.
    pub fn valid(&self) -> Arc<Settings> {
        if self.last.lock().read_at.elapsed() > REREAD_AFTER {
            let _ = self.fresh();
        }
        self.last.lock().settings.clone()
    }
}

//! Deleting old logs, and what ended jobs left in `run/`.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use abide_core::JobId;
use abide_engine::ports::{Store, Tools};
use abide_store::SqlStore;
use abide_tools::Changes;
use anyhow::{Context, Result};
use jiff::Timestamp;
use tokio::sync::watch;

use crate::host::Machine;

const MIN_INTERVAL: Duration = Duration::from_millis(200);
const MAX_INTERVAL: Duration = Duration::from_mins(10);
/// Far longer than git is ever given.
const GIT_TIME: Duration = Duration::from_hours(1);

pub struct Retention {
    store: Arc<SqlStore>,
    tools: Arc<dyn Tools>,
    changes: Arc<Changes>,
    machine: Arc<Machine>,
    sweeping: watch::Sender<Option<JobId>>,
}

/// Keeps a job that is reopened in the middle of its sweep from starting a command that the sweep would end.
pub struct Sweeping(watch::Receiver<Option<JobId>>);

impl Sweeping {
    /// The job's reopening is committed by now, so a sweep that begins later leaves it alone.
    pub async fn done_with(&self, job: &JobId) {
        let _ = self.0.clone().wait_for(|swept| swept.as_ref() != Some(job)).await;
    }
}

impl Retention {
    pub fn new(store: Arc<SqlStore>, tools: Arc<dyn Tools>, changes: Arc<Changes>, machine: Arc<Machine>) -> Self {
        Self { store, tools, changes, machine, sweeping: watch::Sender::new(None) }
    }

    pub fn sweeping(&self) -> Sweeping {
        Sweeping(self.sweeping.subscribe())
    }

    pub async fn run(self) {
        loop {
            let rotated = crate::log::rotate(&self.machine.home.log()).context("cannot rotate server.log");
            for error in [rotated, self.sweep().await, self.expire().await].into_iter().filter_map(Result::err) {
                tracing::warn!("retention failed, and is tried again later: {error:#}");
            }
            let interval = self.lifetime().map_or(MAX_INTERVAL, |lifetime| lifetime / 10);
            tokio::time::sleep(interval.clamp(MIN_INTERVAL, MAX_INTERVAL)).await;
        }
    }

    /// None while the settings are wrong, since the edit may have been meant to keep logs for longer.
    fn lifetime(&self) -> Option<Duration> {
        self.machine.settings.fresh().ok()?.retention.logs.0
    }

    async fn expire(&self) -> Result<()> {
        let mut any = false;
        while let Some(before) = self.lifetime().and_then(|lifetime| Timestamp::now().checked_sub(lifetime).ok())
            && self.store.expire_some(before).await?
        {
            any = true;
        }
        // Any node may expire a log, and only the job's own has its snapshots.
        if any || self.store.nodes().is_some() { self.forget_snapshots().await } else { Ok(()) }
    }

    /// A job's diff goes with its log, so that git can collect what only the diff needed.
    async fn forget_snapshots(&self) -> Result<()> {
        for record in self.machine.home.changes().read_dir().into_iter().flatten().flatten() {
            let Some(job) = record.file_name().to_str().and_then(|name| name.strip_suffix(".json")).map(JobId::from)
            else {
                continue;
            };
            if self.store.job(&job).await?.is_some_and(|view| view.state.log_expired)
                && let Err(error) = self.changes.forget(&job).await
            {
                tracing::warn!(%job, %error, "could not remove the job's snapshots");
            }
        }
        Ok(())
    }

    async fn sweep(&self) -> Result<()> {
        for name in folders(&self.machine.home.run_dir())? {
            // A name with a suffix is git at work for a job, which may have ended or not be stored yet.
            let age = self
                .machine
                .home
                .run_dir()
                .join(&name)
                .metadata()
                .and_then(|folder| folder.modified())
                .ok()
                .and_then(|at| at.elapsed().ok());
            if name.contains('-') && age.is_some_and(|age| age < GIT_TIME) {
                continue;
            }
            let job = JobId::from(name.trim_end_matches("-aside"));
            self.sweeping.send_replace(Some(job.clone()));
            // A row that cannot be read shows as failed, with no revision, whatever its job is doing.
            let over =
                self.store.job(&job).await.is_ok_and(|found| {
                    found.is_none_or(|view| view.state.status.is_ended() && view.state.revision > 0)
                });
            if over {
                self.tools.clean_up(&job).await;
            }
            self.sweeping.send_replace(None);
        }
        Ok(())
    }
}

/// The names under which `run/` keeps something, including what a clean-up that broke off has left.
pub fn folders(run_dir: &Path) -> std::io::Result<BTreeSet<String>> {
    let entries = run_dir.read_dir()?.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let names = entries.filter_map(|entry| Some(entry.file_name().to_str()?.trim_end_matches(".cleared").to_owned()));
    Ok(names.filter(|name| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')).collect())
}

//! The times at which jobs want a tick. A job that only waits costs one entry here, and no task.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use abide_core::JobId;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::ports::Host;

/// A sleep does not count time for which the machine is suspended, so the wall clock is read this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Timers {
    table: Mutex<Table>,
    changed: Notify,
}

#[derive(Default)]
struct Table {
    by_time: BTreeSet<(Timestamp, JobId)>,
    by_job: HashMap<JobId, Timestamp>,
}

impl Timers {
    pub fn set(&self, job: &JobId, at: Option<Timestamp>) {
        let mut table = self.table.lock();
        // Nearly every commit sets a time, and the sleeper needs to know only of one that comes before its own.
        let is_sooner = at.is_some_and(|at| table.by_time.first().is_none_or(|(first, _)| at < *first));
        if let Some(old) = table.by_job.remove(job) {
            table.by_time.remove(&(old, job.clone()));
        }
        if let Some(at) = at {
            table.by_job.insert(job.clone(), at);
            table.by_time.insert((at, job.clone()));
        }
        if is_sooner {
            self.changed.notify_one();
        }
    }

    /// Waits for the next job whose time has come.
    pub async fn next_due(&self, host: &dyn Host) -> JobId {
        loop {
            let first = self.table.lock().by_time.first().cloned();
            let Some((at, job)) = first else {
                self.changed.notified().await;
                continue;
            };
            match Duration::try_from(at.duration_since(host.now())) {
                Ok(left) if !left.is_zero() => {
                    let _ = tokio::time::timeout(left.min(LONGEST_SLEEP), self.changed.notified()).await;
                }
                _ => {
                    self.set(&job, None);
                    return job;
                }
            }
        }
    }
}

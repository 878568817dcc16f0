//! Metrics and traces. Both come from committed events, in a task of their own, so no job ever waits for them.

mod metrics;
mod otlp;
mod spans;

use std::collections::HashMap;
use std::sync::Arc;

use abide_core::{JobId, Record};
use abide_engine::Error;
use abide_engine::ports::{Commit, Store};
use abide_store::SqlStore;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::host::Machine;
use metrics::Totals;
pub use otlp::{VARIABLES, endpoint, headers};
use spans::{Span, Tracker};

/// Past this many commits or spans in a queue, new ones are left out rather than fill memory.
const MAX_QUEUED: usize = 8192;

pub struct Committed {
    job: JobId,
    after_seq: u64,
    records: Vec<Record>,
    model: String,
    under_way: bool,
}

/// The store's observer, and what it has seen.
pub fn channel() -> (impl Fn(&Commit) + Send + Sync, mpsc::Receiver<Committed>) {
    let (sender, commits) = mpsc::channel(MAX_QUEUED);
    let observer = move |commit: &Commit| {
        let _ = sender.try_send(Committed {
            job: commit.job.clone(),
            after_seq: commit.expected_seq,
            records: commit.records.clone(),
            model: commit.state.model.clone(),
            under_way: commit.under_way,
        });
    };
    (observer, commits)
}

pub struct Telemetry {
    store: Arc<SqlStore>,
    totals: Mutex<Totals>,
}

impl Telemetry {
    pub fn start(machine: Arc<Machine>, store: Arc<SqlStore>, commits: mpsc::Receiver<Committed>) -> Arc<Self> {
        let telemetry = Arc::new(Self { store, totals: Mutex::default() });
        let (spans, finished) = mpsc::channel(MAX_QUEUED);
        tokio::spawn(otlp::export(machine, finished));
        tokio::spawn(telemetry.clone().follow(commits, spans));
        telemetry
    }

    async fn follow(self: Arc<Self>, mut commits: mpsc::Receiver<Committed>, spans: mpsc::Sender<Span>) {
        let mut trackers = HashMap::new();
        while let Some(commit) = commits.recv().await {
            let mut tracker = trackers.remove(&commit.job).unwrap_or_else(|| Tracker::new(commit.job.clone()));
            tracker.model = commit.model;
            self.catch_up(&mut tracker, commit.after_seq).await;
            for span in commit.records.iter().filter_map(|record| tracker.take(record)) {
                self.totals.lock().count(&span);
                let _ = spans.try_send(span);
            }
            if commit.under_way {
                trackers.insert(commit.job, tracker);
            }
        }
    }

    /// Finds the beginnings of the spans that were open before a restart or a rest.
    async fn catch_up(&self, tracker: &mut Tracker, to_seq: u64) {
        while tracker.seq < to_seq
            && let Ok(records) = self.store.events(&tracker.job, tracker.seq).await
            && records.first().is_some_and(|record| record.seq <= to_seq)
        {
            records.iter().take_while(|record| record.seq <= to_seq).for_each(|record| drop(tracker.take(record)));
        }
    }
}

impl abide_server::Metrics for Telemetry {
    fn render(&self) -> BoxFuture<'_, Result<String, Error>> {
        Box::pin(async {
            let jobs = self.store.count_by_status().await?;
            Ok(self.totals.lock().render(&jobs))
        })
    }
}

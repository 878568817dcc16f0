//! Adds up what jobs have spent, for the dashboard.

use std::sync::Arc;
use std::time::{Duration, Instant};

use abide_engine::Error;
use abide_server::{Spending, Tally};
use abide_store::SqlStore;
use futures::future::BoxFuture;
use jiff::ZonedDateTime;
use tokio::sync::Mutex;

/// A tally that takes longer is kept, so that visits to a large store do not each read a month of jobs.
const QUICK_TIME: Duration = Duration::from_millis(50);
const KEEP_TIME: Duration = Duration::from_secs(60);

pub struct Accounts {
    store: Arc<SqlStore>,
    kept: Mutex<Option<(Instant, Arc<Tally>)>>,
}

impl Accounts {
    pub fn new(store: Arc<SqlStore>) -> Self {
        Self { store, kept: Mutex::default() }
    }
}

impl Spending for Accounts {
    fn tally(&self) -> BoxFuture<'_, Result<Arc<Tally>, Error>> {
        Box::pin(async {
            let mut kept = self.kept.lock().await;
            if let Some((_, tally)) = kept.as_ref().filter(|(made, _)| made.elapsed() < KEEP_TIME) {
                return Ok(tally.clone());
            }
            let (began, empty) = (Instant::now(), Tally::new(ZonedDateTime::now()));
            let adding = self.store.fold_spending(empty.since(), empty, |tally, job, agent, spent| {
                tally.add(job, agent, &spent.model, spent.updated_at, spent.usage);
            });
            let tally = Arc::new(adding.await?);
            *kept = (began.elapsed() > QUICK_TIME).then(|| (Instant::now(), tally.clone()));
            Ok(tally)
        })
    }
}

//! Opening a store that an earlier release wrote, and going on with its jobs.

use abide_core::*;
use abide_engine::ports::{JobFilter, JobQuery, Store};
use abide_store::{FORMAT_VERSION, SqlStore};
use tempfile::TempDir;

use crate::commits::journal;

pub fn migrated(folder: &TempDir, format: u32, dump: &str) -> SqlStore {
    let path = folder.path().join("store.db");
    let connect = || rusqlite::Connection::open(&path).expect("the file opens");
    let version = || connect().pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0)).ok();
    connect().execute_batch(dump).expect("the dump loads");
    assert_eq!(version(), Some(format));
    let store = SqlStore::open(&path).expect("the store migrates");
    assert_eq!(version(), Some(FORMAT_VERSION as u32));
    store
}

pub async fn found(store: &dyn Store, filter: JobFilter) -> Vec<JobView> {
    store.jobs(&JobQuery { filter, limit: 10, ..JobQuery::default() }).await.expect("the list is readable").jobs
}

/// It must come to what was stored.
pub async fn replayed(store: &dyn Store, stored: &JobView) -> Job {
    let records = journal(store, stored.head.id.as_str()).await;
    let mut job = Job::new(stored.head.id.clone(), &records[0]).expect("it creates the job");
    records[1..].iter().for_each(|record| job.apply(record).expect("the event fits"));
    assert_eq!(job.view(), *stored);
    job
}

/// Returns the errands that follow from it.
pub fn give(job: &mut Job, input: Input) -> Vec<Errand> {
    let (context, mut letters) = (Context { now: job.updated_at, ..Context::default() }, Vec::new());
    for record in decide(job, input, &context).expect("it is not refused") {
        job.apply(&record).expect("the event fits");
        letters.extend(job.letters_for(&record));
    }
    letters.into_iter().map(|letter| letter.errand).collect()
}

//! The SQLite store: the common suite, and then its file.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use abide_core::Status;
use abide_engine::ports::{Commit, JobFilter, JobQuery, Store, StoreError};
use abide_store::{FORMAT_VERSION, OpenError, SqlStore};
use async_trait::async_trait;
use tempfile::TempDir;

use crate::commits::*;
use crate::conformance::{Place, suite};

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().expect("a scratch folder"))
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("store.db")
    }

    fn execute(&self, sql: &str) {
        rusqlite::Connection::open(self.path()).and_then(|db| db.execute_batch(sql)).expect("the statement runs");
    }

    /// Jobs `a`, `b` and `c` with three events each, of which `b` is then damaged by this statement.
    async fn damaged(&self, sql: &str) -> Arc<dyn Store> {
        let commits = ["a", "b", "c"].map(|job| [first(job), next(job, 1, &["two", "three"])]);
        write(&*self.open().await, commits.concat()).await;
        self.execute(&sql.replace("$b", "(SELECT n FROM jobs WHERE id = 'b')"));

        let store = self.open().await;
        assert_eq!(list(&*store, &[], None, 10).await.0, "c b a", "{sql}");
        assert_eq!(store.under_way().await.map(words), Ok("a b c".into()), "{sql}");
        let fed = words(feed(&*store, None, 0).await.into_iter().filter_map(|entry| entry.job));
        assert!(fed.starts_with("a a a b") && fed.ends_with("b c c c"), "{sql}: {fed}");
        for job in ["a", "c"] {
            write(&*store, [next(job, 3, &["four"])]).await;
            assert_eq!((journal(&*store, job).await.len(), view(&*store, job).await.state.revision), (4, 4), "{sql}");
        }
        store
    }
}

#[async_trait]
impl Place for Folder {
    async fn open(&self) -> Arc<dyn Store> {
        Arc::new(SqlStore::open(&self.path()).expect("the store opens"))
    }
}

suite!(Folder::new());

#[test]
fn a_newer_format_is_refused_and_left_untouched() {
    let (folder, newer) = (Folder::new(), FORMAT_VERSION as u32 + 1);
    folder.execute(&format!("PRAGMA journal_mode = WAL; CREATE TABLE future (x); PRAGMA user_version = {newer}"));
    let before = fs::read(folder.path()).unwrap();

    let error = SqlStore::open(&folder.path()).err().unwrap();
    assert!(matches!(error, OpenError::Newer { found, .. } if found == newer), "{error}");
    assert!(error.to_string().contains("Upgrade abide"), "{error}");
    assert!(fs::read(folder.path()).unwrap() == before);
    assert_eq!(fs::read_dir(folder.0.path()).unwrap().count(), 1);
}

#[test]
fn a_file_that_is_no_store_is_named_and_left_untouched() {
    let (folder, text) = (Folder::new(), "These are somebody's notes.\n".repeat(100));
    fs::write(folder.path(), &text).unwrap();

    let error = SqlStore::open(&folder.path()).err().unwrap().to_string();
    assert!(error.contains("store.db") && error.contains("not a database"), "{error}");
    assert_eq!(fs::read_to_string(folder.path()).unwrap(), text);
}

#[tokio::test]
async fn only_the_owner_can_read_its_files() {
    let folder = Folder::new();
    let files = || fs::read_dir(folder.0.path()).unwrap().map(|entry| entry.unwrap().path());
    let modes = || files().map(|file| fs::metadata(file).unwrap().permissions().mode() & 0o777).collect::<Vec<_>>();
    let store = folder.open().await;
    write(&*store, [first("a")]).await;
    assert_eq!(modes(), [0o600; 4], "the store, its -wal, its -shm and the reserve");

    // As after a copy of a running server's home.
    fs::remove_file(folder.path().with_extension("reserve")).unwrap();
    files().for_each(|file| fs::set_permissions(file, Permissions::from_mode(0o644)).unwrap());
    let _reopened = folder.open().await;
    assert_eq!(modes(), [0o600; 4]);
}

#[tokio::test]
async fn a_damaged_event_harms_only_its_own_job() {
    for damage in ["'{\"seq\": 2, \"at'", "json_set(record, '$.type', 'unheard_of')", "CAST(x'ff00' AS TEXT)"] {
        let folder = Folder::new();
        let store = folder.damaged(&format!("UPDATE events SET record = {damage} WHERE job = $b AND seq = 2")).await;

        assert_eq!(store.events(&"b".into(), 0).await, Ok(first("b").records), "{damage}");
        let rest = store.events(&"b".into(), 1).await;
        assert!(matches!(&rest, Err(StoreError::Unreadable(why)) if why.contains("event 2")), "{damage}: {rest:?}");
    }
}

#[tokio::test]
async fn a_damaged_row_shows_as_a_failed_job() {
    for damage in [
        "UPDATE jobs SET state = '{' WHERE n = $b",
        "UPDATE job_heads SET head = '[]' WHERE job = $b",
        "DELETE FROM job_heads WHERE job = $b",
    ] {
        let folder = Folder::new();
        let store = folder.damaged(damage).await;

        let shown = view(&*store, "b").await;
        assert_eq!((shown.head.id.as_str(), shown.state.status), ("b", Status::Failed), "{damage}");
        assert!(shown.state.reason.unwrap().contains("unreadable"), "{damage}");
        assert_eq!(journal(&*store, "b").await.len(), 3, "{damage}");
    }
}

#[tokio::test]
async fn a_field_from_a_later_release_is_ignored() {
    let folder = Folder::new();
    let later = "UPDATE events SET record = json_set(record, '$.later', 1) WHERE job = $b;
                 UPDATE jobs SET state = json_set(state, '$.later', 1) WHERE n = $b";
    let store = folder.damaged(later).await;
    assert_eq!(journal(&*store, "b").await[1..], next("b", 1, &["two", "three"]).records);
    assert_eq!(view(&*store, "b").await.state.status, Status::Running);
}

#[tokio::test]
async fn many_jobs_that_ended_lately_are_listed_as_a_few_are() {
    let folder = TempDir::new().unwrap();
    let store = SqlStore::open(&folder.path().join("store.db")).unwrap();
    let ending = |number: i64| {
        let mut commit = Commit { under_way: false, ..first(&format!("job{number}")) };
        commit.state.status = Status::Done;
        commit.state.updated_at = jiff::Timestamp::from_second(number % 2).unwrap();
        commit
    };
    futures::future::try_join_all((0..2100).map(|number| store.append(ending(number)))).await.unwrap();
    let filter = JobFilter { ended_since: jiff::Timestamp::from_second(1).ok(), ..JobFilter::default() };
    let page = store.jobs(&JobQuery { filter, limit: 2, ..JobQuery::default() }).await.unwrap();
    assert_eq!(words(page.jobs.into_iter().map(|job| job.head.id)), "job2099 job2097");
}

//! The PostgreSQL store: the common suite, and then what nodes agree on.

use std::sync::Arc;
use std::time::Duration;

use abide_engine::ports::{About, Commit, Nodes, SlotNeed, Store, StoreError};
use abide_store::postgres::Member;
use abide_store::{SqlStore, backup, transfer};
use async_trait::async_trait;
use futures::future::join_all;

use crate::commits::*;
use crate::conformance::{Place, suite};
use crate::database::Database;

const LONG: Duration = Duration::from_secs(600);

#[async_trait]
impl Place for Database {
    async fn open(&self) -> Arc<dyn Store> {
        Arc::new(self.join("a", LONG).await)
    }
}

suite!(Database::new().await, ignore = "needs PostgreSQL: scripts/test-extras");

fn port(store: &SqlStore) -> Arc<dyn Nodes> {
    store.nodes().expect("it is a node")
}

/// Shortens nothing by hand: the lease runs out on the database's clock.
async fn outlive(survivor: &SqlStore, name: &str) {
    let port = port(survivor);
    while !port.roster().await.expect("a roster").nodes.iter().any(|node| node.name == name && node.has_ended) {
        port.renew(&About::default(), true).await.expect("the lease is renewed");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: scripts/test-extras"]
async fn nodes_that_start_together_migrate_once() {
    let database = Database::new().await;
    let stores = join_all(["a", "b", "c", "d", "e", "f"].map(|name| database.join(name, LONG))).await;
    write(&stores[0], [first("one")]).await;
    assert_eq!(journal(&stores[5], "one").await.len(), 1);
    assert_eq!(port(&stores[3]).roster().await.unwrap().nodes.len(), 6);

    let namesake = Member { name: "a".into(), home: "another".into(), lease: LONG };
    let refusal = SqlStore::join(database.server(), namesake).await.err().unwrap();
    assert!(refusal.to_string().contains("server.name"), "{refusal}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: scripts/test-extras"]
async fn only_a_jobs_node_commits_and_only_under_its_lease() {
    let database = Database::new().await;
    let (steady, b, c) = tokio::join!(database.join("a", LONG), database.join("b", LONG), database.join("c", LONG));
    write(&steady, [first("job")]).await;
    assert_eq!(b.append(next("job", 1, &["early"])).await, Err(StoreError::Moved));
    port(&b).adopt(&["job".into()]).await.unwrap();
    assert_eq!(b.job(&"job".into()).await.unwrap().unwrap().state.node.as_deref(), Some("a"));

    let a = database.join("a", Duration::from_secs(4)).await;
    outlive(&b, "a").await;
    assert_eq!(a.append(next("job", 1, &["late"])).await, Err(StoreError::Fenced));
    assert_eq!(port(&a).renew(&About::default(), false).await, Err(StoreError::Fenced));
    let adopt = async |store| port(store).adopt(&["job".into()]).await.unwrap();
    tokio::join!(adopt(&b), adopt(&c));
    let taken = join_all([&b, &c].map(|store| store.append(next("job", 1, &["taken over"])))).await;
    assert_eq!(taken.iter().filter(|result| result.is_ok()).count(), 1, "{taken:?}");
    assert_eq!(journal(&a, "job").await.len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: scripts/test-extras"]
async fn slots_and_duties_are_counted_across_nodes() {
    let database = Database::new().await;
    let (a, b) = tokio::join!(database.join("a", LONG), database.join("b", LONG));
    for (store, job) in [(&a, "one"), (&b, "two"), (&a, "three"), (&b, "four")] {
        write(store, [Commit { slot: SlotNeed::Wanted { of_agent: None }, ..first(job) }]).await;
    }
    let taken = join_all([&a, &b].map(async |store| words(port(store).take_slots(3, Vec::new()).await.unwrap()))).await;
    assert_eq!(taken, ["one three", "two"]);

    let duty = ["letters".to_owned()];
    let rosters =
        join_all([&a, &b].map(async |store| port(store).change_duties(&duty, &[]).await.unwrap().duties)).await;
    assert_eq!((rosters[0].len(), &rosters[0]), (1, &rosters[1]));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: scripts/test-extras"]
async fn a_copy_has_every_column_and_comes_back_the_same() {
    let (database, folder) = (Database::new().await, tempfile::tempdir().unwrap());
    let [file, back] = ["abide.db", "back.db"].map(|name| folder.path().join(name));
    let db = rusqlite::Connection::open(&file).unwrap();
    db.execute_batch(include_str!("format_2.sql")).unwrap();
    let commit = Commit { blobs: vec![blob(b"\0\xff")], receipt: receipt("key"), ..first("new") };
    write(&SqlStore::open(&file).unwrap(), [commit, next("new", 1, &["a NUL \0, and é"])]).await;

    let copied = transfer::to_postgres(file.clone(), database.server(), "a".into()).await.unwrap();
    let again = transfer::to_postgres(file.clone(), database.server(), "a".into()).await.unwrap_err();
    assert!(again.to_string().contains("in use"), "{again}");
    assert_eq!(transfer::to_sqlite(database.server(), back.clone()).await.unwrap().rows, copied.rows);
    assert_eq!(u64::from(backup::check(&back).unwrap().jobs), copied.jobs);

    db.execute("UPDATE jobs SET node = 'a'", []).unwrap();
    db.execute("ATTACH ? AS back", [back.to_str().unwrap()]).unwrap();
    let tables = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT IN ('sqlite_sequence', 'owner')";
    for table in db.prepare(tables).unwrap().query_map([], |row| row.get::<_, String>(0)).unwrap().map(Result::unwrap) {
        let lost = format!("SELECT count(*) FROM (SELECT * FROM main.{table} EXCEPT SELECT * FROM back.{table})");
        assert_eq!(db.query_one(&lost, [], |row| row.get(0)), Ok(0), "{table}");
    }
    let moved = database.join("a", LONG).await;
    write(&moved, [next("new", 2, &["goes on"]), first("newer")]).await;
    assert_eq!(list(&moved, &[], None, 2).await.0, "newer new");
}

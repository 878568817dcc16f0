//! How many commits a second a store takes, which is what limits an installation's size. Run it with
//! `scripts/with-postgres cargo bench --bench commits`.

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/store/commits.rs"]
mod commits;
#[path = "../tests/store/database.rs"]
mod database;

use std::sync::Arc;
use std::time::{Duration, Instant};

use abide_store::SqlStore;
use futures::future::join_all;

const TIME: Duration = Duration::from_secs(4);

/// Each job commits 2 KB at a time, as fast as it can.
async fn rate(stores: Vec<SqlStore>, jobs: usize) -> f64 {
    let (stores, began) = (Vec::from_iter(stores.into_iter().map(Arc::new)), Instant::now());
    let working = stores.iter().cycle().take(jobs).cloned().enumerate().map(|(number, store)| {
        tokio::spawn(async move {
            let (job, text, mut seq) = (format!("job{number}"), "x".repeat(2048), 1);
            commits::write(&*store, [commits::first(&job)]).await;
            while began.elapsed() < TIME {
                commits::write(&*store, [commits::next(&job, seq, &[&text])]).await;
                seq += 1;
            }
            seq
        })
    });
    let total: u64 = join_all(working).await.into_iter().map(|count| count.expect("no commit fails")).sum();
    total as f64 / began.elapsed().as_secs_f64()
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("Synced commits a second, and their ratio to SQLite's");
    for jobs in [1, 12, 120] {
        let folder = tempfile::tempdir()?;
        let sqlite = rate(vec![SqlStore::open(&folder.path().join("abide.db"))?], jobs).await;
        print!("{jobs:4} jobs   SQLite {sqlite:6.0}");
        for nodes in [1, 3, 12].into_iter().filter(|nodes| *nodes <= jobs) {
            let database = database::Database::new().await;
            let joining = (0..nodes).map(async |node| database.join(&format!("node{node}"), TIME * 100).await);
            let rate = rate(join_all(joining).await, jobs).await;
            print!("   {nodes:2} nodes {rate:6.0} ({:.2})", rate / sqlite);
        }
        println!();
    }
    Ok(())
}

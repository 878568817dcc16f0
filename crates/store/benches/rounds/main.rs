//! abide's worker for `bench/run`: the real engine and the real, fully synced store, in the current folder.
//!
//! Each line on stdin is `[jobs, rounds]`. It runs those jobs at once, and prints how long that took.

mod scripted;

use std::error::Error;
use std::io::IsTerminal;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use abide_core::{NewJob, Status};
use abide_engine::ports::Ports;
use abide_engine::{Engine, Startup};
use abide_store::SqlStore;
use futures::future::try_join_all;
use jiff::Timestamp;
use scripted::Scripted;
use serde_json::json;
use tokio::sync::mpsc;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    if std::io::stdin().is_terminal() || !Path::new("data").is_dir() {
        eprintln!("This is one part of bench/run, which starts it.");
        return Ok(());
    }
    let (ending, mut ended) = mpsc::unbounded_channel();
    let scripted = Arc::new(Scripted { jobs: Default::default(), ending });
    let ports = Ports {
        host: scripted.clone(),
        models: scripted.clone(),
        vendors: scripted.clone(),
        tools: scripted.clone(),
        store: Arc::new(SqlStore::open(Path::new("data/state.db"))?),
    };
    let startup = Startup { down_since: Timestamp::now(), ordered: false, restored: Vec::new() };
    let engine = Engine::start(ports, startup).await?;

    for line in std::io::stdin().lines() {
        let ((jobs, rounds), began): ((Vec<String>, u32), _) = (serde_json::from_str(&line?)?, Instant::now());
        scripted.jobs.lock().extend(jobs.iter().map(|job| (job.clone(), 0..rounds)));
        let submit = |job: &String| engine.submit(NewJob { task: job.clone(), ..NewJob::default() }, None);
        for _ in try_join_all(jobs.iter().map(submit)).await? {
            let job = ended.recv().await.ok_or("the engine has gone")?;
            let mut state = engine.job(&job).await?.state;
            while !state.status.is_ended() {
                state = engine.job(&job).await?.state;
            }
            assert_eq!((state.status, state.steps), (Status::Done, rounds));
        }
        println!("{}", json!({"event": "done", "wall": began.elapsed().as_secs_f64(), "error": null}));
    }
    Ok(())
}

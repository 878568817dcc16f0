//! Shows that a job's cost grows in line with its steps: the real engine and the real, fully synced store, with a
//! scripted in-process model and a tool that returns 2 KB at once.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use abide_core::*;
use abide_engine::ports::*;
use abide_engine::{Engine, Startup};
use abide_store::SqlStore;
use async_trait::async_trait;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

const RUNS: usize = 3;

struct Scripted {
    steps_left: AtomicU32,
}

#[async_trait]
impl Models for Scripted {
    async fn ask(&self, request: ModelRequest) -> Result<Reply, Failure> {
        let step =
            || self.steps_left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)).ok();
        let part = request.calls_allowed.then(step).flatten().map_or(Part::text("A scripted text."), |step| {
            let arguments = format!(r#"{{"command": "step {step}"}}"#);
            Part::Call(ModelCall {
                provider_id: String::new(),
                tool: "work".into(),
                arguments,
                extra: Default::default(),
            })
        });
        let (finish, usage) = (Finish::Complete, Usage::default());
        Ok(Reply { model: request.model, api: "scripted".into(), parts: vec![part], finish, usage, warning: None })
    }
}

#[async_trait]
impl Tools for Scripted {
    async fn prepare(&self, _: &ToolCall) -> Preparation {
        Preparation::Ready(Intent::Plain)
    }

    async fn judge(&self, _: &ToolCall) -> Judgement {
        Judgement::Ordinary
    }

    async fn run(&self, _: &Attempt, _: CancellationToken) -> Finding<Output> {
        Finding::Finished(Output::ok("x".repeat(2048)))
    }

    async fn settle(&self, _: &Attempt) -> Finding<Output> {
        Finding::NeverRan
    }

    async fn peek(&self, _: &Attempt, _: usize) -> Peek {
        Peek::default()
    }

    async fn save_work(&self, _: &SaveWork) -> Vec<SavedFolder> {
        Vec::new()
    }

    async fn release(&self, _: &Attempt) {}

    async fn kill_all(&self, _: &JobId) {}

    async fn clean_up(&self, _: &JobId) {}
}

#[async_trait]
impl Host for Scripted {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn slept_since(&self, _: Timestamp) -> Duration {
        Duration::ZERO
    }

    fn new_id(&self) -> JobId {
        "bench".into()
    }

    fn triggers(&self) -> Vec<abide_core::Trigger> {
        Vec::new()
    }

    fn policy(&self) -> Policy {
        Policy::default()
    }

    async fn spec(&self, id: &JobId, request: NewJob) -> Result<Spec, String> {
        let tool = ToolSpec {
            name: "work".into(),
            description: String::new(),
            parameters: Default::default(),
            read_only: false,
        };
        let models = vec![Model { name: "scripted/model".into(), context_window: 200_000, price: None }];
        Ok(Spec {
            task: request.task,
            agent: "default".into(),
            kind: Kind::Task,
            dir: request.dir,
            path: None,
            origin: Origin::Nobody,
            root: id.clone(),
            worker: Worker::Model { models, profile: Arc::new(Profile { tools: vec![tool], ..Profile::default() }) },
            guard: Guard::default(),
            limits: Limits { steps: NonZeroU32::MAX, ..Limits::default() },
            check: None,
            lineage: Lineage::default(),
        })
    }

    async fn models(&self, job: &Job, _: Option<&str>) -> Result<Vec<Model>, String> {
        Ok(job.models.to_vec())
    }

    fn channel(&self, _: &str) -> Option<Channel> {
        None
    }

    fn missing(&self, _: &Job) -> Missing {
        Missing::default()
    }

    fn agents(&self) -> Vec<AgentCard> {
        Vec::new()
    }

    fn rooms(&self) -> Vec<Room> {
        Vec::new()
    }

    fn folder(&self, dir: &std::path::Path) -> Result<std::path::PathBuf, String> {
        Ok(dir.to_owned())
    }

    async fn notify(&self, _: &Notification) -> Result<(), String> {
        Ok(())
    }
}

#[async_trait]
impl Vendors for Scripted {
    async fn exchange(&self, _: &Exchange) -> Progress {
        unreachable!("no job here has a vendor")
    }

    async fn is_gone(&self, _: &Exchange) -> bool {
        unreachable!("no job here has a vendor")
    }

    async fn end(&self, _: &Exchange, _: bool) {
        unreachable!("no job here has a vendor")
    }
}

/// The time that the job took, and the size of the store afterwards.
async fn measure(steps: u32) -> Result<(Duration, i64), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let (path, scripted) = (folder.path().join("abide.db"), Arc::new(Scripted { steps_left: steps.into() }));
    let ports = Ports {
        host: scripted.clone(),
        models: scripted.clone(),
        vendors: scripted.clone(),
        tools: scripted,
        store: Arc::new(SqlStore::open(&path)?),
    };
    let engine =
        Engine::start(ports, Startup { down_since: Timestamp::now(), ordered: false, restored: Vec::new() }).await?;

    let began = Instant::now();
    let mut job = engine.submit(NewJob { task: "Work.".into(), ..NewJob::default() }, None).await?;
    while !job.state.status.is_ended() {
        tokio::time::sleep(Duration::from_millis(5)).await;
        job = engine.job(&job.head.id).await?;
    }
    let took = began.elapsed();
    engine.shut_down();
    assert_eq!((job.state.status, job.state.steps), (Status::Done, steps));
    let size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
    Ok((took, rusqlite::Connection::open(&path)?.query_one(size, [], |row| row.get(0))?))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (mut short, mut long) = (Vec::new(), Vec::new());
    for _ in 0..RUNS {
        short.push(measure(600).await?);
        long.push(measure(6000).await?);
    }
    let [short, long] = [short, long].map(|mut runs| {
        runs.sort();
        (runs[RUNS / 2].0.as_secs_f64(), runs[RUNS / 2].1 as f64 / 1e6)
    });
    println!("The median of {RUNS} runs, with a scripted model:");
    println!("  600 steps  {:6.2} s  {:6.2} MB", short.0, short.1);
    println!(" 6000 steps  {:6.2} s  {:6.2} MB", long.0, long.1);
    println!("      ratio  {:6.1}    {:6.1}", long.0 / short.0, long.1 / short.1);
    Ok(())
}

//! The ports around the engine: a scripted model that answers at once, and a tool that appends a line and returns 2 KB.

use std::collections::HashMap;
use std::io::Write;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use abide_core::*;
use abide_engine::ports::*;
use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

pub struct Scripted {
    /// Each job's name, which is its task, with its next round and its number of rounds.
    pub jobs: Mutex<HashMap<String, std::ops::Range<u32>>>,
    /// Told of each job that is about to end.
    pub ending: mpsc::UnboundedSender<JobId>,
}

#[async_trait]
impl Models for Scripted {
    async fn ask(&self, request: ModelRequest) -> Result<Reply, Failure> {
        let Entry::User(job) = &*request.conversation[0] else { unreachable!("a conversation starts with its task") };
        let round = self.jobs.lock().get_mut(job).and_then(Iterator::next);
        let part = round.map_or(Part::text("A scripted answer."), |round| {
            Part::Call(ModelCall {
                provider_id: format!("call{round}"),
                tool: "append".into(),
                arguments: format!(r#"{{"job": "{job}", "i": {round}}}"#),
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

    async fn run(&self, attempt: &Attempt, _: CancellationToken) -> Finding<Output> {
        let (job, round) = (attempt.call.arguments["job"].as_str().unwrap_or_default(), &attempt.call.arguments["i"]);
        let effects = std::fs::File::options().append(true).create(true).open("effects");
        effects.and_then(|mut file| file.write_all(format!("{job} {round}\n").as_bytes())).expect("the disk has room");
        let mut random = [0; 1024];
        fastrand::fill(&mut random);
        Finding::Finished(Output::ok(hex::encode(random)))
    }

    async fn settle(&self, _: &Attempt) -> Finding<Output> {
        unreachable!("nothing here is interrupted")
    }

    async fn peek(&self, _: &Attempt, _: usize) -> Peek {
        Peek::default()
    }

    async fn save_work(&self, _: &SaveWork) -> Vec<SavedFolder> {
        Vec::new()
    }

    async fn release(&self, _: &Attempt) {}

    async fn kill_all(&self, _: &JobId) {}

    async fn clean_up(&self, job: &JobId) {
        let _ = self.ending.send(job.clone());
    }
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
        JobId::from_random(std::array::from_fn(|_| fastrand::u8(..)))
    }

    fn triggers(&self) -> Vec<abide_core::Trigger> {
        Vec::new()
    }

    fn policy(&self) -> Policy {
        Policy { max_running: usize::MAX, ..Policy::default() }
    }

    async fn spec(&self, id: &JobId, request: NewJob) -> Result<Spec, String> {
        let tool = ToolSpec {
            name: "append".into(),
            description: String::new(),
            parameters: Default::default(),
            read_only: false,
        };
        // The peers keep their whole history too, so nothing is compacted.
        let models = vec![Model { name: "scripted/model".into(), context_window: u32::MAX, price: None }];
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

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use abide_core::{CallId, Finding, JobId, Kind, Origin, Preparation, Spec, Worker};
use abide_engine::ports::{Attempt, Output, ToolCall, Tools};
use abide_tools::{Environment, Toolbox};
use serde_json::Value;
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

/// It does not exist, and nothing is written there.
pub const HOME: &str = "/nonexistent/home";

pub struct Rig {
    pub tools: Toolbox,
    pub spec: Spec,
    pub run_dir: PathBuf,
    calls: AtomicU32,
}

struct Passed;

impl Environment for Passed {
    fn variables(&self, agent: &str) -> Vec<(String, String)> {
        vec![("PASSED_TO".into(), agent.into())]
    }
}

pub fn with(test: impl AsyncFnOnce(&mut Rig)) {
    let scratch = TempDir::new().unwrap();
    let (dir, run_dir) = (scratch.path().join("project"), scratch.path().join("run"));
    fs::create_dir(&dir).unwrap();
    let spec = Spec {
        task: "Test the tools.".into(),
        agent: "tester".into(),
        kind: Kind::Task,
        dir,
        path: None,
        origin: Origin::Nobody,
        root: JobId::from("job"),
        worker: Worker::Model { model: "none/none".into(), profile: Arc::default() },
    };
    let tools = Toolbox::open(run_dir.clone(), Arc::new(Passed)).unwrap();
    let mut rig = Rig { tools, spec, run_dir, calls: AtomicU32::new(1) };
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        test(&mut rig).await;
        rig.tools.clean_up(&rig.spec.root).await;
    });
}

impl Rig {
    pub fn restart(&mut self) {
        self.tools = Toolbox::open(self.run_dir.clone(), Arc::new(Passed)).unwrap();
    }

    pub async fn prepare(&self, tool: &str, arguments: Value) -> Result<Attempt, String> {
        let call = ToolCall {
            job: self.spec.root.clone(),
            spec: Arc::new(self.spec.clone()),
            id: CallId(self.calls.fetch_add(1, Ordering::Relaxed)),
            tool: tool.into(),
            arguments: Arc::new(arguments),
        };
        match self.tools.prepare(&call).await {
            Preparation::Ready(intent) => Ok(Attempt { call, number: 1, started_at: jiff::Timestamp::now(), intent }),
            Preparation::Refused(why) => Err(why),
        }
    }

    pub async fn run(&self, attempt: &Attempt) -> Finding<Output> {
        self.tools.run(attempt, CancellationToken::new()).await
    }

    /// What the model would get: a refusal is a failed result.
    pub async fn call(&self, tool: &str, arguments: Value) -> Output {
        match self.prepare(tool, arguments).await {
            Ok(attempt) => finished(self.run(&attempt).await),
            Err(why) => Output::failed(why),
        }
    }

    pub async fn ok(&self, tool: &str, arguments: Value) -> String {
        let output = self.call(tool, arguments).await;
        assert!(!output.failed, "{}", output.text);
        output.text
    }

    pub async fn fails(&self, tool: &str, arguments: Value, saying: &str) {
        let output = self.call(tool, arguments).await;
        assert!(output.failed && output.text.contains(saying), "wanted a failure with {saying:?}: {output:?}");
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.spec.dir.join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }
}

pub fn finished(finding: Finding<Output>) -> Output {
    match finding {
        Finding::Finished(output) => output,
        other => panic!("not finished: {other:?}"),
    }
}

pub fn evidence(finding: Finding<Output>) -> String {
    match finding {
        Finding::Uncertain { evidence } => evidence,
        other => panic!("not uncertain: {other:?}"),
    }
}

pub async fn until(what: &str, holds: impl Fn() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(60), "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

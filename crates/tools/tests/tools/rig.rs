use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use abide_core::{
    CallId, Finding, Guard, JobId, Kind, Origin, Preparation, Sandbox, SavedFolder, Spec, SubagentId, Worker,
};
use abide_engine::ports::{Attempt, Output, SaveWork, ToolCall, Tools};
use abide_tools::{Bounds, Environment, Toolbox};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

/// It does not exist, and nothing is written there.
pub const HOME: &str = "/nonexistent/home";

pub const TOKEN: &str = "dummy-token-41007";

pub struct Rig {
    pub tools: Toolbox,
    pub spec: Spec,
    pub run_dir: PathBuf,
    /// The folder that holds the project.
    pub scratch: PathBuf,
    pub settings: Arc<Settings>,
    pub subagents: BTreeMap<CallId, SubagentId>,
    calls: AtomicU32,
    made: Mutex<Vec<ToolCall>>,
}

#[derive(Default)]
pub struct Settings {
    pub variables: Mutex<Vec<(String, String)>>,
    pub bounds: Mutex<Bounds>,
}

impl Environment for Settings {
    fn variables(&self, agent: &str) -> Vec<(String, String)> {
        [vec![("PASSED_TO".into(), agent.into())], self.variables.lock().unwrap().clone()].concat()
    }

    fn rules(&self, _: &str) -> abide_tools::Rules {
        Default::default()
    }

    fn bounds(&self, _: &str) -> Bounds {
        self.bounds.lock().unwrap().clone()
    }
}

pub fn with(test: impl AsyncFnOnce(&mut Rig)) {
    let removed = TempDir::new().unwrap();
    let scratch = removed.path().canonicalize().unwrap();
    let (dir, run_dir) = (scratch.join("project"), scratch.join("run"));
    fs::create_dir(&dir).unwrap();
    let spec = Spec {
        task: "Test the tools.".into(),
        agent: "tester".into(),
        kind: Kind::Task,
        dir,
        path: None,
        origin: Origin::Nobody,
        root: JobId::from("job"),
        guard: Guard { sandbox: Sandbox::Off, ..Guard::default() },
        limits: Default::default(),
        check: None,
        lineage: Default::default(),
        worker: Worker::Model {
            models: vec![abide_core::Model { name: "none/none".into(), context_window: 1, price: None }],
            profile: Arc::default(),
        },
    };
    let settings = Arc::new(Settings::default());
    let tools = Toolbox::open(run_dir.clone(), settings.clone()).unwrap();
    let mut rig = Rig {
        tools,
        spec,
        run_dir,
        scratch,
        settings,
        subagents: BTreeMap::new(),
        calls: AtomicU32::new(1),
        made: Mutex::default(),
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        test(&mut rig).await;
        rig.tools.clean_up(&rig.spec.root).await;
    });
}

impl Rig {
    pub fn restart(&mut self) {
        self.tools = Toolbox::open(self.run_dir.clone(), self.settings.clone()).unwrap();
    }

    pub fn pass(&self, name: &str, value: impl AsRef<Path>) {
        self.settings.variables.lock().unwrap().push((name.into(), value.as_ref().to_str().unwrap().into()));
    }

    pub fn hide(&self, path: impl Into<PathBuf>) {
        self.settings.bounds.lock().unwrap().hidden.push(path.into());
    }

    /// Makes a hidden folder with a token in it, at a path from the project.
    pub fn abide_home(&self, name: &str) -> PathBuf {
        self.write(&format!("{name}/token"), TOKEN);
        let home = self.path(name).canonicalize().unwrap();
        self.hide(&home);
        home
    }

    /// Makes `../outside`, which stands for the rest of the machine. The scratch folder is a temporary one and so is
    /// writable, but a folder in it is not if it holds a link to something hidden.
    pub fn outside(&self) -> PathBuf {
        let outside = self.scratch.join("outside");
        fs::create_dir(&outside).unwrap();
        symlink(&self.run_dir, outside.join("link")).unwrap();
        self.hide(outside.join("link"));
        outside
    }

    /// Runs a command as the agent.
    pub async fn sh(&self, command: &str) -> String {
        self.ok("shell", json!({"command": command})).await
    }

    /// Runs a script in the project as its owner would, without the tools.
    pub fn by_hand(&self, script: &str) -> String {
        let mut bash = Command::new("bash");
        bash.args(["-ec", script]).current_dir(&self.spec.dir).env("GIT_OPTIONAL_LOCKS", "0");
        for role in ["AUTHOR", "COMMITTER"] {
            bash.env(format!("GIT_{role}_NAME"), "Owner").env(format!("GIT_{role}_EMAIL"), "owner@example.com");
        }
        let output = bash.output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    pub async fn save(&self, pause: u64, write: bool) -> Vec<SavedFolder> {
        let (job, calls) = (self.spec.root.clone(), self.made.lock().unwrap().clone());
        let (spec, subagents) = (Arc::new(self.spec.clone()), self.subagents.clone());
        self.tools.save_work(&SaveWork { job, spec, pause, calls, subagents, write }).await
    }

    /// Records a call, and neither checks nor runs it.
    pub fn note(&self, tool: &str, arguments: Value) -> ToolCall {
        let call = ToolCall {
            desk: Default::default(),
            as_data: false,
            job: self.spec.root.clone(),
            spec: Arc::new(self.spec.clone()),
            id: CallId(self.calls.fetch_add(1, Ordering::Relaxed)),
            tool: tool.into(),
            arguments: Arc::new(arguments),
            read_only: false,
        };
        self.made.lock().unwrap().push(call.clone());
        call
    }

    pub async fn prepare(&self, tool: &str, arguments: Value) -> Result<Attempt, String> {
        let call = self.note(tool, arguments);
        match self.tools.prepare(&call).await {
            Preparation::Ready(intent) => Ok(Attempt { call, number: 1, started_at: jiff::Timestamp::now(), intent }),
            Preparation::Refused(why) => Err(why),
            other => panic!("these tools never give {other:?}"),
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
        Finding::Refused(why) => Output::failed(why),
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

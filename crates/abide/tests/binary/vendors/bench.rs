//! A rig whose agent `coder` is a real vendor program.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::model::{Reply, Request, Scripted};
use crate::rig::*;

/// What the scenarios need to know about one vendor. `url` is the scripted model's, with no path.
pub trait Program: Sync {
    /// The `vendor` setting.
    fn name(&self) -> &'static str;

    /// Under `node_modules`.
    fn executable(&self) -> &'static str;

    fn env(&self, url: &str) -> Vec<(&'static str, String)>;

    /// Paths under the user's home, with their content.
    fn home_files(&self, _url: &str) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    fn shell(&self, command: &str) -> Reply;

    fn subagent(&self, task: &str) -> Reply;

    /// What a model does in place of the script's next step, such as to wait for a command that still runs.
    fn meanwhile(&self, _request: &Request) -> Option<Reply> {
        None
    }

    /// Changes the login to one that has usage limits.
    fn subscribe(&self, _rig: &mut Rig) {}

    fn usage_limit(&self, resets_at: Timestamp) -> Reply;

    /// The arguments before a prompt that run one turn without abide, and the session's field in the JSON lines.
    fn alone(&self) -> (&'static [&'static str], &'static str);

    /// Well formed, but of no session.
    fn unknown_session(&self) -> &'static str;
}

pub struct Bench {
    pub rig: Rig,
    pub program: &'static dyn Program,
    pub executable: PathBuf,
    pub model: Scripted,
}

impl Bench {
    pub fn new(program: &'static dyn Program) -> Self {
        let interfaces = std::fs::read_to_string("/proc/net/dev").unwrap();
        let names = Vec::from_iter(interfaces.lines().filter_map(|line| Some(line.split_once(':')?.0.trim())));
        // The kernel puts these tunnels, down, into each new namespace if their modules are loaded.
        let inert = ["lo", "tunl0", "sit0", "ip6tnl0", "gre0", "gretap0", "erspan0", "ip6gre0", "ip_vti0", "ip6_vti0"];
        assert!(names.iter().all(|name| inert.contains(name)), "{names:?} are here: run under scripts/loopback-only");
        let modules =
            std::env::var_os("ABIDE_TEST_VENDORS").expect("set ABIDE_TEST_VENDORS as scripts/test-extras does");
        let executable = Path::new(&modules).join(program.executable());
        assert!(executable.exists(), "{} is not installed", executable.display());

        let (mut rig, model) = (Rig::new(), Scripted::start(program));
        let temporary = rig.scratch.path().join("tmp");
        std::fs::create_dir(&temporary).unwrap();
        rig.export("TMPDIR", temporary.to_str().unwrap());
        rig.export("SHELL", "/bin/bash");
        for (path, content) in program.home_files(&model.url) {
            let path = rig.scratch.path().join("user").join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, content).unwrap();
        }
        let env = BTreeMap::from_iter(program.env(&model.url));
        rig.set(
            "agents.coder",
            json!({"vendor": program.name(), "command": [executable], "env": env, "ask": "never", "sandbox": "off"}),
        );
        Self { rig, program, executable, model }
    }

    pub fn shell(&self, command: &str) -> Reply {
        self.program.shell(command)
    }

    /// Starts the server, and one job of `coder` that follows the script. Its task is `TASK-41009`.
    pub fn begin(&mut self, script: impl IntoIterator<Item = Reply>) -> String {
        self.model.script(script);
        self.start();
        self.submit_with(json!({"agent": "coder", "task": "TASK-41009"}))
    }

    /// As [`until`], but it fails at once if the job ends first.
    #[track_caller]
    pub fn until(&self, job: &str, what: &str, mut condition: impl FnMut(&Value) -> bool) -> Value {
        let mut now = Value::Null;
        until(what, || {
            now = self.job(job);
            let met = condition(&now);
            let ended = ["done", "failed", "stopped", "timed_out"].contains(&str(&now["status"]));
            assert!(met || !ended, "the job ended before {what}: {now:#}");
            met
        });
        now
    }

    /// Waits until this many effects have happened, and the journal has as many calls of `shell`.
    #[track_caller]
    pub fn awaits_commands(&self, job: &str, count: usize) {
        self.until(job, "a command runs", |_| self.effects().len() >= count && self.shells(job).len() >= count);
    }

    /// The `vendor_called` events of `shell`.
    pub fn shells(&self, job: &str) -> Vec<Value> {
        self.events(job, "vendor_called").into_iter().filter(|event| event["tool"] == "shell").collect()
    }

    pub fn program_runs(&self) -> bool {
        !self.processes_of(&self.executable).is_empty()
    }
}

impl Deref for Bench {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl DerefMut for Bench {
    fn deref_mut(&mut self) -> &mut Rig {
        &mut self.rig
    }
}

impl Drop for Bench {
    /// Shows what a failed test's model was told last, and its jobs' journals.
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        eprintln!("The model got {} requests, and last:\n{}\n", self.model.asked().len(), self.model.latest());
        let abide = |arguments: &[&str]| self.rig.program(env!("CARGO_BIN_EXE_abide"), arguments).output();
        let Ok(listed) = abide(&["ls", "--all", "--json"]) else { return };
        let listed: Value = serde_json::from_slice(&listed.stdout).unwrap_or_default();
        for job in listed["jobs"].as_array().into_iter().flatten().filter_map(|job| job["id"].as_str()) {
            let journal = abide(&["log", job, "--json"]).map(|log| log.stdout).unwrap_or_default();
            let journal: Value = serde_json::from_slice(&journal).unwrap_or_default();
            journal["events"]
                .as_array()
                .into_iter()
                .flatten()
                .for_each(|event| eprintln!("{:.500}", event.to_string()));
        }
    }
}

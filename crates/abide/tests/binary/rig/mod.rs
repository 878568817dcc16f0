//! An abide under test, with its own home, project folder and scripted model.

mod model;
pub mod processes;
mod running;

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::{Duration, Instant};

pub use model::*;
pub use running::*;
use rustix::process::{Pid, Signal, kill_process};
pub use serde_json::{Value, json};

pub static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());

/// Blocks a command until the test calls [`Rig::go`].
pub const AWAIT_GO: &str = "while [ ! -e go ]; do sleep 0.05; done";
/// Its outputs are computed, so that an echo of the command cannot pass for them.
pub const SLOW: &str = "echo $((41000+1)); echo once >> effects; while [ ! -e go ]; do sleep 0.05; done; echo $((41000+2)); exit $((170+3))";

pub const PLAN: &str = "## Done\nOne.\n## Left\nTwo.\n## Next action\nPLAN-MARK\n## Half-applied\nNothing.";

/// The limit only keeps a broken test from hanging.
pub fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(180), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "{part:?} is not in:\n{}", text.as_ref());
}

#[track_caller]
pub fn lacks(text: impl AsRef<str>, part: &str) {
    assert!(!text.as_ref().contains(part), "{part:?} is in:\n{}", text.as_ref());
}

pub struct Rig {
    pub scratch: tempfile::TempDir,
    pub home: PathBuf,
    pub project: PathBuf,
    pub model: Model,
    pub env: Vec<(String, String)>,
    settings: toml::Table,
    server: Option<Child>,
    http: reqwest::Client,
}

impl Rig {
    pub fn new() -> Self {
        let scratch = tempfile::Builder::new().prefix("abide-test-").tempdir().unwrap();
        let [home, project, user] = ["home", "project", "user"].map(|name| scratch.path().join(name));
        [&home, &project, &user].into_iter().for_each(|folder| std::fs::create_dir(folder).unwrap());
        let env = [
            ("PATH", "/usr/local/bin:/usr/bin:/bin"),
            ("HOME", user.to_str().unwrap()),
            ("ABIDE_HOME", home.to_str().unwrap()),
        ];
        let env = env.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        #[expect(deprecated, reason = "ring is the one TLS provider in the tree")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0).build().unwrap();
        let mut rig = Self {
            scratch,
            home,
            project,
            model: Model::start(),
            env,
            settings: toml::Table::new(),
            server: None,
            http,
        };
        rig.set("server.listen", "127.0.0.1:0");
        rig.set("server.keep_awake", false);
        rig.set("providers.local.base_url", rig.model.url.clone());
        rig.set("agents.default.model", "local/scripted");
        rig
    }

    pub fn set(&mut self, key: &str, value: impl serde::Serialize) {
        self.change(key, Some(toml::Value::try_from(value).unwrap()));
    }

    pub fn unset(&mut self, key: &str) {
        self.change(key, None);
    }

    fn change(&mut self, key: &str, value: Option<toml::Value>) {
        let (tables, last) = key.rsplit_once('.').unwrap();
        let table = tables.split('.').fold(&mut self.settings, |table, name| {
            table.entry(name).or_insert(toml::Table::new().into()).as_table_mut().unwrap()
        });
        table.remove(last);
        table.extend(value.map(|value| (last.to_owned(), value)));
        std::fs::write(self.home.join("new.toml"), self.settings.to_string()).unwrap();
        std::fs::rename(self.home.join("new.toml"), self.home.join("abide.toml")).unwrap();
    }

    pub fn export(&mut self, name: &str, value: &str) {
        self.env.push((name.into(), value.into()));
    }

    pub fn program(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).env_clear().envs(self.env.clone()).current_dir(&self.project).stdin(Stdio::null());
        command
    }

    pub fn spawn(&self, arguments: &[&str]) -> Running {
        Running::from(&mut self.program(env!("CARGO_BIN_EXE_abide"), arguments))
    }

    pub fn spawn_on_terminal(&self, arguments: &[&str]) -> (std::fs::File, Running) {
        Running::on_terminal(self.program(env!("CARGO_BIN_EXE_abide"), arguments))
    }

    pub fn cli(&self, arguments: &[&str]) -> Ran {
        self.spawn(arguments).finish()
    }

    /// The stdout of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, arguments: &[&str]) -> String {
        let ran = self.cli(arguments);
        assert_eq!(ran.code, 0, "{ran:?}");
        ran.stdout
    }

    /// The stderr of a command that must exit 2.
    #[track_caller]
    pub fn wrong(&self, arguments: &[&str]) -> String {
        let ran = self.cli(arguments);
        assert_eq!(ran.code, 2, "{ran:?}");
        ran.stderr
    }

    pub fn server_info(&self) -> Value {
        serde_json::from_slice(&std::fs::read(self.home.join("server.json")).unwrap_or_default()).unwrap_or_default()
    }

    pub fn url(&self) -> String {
        str(&self.server_info()["url"]).to_owned()
    }

    pub fn start(&mut self) {
        self.start_as(self.program(env!("CARGO_BIN_EXE_abide"), &["serve"]));
    }

    pub fn start_as(&mut self, mut command: Command) {
        let old = self.server_info();
        let log =
            std::fs::File::options().append(true).create(true).open(self.scratch.path().join("server.log")).unwrap();
        let mut server = command.stdout(Stdio::null()).stderr(log).spawn().unwrap();
        until("the server is ready", || {
            assert!(server.try_wait().unwrap().is_none(), "the server exited");
            ![&old, &Value::Null].contains(&&self.server_info())
        });
        self.server = Some(server);
    }

    pub fn signal_server(&self, signal: Signal) {
        kill_process(Pid::from_child(self.server.as_ref().unwrap()), signal).unwrap();
    }

    /// Signals the server, and waits for its end.
    pub fn end_server(&mut self, signal: Signal) -> std::process::ExitStatus {
        self.signal_server(signal);
        self.server.take().unwrap().wait().unwrap()
    }

    pub fn store(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.home.join("abide.db")).unwrap()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.scratch.path().join("server.log")).unwrap_or_default()
    }

    /// Its stdout.
    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        let mut git = self.program("git", &["-c", "user.name=t", "-c", "user.email=t@example.com"]);
        let ran = Running::from(git.args(arguments)).finish();
        assert_eq!(ran.code, 0, "{ran:?}");
        ran.stdout
    }

    pub fn crash(&mut self) {
        self.end_server(Signal::KILL);
    }

    pub fn restart(&mut self) {
        self.crash();
        self.start();
    }

    pub fn reboot(&mut self) {
        processes::kill_all(self.scratch.path());
        self.restart();
    }

    /// Whether a process that this rig caused has the argument.
    pub fn running(&self, argument: &str) -> bool {
        processes::of(self.scratch.path()).into_iter().any(|pid| processes::has_argument(pid, argument))
    }

    /// The processes of this executable that this rig caused.
    pub fn processes_of(&self, executable: &Path) -> Vec<Pid> {
        let executable = executable.canonicalize().unwrap();
        processes::of(self.scratch.path()).into_iter().filter(|pid| processes::runs(*pid, &executable)).collect()
    }

    pub fn token(&self) -> String {
        std::fs::read_to_string(self.home.join("token")).unwrap().trim().to_owned()
    }

    pub fn anonymous(&self, method: &str, path: &str) -> reqwest::RequestBuilder {
        self.http.request(method.parse().unwrap(), format!("{}{path}", self.url()))
    }

    pub fn request(&self, method: &str, path: &str) -> reqwest::RequestBuilder {
        self.anonymous(method, &format!("/api/v1{path}")).bearer_auth(self.token())
    }

    /// The status, and the body as JSON or else as a string.
    pub fn send(&self, request: reqwest::RequestBuilder) -> (u16, Value) {
        RUNTIME.block_on(async {
            let response = request.send().await.unwrap();
            let (status, text) = (response.status().as_u16(), response.text().await.unwrap());
            (status, serde_json::from_str(&text).unwrap_or(Value::String(text)))
        })
    }

    pub fn try_post(&self, path: &str, body: Value) -> (u16, Value) {
        self.send(self.request("POST", path).json(&body))
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Value {
        let (status, answer) = self.try_post(path, body);
        assert!(status < 300, "{path} answered {status}: {answer}");
        answer
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        let (status, answer) = self.send(self.request("GET", path));
        assert_eq!(status, 200, "{answer}");
        answer
    }

    pub fn submit(&self) -> String {
        self.submit_with(json!({}))
    }

    pub fn submit_with(&self, mut fields: Value) -> String {
        let defaults = [("task", json!("Do the work.")), ("dir", json!(self.project))];
        for (name, value) in defaults {
            fields.as_object_mut().unwrap().entry(name).or_insert(value);
        }
        self.post("/jobs", fields)["id"].as_str().unwrap().to_owned()
    }

    /// Starts the server, and one job that follows the script.
    pub fn begin(&mut self, script: impl IntoIterator<Item = Say>) -> String {
        self.model.script(script);
        self.start();
        self.submit()
    }

    #[track_caller]
    pub fn act(&self, job: &str, action: &str, body: Value) -> Value {
        self.post(&format!("/jobs/{job}/{action}"), body)
    }

    pub fn job(&self, job: &str) -> Value {
        self.get(&format!("/jobs/{job}"))
    }

    pub fn events(&self, job: &str, kind: &str) -> Vec<Value> {
        let all = self.get(&format!("/jobs/{job}/events"))["events"].take();
        all.as_array().unwrap().iter().filter(|event| kind.is_empty() || event["type"] == kind).cloned().collect()
    }

    #[track_caller]
    pub fn reaches(&self, job: &str, status: &str) -> Value {
        let mut now = Value::Null;
        until(&format!("the job is {status}"), || {
            now = self.job(job);
            now["status"] == status
                || ["done", "failed", "stopped", "timed_out"].iter().any(|ended| now["status"] == *ended)
        });
        assert_eq!(now["status"], status, "{now:#}");
        now
    }

    pub fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.project.join(path)).unwrap_or_default()
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.project.join(path).parent().unwrap()).unwrap();
        std::fs::write(self.project.join(path), content).unwrap();
    }

    /// The words that commands appended to the file `effects`: what really happened.
    pub fn effects(&self) -> Vec<String> {
        self.read("effects").split_whitespace().map(str::to_owned).collect()
    }

    pub fn awaits_effects(&self, count: usize) {
        until("a command has its effect", || self.effects().len() >= count);
    }

    pub fn go(&self) {
        self.write("go", "");
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        processes::kill_all(self.scratch.path());
        let _ = self.server.as_mut().map(Child::wait);
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        } else {
            assert_eq!(self.model.faults(), [""; 0], "an invalid history was sent");
        }
    }
}

/// A JSON string's text.
#[track_caller]
pub fn str(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

/// A loopback address that nothing else has, so that a server can come back on the same port.
pub fn own_address() -> Ipv4Addr {
    static GIVEN: AtomicU8 = AtomicU8::new(2);
    let [.., high, low] = std::process::id().to_be_bytes();
    Ipv4Addr::new(127, high | 0x80, low, GIVEN.fetch_add(1, Ordering::Relaxed))
}

/// The id of the approval that the job comes to need.
pub fn held(rig: &Rig, job: &str) -> String {
    str(&rig.reaches(job, "needs_approval")["approvals"][0]["id"]).to_owned()
}

/// That of the call for which the job comes to need a review.
pub fn evidence(rig: &Rig, job: &str) -> String {
    str(&rig.reaches(job, "needs_review")["uncertain"][0]["evidence"]).to_owned()
}

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use abide_keeper::{Claim, Exit, Folder, Keeper, OUTPUT_CAP_BYTES, Order, Site, State};
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use tempfile::TempDir;

pub const SERVER_MODE: &str = "__server";
/// Also gives up once the scratch folder is gone, so that a failed test leaves nothing running.
pub const AWAIT_GO: &str = "while [ ! -e go ] && [ -d run ]; do sleep 0.02; done";

pub struct Rig {
    pub site: Site,
    dir: TempDir,
}

impl Rig {
    pub fn new() -> Self {
        let dir = TempDir::new().unwrap();
        Self { site: Site::open(&dir.path().join("run")).unwrap(), dir }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn folder(&self) -> Folder {
        self.site.folder("job", "c1-1").unwrap()
    }

    pub fn order(&self, script: &str) -> Order {
        order(self.dir.path(), script)
    }

    pub fn launch(&self, script: &str) -> Keeper {
        launch(&self.folder(), &self.order(script))
    }

    /// Starts `executable` as a stand-in for the server: see [`serve`].
    pub fn server(&self, executable: &Path, script: &str) -> Child {
        // The shell hands down an open descriptor and an ignored signal, as `nohup` or a build tool would.
        let mut command = Command::new("/bin/sh");
        command.args(["-c", r#"trap '' HUP; exec 9>inherited; exec "$@""#, "sh"]).arg(executable);
        command.arg(SERVER_MODE).arg(script).current_dir(self.dir.path()).env_clear().env("SECRET", "dummy");
        command.stdin(Stdio::null()).spawn().unwrap()
    }

    pub fn touch(&self, name: &str) {
        fs::write(self.path(name), "").unwrap();
    }

    /// Waits for a command to write a line to this file.
    pub fn line(&self, name: &str) -> String {
        until(name, || Some(fs::read_to_string(self.path(name)).ok()?.strip_suffix('\n')?.to_owned()))
    }

    pub fn pid(&self, name: &str) -> Pid {
        Pid::from_raw(self.line(name).parse().unwrap()).unwrap()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        for job in ["job", "served"] {
            assert!(self.site.clear(job).is_ok() || thread::panicking());
        }
    }
}

/// Opens the site in the current folder, waits for the file `launch`, launches the script as the job `served`, and
/// lives until the scratch folder is gone.
pub fn serve(mut args: impl Iterator<Item = OsString>) -> ExitCode {
    let dir = std::env::current_dir().unwrap();
    let site = Site::open(&dir.join("run")).unwrap();
    fs::write(dir.join("server"), format!("{}\n", std::process::id())).unwrap();
    until("the launch", || dir.join("launch").exists().then_some(()));
    launch(&site.folder("served", "c1-1").unwrap(), &order(&dir, args.next().unwrap().to_str().unwrap()));
    until("the test's end", || (!dir.exists()).then_some(()));
    ExitCode::SUCCESS
}

fn order(dir: &Path, script: &str) -> Order {
    Order {
        argv: vec!["/bin/sh".into(), "-c".into(), script.into()],
        dir: dir.to_owned(),
        env: vec![("PATH".into(), "/usr/bin:/bin".into())],
        timeout: Duration::from_secs(120),
        dialogue: None,
        stdin: None,
        stderr_apart: false,
    }
}

pub fn launch(folder: &Folder, order: &Order) -> Keeper {
    folder.launch(order).unwrap();
    held(folder)
}

pub fn held(folder: &Folder) -> Keeper {
    match folder.claim().unwrap() {
        Claim::Held(keeper) => keeper,
        other => panic!("the claim is {other:?}"),
    }
}

pub fn exit(keeper: &Keeper) -> Exit {
    keeper.wait().unwrap();
    match keeper.state().unwrap() {
        State::Exited(exit) => exit,
        other => panic!("the command is {other:?}"),
    }
}

pub fn text(keeper: &Keeper) -> String {
    String::from_utf8(keeper.output(OUTPUT_CAP_BYTES).unwrap().head).unwrap()
}

pub fn signal(pid: Pid, signal: Signal) {
    kill_process(pid, signal).unwrap();
}

/// A zombie does not run: an orphan stays one until init gets to it.
pub fn runs(pid: Pid) -> bool {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    !stat.contains(") Z ") && test_kill_process(pid).is_ok()
}

pub fn until<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = found() {
            return found;
        }
        assert!(began.elapsed() < Duration::from_secs(60), "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

//! The `Tools` port: it hands each call to its tool.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use abide_core::{
    DESKTOP_TOOL, Desk, Desktop, Finding, Intent, JobId, Judgement, Preparation, Sandbox, SavedFolder, Spec,
};
use abide_desktop::Desktops;
use abide_engine::ports::{Attempt, Output, Peek, SaveWork, Scripts, ToolCall, Tools};
use abide_keeper::Order;
use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use crate::browser::{self, Browsers};
use crate::files::{change, read, search};
use crate::remote::{self, Remote};
use crate::request::Request;
use crate::sandbox::{Opened, Probe, Sandboxes};
use crate::save::{self, Saver};
use crate::shell::Shell;
use crate::threads::blocking;
use crate::variables::Variables;
use crate::{Changes, Environment, Mcp, judge, server_of, specs};

pub struct Toolbox {
    pub(crate) shell: Arc<Shell>,
    pub(crate) sandboxes: Arc<Sandboxes>,
    probe: Probe,
    remote: Remote,
    desktops: Arc<Desktops>,
    browsers: Browsers,
    save_time: Duration,
    pub(crate) environment: Arc<dyn Environment>,
    changes: Option<Arc<Changes>>,
}

impl Toolbox {
    /// `run_dir` holds the claims. Keepers are this executable, started in [`abide_keeper::MODE`].
    pub fn open(run_dir: PathBuf, environment: Arc<dyn Environment>) -> io::Result<Self> {
        let sandboxes = Arc::new(Sandboxes::new(environment.clone(), run_dir.clone()));
        let settings = environment.clone();
        let desktops = Arc::new(Desktops::open(&run_dir, Box::new(move |agent| settings.desktop(agent)))?);
        let shell = Arc::new(Shell::open(&run_dir, sandboxes.clone(), desktops.clone())?);
        let remote = Remote::new(environment.clone());
        Ok(Self {
            shell,
            remote,
            desktops,
            browsers: Browsers::open(&run_dir, environment.clone(), sandboxes.clone())?,
            environment,
            sandboxes,
            probe: Probe::default(),
            save_time: save::SAVE_TIME,
            changes: None,
        })
    }

    /// Sets the time that all folders of one pause share, in place of a minute.
    pub fn with_save_time(self, save_time: Duration) -> Self {
        Self { save_time, ..self }
    }

    /// Takes snapshots of what each job changes from now on. `worktrees` must lie outside what sandboxes hide.
    pub fn track_changes(&mut self, records: PathBuf, worktrees: PathBuf) -> Arc<Changes> {
        let changes = Changes::new(self.shell.clone(), self.sandboxes.clone(), records, worktrees);
        self.changes.insert(Arc::new(changes)).clone()
    }

    pub fn mcp(&self) -> &Mcp {
        &self.remote.mcp
    }

    /// Whether a command with this intent started on this machine.
    pub fn has_claims_for(&self, intent: &Intent) -> bool {
        self.shell.intent().is_ok_and(|own| own == *intent)
    }

    pub fn desktops(&self) -> &Arc<Desktops> {
        &self.desktops
    }

    /// The environment of the job's commands. It may block.
    pub fn variables(&self, job: &JobId, spec: &Spec) -> BTreeMap<String, String> {
        self.sandboxes.job_variables(job, spec).0
    }

    /// Has a keeper run a program in the job's sandbox, where it may also reach what is `opened`. It may block.
    pub fn program_order(
        &self,
        spec: &Spec,
        argv: Vec<String>,
        env: BTreeMap<String, String>,
        opened: Opened,
    ) -> io::Result<Order> {
        self.sandboxes.program_order(spec, argv, Variables(env), opened)
    }

    /// Takes the snapshot that a diff starts from, before something other than these tools changes the job's folder.
    pub async fn before_changes(&self, job: &JobId, spec: &Arc<Spec>) {
        if let Some(changes) = &self.changes {
            changes.begin(job, spec).await;
        }
    }

    /// Why commands cannot run at this level, and what to do about it.
    pub async fn sandbox_problem(&self, level: Sandbox) -> Option<String> {
        self.probe.problem(level).await
    }
}

#[async_trait]
impl Tools for Toolbox {
    async fn prepare(&self, call: &ToolCall) -> Preparation {
        if call.tool == DESKTOP_TOOL {
            return self.desktops.prepare(call).await;
        }
        if browser::has(call) {
            return self.browsers.prepare(call).await;
        }
        if remote::has(call) {
            return self.remote.prepare(call).await;
        }
        let (shell, sandboxes, call) = (self.shell.clone(), self.sandboxes.clone(), call.clone());
        let intent = blocking(move || match Request::parse(&call)? {
            Request::Shell(_) | Request::Program => shell.intent(),
            Request::Change(change) => change::intent(&sandboxes, &call.spec, &change),
            Request::Read(_) | Request::Search(_) => Ok(Intent::Plain),
        });
        intent.await.map_or_else(Preparation::Refused, Preparation::Ready)
    }

    async fn judge(&self, call: &ToolCall) -> Judgement {
        let (environment, owned) = (self.environment.clone(), call.clone());
        match blocking(move || judge::judge(&owned, environment.rules(&owned.spec.agent))).await {
            Judgement::Ordinary if judge::is_foreign(call) => judge::foreign(call),
            Judgement::Ordinary if browser::has(call) => self.browsers.judge(call),
            Judgement::Ordinary if remote::has(call) => self.remote.judge(call).await,
            judgement => judgement,
        }
    }

    async fn run(&self, attempt: &Attempt, kill: CancellationToken) -> Finding<Output> {
        let attempt = attempt.clone();
        let (sandboxes, spec) = (self.sandboxes.clone(), attempt.call.spec.clone());
        if let Some(changes) = &self.changes
            && (specs::find(&attempt.call.tool).is_some_and(|tool| !tool.read_only)
                || server_of(&attempt.call.tool).is_some())
        {
            kill.run_until_cancelled(changes.begin(&attempt.call.job, &spec)).await;
        }
        if attempt.call.tool == DESKTOP_TOOL {
            return self.desktops.run(&attempt, kill).await;
        }
        if browser::has(&attempt.call) {
            return self.browsers.run(&attempt, kill).await;
        }
        if remote::has(&attempt.call) {
            return self.remote.run(&attempt, kill).await;
        }
        let result = match Request::parse(&attempt.call) {
            Ok(Request::Shell(command)) => return self.shell.run(attempt, Some(command), kill).await,
            Ok(Request::Program) => return self.shell.run(attempt, None, kill).await,
            Ok(Request::Change(_)) if kill.is_cancelled() => return Finding::NeverRan,
            Ok(Request::Change(change)) => blocking(move || change::run(&sandboxes, &attempt, &change)).await,
            Ok(Request::Read(request)) => blocking(move || read::run(&sandboxes, &spec, &request, kill)).await,
            Ok(Request::Search(request)) => blocking(move || search::run(&sandboxes, &spec, &request, kill)).await,
            Err(refusal) => Err(refusal),
        };
        Finding::Finished(result.unwrap_or_else(Output::failed))
    }

    async fn settle(&self, attempt: &Attempt) -> Finding<Output> {
        if attempt.call.tool == DESKTOP_TOOL {
            return self.desktops.settle(attempt).await;
        }
        if browser::has(&attempt.call) {
            return browser::lost(attempt, "abide ended, and the browser with it");
        }
        if remote::has(&attempt.call) {
            return self.remote.settle(attempt).await;
        }
        let (shell, attempt) = (self.shell.clone(), attempt.clone());
        blocking(move || match &attempt.intent {
            Intent::Command { .. } => shell.settle(&attempt),
            Intent::File { path, before, after } => change::settle(&attempt, path, before.as_ref(), after),
            Intent::Plain if specs::find(&attempt.call.tool).is_some_and(|tool| tool.read_only) => Finding::NeverRan,
            Intent::Plain | Intent::Display { .. } | Intent::Wait { .. } | Intent::Cancel { .. } | Intent::Vendor => {
                Finding::Uncertain { evidence: "Nothing was recorded that shows whether it ran.".into() }
            }
        })
        .await
    }

    async fn peek(&self, attempt: &Attempt, max_chars: usize) -> Peek {
        let (shell, attempt) = (self.shell.clone(), attempt.clone());
        blocking(move || shell.peek(&attempt, max_chars)).await.unwrap_or_default()
    }

    async fn surroundings(&self, job: &JobId, spec: &Arc<Spec>, desk: &Desk) -> Option<String> {
        if spec.guard.desktop == Some(Desktop::Browser) {
            return Some(self.browsers.surroundings(job).await);
        }
        self.desktops.surroundings(job, spec, desk).await
    }

    async fn save_work(&self, order: &SaveWork) -> Vec<SavedFolder> {
        let (shell, sandboxes) = (self.shell.clone(), self.sandboxes.clone());
        Saver { shell, sandboxes, order: order.clone(), time: self.save_time }.save().await
    }

    async fn release(&self, attempt: &Attempt) {
        if let Intent::Command { .. } = attempt.intent {
            let (shell, owned) = (self.shell.clone(), attempt.clone());
            if let Err(error) = blocking(move || shell.release(&owned)).await {
                tracing::warn!(job = %attempt.call.job, call = %attempt.call.id, %error, "could not free a command's output");
            }
        }
    }

    fn scripts(&self) -> Option<&dyn Scripts> {
        Some(self)
    }

    async fn kill_all(&self, job: &JobId) {
        self.browsers.end(job).await;
        let (shell, owned) = (self.shell.clone(), job.clone());
        if let Err(error) = blocking(move || shell.kill_all(&owned)).await {
            tracing::warn!(%job, %error, "could not end all of the job's processes");
        }
    }

    async fn clean_up(&self, job: &JobId) {
        self.browsers.end(job).await;
        let (shell, owned) = (self.shell.clone(), job.clone());
        if let Err(error) = blocking(move || shell.clean_up(&owned)).await {
            tracing::warn!(%job, %error, "could not end and remove all that the job left");
        }
        let (desktops, owned) = (self.desktops.clone(), job.clone());
        blocking(move || desktops.forget(&owned)).await;
        if let Some(changes) = &self.changes {
            changes.end(job).await;
        }
    }
}

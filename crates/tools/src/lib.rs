//! The tools that agents call: `shell`, `read_file`, `write_file`, `edit_file` and `search`.

mod files;
mod request;
mod shell;
mod specs;
mod threads;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use abide_core::{Finding, Intent, JobId, Preparation};
use abide_engine::ports::{Attempt, Output, ToolCall, Tools};
use async_trait::async_trait;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use files::{change, read, search};
use request::Request;
use shell::Shell;
pub use specs::specs;
use threads::blocking;

/// Says which variables an agent is set to pass on to its commands.
pub trait Environment: Send + Sync {
    /// It is asked at each command's start, and may block.
    fn variables(&self, agent: &str) -> Vec<(String, String)>;
}

pub struct Toolbox {
    shell: Arc<Shell>,
}

impl Toolbox {
    /// `run_dir` holds the claims. Keepers are this executable, started in [`abide_keeper::MODE`].
    pub fn open(run_dir: PathBuf, environment: Arc<dyn Environment>) -> io::Result<Self> {
        Ok(Self { shell: Arc::new(Shell::open(&run_dir, environment)?) })
    }
}

#[async_trait]
impl Tools for Toolbox {
    async fn prepare(&self, call: &ToolCall) -> Preparation {
        let (shell, call) = (self.shell.clone(), call.clone());
        let intent = blocking(move || match Request::parse(&call)? {
            Request::Shell(_) => shell.intent(),
            Request::Change(change) => change::intent(&call.spec, &change),
            Request::Read(_) | Request::Search(_) => Ok(Intent::Plain),
        });
        intent.await.map_or_else(Preparation::Refused, Preparation::Ready)
    }

    async fn run(&self, attempt: &Attempt, kill: CancellationToken) -> Finding<Output> {
        let attempt = attempt.clone();
        let spec = attempt.call.spec.clone();
        let result = match Request::parse(&attempt.call) {
            Ok(Request::Shell(command)) => return self.shell.run(attempt, command, kill).await,
            Ok(Request::Change(_)) if kill.is_cancelled() => return Finding::NeverRan,
            Ok(Request::Change(change)) => blocking(move || change::run(&attempt, &change)).await,
            Ok(Request::Read(request)) => blocking(move || read::run(&spec, &request, kill)).await,
            Ok(Request::Search(request)) => blocking(move || search::run(&spec, &request, kill)).await,
            Err(refusal) => Err(refusal),
        };
        Finding::Finished(result.unwrap_or_else(Output::failed))
    }

    async fn settle(&self, attempt: &Attempt) -> Finding<Output> {
        let (shell, attempt) = (self.shell.clone(), attempt.clone());
        blocking(move || match &attempt.intent {
            Intent::Command { .. } => shell.settle(&attempt),
            Intent::File { path, before, after } => change::settle(&attempt, path, before.as_ref(), after),
            Intent::Plain if specs::find(&attempt.call.tool).is_some_and(|tool| tool.read_only) => Finding::NeverRan,
            Intent::Plain => Finding::Uncertain { evidence: "Nothing was recorded that shows whether it ran.".into() },
        })
        .await
    }

    async fn release(&self, attempt: &Attempt) {
        if let Intent::Command { .. } = attempt.intent {
            let (shell, owned) = (self.shell.clone(), attempt.clone());
            if let Err(error) = blocking(move || shell.release(&owned)).await {
                tracing::warn!(job = %attempt.call.job, call = %attempt.call.id, %error, "could not free a command's output");
            }
        }
    }

    async fn kill_all(&self, job: &JobId) {
        let (shell, owned) = (self.shell.clone(), job.clone());
        if let Err(error) = blocking(move || shell.kill_all(&owned)).await {
            tracing::warn!(%job, %error, "could not end all of the job's processes");
        }
    }

    async fn clean_up(&self, job: &JobId) {
        let (shell, owned) = (self.shell.clone(), job.clone());
        if let Err(error) = blocking(move || shell.clean_up(&owned)).await {
            tracing::warn!(%job, %error, "could not end and remove all that the job left");
        }
    }
}

/// A time as evidence gives it: RFC 3339, to the second.
fn time(at: impl TryInto<Timestamp>) -> String {
    at.try_into().map_or_else(|_| "an unknown time".to_owned(), |at| format!("{at:.0}"))
}

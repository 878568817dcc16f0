//! What a job changed, and its own worktree. An agent can edit git's configuration, so git runs only in its sandbox.

mod record;
mod snapshots;
mod worktree;

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use abide_core::{JobId, Spec, text};
use abide_keeper::{Cut, Ending};

use self::record::Record;
pub use self::record::Worktree;
pub use self::snapshots::{Diff, DiffForm};
use crate::paths;
use crate::sandbox::{Sandboxes, Script, holds_user_home, top_of};
use crate::shell::Shell;
use crate::threads::blocking;

/// Keeps a huge diff from filling the server's memory. It is below what a keeper holds whole.
const MAX_DIFF_BYTES: usize = 8 << 20;
/// Keeps git's complaints from flooding an error.
const MAX_COMPLAINT_CHARS: usize = 400;

pub struct Changes {
    shell: Arc<Shell>,
    sandboxes: Arc<Sandboxes>,
    records: PathBuf,
    worktrees: PathBuf,
    locks: parking_lot::Mutex<HashMap<JobId, Weak<tokio::sync::Mutex<()>>>>,
}

/// One run of a script.
struct Git<'a> {
    script: &'a str,
    arguments: Vec<&'a str>,
    top: &'a Path,
    also_writable: Option<&'a Path>,
    timeout: Duration,
}

impl Changes {
    pub(crate) fn new(shell: Arc<Shell>, sandboxes: Arc<Sandboxes>, records: PathBuf, worktrees: PathBuf) -> Self {
        Self { shell, sandboxes, records, worktrees, locks: Default::default() }
    }

    /// Removes all that is kept for a dropped job, unless work would be lost. Returns what stays, in words.
    ///
    /// `used_by` is another job that works in its worktree.
    pub async fn remove(self: &Arc<Self>, job: &JobId, used_by: Option<JobId>) -> Vec<String> {
        let forgotten = self.forget(job).await;
        let mut kept = Vec::from_iter(forgotten.err().map(|why| format!("The refs in refs/abide/{job} stay: {why}.")));
        let removed = self.in_turn(job, move |changes, job| {
            let Some(record) = changes.read(job)? else { return Ok(None) };
            let kept = record.worktree.and_then(|tree| changes.remove_worktree(job, record.spec, &tree, used_by));
            std::fs::remove_file(changes.record_path(job)).map(|()| kept)
        });
        kept.extend(removed.await.unwrap_or_else(|why| Some(format!("Its worktree, if it has one, stays: {why}."))));
        kept
    }

    /// Does one thing at a time for a job. Once begun, it is finished even if the future is dropped.
    async fn in_turn<T: Send + 'static>(
        self: &Arc<Self>,
        job: &JobId,
        work: impl FnOnce(&Self, &JobId) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let lock = {
            let mut locks = self.locks.lock();
            locks.retain(|_, lock| lock.strong_count() > 0);
            let lock = locks.get(job).and_then(Weak::upgrade).unwrap_or_default();
            locks.insert(job.clone(), Arc::downgrade(&lock));
            lock
        };
        let (turn, changes, job) = (lock.lock_owned().await, self.clone(), job.clone());
        blocking(move || {
            let _turn = turn;
            work(&changes, &job)
        })
        .await
    }

    fn record_path(&self, job: &JobId) -> PathBuf {
        self.records.join(format!("{job}.json"))
    }

    fn read(&self, job: &JobId) -> io::Result<Option<Record>> {
        Record::read(&self.record_path(job))
    }

    fn git(&self, job: &JobId, spec: &Spec, git: Git) -> io::Result<Vec<u8>> {
        let text = [include_str!("git.sh"), git.script].concat();
        let arguments = ["git"].into_iter().chain(git.arguments).map(str::to_owned).collect();
        let script = Script { text: &text, arguments, start: git.top, timeout: git.timeout };
        let order = self.sandboxes.order(job, spec, script, git.also_writable, None)?;
        let (exit, output) = self.shell.run_apart(&format!("{job}-changes"), &order, 2 * MAX_DIFF_BYTES as u64)?;
        Err(io::Error::other(match (exit.cut, exit.ending) {
            (None, Ending::Status(0)) if output.dropped_bytes + output.unsaved_bytes == 0 => return Ok(output.head),
            (None, Ending::Status(0)) => "git's output could not be kept. Check that the disk has room".to_owned(),
            (Some(Cut::Timeout), _) => format!("git took more than {}", text::duration(git.timeout)),
            (Some(Cut::Request), _) => "git was stopped".to_owned(),
            (None, Ending::NotStarted(cause)) => format!("git could not be started: {cause}"),
            (None, Ending::Signal(_) | Ending::Unkillable) => "git was killed".to_owned(),
            (None, Ending::Status(_)) => text::one_line(&String::from_utf8_lossy(&output.head), MAX_COMPLAINT_CHARS),
        }))
    }

    fn git_line(&self, job: &JobId, spec: &Spec, git: Git) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&self.git(job, spec, git)?).trim().to_owned())
    }
}

/// The top of the working tree that a folder belongs to, and the way from there to the folder.
fn repository(dir: &Path) -> io::Result<(PathBuf, PathBuf)> {
    let dir = paths::real(dir)?;
    let top = top_of(&dir).filter(|top| *top == dir || !holds_user_home(top));
    let top = top.ok_or_else(|| io::Error::other(format!("{} is not in a git repository", dir.display())))?;
    Ok((top.to_owned(), dir.strip_prefix(top).map_err(io::Error::other)?.to_owned()))
}

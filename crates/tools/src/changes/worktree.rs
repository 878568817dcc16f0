//! A job's own git worktree.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use abide_core::{JobId, Spec};

use super::record::{Record, Worktree};
use super::{Changes, Git, repository};
use crate::paths;
use crate::threads::blocking;

const SCRIPT: &str = include_str!("worktree.sh");
/// Keeps a checkout that hangs from holding a job's submission, or its drop.
const CHECKOUT_TIME: Duration = Duration::from_secs(300);

impl Changes {
    /// Makes a worktree of the repository that holds the spec's folder, and returns the matching folder in it.
    pub async fn add_worktree(self: &Arc<Self>, job: &JobId, spec: &Spec) -> io::Result<PathBuf> {
        let spec = spec.clone();
        self.in_turn(job, move |changes, job| {
            let (source, inner) = repository(&spec.dir)?;
            let holder = changes.worktrees.join(job.as_str());
            // A child's start is repeated if a crash comes before its first commit.
            if let Some(record) = changes.read(job)?.filter(|record| record.worktree.is_some()) {
                return Ok(record.spec.dir);
            }
            let _ = fs::remove_dir_all(&holder);
            let created = DirBuilder::new().recursive(true).mode(0o700).create(&holder);
            created.map_err(|error| io::Error::other(format!("cannot create {}: {error}", holder.display())))?;
            let added = changes.check_out(job, spec, source, &inner, &paths::real(&holder)?);
            if added.is_err() {
                let _ = fs::remove_dir_all(&holder);
            }
            added
        })
        .await
    }

    pub async fn worktree(self: &Arc<Self>, job: &JobId) -> io::Result<Option<Worktree>> {
        let (changes, job) = (self.clone(), job.clone());
        Ok(blocking(move || changes.read(&job)).await?.and_then(|record| record.worktree))
    }

    fn check_out(&self, job: &JobId, spec: Spec, source: PathBuf, inner: &Path, holder: &Path) -> io::Result<PathBuf> {
        // Some tools take a project's name from its folder.
        let path = holder.join(source.file_name().unwrap_or("project".as_ref()));
        let (dir, branch) = (path.iter().chain(inner).collect::<PathBuf>(), job.branch());
        let (path_text, dir_text) = (path.to_string_lossy(), dir.to_string_lossy());
        let arguments = vec!["add", &branch, &path_text, &dir_text];
        let git = Git { script: SCRIPT, arguments, top: &source, also_writable: Some(holder), timeout: CHECKOUT_TIME };
        let base = self.git_line(job, &spec, git)?;
        if paths::real(&dir)? != dir {
            return Err(io::Error::other(format!("{} is a link in the last commit", inner.display())));
        }
        let mut record = Record::new(&Spec { dir: dir.clone(), ..spec });
        record.worktree = Some(Worktree { path, branch, source, base });
        record.write(&self.record_path(job)).map(|()| dir)
    }

    /// Returns what stays, in words.
    pub(super) fn remove_worktree(
        &self,
        job: &JobId,
        spec: Spec,
        Worktree { path, branch, base, .. }: &Worktree,
        used_by: Option<JobId>,
    ) -> Option<String> {
        let remove = || {
            if let Some(other) = used_by {
                return Err(io::Error::other(format!("job {other} works in it")));
            }
            let mut branch_stays = false;
            if path.exists() {
                let arguments = vec!["detach", branch, base];
                let git = Git { script: SCRIPT, arguments, top: path, also_writable: None, timeout: CHECKOUT_TIME };
                branch_stays = !self.git_line(job, &Spec { dir: path.clone(), ..spec }, git)?.is_empty();
                fs::remove_dir_all(path)?;
            }
            // It fails if anything else was put there.
            let _ = fs::remove_dir(self.worktrees.join(job.as_str()));
            Ok(branch_stays)
        };
        match remove() {
            Ok(branch_stays) => branch_stays.then(|| format!("Its worktree is removed. The branch {branch} stays.")),
            Err(why) => Some(format!(
                "Its worktree {} stays, because {why}. `git worktree remove --force` with that path deletes it.",
                path.display()
            )),
        }
    }
}

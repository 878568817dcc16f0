//! A snapshot before a job's first change, another at its clean-up, and the difference between them.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use abide_core::{JobId, Spec};

use super::record::{Record, Snapshots, Taken, Worktree};
use super::{Changes, Git, MAX_DIFF_BYTES, repository};
use crate::paths;

/// Keeps a huge or stuck repository from holding a job's first change, or its ending.
const SNAPSHOT_TIME: Duration = Duration::from_secs(20);

#[derive(Clone, Copy)]
pub enum DiffForm {
    Patch,
    Stat,
}

#[derive(Default)]
pub struct Diff {
    /// As git wrote it, which need not be UTF-8.
    pub bytes: Vec<u8>,
    pub warning: Option<&'static str>,
}

impl Changes {
    /// To be awaited before anything that may change the job's files. It does little after the first time.
    pub async fn begin(self: &Arc<Self>, job: &JobId, spec: &Arc<Spec>) {
        let spec = spec.clone();
        let begun = self.in_turn(job, move |changes, job| {
            let mut record = changes.read(job)?.unwrap_or_else(|| Record::new(&spec));
            let taken = match record.snapshots.clone() {
                Snapshots::Unchanged => changes.scope(&spec).and_then(|taken| changes.take_first(job, &record, taken)),
                Snapshots::Taken(taken) if taken.ended && taken.after.is_some() => {
                    // If it fails, the first snapshot still stands.
                    let mixed = Taken { after: None, ended: false, mixed: true, ..taken.clone() };
                    changes.take_first(job, &record, taken).or(Ok(mixed))
                }
                Snapshots::Taken(taken) if taken.ended => Ok(Taken { ended: false, mixed: true, ..taken }),
                Snapshots::Taken(_) | Snapshots::Missing { .. } => return Ok(()),
            };
            let missing = |why| Snapshots::Missing { why: format!("there is no snapshot of its start, as {why}") };
            record.snapshots = taken.map_or_else(missing, Snapshots::Taken);
            record.write(&changes.record_path(job))
        });
        if let Err(error) = begun.await {
            tracing::warn!(%job, %error, "could not record the job's first snapshot");
        }
    }

    /// Only the first call after a change takes a snapshot.
    pub(crate) async fn end(self: &Arc<Self>, job: &JobId) {
        let ended = self.in_turn(job, |changes, job| {
            let Some(mut record) = changes.read(job)? else { return Ok(()) };
            let Snapshots::Taken(taken @ Taken { ended: false, .. }) = record.snapshots.clone() else { return Ok(()) };
            let after = changes.git_line(job, &record.spec, script("end", &taken, "", &taken.top));
            record.snapshots = match &after {
                Ok(after) if *after == taken.before => Snapshots::Unchanged,
                _ => Snapshots::Taken(Taken { after: after.as_ref().ok().cloned(), ended: true, ..taken }),
            };
            record.write(&changes.record_path(job)).and(after.map(drop))
        });
        if let Err(error) = ended.await {
            tracing::warn!(%job, %error, "could not take the job's last snapshot");
        }
    }

    /// An error finishes "abide cannot show what the job changed: …".
    pub async fn diff(self: &Arc<Self>, job: &JobId, form: DiffForm) -> io::Result<Diff> {
        self.in_turn(job, move |changes, job| {
            let Some(record) = changes.read(job)? else { return Ok(Diff::default()) };
            let taken = match &record.snapshots {
                Snapshots::Unchanged => return Ok(Diff::default()),
                Snapshots::Missing { why } => return Err(io::Error::other(why.clone())),
                Snapshots::Taken(taken) => taken,
            };
            let action = match form {
                DiffForm::Patch => "patch",
                DiffForm::Stat => "stat",
            };
            let (spec, top) = place(&record, taken);
            if !top.is_dir() || top != taken.top && taken.after.is_none() {
                return Err(io::Error::other(format!("its folder {} is gone", taken.top.display())));
            }
            let bytes = changes.git(job, &spec, script(action, taken, &(MAX_DIFF_BYTES + 1).to_string(), top))?;
            if bytes.len() > MAX_DIFF_BYTES {
                let whole = taken.after.as_ref().map(|_| format!(", or `git diff refs/abide/{job}/{{before,after}}`"));
                let (limit, whole) = (MAX_DIFF_BYTES >> 20, whole.unwrap_or_default());
                return Err(io::Error::other(format!("the diff is over the limit of {limit} MiB. Try --stat{whole}")));
            }
            let warning = if taken.ended && taken.after.is_none() {
                Some("The snapshot at the job's end failed, so this includes what was changed since.")
            } else {
                taken.mixed.then_some("This may include what others changed between two of the job's turns.")
            };
            Ok(Diff { bytes, warning })
        })
        .await
    }

    /// Lets git collect the job's snapshots, after which its diff says that they have expired. It can be repeated.
    pub async fn forget(self: &Arc<Self>, job: &JobId) -> io::Result<()> {
        self.in_turn(job, |changes, job| {
            let Some(mut record) = changes.read(job)? else { return Ok(()) };
            let Snapshots::Taken(taken) = &record.snapshots else { return Ok(()) };
            let (spec, top) = place(&record, taken);
            if top.join(".git").exists() {
                changes.git(job, &spec, script("forget", taken, "", top))?;
            }
            record.snapshots = Snapshots::Missing { why: "its snapshots have expired".into() };
            record.write(&changes.record_path(job))
        })
        .await
    }

    fn scope(&self, spec: &Spec) -> io::Result<Taken> {
        let (top, inner) = repository(&spec.dir)?;
        // What changes where the job cannot write is someone else's work.
        let whole = inner.as_os_str().is_empty() || self.sandboxes.layout(spec)?.can_write(&top);
        let mut pathspecs = vec![if whole { ".".to_owned() } else { format!(":(literal){}", inner.display()) }];
        // Without a sandbox, abide's token would be in the snapshot.
        for secret in self.sandboxes.bounds(spec).hidden.iter().filter_map(|path| paths::real(path).ok()) {
            pathspecs.extend(secret.strip_prefix(&top).map(|path| format!(":(exclude,literal){}", path.display())));
        }
        Ok(Taken { top, pathspecs, ..Taken::default() })
    }

    fn take_first(&self, job: &JobId, record: &Record, taken: Taken) -> io::Result<Taken> {
        let inner = record.spec.dir.strip_prefix(&taken.top).unwrap_or(Path::new("")).to_string_lossy();
        let line = self.git_line(job, &record.spec, script("begin", &taken, &inner, &taken.top))?;
        let (before, mixed) = line.split_once(' ').map_or((&*line, taken.mixed), |(before, _)| (before, true));
        Ok(Taken { before: before.to_owned(), after: None, ended: false, mixed, ..taken })
    }
}

fn script<'a>(action: &'a str, taken: &'a Taken, value: &'a str, top: &'a Path) -> Git<'a> {
    let mut arguments = vec![action, &taken.before, taken.after.as_deref().unwrap_or_default(), value];
    arguments.extend(taken.pathspecs.iter().map(String::as_str));
    Git { script: include_str!("snapshots.sh"), arguments, top, also_writable: None, timeout: SNAPSHOT_TIME }
}

/// Where the snapshots can be reached. They outlive a worktree that a person has removed.
fn place<'a>(record: &'a Record, taken: &'a Taken) -> (Spec, &'a Path) {
    match &record.worktree {
        Some(Worktree { source, .. }) if !taken.top.exists() => {
            (Spec { dir: source.clone(), ..record.spec.clone() }, source)
        }
        Some(_) | None => (record.spec.clone(), &taken.top),
    }
}

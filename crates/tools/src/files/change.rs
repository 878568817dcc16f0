//! The `write_file` and `edit_file` tools: an atomic change, between two hashes that the journal holds.

use std::fs::Metadata;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use abide_core::{Finding, Hash, Intent, Spec};
use abide_engine::ports::{Attempt, Output};
use rustix::fs::{Access, AtFlags, Mode, access, renameat, unlinkat};
use rustix::io::Errno;

use super::{edit, resolve};
use crate::paths::{Entry, open_regular};
use crate::request::{Change, How, Request};
use crate::sandbox::Sandboxes;
use crate::time;

/// A file is held in memory to be hashed and edited. This keeps a huge one from exhausting the server.
const MAX_FILE_BYTES: u64 = 64 << 20;

struct Existing {
    bytes: Vec<u8>,
    metadata: Metadata,
}

pub fn intent(sandboxes: &Sandboxes, spec: &Spec, change: &Change) -> Result<Intent, String> {
    let intent = || {
        let path = target(sandboxes, spec, change)?;
        let existing = load(&path)?;
        let after = Hash::of(content(change, existing.as_ref())?);
        Ok(Intent::File { path, before: hash(existing.as_ref()), after })
    };
    intent().map_err(|error| refusal(change, &error))
}

pub fn run(sandboxes: &Sandboxes, attempt: &Attempt, change: &Change) -> Result<Output, String> {
    let path = apply(sandboxes, attempt, change).map_err(|error| refusal(change, &error))?;
    sync_folder_of(&path).map_err(|error| format!("{} was changed, but could not be synced: {error}.", change.path))?;
    Ok(done(change))
}

fn apply(sandboxes: &Sandboxes, attempt: &Attempt, change: &Change) -> io::Result<PathBuf> {
    let path = target(sandboxes, &attempt.call.spec, change)?;
    let existing = load(&path)?;
    match &attempt.intent {
        Intent::File { path: recorded, before, .. } if *recorded == path && *before == hash(existing.as_ref()) => {}
        _ => return Err(io::Error::other("something else changed it a moment ago. Read it again first")),
    }
    let content = content(change, existing.as_ref())?;
    let (entry, temporary) = (Entry::make_way(&path)?, temporary(attempt));
    write(&entry, &temporary, &content, existing.map(|existing| existing.metadata))
        .and_then(|()| Ok(renameat(&entry.folder, &temporary, &entry.folder, entry.name)?))
        .inspect_err(|_| discard(&entry, &temporary))?;
    Ok(path)
}

pub fn settle(attempt: &Attempt, path: &Path, before: Option<&Hash>, after: &Hash) -> Finding<Output> {
    if let Ok(entry) = Entry::find(path) {
        discard(&entry, &temporary(attempt));
    }
    let state = match load(path).map(|now| (hash(now.as_ref()), now)) {
        // The crash may have come between the rename and its sync.
        Ok((now, _)) if now.as_ref() == Some(after) => match (sync_folder_of(path), Request::parse(&attempt.call)) {
            (Ok(()), Ok(Request::Change(change))) => return Finding::Finished(done(&change)),
            (Ok(()), _) => return Finding::Finished(Output::ok(format!("Changed {}.", path.display()))),
            (Err(error), _) => format!("has the new content, which could not be synced: {error}"),
        },
        Ok((now, _)) if now.as_ref() == before => return Finding::NeverRan,
        Ok((Some(now), Some(Existing { metadata, .. }))) => format!(
            "has neither its old content nor the new one.\nNow: {} bytes, modified {}, SHA-256 {now}",
            metadata.len(),
            metadata.modified().map_or_else(|error| error.to_string(), time),
        ),
        Ok(_) => "no longer exists.".to_owned(),
        Err(error) => format!("cannot be read: {error}."),
    };
    let before = before.map_or_else(|| "no file".to_owned(), |hash| format!("SHA-256 {hash}"));
    let (path, started) = (path.display(), time(attempt.started_at));
    Finding::Uncertain {
        evidence: format!("{path} {state}\nBefore: {before}\nIntended: SHA-256 {after}\nStarted: {started}"),
    }
}

fn target(sandboxes: &Sandboxes, spec: &Spec, change: &Change) -> io::Result<PathBuf> {
    if change.path.ends_with('/') {
        return Err(io::Error::other("`path` names a folder, not a file"));
    }
    let layout = sandboxes.layout(spec)?;
    let path = resolve(&layout, spec, &change.path)?;
    layout.check_write(&path)?;
    if path.to_str().is_none() {
        return Err(io::Error::other("it leads to a path that is not UTF-8, which the journal cannot hold"));
    }
    // A rename needs only the folder's permission, and would replace a file that was made read-only on purpose.
    match access(&path, Access::WRITE_OK).map_err(io::Error::from) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => Ok(path),
    }
}

fn load(path: &Path) -> io::Result<Option<Existing>> {
    let file = match open_regular(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    let metadata = file.metadata()?;
    check_size(metadata.len())?;
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    check_size(file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64)?;
    Ok(Some(Existing { bytes, metadata }))
}

fn check_size(size_bytes: u64) -> io::Result<()> {
    if size_bytes > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("this tool handles files up to {} MiB. Use shell", MAX_FILE_BYTES >> 20)));
    }
    Ok(())
}

fn hash(existing: Option<&Existing>) -> Option<Hash> {
    existing.map(|existing| Hash::of(&existing.bytes))
}

fn content(change: &Change, existing: Option<&Existing>) -> io::Result<Vec<u8>> {
    let content = match (&change.how, existing) {
        (How::Write { content }, _) => content.clone().into_bytes(),
        (How::Edit { old, new }, Some(file)) => edit::replace(&file.bytes, old, new).map_err(io::Error::other)?,
        (How::Edit { .. }, None) => return Err(io::Error::other("it does not exist. Create it with write_file")),
    };
    check_size(content.len() as u64).map(|()| content)
}

/// Named after the attempt, so that settling finds what a crash left.
fn temporary(attempt: &Attempt) -> String {
    format!(".abide-{}-{}-{}.tmp", attempt.call.job, attempt.call.id, attempt.number)
}

fn discard(beside: &Entry, temporary: &str) {
    if let Err(error) = unlinkat(&beside.folder, temporary, AtFlags::empty())
        && error != Errno::NOENT
    {
        tracing::warn!(name = temporary, %error, "could not remove a temporary file");
    }
}

fn write(beside: &Entry, temporary: &str, content: &[u8], replaced: Option<Metadata>) -> io::Result<()> {
    // The new content of a private file must not be readable by others, even for a moment.
    let mode = if replaced.is_some() { 0o600 } else { 0o666 };
    let mut file = beside.create_beside(temporary, Mode::from_raw_mode(mode))?;
    file.write_all(content)?;
    if let Some(replaced) = replaced {
        // Only root may give a file away, and others may set only their own groups. The mode comes after,
        // because a change of owner clears the set-id bits.
        let _ = fchown(&file, None, Some(replaced.gid()));
        let _ = fchown(&file, Some(replaced.uid()), None);
        file.set_permissions(replaced.permissions())?;
    }
    file.sync_all()
}

fn sync_folder_of(path: &Path) -> io::Result<()> {
    Entry::find(path)?.sync_folder()
}

fn done(change: &Change) -> Output {
    Output::ok(match &change.how {
        How::Write { content } => {
            format!("Wrote {} to {}.", abide_core::text::count(content.len(), "byte"), change.path)
        }
        How::Edit { .. } => format!("Edited {}.", change.path),
    })
}

fn refusal(change: &Change, error: &io::Error) -> String {
    format!("{} was not changed: {error}.", change.path)
}

//! Finding the git folders that a job worked in.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use abide_core::SubagentId;
use abide_engine::ports::{SaveWork, ToolCall};
use ignore::{DirEntry, WalkBuilder};

use super::named;
use crate::paths;
use crate::request::named_paths;
use crate::sandbox::{Layout, top_of};

/// Keeps the look for clones out of the depths of build output and dependencies.
const NESTED_DEPTH: usize = 4;
/// The look takes at most one part in this many of the time, so that a huge project leaves time for git.
const LOOKING_SHARE: u32 = 4;

/// The project's own comes first, because those at the end may run out of time.
///
/// `since` is when the job's first command started. A command may have only looked at a folder that it names, so that
/// counts only if something in it has changed since.
pub fn worked_in(
    order: &SaveWork,
    layout: &Layout,
    writable: Vec<PathBuf>,
    since: Option<SystemTime>,
    deadline: Instant,
) -> Vec<PathBuf> {
    let dir = &order.spec.dir;
    let (mut written, mut reached) = (vec![dir.clone()], writable);
    for call in &order.calls {
        if call.tool == "shell" { &mut reached } else { &mut written }.extend(places(call));
    }
    let (mut seen_places, mut seen_tops) = (HashSet::new(), HashSet::new());
    let mut new_top = |place: PathBuf| {
        let real = seen_places.insert(place.clone()).then(|| paths::real(&place))?.ok()?;
        // What changed where the job cannot write is someone else's work.
        let top = top_of(&real).filter(|top| layout.can_write(&real) && layout.can_read(top))?;
        seen_tops.insert(top.to_owned()).then(|| top.to_owned())
    };
    let mut tops: Vec<_> = written.into_iter().filter_map(&mut new_top).collect();
    if let (Some(since), Ok(dir)) = (since, paths::real(dir)) {
        let until = Instant::now() + deadline.saturating_duration_since(Instant::now()) / LOOKING_SHARE;
        // One that there was no time to look through may have changed.
        let changed = |top: &PathBuf| has_changed(top, since, until) || Instant::now() >= until;
        tops.extend(reached.into_iter().filter_map(&mut new_top).filter(changed));
        tops.extend(nested(&dir, until).into_iter().filter_map(new_top).filter(changed));
    }
    tops
}

/// The subagents that worked in each git folder. A command that names none worked in the job's own.
pub fn subagents(order: &SaveWork) -> HashMap<PathBuf, BTreeSet<SubagentId>> {
    let (mut known, mut workers) = (HashMap::new(), HashMap::<_, BTreeSet<_>>::new());
    let mut top = |place: PathBuf| -> Option<PathBuf> {
        known.entry(place).or_insert_with_key(|place| Some(top_of(&paths::real(place).ok()?)?.to_owned())).clone()
    };
    for call in &order.calls {
        let Some(subagent) = order.subagents.get(&call.id) else { continue };
        let mut tops: Vec<_> = places(call).into_iter().filter_map(&mut top).collect();
        if tops.is_empty() && call.tool == "shell" {
            tops.extend(top(order.spec.dir.clone()));
        }
        for top in tops {
            workers.entry(top).or_default().insert(*subagent);
        }
    }
    workers
}

/// A vendor program's call can have other arguments than abide's own tool takes, so none is checked.
fn places(call: &ToolCall) -> Vec<PathBuf> {
    let (dir, text) = (&call.spec.dir, |name| call.arguments[name].as_str());
    match call.tool.as_str() {
        "shell" => {
            let start = text("cwd").map(|cwd| named::join(dir, cwd)).filter(|cwd| cwd != dir);
            let named = named::places(text("command").unwrap_or_default(), start.as_ref().unwrap_or(dir));
            start.into_iter().chain(named).collect()
        }
        "write_file" | "edit_file" => named_paths(&call.arguments).iter().map(|path| named::join(dir, path)).collect(),
        _ => Vec::new(),
    }
}

/// A clone is often ignored by the repository around it, so nothing is skipped for that.
fn nested(dir: &Path, until: Instant) -> Vec<PathBuf> {
    let mut walk = WalkBuilder::new(dir);
    walk.standard_filters(false).max_depth(Some(NESTED_DEPTH)).sort_by_file_name(Ord::cmp);
    walk.filter_entry(|entry| entry.file_name() != ".git" && entry.file_type().is_some_and(|kind| kind.is_dir()));
    let folders = walk.build().take_while(|_| Instant::now() < until).flatten().map(DirEntry::into_path);
    folders.filter(|folder| folder != dir && folder.join(".git").exists()).collect()
}

/// A deletion shows in the time of its folder, and a commit in that of HEAD's log.
fn has_changed(top: &Path, since: SystemTime, until: Instant) -> bool {
    let mut walk = WalkBuilder::new(top);
    walk.hidden(false).parents(false).ignore(false).filter_entry(|entry| entry.file_name() != ".git");
    let files = walk.build().take_while(|_| Instant::now() < until).flatten().map(DirEntry::into_path);
    // Unlike the time of modification, that of change is not carried over by a copy or an archive.
    let mut times = files.chain([top.join(".git/logs/HEAD")]).filter_map(|path| path.symlink_metadata().ok());
    times.any(|file| {
        SystemTime::UNIX_EPOCH + Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32) >= since
    })
}

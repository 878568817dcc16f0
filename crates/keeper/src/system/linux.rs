//! Linux: the keeper adopts orphans, so a command's tree is everything below the keeper in `/proc`.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use rustix::process::{self, Pid, PidfdFlags, Signal};

use super::{GRACE, KILL_PATIENCE, SWEEP_PAUSE};
use crate::{MARKER, files};

/// SIGCHLD tells of every change, so an idle keeper never wakes.
pub const RECHECK: Option<Duration> = None;

/// The running executable, even after the file was replaced or removed.
pub fn executable() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

pub fn become_keeper() -> io::Result<()> {
    // The name leaves out "abide", so that `pkill -9 abide` takes the server alone.
    fs::write("/proc/self/comm", "keeper").map_err(files::at(Path::new("/proc/self/comm")))?;
    Ok(process::set_child_subreaper(Some(process::getpid()))?)
}

pub struct Tree {
    site: PathBuf,
}

impl Tree {
    pub fn new(_leader: Pid, site: &Path) -> Self {
        Self { site: site.to_owned() }
    }

    pub fn lives(&self, has_children: bool) -> bool {
        has_children
    }

    /// Whether nothing is left that should be ended.
    pub fn is_ended(&self, has_children: bool) -> bool {
        !has_children || {
            let found = self.find();
            found.members.is_empty() && !found.spared.is_empty()
        }
    }

    /// Whether any of the command's own processes is left. A sandbox's init exits just after the last of them.
    pub fn has_leftovers(&self, has_children: bool) -> bool {
        has_children && {
            let found = self.find();
            match found.members.as_slice() {
                [] => found.spared.is_empty(),
                [only] => !only.is_bubblewrap,
                _ => true,
            }
        }
    }

    pub fn terminate(&self) {
        self.find().terminate();
    }

    pub fn kill(&self) {
        let found = self.find();
        // A process that forks and exits faster than /proc is read is still caught through its group.
        let mut groups: BTreeSet<i32> = found.members.iter().map(|member| member.group).collect();
        groups.remove(&process::getpgrp().as_raw_pid());
        groups.retain(|group| found.spared.iter().all(|spared| spared.group != *group));
        for group in groups.into_iter().filter(|group| *group > 1).filter_map(Pid::from_raw) {
            let _ = process::kill_process_group(group, Signal::KILL);
        }
        found.signal(Signal::KILL);
    }

    fn find(&self) -> Found {
        let keeper = process::getpid().as_raw_pid();
        Found::below(&self.site, |process| process.parent == keeper)
    }
}

/// How many processes still run of the commands kept in `folder`, or in folders below it.
pub fn count_survivors(site: &Path, folder: &Path) -> Option<usize> {
    // A process shows no environment while it is in `exec`, so one look that finds nothing is not enough.
    let count = || survivors(site, folder, &[]).members.iter().filter(|member| !member.is_bubblewrap).count();
    Some(count()).filter(|count| *count > 0).or_else(|| {
        thread::sleep(SWEEP_PAUSE);
        Some(count())
    })
}

pub fn end_survivors(site: &Path, folder: &Path) -> io::Result<()> {
    let mut found = survivors(site, folder, &[]);
    found.terminate();
    let began = Instant::now();
    loop {
        thread::sleep(SWEEP_PAUSE);
        let was_empty = found.members.is_empty();
        found = survivors(site, folder, &found.members);
        if was_empty && found.members.is_empty() {
            return Ok(());
        }
        if began.elapsed() > GRACE {
            found.signal(Signal::KILL);
        }
        if began.elapsed() > GRACE + KILL_PATIENCE && !found.members.is_empty() {
            let pids: Vec<i32> = found.members.iter().map(|member| member.pid).collect();
            return Err(io::Error::other(format!("the processes {pids:?} outlived SIGKILL")));
        }
    }
}

pub fn kill_survivors(site: &Path, folder: &Path) -> Option<usize> {
    let found = survivors(site, folder, &[]);
    // All are frozen first, so that none sees another die.
    found.signal(Signal::STOP);
    found.signal(Signal::KILL);
    Some(found.members.len())
}

/// `known` keeps hold of processes without the marker after their marked parent has died.
fn survivors(site: &Path, folder: &Path, known: &[Process]) -> Found {
    let mut found =
        Found::below(site, |process| known.iter().any(|other| other.is(process)) || process.is_marked(folder));
    found.members.retain(|member| !member.is_zombie);
    found
}

#[derive(Default)]
struct Found {
    members: Vec<Process>,
    /// The site's own servers and keepers. A command can start the server, which must not end with that job.
    spared: Vec<Process>,
}

impl Found {
    /// The processes that `is_root` picks, with their descendants.
    fn below(site: &Path, is_root: impl Fn(&Process) -> bool) -> Self {
        let mut children = BTreeMap::<i32, Vec<Process>>::new();
        let mut queue = Vec::new();
        for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
            match entry.file_name().to_str().and_then(|name| Process::read(name.parse().ok()?)) {
                Some(process) if is_root(&process) => queue.push(process),
                Some(process) => children.entry(process.parent).or_default().push(process),
                None => {}
            }
        }
        let site_file = site.join(files::SITE);
        let mut found = Self::default();
        while let Some(process) = queue.pop() {
            if process.holds(&site_file) {
                found.spared.push(process);
            } else {
                queue.extend(children.remove(&process.pid).unwrap_or_default());
                found.members.push(process);
            }
        }
        found
    }

    fn terminate(&self) {
        self.signal(Signal::TERM);
        // A stopped process acts on SIGTERM only once it runs.
        self.signal(Signal::CONT);
    }

    /// Parents come first, so that a shell does not start its next command when its child dies.
    fn signal(&self, signal: Signal) {
        let mut members: Vec<&Process> = self.members.iter().collect();
        members.sort_by_key(|member| (member.started_ticks, member.pid));
        members.iter().for_each(|member| member.signal(signal));
    }
}

struct Process {
    pid: i32,
    parent: i32,
    group: i32,
    started_ticks: u64,
    is_zombie: bool,
    is_bubblewrap: bool,
}

impl Process {
    /// The fields are those of proc_pid_stat(5). The name before them can hold any bytes.
    fn read(pid: i32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let after_name = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        let fields: Vec<&str> = after_name.split_whitespace().collect();
        Some(Self {
            pid,
            parent: fields.get(1)?.parse().ok()?,
            group: fields.get(2)?.parse().ok()?,
            started_ticks: fields.get(19)?.parse().ok()?,
            is_zombie: *fields.first()? == "Z",
            is_bubblewrap: stat.starts_with(format!("{pid} (bwrap) ").as_bytes()),
        })
    }

    fn is(&self, other: &Self) -> bool {
        (self.pid, self.started_ticks) == (other.pid, other.started_ticks)
    }

    fn is_marked(&self, folder: &Path) -> bool {
        let environment = fs::read(format!("/proc/{}/environ", self.pid)).unwrap_or_default();
        environment
            .split(|byte| *byte == 0)
            .filter_map(|entry| entry.strip_prefix(MARKER.as_bytes())?.strip_prefix(b"="))
            .any(|value| Path::new(OsStr::from_bytes(value)).starts_with(folder))
    }

    /// Whether it has `file` open. A link to a removed file has " (deleted)" after the path.
    fn holds(&self, file: &Path) -> bool {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.pid)).into_iter().flatten().flatten();
        descriptors
            .filter_map(|descriptor| fs::read_link(descriptor.path()).ok())
            .any(|target| target.as_os_str().as_bytes().starts_with(file.as_os_str().as_bytes()))
    }

    /// Signals this process, and never a later one with the same pid.
    fn signal(&self, signal: Signal) {
        let Some(pid) = Pid::from_raw(self.pid) else { return };
        let pinned = process::pidfd_open(pid, PidfdFlags::empty());
        if Self::read(self.pid).is_some_and(|now| now.is(self)) {
            // It may be gone by now, and the caller looks at what is left. Kernels before 5.3 have no pidfd.
            let _ = match pinned {
                Ok(pidfd) => process::pidfd_send_signal(pidfd, signal),
                Err(_) => process::kill_process(pid, signal),
            };
        }
    }
}

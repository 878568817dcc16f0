//! Plain Unix: a command's tree is its process group. A process that leaves the group is out of reach.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};

/// Nothing tells the keeper that a group has emptied, and an empty group's id can be reused.
pub const RECHECK: Option<Duration> = Some(Duration::from_millis(250));

pub fn executable() -> io::Result<PathBuf> {
    std::env::current_exe()
}

pub fn become_keeper() -> io::Result<()> {
    Ok(())
}

pub struct Tree {
    group: Pid,
}

impl Tree {
    pub fn new(leader: Pid, _site: &Path) -> Self {
        Self { group: leader }
    }

    pub fn lives(&self, has_children: bool) -> bool {
        has_children || test_kill_process_group(self.group).is_ok()
    }

    pub fn is_ended(&self, has_children: bool) -> bool {
        !self.lives(has_children)
    }

    pub fn has_leftovers(&self, has_children: bool) -> bool {
        !self.is_ended(has_children)
    }

    pub fn terminate(&self) {
        // In this order: if the leader died while a member was stopped, the kernel would send the group SIGHUP.
        self.signal(Signal::CONT);
        self.signal(Signal::TERM);
    }

    pub fn kill(&self) {
        self.signal(Signal::KILL);
    }

    fn signal(&self, signal: Signal) {
        // The group may be empty by now, and the caller looks at what is left.
        let _ = kill_process_group(self.group, signal);
    }
}

/// Unknown: without its keeper, a group's id may have passed to strangers.
pub fn count_survivors(_site: &Path, _folder: &Path) -> Option<usize> {
    None
}

pub fn kill_survivors(_site: &Path, _folder: &Path) -> Option<usize> {
    None
}

pub fn end_survivors(_site: &Path, _folder: &Path) -> io::Result<()> {
    Ok(())
}

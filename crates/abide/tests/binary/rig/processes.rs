//! The processes that one rig caused, found by its scratch folder in their arguments or environment.

use std::path::Path;

use rustix::process::{Pid, Signal, kill_process};

fn words(pid: Pid, file: &str) -> Vec<String> {
    let bytes = std::fs::read(format!("/proc/{}/{file}", pid.as_raw_nonzero())).unwrap_or_default();
    String::from_utf8_lossy(&bytes).split('\0').map(str::to_owned).collect()
}

pub fn of(scratch: &Path) -> Vec<Pid> {
    let mark = format!("{}/", scratch.display());
    let all = std::fs::read_dir("/proc").unwrap().flatten();
    all.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
        .filter(|pid| ["cmdline", "environ"].iter().flat_map(|file| words(*pid, file)).any(|word| word.contains(&mark)))
        .collect()
}

pub fn has_argument(pid: Pid, argument: &str) -> bool {
    words(pid, "cmdline").iter().any(|word| word == argument)
}

pub fn runs(pid: Pid, executable: &Path) -> bool {
    std::fs::read_link(format!("/proc/{}/exe", pid.as_raw_nonzero())).is_ok_and(|path| path == executable)
}

/// Freezes them all first, as a power cut would: no process sees another die.
pub fn kill_all(scratch: &Path) {
    loop {
        let pids = of(scratch);
        if pids.is_empty() {
            return;
        }
        for signal in [Signal::STOP, Signal::KILL] {
            for pid in &pids {
                let _ = kill_process(*pid, signal);
            }
        }
    }
}

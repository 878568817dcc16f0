//! Finding bubblewrap, calling it, and saying why it cannot run.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, fs, io};

use abide_core::{Sandbox, text};
use rustix::process::geteuid;

use super::layout::Layout;
use super::mounts;
use crate::paths;
use crate::threads::blocking;
use crate::variables::{Variables, runs};

/// bubblewrap itself runs outside the sandbox, and any other folder may be some job's project.
const SYSTEM_FOLDERS: [&str; 4] = ["/usr/bin", "/bin", "/usr/local/bin", "/run/current-system/sw/bin"];
/// Without these, root could neither work in another user's project nor unpack an archive. None gets past a mount.
const ROOT_KEEPS: [&str; 3] = ["CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER"];
/// Keeps a bubblewrap that hangs from holding a job's submission.
const PROBE_TIMEOUT: Duration = Duration::from_secs(20);

/// The start of a command line that runs the rest in the sandbox.
pub fn command(level: Sandbox, layout: &Layout, start: &Path, variables: &mut Variables) -> io::Result<Vec<String>> {
    let mut argv = vec![mounts::text(&program(layout)?)?.to_owned()];
    // Its own session keeps a script's `kill 0` away from the bubblewrap that reports how the script ended.
    let mut options = vec!["--unshare-pid", "--unshare-ipc", "--new-session", "--cap-drop", "ALL"];
    if geteuid().is_root() {
        options.extend(ROOT_KEEPS.iter().flat_map(|capability| ["--cap-add", capability]));
    }
    if level == Sandbox::Isolated {
        options.push("--unshare-net");
    }
    argv.extend(options.into_iter().map(str::to_owned));
    argv.extend(mounts::arguments(layout)?);
    // These would have bubblewrap load a library that the agent wrote, before there is a sandbox.
    for (name, value) in variables.0.extract_if(.., |name, _| name.starts_with("LD_")) {
        argv.extend(["--setenv".to_owned(), name, value]);
    }
    argv.extend(["--chdir", mounts::text(&paths::real(start)?)?, "--"].map(str::to_owned));
    Ok(argv)
}

fn program(layout: &Layout) -> io::Result<PathBuf> {
    let path = &Variables::of_server().0["PATH"];
    let folders = SYSTEM_FOLDERS.iter().map(Path::new).filter(|folder| env::split_paths(path).any(|on| on == *folder));
    let Some(found) = folders.map(|folder| folder.join("bwrap")).find(|file| runs(file)) else {
        return Err(io::Error::other(
            "bubblewrap is not installed: the server's PATH has no `bwrap` in /usr/bin or /usr/local/bin. Install the \
             system's `bubblewrap` package",
        ));
    };
    let trace = paths::Trace::of(&found);
    if layout.can_write(&trace.real) || trace.links.iter().any(|(link, _)| layout.can_write(link)) {
        return Err(io::Error::other(format!(
            "the agent could replace {}, which makes its sandbox. Narrow the job's folder or the agent's `writable`",
            found.display()
        )));
    }
    Ok(trace.real)
}

/// Remembers only that a level works, so that a repair takes effect without a restart.
#[derive(Default)]
pub struct Probe {
    workspace_works: AtomicBool,
    isolated_works: AtomicBool,
}

impl Probe {
    pub async fn problem(&self, level: Sandbox) -> Option<String> {
        let works = match level {
            Sandbox::Off => return None,
            Sandbox::Workspace => &self.workspace_works,
            Sandbox::Isolated => &self.isolated_works,
        };
        if works.load(Ordering::Relaxed) {
            return None;
        }
        let problem = try_it(level).await.err();
        works.fetch_or(problem.is_none(), Ordering::Relaxed);
        problem.map(|problem| format!("{problem}."))
    }
}

async fn try_it(level: Sandbox) -> io::Result<()> {
    if !cfg!(target_os = "linux") {
        return Err(io::Error::other(
            "bubblewrap runs on Linux only. For a sandbox on macOS, run the server in a Linux virtual machine",
        ));
    }
    let argv = blocking(move || command(level, &Layout::base(""), Path::new("/"), &mut Variables::of_server())).await?;
    let mut trial = tokio::process::Command::new(&argv[0]);
    trial.args(&argv[1..]).args(["/bin/sh", "-c", ":"]).env_clear().stdin(Stdio::null()).kill_on_drop(true);
    let said = match tokio::time::timeout(PROBE_TIMEOUT, trial.output()).await {
        Ok(Ok(output)) if output.status.success() => return Ok(()),
        Ok(Ok(output)) if output.stderr.is_empty() => output.status.to_string(),
        Ok(Ok(output)) => text::one_line(&String::from_utf8_lossy(&output.stderr), 300),
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("no answer in {}", text::duration(PROBE_TIMEOUT)),
    };
    let advice = blocking(|| advice(|path| fs::read_to_string(path).ok())).await;
    Err(io::Error::other(format!("bubblewrap cannot run here ({said}). {advice}")))
}

fn advice(read: impl Fn(&str) -> Option<String>) -> &'static str {
    // A container shows its host's kernel settings, so it is asked about first.
    if read("/.dockerenv").or_else(|| read("/run/.containerenv")).is_some() {
        "This container does not allow namespaces or mounts. Run the server outside it, or let the container be the \
         only boundary and set the agent's `sandbox` to \"off\""
    } else if read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns").is_some_and(|on| on.trim() == "1") {
        "AppArmor restricts user namespaces, as on Ubuntu 24.04. Give bwrap a profile that allows them; \
         docs/sandbox.md has one"
    } else {
        "It needs user namespaces: check the sysctls user.max_user_namespaces and kernel.unprivileged_userns_clone, \
         and whether a container or a service's settings forbid them"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_advice_fits_the_machine() {
        let with = |files: &[(&str, &str)]| {
            advice(|path| files.iter().find(|(name, _)| path.ends_with(name)).map(|(_, text)| text.to_string()))
        };
        assert!(with(&[("_userns", "1\n")]).contains("AppArmor"));
        assert!(with(&[("_userns", "1\n"), (".dockerenv", "")]).contains("This container"));
        assert!(with(&[("_userns", "0\n")]).contains("user.max_user_namespaces"));
    }
}

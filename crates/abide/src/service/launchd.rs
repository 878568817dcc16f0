//! A job for the user's own launchd.

use std::path::{Path, PathBuf};

use anyhow::Result;
use maud::{PreEscaped, html};

use super::{Definition, run};

pub fn file(name: &str) -> Result<PathBuf> {
    Ok(etcetera::home_dir()?.join(format!("Library/LaunchAgents/{name}.plist")))
}

pub(super) fn job(Definition { name, command, variables, log }: &Definition) -> String {
    let [yes, no] = ["<true/>", "<false/>"].map(PreEscaped);
    let entries = [
        html! { key { "Label" } string { (name) } },
        html! { key { "ProgramArguments" } array { @for word in command { string { (word) } } } },
        html! { key { "EnvironmentVariables" } dict { @for (name, value) in variables { key { (name) } string { (value) } } } },
        html! { key { "StandardErrorPath" } string { (log) } },
        html! { key { "RunAtLoad" } (yes) },
        // After a crash, and not after `abide shutdown`.
        html! { key { "KeepAlive" } dict { key { "SuccessfulExit" } (no) } },
        html! { key { "AbandonProcessGroup" } (yes) },
        // By default launchd throttles a job's CPU and disk, and so its builds.
        html! { key { "ProcessType" } string { "Interactive" } },
    ];
    let entries: String = entries.into_iter().map(|entry| format!("  {}\n", entry.0)).collect();
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<plist version=\"1.0\">\n<dict>\n{entries}</dict>\n</plist>\n")
}

fn domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}

/// launchd loads the file at each login. To load it now would start it, so this only lets go of an earlier one.
pub fn enable(name: &str) -> Result<()> {
    run("launchctl", &["print", &domain()])?;
    // It fails if none is loaded.
    let _ = disable(name);
    Ok(())
}

pub fn start(name: &str, file: &Path) -> Result<()> {
    let load = |_| run("launchctl", &["bootstrap", &domain(), &file.to_string_lossy()]);
    run("launchctl", &["kickstart", &format!("{}/{name}", domain())]).or_else(load).map(drop)
}

pub fn disable(name: &str) -> Result<()> {
    run("launchctl", &["bootout", &format!("{}/{name}", domain())]).map(drop)
}

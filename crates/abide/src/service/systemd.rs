//! A unit for the user's own systemd.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use etcetera::BaseStrategy;

use super::{Definition, run};

pub fn file(name: &str) -> Result<PathBuf> {
    Ok(etcetera::base_strategy::Xdg::new()?.config_dir().join(format!("systemd/user/{name}.service")))
}

pub(super) fn unit(Definition { command: [binary, arguments @ ..], variables, log, .. }: &Definition) -> String {
    // Variables are expanded in the arguments, and not in the program's path.
    let arguments: String = arguments.iter().map(|word| format!(" \"{}\"", word.replace('$', "$$"))).collect();
    let variables: String = variables.iter().map(|(name, value)| format!("Environment=\"{name}={value}\"\n")).collect();
    let unit = format!(
        "[Unit]
Description=abide, which runs long AI-agent jobs
# At boot, the address to listen on or the database may be a while in coming.
StartLimitIntervalSec=0

[Service]
Type=exec
ExecStart=\"{binary}\"{arguments}
{variables}StandardOutput=append:{log}
StandardError=inherit
Restart=on-failure
RestartSec=3
# Commands must outlive a restart of the service, so only the server is signalled.
KillMode=process
# A command that runs out of memory must not take the server with it.
OOMPolicy=continue

[Install]
WantedBy=default.target
"
    );
    unit.replace('%', "%%")
}

/// It acts only if the name means this file. Another home's settings folder may hold a unit of the same name.
pub fn systemctl(verb: &[&str], name: &str, file: &Path) -> Result<()> {
    let unit = format!("{name}.service");
    let loaded = run("systemctl", &["--user", "show", "--property=FragmentPath", "--value", &unit])?;
    let is_own = Path::new(loaded.trim()).canonicalize().ok() == Some(file.canonicalize()?);
    ensure!(is_own, "systemd does not take {unit} from {}; is its XDG_CONFIG_HOME another?", file.display());
    run("systemctl", &[&["--user"], verb, &[&unit]].concat()).map(drop)
}

pub fn enable(name: &str, file: &Path) -> Result<()> {
    run("systemctl", &["--user", "daemon-reload"]).and_then(|_| systemctl(&["enable"], name, file))
}

pub fn is_running() -> bool {
    Path::new("/run/systemd/system").exists()
}

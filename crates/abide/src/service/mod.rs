//! Running the server under the system's service manager.

mod launchd;
mod systemd;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::exit::Wrong;
use crate::home::{Home, open_private, write_private};
use crate::settings::LiveSettings;
use crate::vendors::NETWORK_VARIABLES;

/// They say where the home is.
const HOME_VARIABLES: [&str; 3] = ["ABIDE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"];
/// Beside the network's, and those that the settings use. A service manager gives a server none of a person's.
const SHELL_VARIABLES: [&str; 2] = ["PATH", "LANG"];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Manager {
    Systemd,
    Launchd,
}

/// What a service's file says.
struct Definition<'a> {
    name: &'a str,
    command: [&'a str; 4],
    variables: Vec<(&'static str, String)>,
    log: &'a str,
}

/// `service.json` in the home. Its format is permanent.
#[derive(Serialize, Deserialize)]
pub struct Service {
    pub manager: Manager,
    pub name: String,
    pub file: PathBuf,
    text: String,
    /// Keys are among them, so they stay in the home, which sandboxes hide.
    pub variables: BTreeMap<String, String>,
}

impl Manager {
    pub fn of_system() -> Self {
        if cfg!(target_os = "macos") { Self::Launchd } else { Self::Systemd }
    }

    /// It does not in most containers, or while an image is built.
    pub fn is_running(self) -> bool {
        match self {
            Self::Systemd => systemd::is_running(),
            Self::Launchd => cfg!(target_os = "macos"),
        }
    }
}

/// systemd cannot run a program whose path has one of these, and neither format can hold a control character.
fn plain(path: &Path) -> Result<&str, Wrong> {
    let fits = |text: &&str| !text.contains(|char: char| char.is_control() || "\"'\\".contains(char));
    path.to_str()
        .filter(fits)
        .ok_or_else(|| Wrong(format!("a service cannot use the path {path:?}; choose one with plainer characters")))
}

impl Service {
    /// For this binary, this home and this shell's variables. It writes nothing.
    pub fn new(home: &Home, manager: Manager, name: &str) -> Result<Self> {
        abide_core::check_name("service", name).map_err(Wrong)?;
        let (binary, record, log) = (crate::launch::own_path()?, home.service(), home.log());
        let binary = std::path::absolute(binary)?;
        let place = |name| {
            // A relative XDG folder counts as none.
            let value = std::env::var_os(name).filter(|value| name == "ABIDE_HOME" || Path::new(value).is_absolute());
            let value = std::path::absolute(value?).ok()?;
            Some(plain(&value).map(|value| (name, value.to_owned())))
        };
        let definition = Definition {
            name,
            command: [plain(&binary)?, "serve", "--service", plain(&record)?],
            variables: HOME_VARIABLES.into_iter().filter_map(place).collect::<Result<_, _>>()?,
            log: plain(&log)?,
        };
        let (file, text) = match manager {
            Manager::Systemd => (systemd::file(name)?, systemd::unit(&definition)),
            Manager::Launchd => (launchd::file(name)?, launchd::job(&definition)),
        };
        let names = LiveSettings::open(home.settings())?
            .variables_used()
            .into_iter()
            .chain(SHELL_VARIABLES.into_iter().chain(NETWORK_VARIABLES).map(String::from));
        // This shell may lack a key that an earlier one gave.
        let mut saved = Self::read(&record).map(|old| old.variables).unwrap_or_default();
        let values =
            names.filter_map(|name| std::env::var(&name).ok().or(saved.remove(&name)).map(|value| (name, value)));
        let variables = values.filter(|(_, value)| !value.is_empty()).collect();
        Ok(Self { manager, name: name.into(), file, text, variables })
    }

    pub fn read(record: &Path) -> Result<Self> {
        let read = || anyhow::Ok(serde_json::from_slice(&std::fs::read(record)?)?);
        Ok(read().map_err(|error| {
            Wrong(format!("cannot read {}: {error}. Run `abide service install`", record.display()))
        })?)
    }

    /// None if its file has been removed, or has since been written for another home.
    pub fn installed(home: &Home) -> Option<Self> {
        let service = Self::read(&home.service()).ok()?;
        service.is_in_place().then_some(service)
    }

    /// A person may have edited the file, but not the line that names the home.
    fn is_in_place(&self) -> bool {
        let own = self.text.lines().rfind(|line| line.contains("service.json"));
        std::fs::read_to_string(&self.file).is_ok_and(|text| text.lines().any(|line| Some(line) == own))
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn write(&self, home: &Home) -> Result<()> {
        if self.file.exists() && !self.is_in_place() && Self::installed(home).is_none_or(|old| old.file != self.file) {
            let file = self.file.display();
            return Err(
                Wrong(format!("{file} is not this home's service; remove it, or choose another with --name")).into()
            );
        }
        home.create()?;
        // The manager would create it for all to read.
        open_private(&home.log())?;
        write_private(&home.service(), &serde_json::to_vec(self)?)?;
        let written = self
            .file
            .parent()
            .map_or(Ok(()), std::fs::create_dir_all)
            .and_then(|()| std::fs::write(&self.file, &self.text));
        written.with_context(|| format!("cannot write {}", self.file.display()))
    }

    /// Has the manager read the file, and start it from now on at each login.
    pub fn enable(&self) -> Result<()> {
        match self.manager {
            Manager::Systemd => systemd::enable(&self.name, &self.file),
            Manager::Launchd => launchd::enable(&self.name),
        }
    }

    pub fn start(&self) -> Result<()> {
        match self.manager {
            Manager::Systemd => systemd::systemctl(&["start"], &self.name, &self.file),
            Manager::Launchd => launchd::start(&self.name, &self.file),
        }
    }

    /// Stops it too.
    pub fn disable(&self) -> Result<()> {
        match self.manager {
            Manager::Systemd => systemd::systemctl(&["disable", "--now"], &self.name, &self.file),
            Manager::Launchd => launchd::disable(&self.name),
        }
    }
}

/// Returns its stdout.
fn run(program: &str, arguments: &[&str]) -> Result<String> {
    let line = format!("`{program} {}`", arguments.join(" "));
    let ran = Command::new(program)
        .args(arguments)
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot run {line}"))?;
    ensure!(ran.status.success(), "{line} failed: {}", String::from_utf8_lossy(&ran.stderr).trim());
    Ok(String::from_utf8_lossy(&ran.stdout).into_owned())
}

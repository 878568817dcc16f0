//! The environment that a job's commands get.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use abide_core::Spec;
use rustix::fs::{Access, access};

/// All that a command gets of the server's environment, beside `LC_*`. A list of what to hide would miss a secret.
const INHERITED: [&str; 16] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "LANG",
    "TZ",
    "TMPDIR",
    "SHELL",
    "ABIDE_HOME",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_DIRS",
    "XDG_CONFIG_HOME",
    "XDG_DATA_DIRS",
    "XDG_DATA_HOME",
    "XDG_RUNTIME_DIR",
    "XDG_STATE_HOME",
];

/// Keeps programs from waiting for a person who is not there.
const UNATTENDED: [(&str, &str); 7] = [
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("DEBIAN_FRONTEND", "noninteractive"),
];

/// For a server that was started with no PATH at all.
pub const USUAL_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

#[derive(Clone)]
pub struct Variables(pub BTreeMap<String, String>);

impl Variables {
    pub fn of_server() -> Self {
        let mut variables = BTreeMap::from([("PATH".to_owned(), USUAL_PATH.to_owned())]);
        let own = env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        variables.extend(own.filter(|(name, _)| INHERITED.contains(&name.as_str()) || name.starts_with("LC_")));
        variables.extend(UNATTENDED.map(|(name, value)| (name.to_owned(), value.to_owned())));
        Self(variables)
    }

    /// `passed` are those of the agent's settings.
    pub fn of_job(spec: &Spec, passed: Vec<(String, String)>) -> Self {
        let mut variables = Self::of_server();
        variables.0.extend(spec.path.clone().map(|path| ("PATH".to_owned(), path)));
        variables.0.extend(passed);
        variables
    }

    /// A variable's value, if it is an absolute path.
    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.0.get(name).map(PathBuf::from).filter(|path| path.is_absolute())
    }

    /// The programs of this name on the PATH, and then in the usual folders.
    pub fn programs(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        let folders = env::split_paths(&self.0["PATH"]).chain(env::split_paths(USUAL_PATH));
        folders.filter(|folder| folder.is_absolute()).map(move |folder| folder.join(name)).filter(|file| runs(file))
    }
}

pub fn runs(file: &Path) -> bool {
    file.is_file() && access(file, Access::EXEC_OK).is_ok()
}

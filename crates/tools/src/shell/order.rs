//! What a command is started with: its shell and its environment.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;

use abide_engine::ports::ToolCall;
use abide_keeper::Order;
use rustix::fs::{Access, access};

use crate::Environment;
use crate::request::Command;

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
const USUAL_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

pub fn order(call: &ToolCall, command: &Command, environment: &dyn Environment) -> Order {
    let mut variables = BTreeMap::from([("PATH".to_owned(), USUAL_PATH.to_owned())]);
    let own = env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    variables.extend(own.filter(|(name, _)| INHERITED.contains(&name.as_str()) || name.starts_with("LC_")));
    variables.extend(UNATTENDED.map(|(name, value)| (name.to_owned(), value.to_owned())));
    variables.extend(call.spec.path.clone().map(|path| ("PATH".to_owned(), path)));
    variables.extend(environment.variables(&call.spec.agent));
    variables.insert("ABIDE_JOB".to_owned(), call.job.to_string());
    Order {
        // Without `--`, a command that begins with a dash would be read as options.
        argv: vec![shell(&variables["PATH"]), "-c".into(), "--".into(), command.text.clone()],
        dir: call.spec.dir.clone(),
        env: variables.into_iter().collect(),
        timeout: command.timeout,
    }
}

fn shell(path: &str) -> String {
    let folders = env::split_paths(path).chain(env::split_paths(USUAL_PATH)).filter(|folder| folder.is_absolute());
    let runs = |file: &PathBuf| file.is_file() && access(file, Access::EXEC_OK).is_ok();
    let bash = folders.map(|folder| folder.join("bash")).find(runs);
    bash.map_or_else(|| "/bin/sh".to_owned(), |bash| bash.display().to_string())
}

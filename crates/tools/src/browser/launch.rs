//! Finding Node.js and Chromium, and the command that starts Playwright's server with them.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use abide_core::{JobId, Sandbox, Spec};
use rustix::process::geteuid;

use crate::mcp::Transport;
use crate::sandbox::{Opened, Sandboxes};
use crate::threads::blocking;
use crate::variables::{Variables, runs};

/// What is asked of the page, and how its answer is read, hold for this version.
pub const BROWSER_COMMAND: [&str; 4] = ["npx", "--yes", "--prefer-offline", "@playwright/mcp@0.0.86"];
const OLDEST_NODE: u32 = 20;
const CHROMIUMS: [&str; 4] = ["chromium", "chromium-browser", "google-chrome-stable", "google-chrome"];
const OWN_CHROMIUM: &str = "--executable-path";
/// The profile is kept in memory, and pages offer no tools. Results repeat nothing that was typed.
const OPTIONS: &str = "--headless --isolated --no-webmcp --codegen none --snapshot-mode none --file-paths absolute \
                       --idle-timeout 0 --timeout-action 15000 --timeout-settle 200 --output-max-size 1073741824";
/// Keeps a Node.js that hangs from holding a job's submission.
const VERSION_TIME: Duration = Duration::from_secs(30);

/// Says which Chromium an agent would get, or what it lacks. `path` is the job's PATH. It starts no browser.
pub async fn examine_browser(command: Vec<String>, sandbox: Sandbox, path: Option<String>) -> Result<String, String> {
    if sandbox == Sandbox::Isolated {
        return Err(
            "an `isolated` sandbox has no network for a browser. Set the agent's `sandbox` to \"workspace\"".into()
        );
    }
    let mut variables = Variables::of_server();
    variables.0.extend(path.map(|path| ("PATH".to_owned(), path)));
    let is_default = command == BROWSER_COMMAND;
    // A job's own `node` may be of its agent's making, and this runs outside the sandbox.
    let (chromium, node) = blocking(move || {
        let own = variables
            .programs("node")
            .next()
            .filter(|node| Variables::of_server().programs("node").any(|own| own == *node));
        programs(&command, &variables).map(|(_, chromium)| (chromium, own))
    })
    .await?;
    if let Some(node) = node.filter(|_| is_default) {
        check_version(&node).await?;
    }
    Ok(chromium.map_or("the Chromium that desktop.browser_command names".into(), |path| path.display().to_string()))
}

async fn check_version(node: &Path) -> Result<(), String> {
    let mut asked = tokio::process::Command::new(node);
    asked.arg("--version").env_clear().envs(Variables::of_server().0).kill_on_drop(true);
    let output = tokio::time::timeout(VERSION_TIME, asked.output()).await.ok().and_then(Result::ok);
    let version = output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
    match version.trim_start_matches('v').split('.').next().and_then(|major| major.parse::<u32>().ok()) {
        Some(major) if major >= OLDEST_NODE => Ok(()),
        _ => Err(format!("{} is not Node.js {OLDEST_NODE} or newer. Install a newer one", node.display())),
    }
}

/// The server's program, and Chromium unless the command names its own.
fn programs(command: &[String], variables: &Variables) -> Result<(PathBuf, Option<PathBuf>), String> {
    let name = command.first().ok_or("desktop.browser_command is empty")?;
    let program = Some(PathBuf::from(name)).filter(|path| path.is_absolute() && runs(path));
    let program = program.or_else(|| variables.programs(name).next()).ok_or_else(|| {
        format!("`{name}` is not on the PATH. Install Node.js {OLDEST_NODE} or newer with npm, or set desktop.browser_command")
    })?;
    if command.iter().any(|argument| argument.contains(OWN_CHROMIUM)) {
        return Ok((program, None));
    }
    let chromium = CHROMIUMS.iter().find_map(|name| variables.programs(name).next()).ok_or_else(|| {
        format!("Chromium is not on the PATH. Install the system's `chromium` package, or add {OWN_CHROMIUM} to desktop.browser_command")
    })?;
    Ok((program, Some(chromium)))
}

/// It holds the browser's temporary files and downloads. Chromium's sockets do not fit in a longer path.
pub fn folder(job: &JobId) -> PathBuf {
    format!("/tmp/abide-browser-{job}").into()
}

/// The server runs in the job's sandbox, and gets none of the variables that the agent's settings pass on. It blocks.
pub fn transport(sandboxes: &Sandboxes, job: &JobId, spec: &Spec, mut command: Vec<String>) -> io::Result<Transport> {
    let mut variables = Variables::of_job(spec, Vec::new());
    let (program, chromium) = programs(&command, &variables).map_err(io::Error::other)?;
    let folder = folder(job);
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let made = folder.symlink_metadata()?;
    if !made.is_dir() || made.uid() != geteuid().as_raw() {
        return Err(io::Error::other(format!("{} is not a folder of abide's user. Remove it", folder.display())));
    }
    let text = |path: PathBuf| path.display().to_string();
    command[0] = text(program);
    command.extend(OPTIONS.split_whitespace().map(str::to_owned));
    command.extend(["--output-dir".into(), text(folder.join("output"))]);
    command.extend(chromium.map(|path| format!("{OWN_CHROMIUM}={}", path.display())));
    // Chromium refuses to start as root with its own sandbox.
    command.extend(geteuid().is_root().then(|| "--no-sandbox".into()));
    variables.0.extend(["TMPDIR", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"].map(|name| (name.into(), text(folder.clone()))));
    let inner = command.len();
    let mut order = sandboxes.program_order(spec, command, variables, Opened::default())?;
    if order.argv.len() > inner {
        // bubblewrap gives the server a session of its own, which the end of its process group would not reach.
        order.argv.insert(1, "--die-with-parent".into());
    }
    Ok(Transport::Stdio { argv: order.argv, dir: order.dir, variables: order.env.into_iter().collect() })
}

//! `abide doctor`. It starts no server, and asks no model anything.

mod channels;
mod machines;
mod vendors;
mod workflows;

use std::os::unix::fs::PermissionsExt;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use abide_agents::{KeySource, Probed, Providers};
use abide_core::{Desktop, Sandbox, text};
use abide_desktop::Permission;
use abide_store::backup::{self, FileError};
use abide_tools::Toolbox;
use anyhow::Result;
use futures::future::{OptionFuture, join_all};
use reqwest::Method;
use serde::Serialize;

use crate::client::Client;
use crate::home::Home;
use crate::host::Machine;
use crate::settings::{DEFAULT_AGENT, LiveSettings, Settings};
use crate::terminal::{say, say_json};

/// With less than this, one command's output can fill the disk.
const LOW_ROOM_BYTES: u64 = 256 << 20;
const SERVER_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Level {
    Ok,
    Warning,
    Problem,
}

#[derive(Serialize)]
struct Check {
    name: String,
    status: Level,
    /// What was found and, unless all is well, what to do.
    detail: String,
}

impl Level {
    fn of(self, name: &str, detail: impl Into<String>) -> Check {
        Check { name: name.into(), status: self, detail: detail.into() }
    }
}

pub async fn run(client: &Client, json: bool) -> Result<ExitCode> {
    let home = &client.home;
    let machine =
        LiveSettings::open(home.settings()).map(|settings| Arc::new(Machine { settings, home: home.clone() }));
    let mut checks = vec![match &machine {
        Ok(_) if !home.settings().exists() => Level::Ok.of("settings", "There is no file, so the defaults apply."),
        Ok(_) => Level::Ok.of("settings", format!("{} is valid.", home.settings().display())),
        Err(wrong) => Level::Problem.of("settings", format!("{wrong}. Correct it, and the rest can be checked.")),
    }];
    let survey = OptionFuture::from(machine.as_deref().ok().map(machines::survey)).await.flatten();
    match machine.as_ref().ok().zip(survey.as_ref()) {
        Some((machine, survey)) => checks.extend(machines::database(machine, survey)),
        None => checks.push(store(home)),
    }
    checks.extend(room(home));
    checks.extend(modes(home));
    checks.extend(login(client).await);
    checks.push(server(&Client::with(home.clone(), None)?).await);
    if let Ok(machine) = &machine {
        // The checks that need valid settings.
        if let Err(problem) = crate::serve::certificate(&machine.settings.valid(), machine.settings.base()) {
            checks.push(Level::Problem.of("tls", format!("{problem}.")));
        }
        let (agents, has_vendor) = vendors::check(&machine.settings.valid()).await;
        checks.extend(providers(machine, has_vendor).await);
        checks.extend(agents);
        checks.extend(sandboxes(machine).await);
        checks.extend(workflows::check(&machine.settings));
        // The store has a check of its own.
        let undelivered = match survey {
            Some(survey) => survey.unwrap_or_default().undelivered,
            None => backup::undelivered(&home.store()).unwrap_or_default(),
        };
        checks.extend(channels::check(machine, undelivered).await);
        checks.extend(machines::peers(machine).await);
        checks.extend(desktops(&machine.settings.valid()));
        checks.extend(browsers(&machine.settings.valid()).await);
        for server in crate::mcp::examine(&machine.settings.valid(), machine.settings.base()).await {
            checks.push(
                server.map_or_else(|problem| Level::Problem.of("mcp", problem), |detail| Level::Ok.of("mcp", detail)),
            );
        }

        let secrets = machine.secrets();
        checks.iter_mut().for_each(|check| check.detail = secrets.hide(&check.detail));
    }
    let ok = checks.iter().all(|check| check.status != Level::Problem);
    if json {
        say_json(&serde_json::json!({"ok": ok, "checks": checks}))?;
    } else {
        for Check { name, status, detail } in &checks {
            let status = serde_json::to_value(status)?;
            say(format!("{:8} {name}: {detail}", status.as_str().unwrap_or_default()));
        }
    }
    Ok(ExitCode::from(if machine.is_err() { 2 } else { u8::from(!ok) }))
}

fn store(home: &Home) -> Check {
    let path = home.store();
    if !path.exists() {
        return Level::Ok.of("store", "There is none yet. The first start creates it.");
    }
    if let Ok(Some(_lock)) = home.try_lock()
        && let Err(error) = backup::set_aside_stale_wal(&path)
    {
        return Level::Problem.of("store", format!("{error}. Make {} writable.", home.data.display()));
    }
    let path_text = path.display();
    match backup::check(&path) {
        Ok(found) => {
            let jobs = text::count(found.jobs as usize, "job");
            Level::Ok.of("store", format!("{path_text} is whole, with format version {} and {jobs}.", found.version))
        }
        Err(error @ FileError::Newer(_)) => Level::Problem.of("store", format!("{path_text} {error}.")),
        Err(error @ FileError::Failed(_)) => {
            Level::Problem.of("store", format!("{path_text} {error}. Check its owner, its mode and the disk."))
        }
        Err(error) => Level::Problem.of("store", format!("{path_text} {error}. Run `abide restore BACKUP`.")),
    }
}

fn room(home: &Home) -> Option<Check> {
    let disk = home.data.ancestors().find_map(|folder| rustix::fs::statvfs(folder).ok())?;
    let free_bytes = disk.f_bavail.saturating_mul(disk.f_frsize);
    let free = format!("{} MiB are free for {}.", free_bytes >> 20, home.data.display());
    Some(if free_bytes < LOW_ROOM_BYTES {
        Level::Problem.of("disk", format!("{free} Free some room, since jobs wait while the disk is full."))
    } else {
        Level::Ok.of("disk", free)
    })
}

fn modes(home: &Home) -> impl Iterator<Item = Check> {
    let private =
        [home.store(), backup::beside(&home.store(), "-wal"), home.data.join("token"), home.login(), home.run_dir()];
    let open = private.into_iter().filter(|path| path.metadata().is_ok_and(|it| it.permissions().mode() & 0o077 != 0));
    open.map(|path| Level::Problem.of("modes", format!("{0} is open to others. Run `chmod go= {0}`.", path.display())))
}

async fn login(client: &Client) -> Option<Check> {
    let url = &client.login.as_ref()?.url;
    Some(match client.me().await {
        Ok(me) => Level::Ok
            .of("login", format!("Commands go to {url}, as {}. The other checks are of this machine.", me.name)),
        Err(error) => Level::Problem.of("login", format!("{error:#}. `abide logout` forgets the login.")),
    })
}

async fn server(client: &Client) -> Check {
    let home = &client.home;
    if !home.has_server() {
        return Level::Ok.of("server", "None is running. Any command that needs one starts it.");
    }
    let Some(server) = home.server_info() else {
        return Level::Warning.of("server", "It is starting. Try again in a moment.");
    };
    match client.send(&server.url, Method::GET, "/jobs?limit=1", |request| request.timeout(SERVER_PATIENCE)).await {
        Ok(_) => Level::Ok.of("server", format!("It answers at {} (pid {}).", server.url, server.pid)),
        Err(error) => Level::Problem.of("server", format!("{error:#}. See {}.", home.log().display())),
    }
}

async fn providers(machine: &Machine, has_vendor: bool) -> Vec<Check> {
    let settings = machine.settings.valid();
    let mut checks = join_all(settings.providers_in_use().iter().map(|name| provider(machine, name))).await;
    let has_model = settings.agent(DEFAULT_AGENT).is_ok_and(|agent| agent.model.is_some() || agent.vendor().is_some());
    if !has_model && settings.model_by_key(machine.settings.base()).is_err() {
        let detail = "There is no default model, and no key in this shell. Export a provider's key, or run \
                      `abide config set agents.default.model PROVIDER/MODEL`.";
        checks.push(if checks.is_empty() && !has_vendor { Level::Problem } else { Level::Warning }.of("model", detail));
    }
    checks
}

async fn provider(machine: &Machine, name: &str) -> Check {
    let title = format!("provider {name}");
    if let Ok(KeySource::Env(variable)) = machine.provider(name).map(|provider| provider.key)
        && std::env::var_os(&variable).is_none_or(|key| key.is_empty())
    {
        let detail = format!("{variable} is not set in this shell. Export it, or set providers.{name}.api_key_file.");
        return Level::Problem.of(&title, detail);
    }
    match abide_agents::probe(machine, name).await {
        Probed::Answers(detail) => Level::Ok.of(&title, detail),
        Probed::Unsure(detail) => Level::Warning.of(&title, detail),
        Probed::Fails(detail) => Level::Problem.of(&title, detail),
    }
}

fn desktops(settings: &Settings) -> impl Iterator<Item = Check> {
    settings.desktops().filter_map(|(agent, desktop)| {
        let setup = settings.desktop_setup(agent);
        let allows_nothing =
            setup.rules.iter().map(|rule| rule.permission).chain([setup.permission]).max() == Some(Permission::Never);
        let (level, detail) = match (desktop, abide_desktop::problem(desktop, &setup)) {
            (_, Some(problem)) => (Level::Problem, format!("`{agent}` cannot use it: {problem}.")),
            (Desktop::Browser, None) => return None,
            (Desktop::Own, None) if let Some(problem) = abide_desktop::tree_problem() => {
                (Level::Warning, format!("`{agent}` gets a display of its own, but cannot read its apps, and none of its steps is judged: {problem}."))
            }
            (Desktop::Own, None) => (Level::Ok, format!("`{agent}` gets a display of its own.")),
            (Desktop::Person, None) if allows_nothing => {
                (Level::Warning, format!("`{agent}` may do nothing on your display. Set desktop.permission."))
            }
            (Desktop::Person, None) => (Level::Ok, format!("`{agent}` can reach your display.")),
        };
        Some(level.of("desktop", detail))
    })
}

async fn browsers(settings: &Settings) -> Vec<Check> {
    let mut checks = Vec::new();
    for (name, _) in settings.desktops() {
        let (Some(command), Ok(agent)) = (settings.browser_command(name), settings.agent(name)) else { continue };
        checks.push(match abide_tools::examine_browser(command, agent.sandbox.0, None).await {
            Ok(chromium) => Level::Ok.of("browser", format!("`{name}` browses with {chromium}.")),
            Err(problem) => Level::Problem.of("browser", format!("`{name}` cannot use it: {problem}.")),
        });
    }
    checks
}

async fn sandboxes(machine: &Arc<Machine>) -> Vec<Check> {
    // A folder of its own, so that the check leaves nothing in the home.
    let opened = tempfile::tempdir().and_then(|dir| Ok((Toolbox::open(dir.path().join("run"), machine.clone())?, dir)));
    let (tools, _dir) = match opened {
        Ok(opened) => opened,
        Err(error) => return vec![Level::Problem.of("sandbox", format!("{error}. Set TMPDIR to a writable folder."))],
    };
    let (settings, mut checks) = (machine.settings.valid(), Vec::new());
    for level in [Sandbox::Workspace, Sandbox::Isolated, Sandbox::Off] {
        if !settings.all_agents().any(|agent| agent.sandbox.0 == level) {
            continue;
        }
        let (status, detail) = match (level, tools.sandbox_problem(level).await) {
            (Sandbox::Off, _) => (Level::Ok, "An agent has it switched off.".into()),
            (Sandbox::Workspace, None) => (Level::Ok, "`workspace` works.".into()),
            (Sandbox::Isolated, None) => (Level::Ok, "`isolated` works.".into()),
            (Sandbox::Workspace, Some(why)) => (Level::Warning, format!("Commands run without one. {why}")),
            (Sandbox::Isolated, Some(why)) => (Level::Problem, format!("`isolated` agents cannot run. {why}")),
        };
        checks.push(status.of("sandbox", detail));
    }
    checks
}

//! Finding the server, and starting it in the background if none runs.

use std::io::{Read, Seek, SeekFrom};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};

use crate::exit::Wrong;
use crate::home::{Home, ServerInfo, open_private};
use crate::service::Service;
use crate::settings::Settings;

pub const POLL: Duration = Duration::from_millis(10);
/// Recovery comes before the first answer, and there may be many long journals.
const START_PATIENCE: Duration = Duration::from_secs(120);

/// The job whose command this process is part of, if that job belongs to this home.
pub fn enclosing_job(home: &Home) -> Option<String> {
    std::env::var("ABIDE_JOB").ok().filter(|job| !job.is_empty() && home.run_dir().join(job).exists())
}

/// This binary by the path that it was called by. A deploy may point a link in that path at a new release.
pub fn own_path() -> std::io::Result<std::path::PathBuf> {
    let real = std::env::current_exe()?;
    let called = std::env::args_os().next().and_then(|name| which::which(name).ok());
    Ok(called.filter(|called| called.canonicalize().ok() == real.canonicalize().ok()).unwrap_or(real))
}

pub fn running_server(home: &Home) -> Option<ServerInfo> {
    home.has_server().then(|| home.server_info()).flatten()
}

pub async fn find_or_start(home: &Home) -> Result<ServerInfo> {
    if !home.has_server() {
        start(home).await?;
    }
    wait_for_server(home, None).await
}

/// Waits until a server is ready that is not `old`.
pub async fn wait_for_server(home: &Home, old: Option<&ServerInfo>) -> Result<ServerInfo> {
    let (began, mut last_seen) = (Instant::now(), Instant::now());
    // A restart lets go of the lock for a moment.
    while began.elapsed() < START_PATIENCE && last_seen.elapsed() < Duration::from_secs(5) {
        if let Some(info) = running_server(home).filter(|info| Some(info) != old) {
            return Ok(info);
        }
        if home.has_server() {
            last_seen = Instant::now();
        }
        tokio::time::sleep(POLL).await;
    }
    bail!("the server did not become ready; see {}", home.log().display())
}

async fn start(home: &Home) -> Result<()> {
    if enclosing_job(home).is_some() {
        bail!("no server is running, and one started by a job's command would end with that job");
    }
    Settings::load(&home.settings())?;
    home.create()?;
    // A server outside the service would keep that from starting.
    if let Some(service) = Service::installed(home).filter(|service| service.manager.is_running())
        && let Ok(started) = start_service(home, &service).await
    {
        return started.map(drop);
    }
    let (old, mut log) = (home.server_info(), open_private(&home.log())?);
    let log_start = log.seek(SeekFrom::End(0))?;
    let mut command = tokio::process::Command::new(own_path()?);
    command.args(["serve", "--background"]).current_dir("/").stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    if home.config == home.data {
        // The variable may be relative to a folder that the server is not in.
        command.env("ABIDE_HOME", &home.data);
    }
    let mut server = command.spawn()?;
    let status = tokio::select! {
        biased;
        status = server.wait() => status?,
        ready = wait_for_server(home, old.as_ref()) => {
            tokio::spawn(async move { server.wait().await });
            return ready.map(drop);
        }
    };
    if home.has_server() {
        // Another command started one at the same moment.
        return Ok(());
    }
    let message = match logged_since(home, log_start)?.as_str() {
        "" => format!(
            "the server did not start ({status}), and wrote nothing to {}. Is the disk full?",
            home.log().display()
        ),
        said => format!("the server did not start: {said}"),
    };
    if status.code() == Some(2) { Err(Wrong(message).into()) } else { bail!(message) }
}

/// The outer error is the service manager's, and the inner one the server's.
pub async fn start_service(home: &Home, service: &Service) -> Result<Result<ServerInfo>> {
    let (old, log_start) = (home.server_info(), open_private(&home.log())?.metadata()?.len());
    service.start()?;
    Ok(wait_for_server(home, old.as_ref()).await.map_err(|error| {
        // It has been tried several times by now.
        let said = logged_since(home, log_start).unwrap_or_default();
        said.lines().next().map_or(error, |said| anyhow!("the service did not start: {said}"))
    }))
}

fn logged_since(home: &Home, start: u64) -> Result<String> {
    let (mut log, mut said) = (std::fs::File::open(home.log())?, Vec::new());
    log.seek(SeekFrom::Start(start))?;
    log.read_to_end(&mut said)?;
    Ok(String::from_utf8_lossy(&said).trim().trim_start_matches("abide: ").to_owned())
}

//! `abide restart` and `abide shutdown`.

use std::time::{Duration, Instant};

use abide_server::RestartBody;
use anyhow::{Result, ensure};
use reqwest::Method;

use crate::client::{Client, is_passing};
use crate::launch;
use crate::serve::STARTED_AT;
use crate::settings::LiveSettings;
use crate::terminal::{note, say_json};

const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(30);
/// Recovery comes before the first answer, and there may be many long journals.
const RESTART_PATIENCE: Duration = Duration::from_secs(120);

pub async fn restart(client: &Client, json: bool) -> Result<()> {
    if let Some(login) = &client.login {
        restart_remote(client, &login.url).await?;
        note(format!("The server has restarted at {}. It was sent none of this shell's keys.", login.url));
        return if json { say_json(&serde_json::json!({"url": login.url})) } else { Ok(()) };
    }
    let home = &client.home;
    let used = LiveSettings::open(home.settings())?.variables_used();
    let was_running = home.has_server();
    let mut server = launch::find_or_start(home).await?;
    if was_running {
        let env = used.into_iter().filter_map(|name| std::env::var(&name).ok().map(|value| (name, value)));
        let body = RestartBody { job: launch::enclosing_job(home), env: env.collect() };
        allow_lost_answer(client.send(&server.url, Method::POST, "/restart", |request| request.json(&body)).await)?;
        server = launch::wait_for_server(home, Some(&server)).await?;
    }
    note(format!("The server has {} at {}.", if was_running { "restarted" } else { "started" }, server.url));
    if json { say_json(&server) } else { Ok(()) }
}

async fn restart_remote(client: &Client, url: &str) -> Result<()> {
    let started_at = async || anyhow::Ok(client.greet("/jobs?limit=1").await?.headers().get(STARTED_AT).cloned());
    let (old, began) = (started_at().await?, Instant::now());
    allow_lost_answer(client.send(url, Method::POST, "/restart", |it| it.json(&RestartBody::default())).await)?;
    loop {
        match started_at().await {
            Ok(now) if now != old => return Ok(()),
            Err(error) if !is_passing(&error) => return Err(error),
            _ => ensure!(began.elapsed() < RESTART_PATIENCE, "no new server answers at {url}; see its log"),
        }
        client.back_off().await;
    }
}

pub async fn shut_down(client: &Client) -> Result<()> {
    if let Some(login) = &client.login {
        client.send(&login.url, Method::POST, "/shutdown", |request| request).await?;
        note(format!("The server at {} is ending. It can be started again only on its own machine.", login.url));
        return Ok(());
    }
    let home = &client.home;
    if !home.has_server() {
        note("No server is running.");
        return Ok(());
    }
    let server = launch::wait_for_server(home, None).await?;
    allow_lost_answer(client.send(&server.url, Method::POST, "/shutdown", |request| request).await)?;
    let began = Instant::now();
    while home.has_server() && home.server_info().is_none_or(|now| now == server) {
        ensure!(began.elapsed() < SHUTDOWN_PATIENCE, "the server (pid {}) has not ended", server.pid);
        tokio::time::sleep(launch::POLL).await;
    }
    note("The server has ended. Commands keep running, and jobs go on at the next start.");
    Ok(())
}

/// A server that is going may not get its answer out. What it does next shows whether it heard.
fn allow_lost_answer<T>(result: Result<T>) -> Result<()> {
    result.map(drop).or_else(|error| if is_passing(&error) { Ok(()) } else { Err(error) })
}

//! `abide login` and `abide logout`.

use std::io::{BufRead, IsTerminal, Read};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};

use crate::client::Client;
use crate::exit::Wrong;
use crate::home::Home;
use crate::login::{self, is_loopback};
use crate::settings::{server_url, url_prefix};
use crate::terminal::{note, say_json};
use crate::tls;

/// Keeps a wrong file on stdin from filling memory.
const MAX_TOKEN_BYTES: usize = 1024;

#[derive(clap::Args)]
pub struct Login {
    /// The server, such as https://abide.example.com. The token is asked for, or read from stdin.
    url: String,
    /// Trust the authorities in this PEM file instead of the system's.
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// Allow plain http to another machine, although the network can then read the token.
    #[arg(long)]
    allow_http: bool,
}

impl Login {
    pub async fn run(self, home: Home, json: bool) -> Result<()> {
        let url = server_url(&self.url).map_err(|problem| Wrong(format!("cannot use that URL: {problem}")))?;
        if url.scheme() == "http" && self.ca.is_some() {
            bail!(Wrong("--ca needs an https URL".into()));
        }
        if url.scheme() == "http" && !is_loopback(&url) && !self.allow_http {
            bail!(Wrong(format!(
                "{url} is plain http, so the network could read your token. Use https, or add --allow-http"
            )));
        }
        let ca = self.ca.map(|path| {
            let pem = tls::read_pem("--ca", &path)?;
            tls::trust_authorities(&pem).map(|_| pem).map_err(|error| format!("--ca {}: {error}", path.display()))
        });
        let ca = ca.transpose().map_err(Wrong)?;
        let login = login::Login { url: url_prefix(&url), token: token().await?, ca };
        let me = Client::with(home.clone(), Some(login.clone()))?.me().await?;
        login.save(&home)?;
        note(format!("Logged in to {} as {}. Commands use that server until `abide logout`.", login.url, me.name));
        if json { say_json(&serde_json::json!({"url": login.url, "name": me.name, "owner": me.owner})) } else { Ok(()) }
    }
}

async fn token() -> Result<String> {
    let line = if std::io::stdin().is_terminal() { hidden_line().await } else { line() };
    let token = line.map_err(|error| Wrong(format!("cannot read the token: {error}")))?.trim().to_owned();
    if token.is_empty() {
        bail!(Wrong("no token was given. Type it at the prompt, or pipe it in: `abide login URL < FILE`".into()));
    }
    if token.len() >= MAX_TOKEN_BYTES || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        bail!(Wrong("that is not a token: it is the one word that `abide user add` printed".into()));
    }
    Ok(token)
}

fn line() -> std::io::Result<String> {
    let mut line = String::new();
    std::io::stdin().lock().take(MAX_TOKEN_BYTES as u64).read_line(&mut line)?;
    Ok(line)
}

async fn hidden_line() -> std::io::Result<String> {
    // Ctrl-C must not leave the terminal without its echo.
    let mut interrupt = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt())?;
    let before = tcgetattr(std::io::stdin())?;
    let mut hidden = before.clone();
    hidden.local_modes.remove(LocalModes::ECHO);
    tcsetattr(std::io::stdin(), OptionalActions::Now, &hidden)?;
    eprint!("Token: ");
    let line = tokio::select! {
        line = tokio::task::spawn_blocking(line) => Some(line),
        _ = interrupt.recv() => None,
    };
    tcsetattr(std::io::stdin(), OptionalActions::Now, &before)?;
    note("");
    let Some(line) = line else { std::process::exit(crate::exit::INTERRUPTED.into()) };
    line?
}

pub fn log_out(home: &Home) -> Result<()> {
    let path = home.login();
    if path.exists() {
        std::fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        note("Logged out. Commands use this machine's server again. The token is valid until it is revoked.");
    } else {
        note("You are not logged in.");
    }
    Ok(())
}

/// The home, for a command that a login does not redirect.
pub fn local_home() -> Result<Home> {
    let home = Home::find()?;
    if let Ok(Some(login)) = login::Login::load(&home) {
        note(format!("This acts on this machine ({}), not on {}.", home.data.display(), login.url));
    }
    Ok(home)
}

//! The server's life: one a home, recovery before the first request, and the ways in which it ends.

use std::fs::File;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use abide_server::{App, Lifecycle, Pushes, RestartBody, Sessions};
use anyhow::{Context, Result};
use axum::serve::ListenerExt;
use futures::future::BoxFuture;
use jiff::Timestamp;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::channels::Channels;
use crate::exit::Wrong;
use crate::home::{Home, ServerInfo, open_private, write_private};
use crate::host::Machine;
use crate::service::Service;
use crate::settings::{LiveSettings, Settings};
use crate::spending::Accounts;
use crate::tls::{Certificate, TlsListener};
use crate::wiring::{Wired, start_engine};

/// A header on every answer, by which a client on another machine tells a restarted server from the one before.
pub const STARTED_AT: &str = "abide-started-at";
/// A client that is only looking, or a server that is just dying, holds the lock for a moment.
const LOCK_PATIENCE: Duration = Duration::from_millis(700);
/// Time for the answer to a restart or shutdown to get out. A slow client gets no more.
const LAST_ANSWERS: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Serve {
    /// Leave the caller's terminal and session.
    #[arg(long, hide = true)]
    background: bool,
    /// This start follows an `abide restart` from outside any job.
    #[arg(long, hide = true)]
    ordered: bool,
    /// Take the variables that `abide service install` saved in this file.
    #[arg(long, hide = true)]
    service: Option<std::path::PathBuf>,
}

enum Exit {
    ShutDown,
    Restart(RestartBody),
}

struct Exits {
    machine: Arc<Machine>,
    binary: std::path::PathBuf,
    port: u16,
    orders: mpsc::UnboundedSender<Exit>,
}

impl Exits {
    async fn try_next_start(&self) -> Result<(), String> {
        let settings = self.machine.settings.fresh().map_err(|wrong| wrong.0)?;
        if !self.binary.is_file() {
            return Err(format!("{} is gone: run `abide shutdown`, and start the new binary", self.binary.display()));
        }
        certificate(&settings, self.machine.settings.base())?;
        let listen = settings.server.listen.trim();
        // The port in use cannot be tried while this server has it.
        if listen.rsplit(':').next().and_then(|port| port.parse().ok()) != Some(self.port) {
            std::net::TcpListener::bind(listen)
                .map_err(|error| format!("cannot listen on {listen} (server.listen): {error}"))?;
        }
        if let Some(database) = self.machine.database().map_err(|error| format!("{error:#}"))? {
            database.survey().await.map_err(|error| format!("a new server could not start: {error}"))?;
        }
        Ok(())
    }
}

impl Lifecycle for Exits {
    fn check_restart(&self) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(self.try_next_start())
    }

    fn restart(&self, mut order: RestartBody) {
        let used = self.machine.settings.variables_used();
        order.env.retain(|name, value| used.contains(name) && !value.contains('\0'));
        let _ = self.orders.send(Exit::Restart(order));
    }

    fn shut_down(&self) {
        let _ = self.orders.send(Exit::ShutDown);
    }
}

impl Serve {
    /// Lets go of the terminal, pipes and locks of whatever started it. It must come before any file is opened.
    pub fn detach(&self) -> std::io::Result<()> {
        if !self.background {
            return Ok(());
        }
        // It fails only for a session leader, which a restarted server already is.
        let _ = rustix::process::setsid();
        abide_keeper::drop_inheritance()
    }

    pub async fn run(self, home: &Home) -> Result<()> {
        let binary = crate::launch::own_path()?;
        if let Some(record) = &self.service {
            let variables = Service::read(record)?.variables;
            return Err(std::process::Command::new(&binary).arg("serve").envs(variables).exec().into());
        }
        let machine = Arc::new(Machine { settings: LiveSettings::open(home.settings())?, home: home.clone() });
        let log = Arc::new(crate::secrets::Log(machine.clone()));
        tracing_subscriber::fmt().with_writer(log).with_ansi(false).with_target(false).init();
        home.create()?;
        let _lock = lock(home).await?;
        let settings = machine.settings.valid();
        let certificate = certificate(&settings, machine.settings.base()).map_err(Wrong)?;
        let (listen, public_url) = (settings.server.listen.clone(), settings.server.public_url().map_err(Wrong)?);
        let listener = TcpListener::bind(listen.trim()).await.map_err(|error| {
            Wrong(format!(
                "cannot listen on {listen}: {error}. Choose another with `abide config set server.listen HOST:PORT`"
            ))
        })?;
        if certificate.is_none() && !listener.local_addr()?.ip().is_loopback() {
            tracing::warn!(
                "{listen} is served without TLS, so tokens travel in the clear unless a proxy or the network encrypts them"
            );
        }
        let token = home.token_or_new()?;
        let sessions = Sessions::open(home.sessions());
        let sessions = Arc::new(sessions.with_context(|| format!("cannot read {}", home.sessions().display()))?);
        let Wired { engine, telemetry, changes, desktops, store } =
            start_engine(home, &machine, sessions.clone(), self.ordered).await?;
        let heartbeat = Arc::new(open_private(&home.heartbeat())?);
        tokio::spawn(beat(heartbeat.clone(), machine.clone()));

        let (orders, mut ordered) = mpsc::unbounded_channel();
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let (closing, url) = (CancellationToken::new(), url(listener.local_addr()?, certificate.is_some()));
        let port = listener.local_addr()?.port();
        let lifecycle = Arc::new(Exits { machine: machine.clone(), binary: binary.clone(), port, orders });
        let pushes = Pushes::new(engine.clone(), sessions.clone(), machine.clone(), &token, public_url.as_deref());
        let pushes = Arc::new(pushes);
        let channels = Channels::new(engine.clone(), machine.clone(), pushes.clone());
        let awake = tokio::spawn(crate::awake::while_busy(engine.is_busy(), machine.clone(), closing.clone()));
        let carrying = tokio::spawn(channels.clone().run());
        let router = abide_server::router(App {
            engine: engine.clone(),
            changes,
            desktops: desktops.clone(),
            glances: Default::default(),
            token: token.into(),
            public_url: public_url.unwrap_or_else(|| url.clone()).into(),
            listen: listen.trim().into(),
            sessions,
            pushes,
            hooks: Arc::new(channels),
            lifecycle,
            metrics: telemetry,
            settings: machine,
            spending: Arc::new(Accounts(store)),
            closing: closing.clone(),
        });
        let info =
            ServerInfo { url, pid: std::process::id(), started_at: Timestamp::now(), background: self.background };
        let started_at = axum::http::HeaderValue::try_from(info.started_at.to_string())?;
        let router = router.layer(axum::middleware::map_response(move |response: axum::response::Response| {
            std::future::ready(([(STARTED_AT, started_at.clone())], response))
        }));
        let closed = closing.clone().cancelled_owned();
        let serving = match certificate {
            Some(certificate) => {
                let listener = TlsListener::new(listener, certificate, home.served_certificate())?;
                tokio::spawn(axum::serve(listener, router).with_graceful_shutdown(closed).into_future())
            }
            None => {
                let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
                tokio::spawn(axum::serve(listener, router).with_graceful_shutdown(closed).into_future())
            }
        };
        write_private(&home.server_json(), &serde_json::to_vec(&info)?)?;
        tracing::info!("abide {} is serving {}", env!("CARGO_PKG_VERSION"), info.url);

        let order = tokio::select! {
            order = ordered.recv() => order,
            _ = terminate.recv() => None,
            _ = interrupt.recv() => None,
        };
        engine.shut_down();
        carrying.abort();
        desktops.close().await;
        let _ = heartbeat.set_modified(SystemTime::now());
        closing.cancel();
        if order.is_some() {
            let _ = tokio::time::timeout(LAST_ANSWERS, serving).await;
        }
        if let Some(Exit::Restart(order)) = order {
            // The next server would not know that its holder is a child to reap.
            let _ = awake.await;
            return Err(self.replace_with(&binary, order))
                .with_context(|| format!("cannot start {}", binary.display()));
        }
        let _ = std::fs::remove_file(home.server_json());
        tracing::info!("shutting down; commands keep running");
        // The lock is held to the very end, so that the next server never overlaps with this one.
        std::process::exit(0)
    }

    /// Becomes the new server. It keeps the pid and the terminal, so whatever supervises it sees no exit.
    fn replace_with(&self, binary: &Path, order: RestartBody) -> std::io::Error {
        tracing::info!("restarting; commands keep running");
        let flags = [self.background.then_some("--background"), order.job.is_none().then_some("--ordered")];
        let mut command = std::process::Command::new(binary);
        for (name, value) in order.env {
            if value.is_empty() {
                command.env_remove(name)
            } else {
                command.env(name, value)
            };
        }
        command.arg("serve").args(flags.into_iter().flatten()).exec()
    }
}

/// The one that the settings name, if they ask for TLS.
pub fn certificate(settings: &Settings, base: &Path) -> Result<Option<Certificate>, String> {
    settings.server.tls_files(base)?.map(Certificate::load).transpose()
}

async fn lock(home: &Home) -> Result<File> {
    let began = Instant::now();
    while began.elapsed() < LOCK_PATIENCE {
        if let Some(lock) = home.try_lock()? {
            return Ok(lock);
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    let which = home.server_info().map(|info| format!(" (pid {}, {})", info.pid, info.url)).unwrap_or_default();
    Err(Wrong(format!("a server is already running for {}{which}; `abide shutdown` ends it", home.data.display()))
        .into())
}

/// Leaves a trace of when the server last ran. The journals cannot tell, as a long command writes no events.
async fn beat(heartbeat: Arc<File>, machine: Arc<Machine>) {
    loop {
        let _ = heartbeat.set_modified(SystemTime::now());
        let max_age = machine.settings.valid().policy().max_recovery_age;
        tokio::time::sleep((max_age / 20).clamp(Duration::from_millis(100), Duration::from_secs(15))).await;
    }
}

fn url(mut address: SocketAddr, tls: bool) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    format!("{}://{address}", if tls { "https" } else { "http" })
}

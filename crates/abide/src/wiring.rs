//! Putting the engine together from its ports, and starting it.

use std::sync::Arc;

use abide_agents::HttpModels;
use abide_core::{Gesture, Input, JobId};
use abide_desktop::Desktops;
use abide_engine::ports::Ports;
use abide_engine::{Engine, Startup};
use abide_server::Sessions;
use abide_store::SqlStore;
use abide_tools::{Changes, Toolbox};
use anyhow::{Context, Result};
use tokio::sync::broadcast;

use crate::home::Home;
use crate::host::{Machine, Workplace};
use crate::mcp_server::Socket;
use crate::retention::Retention;
use crate::telemetry::Telemetry;

pub struct Wired {
    pub engine: Engine,
    pub telemetry: Arc<Telemetry>,
    pub changes: Arc<Changes>,
    pub desktops: Arc<Desktops>,
    pub store: Arc<SqlStore>,
}

/// Returns once every unfinished job is going again.
pub async fn start_engine(
    home: &Home,
    machine: &Arc<Machine>,
    sessions: Arc<Sessions>,
    ordered: bool,
) -> Result<Wired> {
    let (observer, commits) = crate::telemetry::channel();
    let store = Arc::new(machine.open_store().await?.observed_by(observer));
    let restored = crate::restore::take_up(home, &store).await?;
    let telemetry = Telemetry::start(machine.clone(), store.clone(), commits);
    let tools = Toolbox::open(home.run_dir(), machine.clone());
    let mut tools = tools.with_context(|| format!("cannot use {}", home.run_dir().display()))?;
    let changes = tools.track_changes(home.changes(), home.worktrees());
    let tools = Arc::new(tools);
    let (desktops, gestures) = (tools.desktops().clone(), tools.desktops().gestures());
    let retention = Retention::new(store.clone(), tools.clone(), changes.clone(), machine.clone());
    let socket = Socket::open(home).inspect_err(|error| {
        tracing::warn!(
            "vendor jobs get no start_jobs or signal: cannot listen in {}: {error}",
            home.mcp_dir().display()
        )
    });
    let socket = socket.ok();
    let ports = Ports {
        host: Arc::new(Workplace {
            machine: machine.clone(),
            tools: tools.clone(),
            changes: changes.clone(),
            sessions,
            sleep: Default::default(),
            peer_clients: Default::default(),
        }),
        models: Arc::new(HttpModels::new(machine.clone())),
        store: store.clone(),
        vendors: crate::vendors::port(
            machine.clone(),
            tools.clone(),
            retention.sweeping(),
            socket.as_ref().map(Socket::passes),
        )?,
        tools,
    };
    let ports = crate::guarded::guard(ports, machine.clone(), retention.sweeping());
    let last_beat = home.heartbeat().metadata().and_then(|file| file.modified()).ok();
    let down_since = last_beat.and_then(|time| time.try_into().ok()).unwrap_or_default();
    let engine = Engine::start(ports, Startup { down_since, ordered, restored }).await?;
    tokio::spawn(pass_on_gestures(gestures, engine.clone()));
    tokio::spawn(retention.run());
    if let Some(socket) = socket {
        tokio::spawn(socket.serve(engine.clone(), machine.clone()));
    }
    Ok(Wired { engine, telemetry, changes, desktops, store })
}

/// Tells each job on the person's display what the person did there.
async fn pass_on_gestures(mut gestures: broadcast::Receiver<(JobId, Gesture)>, engine: Engine) {
    loop {
        match gestures.recv().await {
            Ok((job, gesture)) => {
                if let Err(error) = engine.act(&job, Input::TakeGesture(gesture), None).await {
                    tracing::error!(%job, %error, ?gesture, "could not act on what the person did");
                }
            }
            Err(broadcast::error::RecvError::Lagged(_)) => {}
            Err(broadcast::error::RecvError::Closed) => return,
        }
    }
}

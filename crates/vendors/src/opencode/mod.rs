//! Drives `opencode serve` over HTTP on loopback.
//!
//! The server keeps no log of its events, so all that is reported comes from reading its state: the newest messages,
//! the status and the pending permissions. Every request that changes something can be repeated.

mod api;
mod calls;
mod failure;
mod launch;
mod open;
mod place;
#[cfg(test)]
mod tests;
mod thread;
mod watch;
mod wire;

use std::io;
use std::time::Duration;

use abide_core::{Failure, FailureKind, Happening};
use abide_engine::ports::{Exchange, Output, Progress};
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value;

use self::api::Api;
use self::place::Place;
use crate::driver::{Driver, Facts, Launch, Process, Setting};

const FACTS: Facts = Facts {
    command: &["opencode"],
    tested: "1.19.5",
    install: "npm install -g opencode-ai",
    log_in: "opencode auth login",
    variables: &[
        "OPENCODE_*",
        "XDG_CACHE_HOME",
        "XDG_CONFIG_HOME",
        "XDG_DATA_HOME",
        "XDG_STATE_HOME",
        "ANTHROPIC_API_KEY",
        "OPENAI_API_KEY",
        "OPENROUTER_API_KEY",
        "GEMINI_API_KEY",
        "GOOGLE_GENERATIVE_AI_API_KEY",
    ],
    reports_cost: true,
    leaves_at_end_of_input: false,
};

/// Keeps one broken connection from failing a turn, and lets a process that is dying be reported as gone.
const ATTEMPTS: u32 = 4;
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(500);

type Happenings = Vec<Happening<Output>>;

pub struct Opencode;

#[async_trait]
impl Driver for Opencode {
    fn facts(&self) -> &'static Facts {
        &FACTS
    }

    fn launch(&self, exchange: &Exchange, setting: &Setting) -> Result<Launch, String> {
        launch::launch(exchange.model.as_deref(), exchange.text_only, exchange.tool_server.as_deref(), setting)
    }

    async fn exchange(&self, exchange: &Exchange, process: &dyn Process) -> io::Result<Option<Progress>> {
        let read = |place: &Value| Option::<Place>::deserialize(place);
        let mut place = match read(&exchange.place)? {
            Some(place) => place,
            None => Place { port: None, ..read(&exchange.earlier_place)?.unwrap_or_default() },
        };
        let mut happenings = Vec::new();
        // They are committed before the server hears of them, so that a prompt keeps its id.
        for instruction in &exchange.instructions {
            place.tell(instruction.clone(), &mut happenings);
        }
        if exchange.instructions.is_empty() {
            let advanced = tokio::select! {
                biased;
                () = process.ended() => return Ok(None),
                advanced = persist(exchange, process, &place) => advanced,
            };
            match advanced {
                Ok(advanced) => (place, happenings) = advanced,
                Err(failure) => happenings.push(place.end_turn(Err(failure))),
            }
        }
        Ok(Some(Progress { place: serde_json::to_value(place)?, happenings }))
    }
}

async fn persist(exchange: &Exchange, process: &dyn Process, place: &Place) -> Result<(Place, Happenings), Failure> {
    for _ in 1..ATTEMPTS {
        match advance(exchange, process, place.clone()).await {
            Err(failure) if failure.kind == FailureKind::Transient => tokio::time::sleep(BETWEEN_ATTEMPTS).await,
            result => return result,
        }
    }
    advance(exchange, process, place.clone()).await
}

async fn advance(exchange: &Exchange, process: &dyn Process, place: Place) -> Result<(Place, Happenings), Failure> {
    match place.port {
        Some(port) => watch::watch(&Api::new(port, process.secret())?, exchange, place).await,
        None => open::open(exchange, process, place).await,
    }
}

//! A vendor program under its keeper, without blocking the runtime.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use abide_keeper::{Heard, Keeper, State};
use async_trait::async_trait;
use tokio::net::unix::pipe::Receiver;

use crate::driver::Process;

/// Keeps a ring that another listener took, or that the system never passed on, from holding a job.
const RECHECK: Duration = Duration::from_secs(2);
/// A killed keeper's bell rings a moment before its lock is free. This keeps that moment from being a spin.
const CLOSED_PAUSE: Duration = Duration::from_millis(10);

pub struct Kept {
    pub keeper: Arc<Keeper>,
    pub secret: String,
}

impl Kept {
    pub async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Keeper) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let keeper = self.keeper.clone();
        blocking(move || work(&keeper)).await
    }

    /// One whose exit record cannot be read has ended too.
    pub async fn runs(&self) -> bool {
        matches!(self.with(Keeper::state).await, Ok(State::Running))
    }
}

#[async_trait]
impl Process for Kept {
    fn secret(&self) -> &str {
        &self.secret
    }

    async fn send(&self, number: u64, line: &str) -> io::Result<()> {
        let line = line.to_owned();
        self.with(move |keeper| keeper.send(number, &line)).await
    }

    async fn read(&self, offset: u64) -> io::Result<Option<(Vec<String>, u64)>> {
        let bell = Listener::to(self.with(Keeper::output_bell).await);
        loop {
            match self.with(move |keeper| keeper.lines(offset)).await? {
                Heard::Lines(lines, offset) => return Ok(Some((lines, offset))),
                Heard::End => return Ok(None),
                Heard::NotYet => bell.rung().await,
            }
        }
    }

    async fn ended(&self) {
        let bell = Listener::to(self.with(Keeper::exit_bell).await);
        while self.runs().await {
            bell.rung().await;
        }
    }
}

/// It has no bell if the keeper's folder was removed, and then only rechecks.
struct Listener(Option<Receiver>);

impl Listener {
    fn to(bell: io::Result<File>) -> Self {
        Self(bell.and_then(Receiver::from_file).ok())
    }

    async fn rung(&self) {
        let Some(bell) = &self.0 else { return tokio::time::sleep(RECHECK).await };
        if tokio::time::timeout(RECHECK, bell.readable()).await.is_err() {
            return;
        }
        loop {
            match bell.try_read(&mut [0; 1024]) {
                Ok(1..) => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return,
                Ok(0) | Err(_) => return tokio::time::sleep(CLOSED_PAUSE).await,
            }
        }
    }
}

/// The work is finished even if the future is dropped.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        // The runtime is shutting down, which must not be taken for a failure of the program.
        Err(error) if error.is_cancelled() => std::future::pending().await,
        Err(panic) => Err(io::Error::other(panic)),
    }
}

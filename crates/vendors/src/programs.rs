//! The `Vendors` port: each process under a keeper, spoken to by its vendor's driver.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use abide_core::{Happening, JobId, Vendor, text};
use abide_engine::ports::{Exchange, Output, Progress, Vendors};
use abide_keeper::{Claim, Folder, Keeper, Site, State};
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::driver::{Driver, Process};
use crate::gone::{self, Gone};
use crate::launch::{self, Surroundings};
use crate::process::{Kept, blocking};

/// Keeps a program that speaks another protocol, or waits for a terminal, from holding its job.
const READY_PATIENCE: Duration = Duration::from_secs(120);
/// Keeps a program that does not leave when its input is closed from holding a stop.
const LEAVING_PATIENCE: Duration = Duration::from_secs(3);
/// Keeps a driver that waits for a program which has ended from hanging.
const DRAIN_PATIENCE: Duration = Duration::from_secs(60);
/// Keeps a driver that returns with nothing new from spinning.
const IDLE_PAUSE: Duration = Duration::from_millis(200);

/// A permanent format.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Place {
    driver: Value,
    ready: bool,
    /// Why abide ends the process. It is committed first, so that the cause outlives the ending.
    #[serde(skip_serializing_if = "Option::is_none")]
    given_up: Option<Gone>,
}

impl Place {
    fn read(place: &Value) -> serde_json::Result<Self> {
        Option::deserialize(place).map(Option::unwrap_or_default)
    }
}

/// Of a process's folder, in its job's.
pub fn folder_name(process: u32) -> String {
    format!("v{process}")
}

pub struct Programs {
    site: Site,
    surroundings: Arc<dyn Surroundings>,
    driver: fn(Vendor) -> &'static dyn Driver,
    ready_patience: Duration,
    /// By when each process must be ready. It is not journaled, as a handshake stands still while no server runs.
    deadlines: Mutex<HashMap<(JobId, u32), Instant>>,
    /// Keeps a launch from failing on one whose future was dropped, and which is still under way.
    launching: Arc<Mutex<()>>,
}

impl Programs {
    /// `run_dir` is the one that the tools use, so that what ends a job's commands ends its program too.
    pub fn open(run_dir: &Path, surroundings: Arc<dyn Surroundings>) -> io::Result<Self> {
        Ok(Self {
            site: Site::open(run_dir)?,
            surroundings,
            driver: crate::driver,
            ready_patience: READY_PATIENCE,
            deadlines: Mutex::default(),
            launching: Arc::default(),
        })
    }

    /// Sets other drivers than abide's own, and how long their programs may take to get ready.
    pub fn with_drivers(self, driver: fn(Vendor) -> &'static dyn Driver, ready_patience: Duration) -> Self {
        Self { driver, ready_patience, ..self }
    }

    fn folder(&self, exchange: &Exchange) -> io::Result<Folder> {
        self.site.folder(exchange.job.as_str(), &folder_name(exchange.process))
    }

    async fn attach(&self, exchange: &Exchange) -> io::Result<Result<Kept, Gone>> {
        let kept = |keeper: Keeper, folder: &Folder| Ok(Ok(Kept { keeper: keeper.into(), secret: folder.secret()? }));
        let (folder, owned) = (self.folder(exchange)?, exchange.clone());
        let found = blocking(move || match launch::find(&folder, &owned) {
            Ok(keeper) => keeper.map(|keeper| kept(keeper, &folder)).transpose(),
            Err(gone) => Ok(Some(Err(gone))),
        });
        if let Some(found) = found.await? {
            return Ok(found);
        }
        self.surroundings.prepare(exchange).await;
        // Keepers need the site, which may have been removed.
        self.site.id()?;
        let (folder, owned) = (self.folder(exchange)?, exchange.clone());
        let driver = (self.driver)(exchange.vendor);
        let (surroundings, launching) = (self.surroundings.clone(), self.launching.clone());
        blocking(move || {
            let _turn = launching.lock().unwrap_or_else(PoisonError::into_inner);
            match launch::launch(&folder, &owned, driver, &*surroundings) {
                Ok(keeper) => kept(keeper, &folder),
                Err(gone) => Ok(Err(gone)),
            }
        })
        .await
    }

    /// Follows a process until there is something to commit. `inner` has the driver's own places.
    async fn follow(&self, mut inner: Exchange, place: &mut Place, process: &Kept) -> Vec<Happening<Output>> {
        let mut happenings = Vec::new();
        if place.given_up.is_none() && process.runs().await {
            let stepped = self.step(&inner, place.ready, process).await;
            let runs = process.runs().await;
            match stepped {
                Ok(Some(progress)) => {
                    place.driver = progress.place;
                    place.ready |= progress.happenings.iter().any(|it| matches!(it, Happening::Ready { .. }));
                    happenings = progress.happenings;
                    inner.instructions.clear();
                }
                Ok(None) if runs => place.given_up = Some(Gone::lost("stopped answering, so abide ended it")),
                Err(gone) if runs => place.given_up = Some(gone),
                Ok(None) | Err(_) => {}
            }
            if runs {
                return happenings;
            }
        }
        // Without its keeper a program would go on working, unseen.
        if let Err(error) = process.with(Keeper::end).await {
            tracing::warn!(job = %inner.job, %error, "could not end all that a vendor program left");
        }
        happenings.extend(drain((self.driver)(inner.vendor), inner, place, process).await);
        let (given_up, surroundings, secret) =
            (place.given_up.clone(), self.surroundings.clone(), process.secret.clone());
        let gone = process.with(move |keeper| {
            let stderr = surroundings.hide_text(&secret, &gone::stderr(keeper));
            Ok(given_up.unwrap_or_else(|| Gone::of(keeper)).with_last_words(&stderr))
        });
        happenings.push(gone.await.unwrap_or_else(out_of_reach).into());
        happenings
    }

    /// One exchange of the driver that brings something new. The error says why abide gives up on the process.
    async fn step(&self, inner: &Exchange, ready: bool, process: &Kept) -> Result<Option<Progress>, Gone> {
        let stepping = async {
            loop {
                match (self.driver)(inner.vendor).exchange(inner, process).await {
                    Ok(Some(progress)) if is_idle(inner, &progress) && process.runs().await => sleep(IDLE_PAUSE).await,
                    stepped => return stepped,
                }
            }
        };
        let stepped = if ready {
            self.forget_deadline(inner);
            stepping.await
        } else {
            let deadline = self.deadline(inner);
            let late = || {
                let patience = text::duration(self.ready_patience);
                Gone::failed(format!(
                    "was not ready after {patience}, so abide ended it. Check that the agent's `command` starts a \
                     program for the vendor `{}`, and that it works by hand",
                    inner.vendor
                ))
            };
            timeout_at(deadline, stepping).await.map_err(|_| late())?
        };
        stepped.map_err(|error| Gone::failed(format!("could not be followed, so abide ended it: {error}")))
    }

    fn deadline(&self, exchange: &Exchange) -> Instant {
        let mut deadlines = self.deadlines.lock().unwrap_or_else(PoisonError::into_inner);
        *deadlines.entry((exchange.job.clone(), exchange.process)).or_insert(Instant::now() + self.ready_patience)
    }

    fn forget_deadline(&self, exchange: &Exchange) {
        self.deadlines.lock().unwrap_or_else(PoisonError::into_inner).remove(&(exchange.job.clone(), exchange.process));
    }

    async fn end_folder(&self, exchange: &Exchange) -> io::Result<()> {
        self.forget_deadline(exchange);
        let folder = self.folder(exchange)?;
        blocking(move || folder.end()).await
    }

    /// Gives the program a moment to leave by itself.
    async fn see_off(&self, exchange: &Exchange) -> io::Result<()> {
        let folder = self.folder(exchange)?;
        if let Claim::Held(keeper) = blocking(move || folder.claim()).await? {
            let process = Kept { keeper: keeper.into(), secret: String::new() };
            process.with(Keeper::close_input).await?;
            let _ = timeout(LEAVING_PATIENCE, process.ended()).await;
        }
        Ok(())
    }
}

#[async_trait]
impl Vendors for Programs {
    async fn exchange(&self, exchange: &Exchange) -> Progress {
        let exchange = &Exchange { tool_server: self.surroundings.tool_server(exchange), ..exchange.clone() };
        let (mut place, attached) = match Place::read(&exchange.place) {
            Ok(place) => (place, self.attach(exchange).await.unwrap_or_else(|error| Err(out_of_reach(error)))),
            Err(error) => (Place::default(), Err(out_of_reach(error.into()))),
        };
        let (secret, mut happenings) = match attached {
            Ok(process) => {
                let earlier_place = Place::read(&exchange.earlier_place).unwrap_or_default().driver.into();
                let inner = Exchange { place: place.driver.clone().into(), earlier_place, ..exchange.clone() };
                let happenings = self.follow(inner, &mut place, &process).await;
                (process.secret, happenings)
            }
            Err(gone) => {
                if !exchange.place.is_null()
                    && let Err(error) = self.end_folder(exchange).await
                {
                    tracing::warn!(job = %exchange.job, %error, "could not end all that a vendor program left");
                }
                (String::new(), vec![gone.into()])
            }
        };
        if !happenings.is_empty() {
            self.surroundings.hide(&secret, &mut happenings);
        }
        if let Some(gone) = &mut place.given_up {
            gone.cause = self.surroundings.hide_text(&secret, &gone.cause);
        }
        Progress { place: json!(place), happenings }
    }

    async fn is_gone(&self, exchange: &Exchange) -> bool {
        let (folder, owned) = (self.folder(exchange), exchange.clone());
        let gone = blocking(move || match launch::find(&folder?, &owned) {
            Ok(Some(keeper)) => Ok(keeper.state()? != State::Running),
            found => Ok(found.is_err()),
        });
        gone.await.unwrap_or(true)
    }

    async fn end(&self, exchange: &Exchange, calm: bool) {
        if calm
            && (self.driver)(exchange.vendor).facts().leaves_at_end_of_input
            && let Err(error) = self.see_off(exchange).await
        {
            tracing::debug!(job = %exchange.job, %error, "could not close a vendor program's input");
        }
        let (ended, folder) = (self.end_folder(exchange).await, self.folder(exchange));
        if let Err(error) = ended.and(blocking(move || folder?.release()).await) {
            tracing::warn!(job = %exchange.job, %error, "could not end a vendor program and free its output");
        }
    }
}

/// All that a process which has ended has still to report. It goes in one commit with its end, so that nobody is asked
/// to approve a call that can no longer run.
async fn drain(driver: &dyn Driver, mut inner: Exchange, place: &mut Place, process: &Kept) -> Vec<Happening<Output>> {
    let mut happenings = Vec::new();
    loop {
        inner.place = place.driver.clone().into();
        let progress = match timeout(DRAIN_PATIENCE, driver.exchange(&inner, process)).await {
            Ok(Ok(Some(progress))) => progress,
            Ok(Err(error)) => {
                tracing::debug!(job = %inner.job, %error, "could not read all of a vendor program's last output");
                return happenings;
            }
            Ok(Ok(None)) | Err(_) => return happenings,
        };
        happenings.extend(progress.happenings);
        if progress.place == place.driver && inner.instructions.is_empty() {
            return happenings;
        }
        place.driver = progress.place;
        inner.instructions.clear();
    }
}

fn is_idle(inner: &Exchange, progress: &Progress) -> bool {
    inner.instructions.is_empty() && progress.happenings.is_empty() && progress.place == *inner.place
}

fn out_of_reach(error: io::Error) -> Gone {
    Gone::lost(format!("is out of reach: {error}"))
}

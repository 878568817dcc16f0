//! X11 displays, and an agent's steps on them. See docs/desktop.md.

mod accessibility;
mod act;
mod display;
mod element;
mod judge;
mod look;
mod own;
mod permission;
mod person;
mod prepare;
mod step;
mod tool;
mod watcher;
mod x11;

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use abide_core::{Desk, Desktop, Gesture, Hash, JobId, Spec};
use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, broadcast};
use tokio_util::sync::CancellationToken;

pub use accessibility::{TreeStep, tree_problem};
pub use display::Display;
pub use element::{Element, Form, Stroke, verb};
use own::OwnDisplays;
pub use permission::{ActionKind, Permission, Rule, Setup, Size};
use person::Watch;
pub use step::{Arguments, Step, spec};
use x11::Scale;

/// The settings for an agent, as they are now. It may block.
pub type Settings = Box<dyn Fn(&str) -> Setup + Send + Sync>;

/// The displays of all jobs.
pub struct Desktops {
    settings: Settings,
    own: OwnDisplays,
    /// There is one for as long as some job uses the person's display.
    watch: Mutex<Option<Arc<Watch>>>,
    /// One step at a time on a display. The person's has no job in its key.
    turns: Mutex<HashMap<Option<JobId>, Arc<tokio::sync::Mutex<()>>>>,
    gestures: broadcast::Sender<(JobId, Gesture)>,
    verdicts: accessibility::Verdicts,
    closing: CancellationToken,
}

/// A display that is running.
pub struct Standing {
    pub name: String,
    /// Of its screenshots.
    pub size: Size,
    /// Whether the agent's last screenshot of it still counts.
    pub is_seen: bool,
}

/// What a display shows.
pub struct Screen {
    pub tag: Hash,
    /// None if the caller has it already.
    pub png: Option<Vec<u8>>,
}

/// Why this machine cannot give an agent that desktop, and what to do. It blocks.
pub fn problem(desktop: Desktop, setup: &Setup) -> Option<String> {
    let checked = match desktop {
        Desktop::Browser => Ok(()),
        _ if !cfg!(target_os = "linux") => {
            return Some(
                "a desktop needs X11 on Linux, and this is another system; `desktop = \"browser\"` works here".into(),
            );
        }
        Desktop::Own => own::program().map(drop),
        Desktop::Person => Display::of_person(setup).and_then(|display| person::connect(&display)).map(drop),
    };
    checked.err().map(|error| format!("{error:#}"))
}

impl Desktops {
    /// `run_dir` is the keepers' site.
    pub fn open(run_dir: &Path, settings: Settings) -> io::Result<Self> {
        let (watch, turns, verdicts, closing) = Default::default();
        Ok(Self {
            settings,
            own: OwnDisplays::open(run_dir)?,
            watch,
            turns,
            verdicts,
            closing,
            gestures: broadcast::Sender::new(1024),
        })
    }

    /// What the person does on their display, for each job that uses it.
    pub fn gestures(&self) -> broadcast::Receiver<(JobId, Gesture)> {
        self.gestures.subscribe()
    }

    /// The display that the job's commands get, started if need be. It is never the person's. It blocks.
    pub fn for_commands(&self, job: &JobId, spec: &Spec) -> io::Result<Option<Display>> {
        let is_own = spec.guard.desktop == Some(Desktop::Own);
        let display = is_own.then(|| self.own.start(job, (self.settings)(&spec.agent).size));
        display.transpose().map_err(|error| io::Error::other(format!("{error:#}")))
    }

    /// None if the job's own display has not been started. It blocks.
    fn find(&self, job: &JobId, desktop: Desktop, setup: &Setup) -> Result<Option<Display>> {
        match desktop {
            Desktop::Own | Desktop::Browser => self.own.find(job),
            Desktop::Person => Display::of_person(setup).map(Some),
        }
    }

    /// Counts the job among those on the person's display. It blocks.
    fn watch(&self, job: &JobId, display: &Display) -> Result<Arc<Watch>> {
        let mut current = self.watch.lock();
        let watch = match current.as_ref().filter(|watch| watch.covers(display)) {
            Some(watch) => watch.clone(),
            None => current.insert(Watch::start(display, self.gestures.clone())?).clone(),
        };
        watch.add(job);
        Ok(watch)
    }

    async fn turn(&self, job: &JobId, desktop: Desktop) -> OwnedMutexGuard<()> {
        let key = (desktop != Desktop::Person).then(|| job.clone());
        let turns = self.turns.lock().entry(key).or_default().clone();
        turns.lock_owned().await
    }

    /// Does something with the job's display if that is running, away from the runtime's workers.
    async fn with_display<T: Send + 'static>(
        self: &Arc<Self>,
        job: &JobId,
        agent: &str,
        desktop: Desktop,
        work: impl FnOnce(&Self, &JobId, &Setup, Display) -> Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        let (desktops, job, agent) = (self.clone(), job.clone(), agent.to_owned());
        blocking(move || {
            let setup = (desktops.settings)(&agent);
            desktops.find(&job, desktop, &setup)?.map(|display| work(&desktops, &job, &setup, display)).transpose()
        })
        .await
    }

    pub async fn standing(self: &Arc<Self>, job: &JobId, agent: &str, desktop: Desktop) -> Result<Option<Standing>> {
        self.with_display(job, agent, desktop, move |desktops, job, _, display| {
            let watch = desktops.watch.lock().clone();
            let is_seen = desktop != Desktop::Person || watch.is_some_and(|watch| watch.is_unused_since(job, |_| true));
            Ok(Standing { size: Scale::of(display.connect()?.size).image, name: display.name, is_seen })
        })
        .await
    }

    /// The whole screen, for a person. `known` is the tag of the one that they have.
    pub async fn screen(
        self: &Arc<Self>,
        job: &JobId,
        agent: &str,
        desktop: Desktop,
        known: Option<Hash>,
    ) -> Result<Option<Screen>> {
        self.with_display(job, agent, desktop, move |_, _, _, display| {
            let picture = display.connect()?.capture()?;
            let tag = picture.tag();
            let png = (known.as_ref() != Some(&tag)).then(|| picture.png()).transpose()?;
            Ok(Screen { tag, png })
        })
        .await
    }

    /// Carries out a person's step on a job's own display. It leaves no trace, since they may be typing a password.
    pub async fn input(self: &Arc<Self>, job: &JobId, agent: &str, step: Step) -> Result<()> {
        let turn = self.turn(job, Desktop::Own).await;
        let done = self.with_display(job, agent, Desktop::Own, move |desktops, _, _, display| {
            let (_turn, x) = (turn, display.connect()?);
            let scene = x.scene()?;
            let windows = judge::windows_of(&step, &x, &scene)?;
            let interruption = &|| desktops.closing.is_cancelled().then_some(tool::CLOSING);
            let actor =
                act::Actor { x: &x, scene: &scene, windows, interruption, before_char: &|_| None, may_raise: false };
            match actor.act(&step)? {
                act::Acted::Wholly => Ok(()),
                act::Acted::Not(why) | act::Acted::Partly(why) => bail!("{why}"),
            }
        });
        done.await?.context("its display has not been started")
    }

    /// The present state of the job's display, for its next request.
    pub async fn surroundings(self: &Arc<Self>, job: &JobId, spec: &Spec, desk: &Desk) -> Option<String> {
        let (desktop, desk) = (spec.guard.desktop.filter(|desktop| *desktop != Desktop::Browser)?, desk.clone());
        let asked = self.with_display(job, &spec.agent, desktop, move |desktops, job, setup, display| {
            let watch = (desktop == Desktop::Person).then(|| desktops.watch(job, &display)).transpose()?;
            let x = display.connect()?;
            let (scene, Size { width, height }) = (x.scene()?, Scale::of(x.size).image);
            let leave = judge::Leave { setup, desk: &desk, watch: watch.as_deref() };
            let focus = match scene.keyboard() {
                window if window.is_background() => "No window has the focus.".into(),
                window if leave.shows(window, &[]) => format!("The focus is in {window}."),
                _ => "The focus is in a window that you may not see.".into(),
            };
            // The screenshot that has only just been taken goes with this request.
            let is_models = |call| [desk.looking, desk.seen].contains(&Some(call));
            let is_stale =
                !desk.must_look && watch.as_ref().is_some_and(|watch| !watch.is_unused_since(job, is_models));
            let whose = if watch.is_some() { "the person's" } else { "your own" };
            let advice = if is_stale { " Take a new screenshot before you act on it." } else { "" };
            Ok(format!("Desktop: {whose} display, {width}x{height}. {focus}{advice}"))
        });
        Some(match tokio::time::timeout(tool::PATIENCE, asked).await {
            Ok(Ok(Some(words))) => words,
            Ok(Ok(None)) => "Desktop: your own display, which is empty. Your commands can start apps on it.".into(),
            Ok(Err(error)) => format!("Desktop: {error:#}."),
            Err(_) => "Desktop: the display does not answer.".into(),
        })
    }

    /// Cuts each step in flight and waits for its end, as XTEST leaves down what a server that has gone had pressed.
    pub async fn close(&self) {
        self.closing.cancel();
        let turns = Vec::from_iter(self.turns.lock().values().cloned());
        let ended = async {
            for turn in turns {
                drop(turn.lock().await);
            }
        };
        if tokio::time::timeout(tool::PATIENCE, ended).await.is_err() {
            tracing::warn!("a desktop step did not end in time; the next server releases its keys and buttons");
        }
    }

    /// Forgets a job that has ended. Its own display ends with its other processes. It blocks.
    pub fn forget(&self, job: &JobId) {
        self.turns.lock().remove(&Some(job.clone()));
        self.own.forget(job);
        self.verdicts.forget(job);
        let unused = self.watch.lock().take_if(|watch| watch.remove(job) == 0);
        if let Some(Err(error)) = unused.map(|watch| watch.display.connect()?.return_keys()) {
            tracing::debug!("could not restore the keyboard's unused keys: {error:#}");
        }
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}

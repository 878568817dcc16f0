//! What the person has done with their own mouse and keyboard. It notes that a key was pressed, and keeps no text.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use abide_core::{CallId, Gesture, JobId};
use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use tokio::sync::broadcast;
use x11rb::connection::RequestConnection;
use x11rb::protocol::xinput::ConnectionExt as _;
use x11rb::protocol::{screensaver, xtest};

use crate::Display;
use crate::display::NO_WAYLAND;
use crate::watcher::Watcher;
use crate::x11::{Window, X};

/// A window that comes to the front this soon after the person's input is their doing.
const RAISE_TIME: Duration = Duration::from_secs(3);
/// Keeps a release that was never reported from holding the steps for ever.
const LONGEST_PRESS: Duration = Duration::from_secs(60);

/// A connection to a display on which the person's input can be told from the agent's.
pub fn connect(display: &Display) -> Result<X> {
    let x = display.connect()?;
    if x.connection.extension_information("XWAYLAND")?.is_some() {
        bail!(NO_WAYLAND);
    }
    let lacks = |name| format!("the display {} lacks the extension {name}", display.name);
    x.connection.extension_information(xtest::X11_EXTENSION_NAME)?.with_context(|| lacks("XTEST"))?;
    // From 2.1 on, raw events come even while another client has grabbed the device.
    let version = x.connection.xinput_xi_query_version(2, 2).ok().and_then(|asked| asked.reply().ok());
    version.filter(|has| (has.major_version, has.minor_version) >= (2, 1)).with_context(|| lacks("XInput 2.1"))?;
    Ok(x)
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Press {
    Key(u32),
    Button(u32),
}

#[derive(Clone, Copy)]
pub enum Input {
    Down(Press),
    Up(Press),
    Move,
    Scroll,
}

pub struct Watch {
    pub display: Display,
    state: Mutex<State>,
}

struct State {
    inputs: u64,
    last_input_at: Instant,
    /// What the person is holding down.
    pressed: HashSet<Press>,
    /// `inputs` at their last click, scroll or key, in any window and in each frame.
    last_use: u64,
    uses: HashMap<u32, u64>,
    /// Whether the person has done something since an agent last did.
    has_lead: bool,
    jobs: HashMap<JobId, Marks>,
    is_lost: bool,
}

/// `inputs` at each of a job's screenshots, and at the approval of each of its steps.
#[derive(Default)]
struct Marks {
    screenshots: HashMap<CallId, u64>,
    approvals: HashMap<CallId, u64>,
}

impl Watch {
    pub fn start(display: &Display, gestures: broadcast::Sender<(JobId, Gesture)>) -> Result<Arc<Self>> {
        let x = connect(display)?;
        // The server's own count includes XTEST's input, so the person has been away for at least this long.
        let away = screensaver::query_info(&x.connection, x.root).ok().and_then(|asked| asked.reply().ok());
        let away = Duration::from_millis(away.map_or(0, |info| info.ms_since_user_input.into()));
        let last_input_at = Instant::now().checked_sub(away).unwrap_or_else(Instant::now);
        let (inputs, pressed, last_use, uses, has_lead, jobs, is_lost) = Default::default();
        let state = Mutex::new(State { inputs, last_input_at, pressed, last_use, uses, has_lead, jobs, is_lost });
        let watch = Arc::new(Self { display: display.clone(), state });
        Watcher::new(x, gestures)?.start(Arc::downgrade(&watch))?;
        Ok(watch)
    }

    pub fn covers(&self, display: &Display) -> bool {
        self.display == *display && !self.state.lock().is_lost
    }

    pub fn add(&self, job: &JobId) {
        self.state.lock().jobs.entry(job.clone()).or_default();
    }

    /// Returns how many jobs are left.
    pub fn remove(&self, job: &JobId) -> usize {
        let jobs = &mut self.state.lock().jobs;
        jobs.remove(job);
        jobs.len()
    }

    pub fn jobs(&self) -> Vec<JobId> {
        self.state.lock().jobs.keys().cloned().collect()
    }

    pub fn inputs(&self) -> u64 {
        self.state.lock().inputs
    }

    pub fn still_for(&self) -> Duration {
        let state = self.state.lock();
        let still = state.last_input_at.elapsed();
        if state.pressed.is_empty() || still > LONGEST_PRESS { still } else { Duration::ZERO }
    }

    pub fn is_down(&self, press: Press) -> bool {
        self.state.lock().pressed.contains(&press)
    }

    pub fn has_lead(&self) -> bool {
        self.state.lock().has_lead
    }

    pub fn may_have_raised(&self) -> bool {
        let state = self.state.lock();
        state.has_lead && state.last_input_at.elapsed() < RAISE_TIME
    }

    pub fn note_input(&self, input: Input) {
        let mut state = self.state.lock();
        if state.last_input_at.elapsed() > LONGEST_PRESS {
            state.pressed.clear();
        }
        (state.inputs, state.last_input_at, state.has_lead) = (state.inputs + 1, Instant::now(), true);
        match input {
            Input::Down(press) => _ = state.pressed.insert(press),
            Input::Up(press) => _ = state.pressed.remove(&press),
            Input::Move | Input::Scroll => {}
        }
    }

    /// The last input was a click, a scroll or a key for this frame.
    pub fn note_used(&self, frame: u32) {
        let state = &mut *self.state.lock();
        state.last_use = state.inputs;
        state.uses.insert(frame, state.inputs);
    }

    pub fn forget_frame(&self, frame: u32) {
        self.state.lock().uses.remove(&frame);
    }

    /// Whatever the person does now goes unnoticed, so a step in flight must stop.
    pub fn note_lost(&self) {
        let mut state = self.state.lock();
        (state.is_lost, state.inputs) = (true, state.inputs + 1);
    }

    pub fn note_screenshot(&self, job: &JobId, call: CallId, inputs: u64) {
        self.state.lock().jobs.entry(job.clone()).or_default().screenshots.insert(call, inputs);
    }

    /// Whether the person has done nothing since one of these screenshots of the job's.
    pub fn is_unused_since(&self, job: &JobId, counts: impl Fn(CallId) -> bool) -> bool {
        let state = self.state.lock();
        let mut screenshots = state.jobs.get(job).into_iter().flat_map(|marks| &marks.screenshots);
        screenshots.any(|(call, inputs)| *inputs == state.inputs && counts(*call))
    }

    /// Only the first time counts.
    pub fn note_approved(&self, job: &JobId, call: CallId) {
        let state = &mut *self.state.lock();
        state.jobs.entry(job.clone()).or_default().approvals.entry(call).or_insert(state.inputs);
    }

    /// Whether the person did more than answer: they used one of the step's windows since the screenshot that it was
    /// ordered from, or any window since their yes.
    pub fn has_outdated(&self, job: &JobId, call: CallId, screenshot: Option<CallId>, windows: &[&Window]) -> bool {
        let state = self.state.lock();
        let Some(marks) = state.jobs.get(job) else { return true };
        // An approval outlives the server, and the mark of its screenshot does not.
        let seen = screenshot.and_then(|call| marks.screenshots.get(&call)).copied().unwrap_or(0);
        windows.iter().filter_map(|window| state.uses.get(&window.frame)).any(|used| *used > seen)
            || marks.approvals.get(&call).is_some_and(|approved| state.last_use > *approved)
    }

    /// What happens to the windows from now on is an agent's doing.
    pub fn note_step(&self) {
        self.state.lock().has_lead = false;
    }
}

//! Watching the person's own mouse and keyboard. It notes that a key was pressed, and keeps none of what was typed.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use abide_core::{Gesture, JobId};
use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use tokio::sync::broadcast;
use x11rb::connection::{Connection, RequestConnection};
use x11rb::protocol::xinput::{self, ConnectionExt as _, XIEventMask};
use x11rb::protocol::xproto::{ChangeWindowAttributesAux, ConnectionExt as _, EventMask};
use x11rb::protocol::{Event, screensaver, xtest};

use crate::Display;
use crate::display::NO_WAYLAND;
use crate::x11::{Area, Point, X};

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

pub struct Watch {
    pub display: Display,
    state: Mutex<State>,
}

struct State {
    inputs: u64,
    last_input_at: Instant,
    /// The keys and buttons that the person is holding down.
    pressed: HashSet<(bool, u32)>,
    /// Whether the person has done something since an agent last did.
    has_lead: bool,
    /// Each job on the display, and `inputs` at its last screenshot.
    jobs: HashMap<JobId, Option<u64>>,
    is_lost: bool,
}

impl Watch {
    pub fn start(display: &Display, gestures: broadcast::Sender<(JobId, Gesture)>) -> Result<Arc<Self>> {
        let x = connect(display)?;
        let raw = XIEventMask::RAW_KEY_PRESS
            | XIEventMask::RAW_KEY_RELEASE
            | XIEventMask::RAW_BUTTON_PRESS
            | XIEventMask::RAW_BUTTON_RELEASE
            | XIEventMask::RAW_MOTION;
        let raw = xinput::EventMask { deviceid: xinput::Device::ALL_MASTER.into(), mask: vec![raw] };
        x.connection.xinput_xi_select_events(x.root, &[raw])?.check()?;
        let windows = EventMask::STRUCTURE_NOTIFY | EventMask::SUBSTRUCTURE_NOTIFY | EventMask::PROPERTY_CHANGE;
        x.connection
            .change_window_attributes(x.root, &ChangeWindowAttributesAux::new().event_mask(windows))?
            .check()?;
        // The server's own count includes XTEST's input, so the person has been away for at least this long.
        let away = screensaver::query_info(&x.connection, x.root).ok().and_then(|asked| asked.reply().ok());
        let away = Duration::from_millis(away.map_or(0, |info| info.ms_since_user_input.into()));
        let last_input_at = Instant::now().checked_sub(away).unwrap_or_else(Instant::now);
        let (inputs, pressed, has_lead, jobs, is_lost) = Default::default();
        let state = Mutex::new(State { inputs, last_input_at, pressed, has_lead, jobs, is_lost });
        let watch = Arc::new(Self { display: display.clone(), state });
        let (front, monitors, weak) = (x.front()?, x.monitors()?, Arc::downgrade(&watch));
        let watcher = Watcher { x, gestures, front, monitors, is_cornered: false, is_xtest: HashMap::new() };
        thread::Builder::new().name("watch-display".into()).spawn(move || watcher.run(&weak))?;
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

    pub fn inputs(&self) -> u64 {
        self.state.lock().inputs
    }

    pub fn still_for(&self) -> Duration {
        let state = self.state.lock();
        let still = state.last_input_at.elapsed();
        if state.pressed.is_empty() || still > LONGEST_PRESS { still } else { Duration::ZERO }
    }

    pub fn note_seen(&self, job: &JobId, inputs: u64) {
        self.state.lock().jobs.insert(job.clone(), Some(inputs));
    }

    pub fn is_seen_by(&self, job: &JobId) -> bool {
        let state = self.state.lock();
        state.jobs.get(job) == Some(&Some(state.inputs))
    }

    /// What happens to the windows from now on is an agent's doing.
    pub fn note_step(&self) {
        self.state.lock().has_lead = false;
    }
}

/// The thread's side. It sleeps until the X server has news.
struct Watcher {
    x: X,
    gestures: broadcast::Sender<(JobId, Gesture)>,
    front: (u32, u32),
    monitors: Vec<Area>,
    is_cornered: bool,
    is_xtest: HashMap<u16, bool>,
}

impl Watcher {
    fn run(mut self, watch: &Weak<Watch>) {
        loop {
            let event = self.x.connection.wait_for_event();
            let Some(watch) = watch.upgrade() else { return };
            if let Err(error) = event.map_err(Into::into).and_then(|event| self.take(&watch, event)) {
                tracing::warn!("lost sight of the display {}: {error:#}", watch.display.name);
                // Whatever the person does now goes unnoticed, so a step in flight must stop.
                let mut state = watch.state.lock();
                (state.is_lost, state.inputs) = (true, state.inputs + 1);
                return;
            }
        }
    }

    fn take(&mut self, watch: &Watch, event: Event) -> Result<()> {
        let (device, press) = match event {
            Event::XinputRawKeyPress(raw) => (raw.sourceid, Some(((true, raw.detail), true))),
            Event::XinputRawKeyRelease(raw) => (raw.sourceid, Some(((true, raw.detail), false))),
            Event::XinputRawButtonPress(raw) => (raw.sourceid, Some(((false, raw.detail), true))),
            Event::XinputRawButtonRelease(raw) => (raw.sourceid, Some(((false, raw.detail), false))),
            Event::XinputRawMotion(raw) => (raw.sourceid, None),
            Event::ConfigureNotify(changed) if changed.window == self.x.root => {
                self.monitors = self.x.monitors()?;
                return Ok(());
            }
            Event::PropertyNotify(changed) if changed.atom != self.x.atoms._NET_ACTIVE_WINDOW => return Ok(()),
            Event::ConfigureNotify(_)
            | Event::MapNotify(_)
            | Event::UnmapNotify(_)
            | Event::CirculateNotify(_)
            | Event::PropertyNotify(_) => return self.check_front(watch),
            _ => return Ok(()),
        };
        if self.is_xtest(device)? {
            return Ok(());
        }
        let mut state = watch.state.lock();
        self.is_cornered &= state.has_lead;
        if state.last_input_at.elapsed() > LONGEST_PRESS {
            state.pressed.clear();
        }
        (state.inputs, state.last_input_at, state.has_lead) = (state.inputs + 1, Instant::now(), true);
        match press {
            Some((which, true)) => _ = state.pressed.insert(which),
            Some((which, false)) => _ = state.pressed.remove(&which),
            None => {
                drop(state);
                let is_cornered = is_corner(self.x.pointer()?, &self.monitors);
                if !std::mem::replace(&mut self.is_cornered, is_cornered) && is_cornered {
                    self.report(watch, Gesture::PushedIntoCorner);
                }
            }
        }
        Ok(())
    }

    fn is_xtest(&mut self, device: u16) -> Result<bool> {
        if let Some(known) = self.is_xtest.get(&device) {
            return Ok(*known);
        }
        // One that was unplugged meanwhile was the person's.
        let infos =
            self.x.connection.xinput_xi_query_device(device)?.reply().map(|found| found.infos).unwrap_or_default();
        let is_xtest = infos.iter().any(|info| String::from_utf8_lossy(&info.name).contains("XTEST"));
        self.is_xtest.insert(device, is_xtest);
        Ok(is_xtest)
    }

    fn check_front(&mut self, watch: &Watch) -> Result<()> {
        let front = self.x.front()?;
        let is_theirs = {
            let state = watch.state.lock();
            state.has_lead && state.last_input_at.elapsed() < RAISE_TIME
        };
        if std::mem::replace(&mut self.front, front) != front && is_theirs {
            self.report(watch, Gesture::RaisedWindow);
        }
        Ok(())
    }

    fn report(&self, watch: &Watch, gesture: Gesture) {
        for job in watch.state.lock().jobs.keys() {
            // Nobody listens while the server is shutting down.
            let _ = self.gestures.send((job.clone(), gesture));
        }
    }
}

/// Where the pointer can go no further either way. The corner at which two monitors meet is on its way between them.
fn is_corner(at: Point, monitors: &[Area]) -> bool {
    let is_off = |x, y| !monitors.iter().any(|monitor| monitor.holds(Point { x, y }));
    (is_off(at.x - 1, at.y) || is_off(at.x + 1, at.y)) && (is_off(at.x, at.y - 1) || is_off(at.x, at.y + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_corner_that_stops_the_pointer_counts() {
        let monitors = [Area { x: 0, y: 0, width: 100, height: 100 }, Area { x: 100, y: 0, width: 50, height: 50 }];
        let corners = [(0, 0), (0, 99), (99, 99), (149, 0), (149, 49)];
        for (x, y) in corners.into_iter().chain([(99, 0), (100, 0), (100, 49), (0, 50), (1, 1)]) {
            assert_eq!(is_corner(Point { x, y }, &monitors), corners.contains(&(x, y)), "{x}, {y}");
        }
    }
}

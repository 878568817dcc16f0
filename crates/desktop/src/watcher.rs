//! The thread behind a `Watch`. It sleeps until the X server has news, and tells the person's input from the agent's.

use std::collections::HashMap;
use std::sync::Weak;
use std::thread;

use abide_core::{Gesture, JobId};
use anyhow::Result;
use tokio::sync::broadcast;
use x11rb::connection::Connection;
use x11rb::protocol::Event;
use x11rb::protocol::xinput::{self, ConnectionExt as _, DeviceType, Fp3232, XIDeviceInfo, XIEventMask};
use x11rb::protocol::xproto::{ChangeWindowAttributesAux, ConnectionExt as _, EventMask};

use crate::person::{Input, Press, Watch};
use crate::x11::{Area, Point, X};

/// Mod1 and Mod4, which are Alt and Super, in the map of modifiers.
const MANAGERS_MODIFIERS: [usize; 2] = [3, 6];
/// A device's first two axes. The others are its wheels, pressure and the like.
const PLACE_AXES: u32 = 0b11;

pub struct Watcher {
    x: X,
    gestures: broadcast::Sender<(JobId, Gesture)>,
    front: (u32, u32),
    monitors: Vec<Area>,
    is_cornered: bool,
    is_persons: HashMap<u16, bool>,
}

impl Watcher {
    pub fn new(x: X, gestures: broadcast::Sender<(JobId, Gesture)>) -> Result<Self> {
        let raw = XIEventMask::RAW_KEY_PRESS
            | XIEventMask::RAW_KEY_RELEASE
            | XIEventMask::RAW_BUTTON_PRESS
            | XIEventMask::RAW_BUTTON_RELEASE
            | XIEventMask::RAW_MOTION;
        // From each device itself. At a click, the shared pointer is frozen until the window manager has answered.
        let raw = xinput::EventMask { deviceid: xinput::Device::ALL.into(), mask: vec![raw | XIEventMask::HIERARCHY] };
        x.connection.xinput_xi_select_events(x.root, &[raw])?.check()?;
        let windows = EventMask::STRUCTURE_NOTIFY | EventMask::SUBSTRUCTURE_NOTIFY | EventMask::PROPERTY_CHANGE;
        x.connection
            .change_window_attributes(x.root, &ChangeWindowAttributesAux::new().event_mask(windows))?
            .check()?;
        let (front, monitors) = (x.front()?, x.monitors()?);
        Ok(Self { x, gestures, front, monitors, is_cornered: false, is_persons: HashMap::new() })
    }

    pub fn start(self, watch: Weak<Watch>) -> Result<()> {
        thread::Builder::new().name("watch-display".into()).spawn(move || self.run(&watch))?;
        Ok(())
    }

    fn run(mut self, watch: &Weak<Watch>) {
        loop {
            let event = self.x.connection.wait_for_event();
            let Some(watch) = watch.upgrade() else { return };
            if let Err(error) = event.map_err(Into::into).and_then(|event| self.take(&watch, event)) {
                tracing::warn!("lost sight of the display {}: {error:#}", watch.display.name);
                return watch.note_lost();
            }
        }
    }

    fn take(&mut self, watch: &Watch, event: Event) -> Result<()> {
        let (device, input) = match &event {
            Event::XinputRawKeyPress(raw) => (raw.deviceid, Input::Down(Press::Key(raw.detail))),
            Event::XinputRawKeyRelease(raw) => (raw.deviceid, Input::Up(Press::Key(raw.detail))),
            Event::XinputRawButtonPress(raw) => (raw.deviceid, Input::Down(Press::Button(raw.detail))),
            Event::XinputRawButtonRelease(raw) => (raw.deviceid, Input::Up(Press::Button(raw.detail))),
            Event::XinputRawMotion(raw) => {
                let moves = raw.valuator_mask.first().is_none_or(|axes| axes & PLACE_AXES != 0);
                (raw.deviceid, if moves { Input::Move } else { Input::Scroll })
            }
            Event::XinputHierarchy(_) => {
                // A device that is plugged in can get the number of one that has gone.
                self.is_persons.clear();
                return Ok(());
            }
            Event::DestroyNotify(closed) => {
                watch.forget_frame(closed.window);
                return Ok(());
            }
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
        if !self.is_persons(device)? {
            return Ok(());
        }
        // An agent that has acted since may have taken the pointer out of the corner.
        self.is_cornered &= watch.has_lead();
        watch.note_input(input);
        match input {
            Input::Move => self.check_corner(watch, device)?,
            Input::Scroll | Input::Down(Press::Button(_)) => watch.note_used(self.x.frame_at(self.x.pointer()?)?),
            Input::Down(Press::Key(key)) if self.reaches_app(watch, key)? => watch.note_used(self.x.keyboard_frame()?),
            Input::Down(Press::Key(_)) | Input::Up(_) => {}
        }
        Ok(())
    }

    /// None if it has been unplugged.
    fn device(&self, device: u16) -> Result<Option<XIDeviceInfo>> {
        let found = self.x.connection.xinput_xi_query_device(device)?.reply();
        Ok(found.ok().and_then(|found| found.infos.into_iter().next()))
    }

    /// The shared pointer and keyboard only repeat what the devices did.
    fn is_persons(&mut self, device: u16) -> Result<bool> {
        if let Some(known) = self.is_persons.get(&device) {
            return Ok(*known);
        }
        let is_persons = self.device(device)?.is_none_or(|info| {
            ![DeviceType::MASTER_POINTER, DeviceType::MASTER_KEYBOARD].contains(&info.type_)
                && !String::from_utf8_lossy(&info.name).contains("XTEST")
        });
        self.is_persons.insert(device, is_persons);
        Ok(is_persons)
    }

    /// A modifier alone does nothing, and with Alt or Super the person is most likely leaving the window.
    fn reaches_app(&self, watch: &Watch, key: u32) -> Result<bool> {
        let keys = self.x.connection.get_modifier_mapping()?.reply()?.keycodes;
        let rows = keys.chunks((keys.len() / 8).max(1)).enumerate();
        let mut managers = rows.filter(|(row, _)| MANAGERS_MODIFIERS.contains(row)).flat_map(|(_, keys)| keys);
        let is_modifier = keys.iter().any(|modifier| u32::from(*modifier) == key);
        Ok(!is_modifier && !managers.any(|modifier| watch.is_down(Press::Key((*modifier).into()))))
    }

    fn check_corner(&mut self, watch: &Watch, device: u16) -> Result<()> {
        // The shared pointer may be frozen, or moved on by a step. The device still says where the person put it.
        let put_at = self.device(device)?.and_then(|info| place_of(&info, &self.monitors));
        let is_cornered = put_at.into_iter().chain([self.x.pointer()?]).any(|at| is_corner(at, &self.monitors));
        if !std::mem::replace(&mut self.is_cornered, is_cornered) && is_cornered {
            self.report(watch, Gesture::PushedIntoCorner);
        }
        Ok(())
    }

    fn check_front(&mut self, watch: &Watch) -> Result<()> {
        let front = self.x.front()?;
        if std::mem::replace(&mut self.front, front) != front && watch.may_have_raised() {
            self.report(watch, Gesture::RaisedWindow);
        }
        Ok(())
    }

    fn report(&self, watch: &Watch, gesture: Gesture) {
        for job in watch.jobs() {
            // Nobody listens while the server is shutting down.
            let _ = self.gestures.send((job, gesture));
        }
    }
}

/// Where a device last put the pointer. One that is not attached to the pointer puts it nowhere.
fn place_of(device: &XIDeviceInfo, monitors: &[Area]) -> Option<Point> {
    let along = |number: u16, end: fn(&Area) -> i32| {
        let mut axes = device.classes.iter().filter_map(|class| class.data.as_valuator());
        let axis = axes.find(|axis| axis.number == number)?;
        let exact = |it: Fp3232| f64::from(it.integral) + f64::from(it.frac) / 2f64.powi(32);
        Some(to_pixel([axis.value, axis.min, axis.max].map(exact), monitors.iter().map(end).max()?))
    };
    let at = Point { x: along(0, |area| area.x + area.width)?, y: along(1, |area| area.y + area.height)? };
    (device.type_ == DeviceType::SLAVE_POINTER && monitors.iter().any(|monitor| monitor.holds(at))).then_some(at)
}

/// A mouse's axis has no range, and counts pixels. A tablet's range is spread over the screen.
fn to_pixel([value, min, max]: [f64; 3], pixels: i32) -> i32 {
    (if min < max { (value - min) * f64::from(pixels) / (max - min + 1.0) } else { value }) as i32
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

    #[test]
    fn the_ends_of_an_axis_are_the_edges_of_the_screen() {
        assert_eq!([0.0, 32768.0, 65535.0].map(|value| to_pixel([value, 0.0, 65535.0], 1920)), [0, 960, 1919]);
        assert_eq!(to_pixel([1919.6, -1.0, -1.0], 1920), 1919);
    }
}

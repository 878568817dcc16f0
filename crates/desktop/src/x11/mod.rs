//! A connection to an X server, and the pointer. Everything here blocks.

pub mod keys;
mod picture;
mod windows;

use anyhow::Result;
use x11rb::connection::Connection;
use x11rb::protocol::randr::ConnectionExt as _;
use x11rb::protocol::xproto::{self, ConnectionExt as _};
use x11rb::protocol::xtest::ConnectionExt as _;
use x11rb::rust_connection::RustConnection;

pub use keys::{Chord, Keyboard};
pub use picture::Scale;
pub use windows::{Scene, Window};

use crate::Size;

x11rb::atom_manager! {
    pub Atoms: AtomsCookie {
        WM_STATE,
        _NET_ACTIVE_WINDOW,
        _NET_WM_NAME,
        _NET_WM_OPAQUE_REGION,
        _NET_WM_WINDOW_OPACITY,
        _ABIDE_KEYS,
    }
}

/// Any client can make a property as long as it likes.
const MAX_PROPERTY_WORDS: u32 = 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub x: i32,
    pub y: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Area {
    pub x: i32,
    pub y: i32,
    pub width: i32,
    pub height: i32,
}

impl Area {
    fn new(x: i16, y: i16, width: u16, height: u16) -> Self {
        Self { x: x.into(), y: y.into(), width: width.into(), height: height.into() }
    }

    pub fn holds(&self, at: Point) -> bool {
        (self.x..self.x + self.width).contains(&at.x) && (self.y..self.y + self.height).contains(&at.y)
    }
}

pub struct X {
    pub connection: RustConnection,
    pub root: u32,
    /// When the connection was made.
    pub size: Size,
    pub atoms: Atoms,
}

impl X {
    pub fn new(connection: RustConnection, screen: usize) -> Result<Self> {
        let xproto::Screen { root, width_in_pixels: width, height_in_pixels: height, .. } =
            connection.setup().roots[screen];
        let atoms = Atoms::new(&connection)?.reply()?;
        Ok(Self { connection, root, size: Size { width, height }, atoms })
    }

    /// Returns once the server has acted on all that was sent.
    pub fn sync(&self) -> Result<()> {
        self.connection.get_input_focus()?.reply()?;
        Ok(())
    }

    /// Works while the server serves no other client, so that no window changes meanwhile.
    pub fn frozen<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.connection.grab_server()?;
        let result = work();
        self.connection.ungrab_server()?;
        self.sync()?;
        result
    }

    /// It is sent with the next request that has a reply, so a crash cannot part a press from its release.
    fn fake(&self, event: u8, detail: u8, at: Point) -> Result<()> {
        self.connection.xtest_fake_input(event, detail, x11rb::CURRENT_TIME, self.root, at.x as i16, at.y as i16, 0)?;
        Ok(())
    }

    pub fn move_to(&self, at: Point) -> Result<()> {
        self.fake(xproto::MOTION_NOTIFY_EVENT, 0, at)
    }

    pub fn button(&self, button: u8, down: bool) -> Result<()> {
        let event = if down { xproto::BUTTON_PRESS_EVENT } else { xproto::BUTTON_RELEASE_EVENT };
        self.fake(event, button, Point { x: 0, y: 0 })
    }

    fn key(&self, key: u8, down: bool) -> Result<()> {
        self.fake(if down { xproto::KEY_PRESS_EVENT } else { xproto::KEY_RELEASE_EVENT }, key, Point { x: 0, y: 0 })
    }

    /// XTEST leaves down what a client that died had pressed.
    pub fn release_all(&self) -> Result<()> {
        let keys = self.connection.query_keymap()?.reply()?.keys;
        let buttons = u16::from(self.connection.query_pointer(self.root)?.reply()?.mask) >> 8;
        for key in (0..=u8::MAX).filter(|key| keys[usize::from(key / 8)] >> (key % 8) & 1 == 1) {
            self.key(key, false)?;
        }
        for button in (1..=5).filter(|button| buttons >> (button - 1) & 1 == 1) {
            self.button(button, false)?;
        }
        self.sync()
    }

    pub fn pointer(&self) -> Result<Point> {
        let pointer = self.connection.query_pointer(self.root)?.reply()?;
        Ok(Point { x: pointer.root_x.into(), y: pointer.root_y.into() })
    }

    pub fn monitors(&self) -> Result<Vec<Area>> {
        let asked = self.connection.randr_get_monitors(self.root, true).ok().and_then(|asked| asked.reply().ok());
        let monitors = asked.into_iter().flat_map(|found| found.monitors);
        let monitors =
            Vec::from_iter(monitors.map(|monitor| Area::new(monitor.x, monitor.y, monitor.width, monitor.height)));
        if !monitors.is_empty() {
            return Ok(monitors);
        }
        let whole = self.connection.get_geometry(self.root)?.reply()?;
        Ok(vec![Area::new(0, 0, whole.width, whole.height)])
    }

    fn property(&self, window: u32, name: impl Into<u32>) -> Result<xproto::GetPropertyReply> {
        Ok(self
            .connection
            .get_property(false, window, name.into(), xproto::AtomEnum::ANY, 0, MAX_PROPERTY_WORDS)?
            .reply()?)
    }

    fn numbers(&self, window: u32, name: u32) -> Result<Vec<u32>> {
        Ok(self.property(window, name)?.value32().into_iter().flatten().collect())
    }
}

//! The windows on a screen: whose they are, where they are, and which gets the input.

use std::fmt;

use abide_core::{Hash, Target, text};
use anyhow::Result;
use x11rb::connection::Connection;
use x11rb::protocol::res::{ClientIdMask, ClientIdSpec, ConnectionExt as _};
use x11rb::protocol::xproto::{
    AtomEnum, ClientMessageEvent, ConfigureWindowAux, ConnectionExt as _, EventMask, InputFocus, MapState, StackMode,
    WindowClass,
};
use x11rb::{CURRENT_TIME, NONE};

use super::{Area, Point, X};

/// Window managers nest an app's window this deep in their frame at most.
const FRAME_DEPTH: usize = 3;
/// An app chooses its title, and it goes into requests and approvals.
const SHOWN_CHARS: usize = 100;

#[derive(Clone, Debug, Default)]
pub struct Window {
    /// The app's own window. It is 0 for the background.
    pub id: u32,
    /// The child of the root that holds it, which is a window manager's or else the window itself.
    pub frame: u32,
    /// The two names in `WM_CLASS`.
    pub app: String,
    pub instance: String,
    pub title: String,
    /// Of the frame, on the screen.
    pub area: Area,
    /// A menu or a tooltip.
    pub is_popup: bool,
    /// Of a popup or a dialog: the title of the window that it belongs to, or of each that it may belong to.
    pub owners: Vec<String>,
    /// The window that `WM_TRANSIENT_FOR` names, or 0.
    pub parent: u32,
}

impl Window {
    pub fn is_background(&self) -> bool {
        self.id == NONE
    }

    pub fn target(&self) -> Target {
        let Self { app, instance, title, area: Area { x, y, width, height }, .. } = self;
        Target { window: self.id, state: Hash::of(format!("{app}\0{instance}\0{title}\0{x} {y} {width} {height}")) }
    }

    pub fn app_name(&self) -> String {
        match self.app.as_str() {
            _ if self.is_background() => "the background".into(),
            "" => "an app with no name".into(),
            app => shown(app),
        }
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.title.as_str() {
            "" => f.write_str(&self.app_name()),
            title => write!(f, "\"{}\" ({})", shown(title), self.app_name()),
        }
    }
}

fn shown(name: &str) -> String {
    text::spelt_out(&text::one_line(name, SHOWN_CHARS))
}

/// A popup that names no window may belong to any that its app has open.
fn owners(window: &Window, all: &[Window], client: impl Fn(&Window) -> u32) -> Vec<String> {
    let parent = |child: &&Window| all.iter().find(|other| !other.is_background() && other.id == child.parent);
    // Windows can name each other.
    let top = std::iter::successors(Some(window), parent).take(all.len()).last().unwrap_or(window);
    let is_owner = |other: &&Window| match top.is_popup {
        true => !other.is_popup && !other.is_background() && client(other) == client(top),
        false => other.id == top.id && other.id != window.id,
    };
    all.iter().filter(is_owner).map(|owner| owner.title.clone()).collect()
}

pub struct Scene {
    /// From back to front. The first is the background.
    pub windows: Vec<Window>,
    /// Whether a window manager runs.
    pub is_managed: bool,
    keyboard_frame: u32,
}

impl Scene {
    pub fn apps(&self) -> impl DoubleEndedIterator<Item = &Window> {
        self.windows.iter().filter(|window| !window.is_background() && !window.is_popup)
    }

    pub fn in_frame(&self, frame: u32) -> &Window {
        self.windows.iter().find(|window| window.frame == frame).unwrap_or(&self.windows[0])
    }

    /// The window that keys are for. With no window manager to hand out the focus, the foremost is given it.
    pub fn keyboard(&self) -> &Window {
        let focused = self.in_frame(self.keyboard_frame);
        self.apps().next_back().filter(|_| focused.is_background() && !self.is_managed).unwrap_or(focused)
    }
}

impl X {
    pub fn scene(&self) -> Result<Scene> {
        let background = Window { area: Area::new(0, 0, self.size.width, self.size.height), ..Window::default() };
        // A window that cannot be read has just been closed.
        let found = self.frames()?.into_iter().filter_map(|(frame, is_popup)| self.window(frame, is_popup).ok());
        let mut windows = Vec::from_iter([background].into_iter().chain(found));
        // A menu often names no app, but its number shows which connection made it.
        let client = |window: &Window| window.id & !self.connection.setup().resource_id_mask;
        for index in 1..windows.len() {
            let is_kin = |other: &&Window| !other.app.is_empty() && client(other) == client(&windows[index]);
            if let Some(kin) = windows.iter().find(is_kin).filter(|_| windows[index].app.is_empty()).cloned() {
                (windows[index].app, windows[index].instance) = (kin.app, kin.instance);
            }
        }
        let owners = Vec::from_iter(windows.iter().map(|window| owners(window, &windows, client)));
        windows.iter_mut().zip(owners).for_each(|(window, owners)| window.owners = owners);
        let selected = self.connection.get_window_attributes(self.root)?.reply()?.all_event_masks;
        let is_managed = selected.contains(EventMask::SUBSTRUCTURE_REDIRECT);
        Ok(Scene { windows, is_managed, keyboard_frame: self.keyboard_frame()? })
    }

    /// The children of the root that are on the screen, from back to front, and whether each is a popup.
    fn frames(&self) -> Result<Vec<(u32, bool)>> {
        let children = self.connection.query_tree(self.root)?.reply()?.children;
        let asked = children.iter().map(|child| self.connection.get_window_attributes(*child));
        let found = children.iter().zip(asked.collect::<Result<Vec<_>, _>>()?).filter_map(|(child, asked)| {
            let found = asked.reply().ok()?;
            let is_drawn = found.map_state == MapState::VIEWABLE && found.class == WindowClass::INPUT_OUTPUT;
            is_drawn.then_some((*child, found.override_redirect))
        });
        Ok(found.collect())
    }

    fn window(&self, frame: u32, is_unmanaged: bool) -> Result<Window> {
        let (managed, place) = (self.managed_in(frame, FRAME_DEPTH)?, self.connection.get_geometry(frame)?.reply()?);
        let id = managed.unwrap_or(frame);
        let text = |name: u32| {
            let property = self.property(id, name)?;
            anyhow::Ok(match property.type_ == u32::from(AtomEnum::STRING) {
                true => property.value.into_iter().map(char::from).collect(),
                false => String::from_utf8_lossy(&property.value).into_owned(),
            })
        };
        let class = text(AtomEnum::WM_CLASS.into())?;
        let mut names = class.split('\0').map(str::to_owned);
        let (instance, app) = (names.next().unwrap_or_default(), names.next().unwrap_or_default());
        let title = Some(text(self.atoms._NET_WM_NAME)?).filter(|title| !title.is_empty());
        let title = title.map_or_else(|| text(AtomEnum::WM_NAME.into()), Ok)?;
        let outer = |side: u16| side.saturating_add(place.border_width.saturating_mul(2));
        let area = Area::new(place.x, place.y, outer(place.width), outer(place.height));
        let parent = self.numbers(id, AtomEnum::WM_TRANSIENT_FOR.into())?.first().copied().unwrap_or(NONE);
        let is_popup = is_unmanaged && managed.is_none();
        Ok(Window { id, frame, app, instance, title, area, is_popup, owners: Vec::new(), parent })
    }

    /// A window manager marks each window that it manages with `WM_STATE`.
    fn managed_in(&self, window: u32, depth: usize) -> Result<Option<u32>> {
        if self.property(window, self.atoms.WM_STATE)?.type_ != NONE {
            return Ok(Some(window));
        }
        let children = if depth == 0 { Vec::new() } else { self.connection.query_tree(window)?.reply()?.children };
        Ok(children.into_iter().rev().find_map(|child| self.managed_in(child, depth - 1).ok()?))
    }

    /// As the X server knows it. What an app says of itself is of no use from inside a sandbox.
    pub fn process_of(&self, window: &Window) -> Option<u32> {
        let asked = ClientIdSpec { client: window.id, mask: ClientIdMask::LOCAL_CLIENT_PID };
        let found = self.connection.res_query_client_ids(&[asked]).ok()?.reply().ok()?;
        found.ids.first()?.value.first().copied().filter(|_| !window.is_background())
    }

    /// The frame that a click here would reach, or 0.
    pub fn frame_at(&self, at: Point) -> Result<u32> {
        Ok(self.connection.translate_coordinates(self.root, self.root, at.x as i16, at.y as i16)?.reply()?.child)
    }

    /// The frame that keys would reach, or 0.
    pub fn keyboard_frame(&self) -> Result<u32> {
        let mut window = self.connection.get_input_focus()?.reply()?.focus;
        if window == u32::from(InputFocus::POINTER_ROOT) || window == self.root {
            return self.frame_at(self.pointer()?);
        }
        while window != NONE {
            match self.connection.query_tree(window)?.reply().map_or(NONE, |tree| tree.parent) {
                parent if parent == self.root => break,
                parent => window = parent,
            }
        }
        Ok(window)
    }

    /// The foremost frame, and the window that the window manager calls active. A panel can be foremost for ever.
    pub fn front(&self) -> Result<(u32, u32)> {
        let foremost = self.frames()?.into_iter().rfind(|(_, is_popup)| !is_popup).map_or(NONE, |(frame, _)| frame);
        Ok((foremost, self.numbers(self.root, self.atoms._NET_ACTIVE_WINDOW)?.first().copied().unwrap_or(NONE)))
    }

    pub fn focus(&self, window: &Window) -> Result<()> {
        if self.connection.get_input_focus()?.reply()?.focus == u32::from(InputFocus::POINTER_ROOT)
            || self.keyboard_frame()? != window.frame
        {
            self.connection.set_input_focus(InputFocus::POINTER_ROOT, window.id, CURRENT_TIME)?;
        }
        Ok(())
    }

    pub fn raise(&self, window: &Window, is_managed: bool) -> Result<()> {
        if is_managed {
            // 2 says that a pager asks, which window managers obey as they do a person.
            let request =
                ClientMessageEvent::new(32, window.id, self.atoms._NET_ACTIVE_WINDOW, [2, CURRENT_TIME, 0, 0, 0]);
            let to_manager = EventMask::SUBSTRUCTURE_REDIRECT | EventMask::SUBSTRUCTURE_NOTIFY;
            self.connection.send_event(false, self.root, to_manager, request)?;
        } else {
            self.connection.configure_window(window.frame, &ConfigureWindowAux::new().stack_mode(StackMode::ABOVE))?;
            self.focus(window)?;
        }
        self.sync()
    }
}

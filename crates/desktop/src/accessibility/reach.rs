//! Which elements a step reaches, and what it would do to them.

use anyhow::Result;

use super::tree::{Apps, Node, State, Tree, role};
use crate::x11::keys::{BACKSPACE, DELETE, INSERT, RETURN, SPACE, TAB};
use crate::x11::{Chord, Point, Window};
use crate::{Element, Form, Stroke};

/// Words that finish "This needs approval because it …".
#[derive(PartialEq)]
pub enum Harm {
    Sure(String),
    /// It is not known which element the step reaches, and this is one that it may.
    Possible(String),
}

pub struct Reach<'a> {
    pub apps: &'a mut Apps,
    pub tree: &'a Tree,
    /// The one that gets the input, which may be a popup.
    pub window: &'a Window,
}

impl Reach<'_> {
    pub fn on(&mut self, node: &Node, stroke: Stroke) -> Result<Option<String>> {
        let sets_off = stroke == Stroke::Enter && !node.is(State::MultiLine) && !node.is_control();
        let default = self.tree.nodes.iter().find(|button| sets_off && button.is(State::Default));
        let button = default.map(|button| self.apps.label(button)).transpose()?.unwrap_or_default();
        let element = Element {
            label: self.apps.label(node)?,
            editable: node.takes_text(),
            password: node.role == role::PASSWORD,
            form: Form { button, ..Form::default() },
            ..Element::default()
        };
        Ok(element.harm(stroke, &self.window.app_name()))
    }

    fn on_any(&mut self, stroke: Stroke, condition: &str) -> Result<Option<Harm>> {
        let shown = self.tree.nodes.iter().filter(|node| node.is(State::Showing));
        let mut all = shown.filter(|node| node.is_control() || node.takes_text());
        let harm = all.find_map(|node| self.on(node, stroke).transpose()).transpose()?;
        Ok(harm.map(|harm| Harm::Possible(format!("{harm}, if {condition}"))))
    }

    pub fn press(&mut self, node: &Node) -> Result<Option<Harm>> {
        match self.on(node, if node.takes_text() { Stroke::Enter } else { Stroke::Press })? {
            // While the focus is elsewhere, GTK hides the default button, and presses the focused one in its place.
            None if node.takes_text() && !node.is(State::Focused) => {
                self.on_any(Stroke::Press, "Enter in the field presses that")
            }
            harm => Ok(harm.map(Harm::Sure)),
        }
    }

    /// `at` is on the screen. Toolkits' own searches for a point miss tabs' pages and menus.
    pub fn click(&mut self, at: Point) -> Result<Vec<Harm>> {
        let (zoom, mut under) = (self.tree.zoom, Vec::new());
        for node in self.tree.nodes.iter().filter(|node| node.is_control() && node.is(State::Showing)) {
            under.extend(self.apps.area(node)?.holds(Point { x: at.x / zoom, y: at.y / zoom }).then_some(node));
        }
        // An open menu covers the rest.
        let is_item = |node: &&Node| role::MENU_ITEMS.contains(&node.role);
        if self.window.is_popup && under.iter().any(is_item) {
            under.retain(is_item);
        }
        let harm = under.into_iter().rev().find_map(|node| self.on(node, Stroke::Press).transpose()).transpose()?;
        Ok(Vec::from_iter(harm.map(Harm::Sure)))
    }

    pub fn keys(&mut self, chords: &[Chord]) -> Result<Vec<Harm>> {
        let shown = || self.tree.nodes.iter().filter(|node| node.is(State::Showing));
        // An open menu has the keys, although a field may keep the focus.
        let chosen = shown().rfind(|node| role::MENU_ITEMS.contains(&node.role) && node.is(State::Selected));
        let mut focus = chosen.or_else(|| shown().rfind(|node| node.is(State::Focused)));
        let (mut harms, mut judged) = (Vec::new(), Vec::new());
        for &key in chords.iter().filter_map(|chord| chord.0.last()) {
            let reached = focus;
            // Many forms go on to the next field at Enter too.
            focus = focus.filter(|node| key != TAB && (key != RETURN || node.is(State::MultiLine)));
            let Some(stroke) = stroke(key).filter(|stroke| !judged.contains(&(*stroke, reached.is_some()))) else {
                continue;
            };
            judged.push((stroke, reached.is_some()));
            let harm = match reached {
                Some(node) => self.on(node, stroke)?.map(Harm::Sure),
                None => self.on_any(stroke, "that has the focus")?,
            };
            harms.extend(harm.filter(|harm| !harms.contains(harm)));
        }
        Ok(harms)
    }
}

/// For an X11 keysym. None if it only moves about.
fn stroke(key: u32) -> Option<Stroke> {
    match key {
        RETURN => Some(Stroke::Enter),
        SPACE => Some(Stroke::Space),
        BACKSPACE | DELETE => Some(Stroke::Erase),
        INSERT => Some(Stroke::Type),
        0xff00..=0xffff => None,
        _ => Some(Stroke::Type),
    }
}

//! The elements of one window, as its app tells of them through AT-SPI. Everything here blocks.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio_dbus::{Alignment, Body, Variant};

use super::bus::Argument::{Signed, Text, Unsigned};
use super::bus::{Argument, Bus, Object, string};
use crate::x11::{Area, Window};

pub const REGISTRY: &str = "org.a11y.atspi.Registry";
/// These keep a huge table or page from holding a step.
const MAX_ELEMENTS: usize = 3000;
const MAX_CHILDREN: i32 = 1000;
const WALK_TIME: Duration = Duration::from_secs(20);
const MAX_TEXT_CHARS: i32 = 2000;
const MAX_ACTIONS: i32 = 16;
/// What toolkits call the action that a click would set off.
const PRESSES: [&str; 5] = ["click", "press", "toggle", "activate", "jump"];
const LABELLED_BY: u32 = 2;
const ON_SCREEN: u32 = 0;

/// From AT-SPI's `Role`.
pub mod role {
    pub const COMBO_BOX: u32 = 11;
    pub const MENU: u32 = 33;
    pub const PASSWORD: u32 = 40;
    /// Plain ones, and those with a check mark or a radio mark.
    pub const MENU_ITEMS: [u32; 3] = [35, 8, 45];
    /// A button, a toggle, a check box, a radio button, an icon and a link.
    pub const BUTTONS: [u32; 6] = [43, 62, 7, 44, 26, 88];
    /// A menu, a popup menu, and a window with no frame.
    pub const POPUPS: [u32; 3] = [MENU, 41, 69];
}

/// From AT-SPI's `StateType`.
#[derive(Clone, Copy)]
pub enum State {
    Checked = 4,
    Editable = 7,
    Expanded = 10,
    Focused = 12,
    MultiLine = 17,
    Pressed = 20,
    Selected = 23,
    Sensitive = 24,
    Showing = 25,
    Visible = 30,
    Default = 39,
}

#[derive(Clone, Default)]
pub struct Node {
    pub object: Object,
    pub role: u32,
    pub depth: usize,
    states: u64,
    parent: Object,
    /// Among its parent's children.
    index: i32,
}

impl Node {
    pub fn is(&self, state: State) -> bool {
        self.states >> state as u32 & 1 == 1
    }

    pub fn takes_text(&self) -> bool {
        self.is(State::Editable) || self.role == role::PASSWORD
    }

    pub fn is_control(&self) -> bool {
        role::BUTTONS.contains(&self.role) || role::MENU_ITEMS.contains(&self.role)
    }

    pub fn has_menu(&self) -> bool {
        matches!(self.role, role::MENU | role::COMBO_BOX)
    }
}

/// What is in view in a window and its popups, and what is in its menus.
pub struct Tree {
    /// Each comes before its children.
    pub nodes: Vec<Node>,
    /// Whether a limit left some out.
    pub is_cut: bool,
    /// The screen's pixels to one of the app's.
    pub zoom: i32,
}

pub struct Apps(pub Bus);

impl Apps {
    /// None if that process tells of no window. `with_others` adds those that are not `window`.
    pub fn tree(&mut self, process: u32, window: &Window, with_others: bool) -> Result<Option<Tree>> {
        let (mut frames, mut roots) = (Vec::new(), Vec::new());
        for app in self.objects(&Object::new(REGISTRY, "/org/a11y/atspi/accessible/root"))? {
            if self.0.process_of(&app.owner)? != process {
                continue;
            }
            for object in self.objects(&app)? {
                let node = self.node(object)?;
                if !node.is(State::Showing) {
                    continue;
                }
                let (area, is_popup) = (self.area(&node)?, role::POPUPS.contains(&node.role));
                let zoom = ((window.area.width + area.width / 2) / area.width.max(1)).clamp(1, 4);
                let misfit = (is_popup, self.name(&node.object)? != window.title, distance(area, zoom, window.area));
                roots.extend((is_popup || with_others).then(|| node.clone()));
                frames.push((misfit, node, zoom));
            }
        }
        let Some((_, frame, zoom)) = frames.into_iter().min_by_key(|(misfit, ..)| *misfit) else { return Ok(None) };
        roots.retain(|root| root.object != frame.object);
        roots.push(frame);
        self.walk(roots, zoom).map(Some)
    }

    fn walk(&mut self, mut stack: Vec<Node>, zoom: i32) -> Result<Tree> {
        let (mut tree, began) = (Tree { nodes: Vec::new(), is_cut: false, zoom }, Instant::now());
        while let Some(parent) = stack.pop() {
            let count = self.number(&parent.object, "Accessible.ChildCount")?;
            tree.is_cut |= count > MAX_CHILDREN;
            for index in (0..count.min(MAX_CHILDREN)).rev().take_while(|_| began.elapsed() < WALK_TIME) {
                let object = self.call(&parent.object, "Accessible.GetChildAtIndex", &[Signed(index)], Object::read)?;
                let child = self.node(object)?;
                if child.is(State::Showing) || parent.has_menu() && (child.is(State::Visible) || child.has_menu()) {
                    stack.push(Node { depth: parent.depth + 1, parent: parent.object.clone(), index, ..child });
                }
            }
            tree.nodes.push(parent);
            if tree.nodes.len() >= MAX_ELEMENTS || began.elapsed() >= WALK_TIME {
                return Ok(Tree { is_cut: true, ..tree });
            }
        }
        Ok(tree)
    }

    fn node(&mut self, object: Object) -> Result<Node> {
        let states = self.call(&object, "Accessible.GetState", &[], |body| {
            let mut halves = body.load_raw_array(Alignment::U32)?;
            Ok(u64::from(halves.load::<u32>()?) | u64::from(halves.load::<u32>()?) << 32)
        })?;
        let role = self.call(&object, "Accessible.GetRole", &[], |body| body.load())?;
        Ok(Node { object, role, states, ..Node::default() })
    }

    /// In the app's pixels.
    pub fn area(&mut self, node: &Node) -> Result<Area> {
        let [x, y, width, height] =
            self.call(&node.object, "Component.GetExtents", &[Unsigned(ON_SCREEN)], |body| {
                body.load_struct_with(|body| Ok([body.load::<i32>()?, body.load()?, body.load()?, body.load()?]))
            })?;
        // What is out of view is said to be at the far end of the numbers, where sums would overflow.
        let [x, y, width, height] = [x, y, width, height].map(|number| number.clamp(-1 << 20, 1 << 20));
        Ok(Area { x, y, width, height })
    }

    /// Its name, or else that of its label, or else its description.
    pub fn label(&mut self, node: &Node) -> Result<String> {
        let mut label = self.name(&node.object)?;
        if label.is_empty() {
            let relations = self.call(&node.object, "Accessible.GetRelationSet", &[], |body| {
                structs(body, |body| {
                    body.load_struct_with(|body| Ok((body.load::<u32>()?, structs(body, Object::read)?)))
                })
            })?;
            let labels = relations.into_iter().filter(|(kind, _)| *kind == LABELLED_BY).flat_map(|(_, all)| all);
            label = labels.take(1).map(|object| self.name(&object)).collect::<Result<_>>()?;
        }
        if label.is_empty() { self.words(&node.object, "Accessible.Description") } else { Ok(label) }
    }

    pub fn role_name(&mut self, node: &Node) -> Result<String> {
        self.call(&node.object, "Accessible.GetRoleName", &[], string)
    }

    /// A password's is never asked for.
    pub fn text(&mut self, node: &Node) -> Result<String> {
        if node.role == role::PASSWORD || !self.has(node, "Text")? {
            return Ok(String::new());
        }
        let count = self.number(&node.object, "Text.CharacterCount")?;
        let text = self.call(&node.object, "Text.GetText", &[Signed(0), Signed(count.min(MAX_TEXT_CHARS))], string)?;
        // That character stands for a child.
        Ok(text.replace('\u{fffc}', "") + if count > MAX_TEXT_CHARS { "…" } else { "" })
    }

    /// The call that presses it. A tab or a row has no action, and is selected in its parent.
    pub fn way_to_press(&mut self, node: &Node) -> Result<(Object, &'static str, Vec<Argument<'static>>)> {
        let count = if self.has(node, "Action")? { self.number(&node.object, "Action.NActions")? } else { 0 };
        let names =
            (0..count.min(MAX_ACTIONS)).map(|at| self.call(&node.object, "Action.GetName", &[Signed(at)], string));
        let names = names.collect::<Result<Vec<_>>>()?;
        if count > 0 {
            let best = PRESSES.iter().find_map(|press| names.iter().position(|name| name.eq_ignore_ascii_case(press)));
            return Ok((node.object.clone(), "Action.DoAction", vec![Signed(best.unwrap_or(0) as i32)]));
        }
        let parent = Node { object: node.parent.clone(), ..Node::default() };
        let way = (node.parent.clone(), "Selection.SelectChild", vec![Signed(node.index)]);
        self.has(&parent, "Selection")?.then_some(way).context("that element cannot be pressed")
    }

    pub fn way_to_set<'a>(&mut self, node: &Node, text: &'a str) -> Result<(Object, &'static str, Vec<Argument<'a>>)> {
        let way = (node.object.clone(), "EditableText.SetTextContents", vec![Text(text)]);
        (node.takes_text() && self.has(node, "EditableText")?)
            .then_some(way)
            .context("that element's text cannot be set")
    }

    pub fn call<T: Default>(
        &mut self,
        object: &Object,
        method: &str,
        arguments: &[Argument],
        read: impl FnOnce(&mut Body) -> tokio_dbus::Result<T>,
    ) -> Result<T> {
        self.0.call(object, &format!("org.a11y.atspi.{method}"), arguments, read)
    }

    fn has(&mut self, node: &Node, interface: &str) -> Result<bool> {
        self.call(&node.object, "Accessible.GetInterfaces", &[], |body| {
            let mut names = body.load_raw_array(Alignment::U32)?;
            Ok(std::iter::from_fn(|| names.read::<str>().ok()).any(|name| name.rsplit('.').next() == Some(interface)))
        })
    }

    fn objects(&mut self, parent: &Object) -> Result<Vec<Object>> {
        self.call(parent, "Accessible.GetChildren", &[], |body| structs(body, Object::read))
    }

    fn name(&mut self, object: &Object) -> Result<String> {
        self.words(object, "Accessible.Name")
    }

    fn words(&mut self, object: &Object, property: &str) -> Result<String> {
        self.0.property(object, &format!("org.a11y.atspi.{property}"), |value| match value {
            Variant::String(text) => Some(text.trim().to_owned()),
            _ => None,
        })
    }

    fn number(&mut self, object: &Object, property: &str) -> Result<i32> {
        self.0.property(object, &format!("org.a11y.atspi.{property}"), |value| match value {
            Variant::I32(number) => Some(number),
            _ => None,
        })
    }
}

fn structs<T>(body: &mut Body, read: impl Fn(&mut Body) -> tokio_dbus::Result<T>) -> tokio_dbus::Result<Vec<T>> {
    let mut all = body.load_raw_array(Alignment::U64)?;
    std::iter::from_fn(|| (!all.is_empty()).then(|| read(&mut all))).take(MAX_CHILDREN as usize).collect()
}

fn distance(told: Area, zoom: i32, real: Area) -> i32 {
    let sides = |area: Area| [area.x, area.y, area.width, area.height];
    sides(told).into_iter().zip(sides(real)).map(|(told, real)| (told * zoom - real).abs()).sum()
}

//! What the apps on a display say about themselves, and working them through that. See docs/browser-and-apps.md.
//!
//! Everything here blocks.

mod bus;
mod listing;
mod private;
mod reach;
mod tree;
mod verdicts;

use abide_core::Finding;
use abide_engine::ports::Output;
use anyhow::{Context, Result, anyhow, bail, ensure};

use bus::Bus;
pub use private::{for_commands, start};
use tree::{Apps, Node, State, Tree, role};
pub use verdicts::Verdicts;

use crate::act::Interruption;
use crate::x11::Window;
use crate::{ActionKind, Display};

/// A step that uses neither the pointer nor the keyboard. The numbers are those of elements.
#[derive(Clone)]
pub enum TreeStep {
    Read,
    Press(u32),
    SetText(u32, String),
}

impl TreeStep {
    pub fn kind(&self) -> ActionKind {
        match self {
            Self::Read => ActionKind::Look,
            Self::Press(_) => ActionKind::Click,
            Self::SetText(..) => ActionKind::Type,
        }
    }
}

/// Why the apps on an own display can have no tree.
pub fn tree_problem() -> Option<String> {
    private::programs().err().map(|error| error.to_string())
}

/// What has the keyboard, part of the way through a text.
#[derive(Clone, Copy, PartialEq)]
pub enum Focus {
    Password,
    /// A field of many lines, or a window that does not say. Asking again at each line would only cost time.
    Settled,
    Other,
}

impl Focus {
    pub fn in_window(display: &Display, window: &Window) -> Self {
        let Ok((_, tree)) = required(display, window) else { return Self::Settled };
        match tree.nodes.iter().rfind(|node| node.is(State::Focused)) {
            Some(node) if node.role == role::PASSWORD => Self::Password,
            Some(node) if node.is(State::MultiLine) => Self::Settled,
            Some(_) | None => Self::Other,
        }
    }
}

/// An error means that nothing was done.
pub fn perform(
    display: &Display,
    window: &Window,
    step: &TreeStep,
    interruption: &Interruption,
) -> Result<Finding<Output>> {
    let (mut apps, tree) = required(display, window)?;
    let may_go_on = || interruption().map_or(Ok(()), |why| Err(anyhow!(why)));
    let (object, method, arguments) = match step {
        TreeStep::Read => {
            let listing = listing::list(&mut apps, &tree)?;
            return may_go_on().map(|()| Finding::Finished(Output::ok(listing)));
        }
        TreeStep::Press(number) => usable(&mut apps, &tree, *number).and_then(|node| apps.way_to_press(node))?,
        TreeStep::SetText(number, text) => {
            usable(&mut apps, &tree, *number).and_then(|node| apps.way_to_set(node, text))?
        }
    };
    may_go_on()?;
    Ok(match apps.call(&object, method, &arguments, |body| body.load_bool()) {
        Ok(true) => Finding::Finished(Output::ok("Done.")),
        Ok(false) => {
            Finding::Finished(Output::failed("The app did not confirm it. Read the window before you try again."))
        }
        Err(error) => {
            Finding::Uncertain { evidence: format!("The step was sent and may yet take effect, but {error:#}.") }
        }
    })
}

fn usable<'a>(apps: &mut Apps, tree: &'a Tree, number: u32) -> Result<&'a Node> {
    let node = listing::find(apps, tree, number)?;
    ensure!(node.is(State::Sensitive), "that element is disabled");
    ensure!(!node.has_menu(), "an open menu would take the pointer and the keyboard; name one of its items");
    Ok(node)
}

fn connect(display: &Display) -> Result<Apps> {
    display.own.as_ref().map_or_else(Bus::of_person, private::connect).map(Apps)
}

fn required(display: &Display, window: &Window) -> Result<(Apps, Tree)> {
    let mut apps = connect(display).context("the display has no accessibility trees")?;
    match tree_of(&mut apps, display, window)? {
        Some(tree) => Ok((apps, tree)),
        None => bail!("that window has no accessibility tree, or none yet; screenshots, clicks and keys work in it"),
    }
}

/// A popup can be in the tree of any of its app's windows.
fn tree_of(apps: &mut Apps, display: &Display, window: &Window) -> Result<Option<Tree>> {
    let x = display.connect()?;
    let Some(process) = x.process_of(window) else { return Ok(None) };
    let scene = window.is_popup.then(|| x.scene()).transpose()?;
    let owner = scene.as_ref().and_then(|scene| scene.apps().rfind(|other| x.process_of(other) == Some(process)));
    apps.tree(process, owner.unwrap_or(window), window.is_popup)
}

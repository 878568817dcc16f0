//! What the apps on a display say about themselves, and working them through that. See docs/browser-and-apps.md.
//!
//! Everything here blocks.

mod bus;
mod listing;
mod private;
mod reach;
mod tree;

use std::collections::HashMap;

use abide_core::{CallId, Finding, JobId, TYPES_PASSWORD};
use abide_engine::ports::{Output, ToolCall};
use anyhow::{Context, Result, anyhow, bail, ensure};
use parking_lot::Mutex;

use bus::Bus;
pub use private::{for_commands, start};
use reach::{Harm, Reach};
use tree::{Apps, Node, State, Tree, role};

use crate::act::Interruption;
use crate::x11::{Chord, Scale, Window};
use crate::{ActionKind, Display, Step, Stroke};

const RIGHT_BUTTON: u8 = 3;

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

/// What each step that was found harmful was asked about.
#[derive(Default)]
pub struct Verdicts(Mutex<HashMap<(JobId, CallId), String>>);

impl Verdicts {
    /// Why a step needs an approval, in words that finish "This needs approval because it …". An error refuses it.
    ///
    /// `window` is the one that gets the input, and `scale` turns the step's points into the screen's.
    pub fn harm(
        &self,
        call: &ToolCall,
        display: &Display,
        window: &Window,
        step: &Step,
        scale: Scale,
    ) -> Result<Option<String>> {
        let words = |(Harm::Sure(words) | Harm::Possible(words))| words;
        let harm = match harms(display, window, step, scale) {
            Ok(harms) => harms.into_iter().map(words).reduce(|first, next| format!("{first}, and {next}")),
            Err(error) if matches!(step, Step::Tree(..)) => return Err(error),
            // The app would act on the input once it wakes.
            Err(error) => Some(format!("acts in {window}, which cannot say what the step would touch ({error:#})")),
        };
        self.0.lock().extend(harm.clone().map(|harm| ((call.job.clone(), call.id), harm)));
        Ok(harm)
    }

    /// Refuses an approved step that would now do a harm which the approval did not name.
    pub fn recheck(
        &self,
        call: &ToolCall,
        display: &Display,
        window: &Window,
        step: &Step,
        scale: Scale,
    ) -> Result<()> {
        let named = self.0.lock().get(&(call.job.clone(), call.id)).cloned().unwrap_or_default();
        // An element's number covers its label.
        if !call.desk.approved.contains_key(&call.id) || matches!(step, Step::Tree(..)) {
            return Ok(());
        }
        let is_new = |harm: &Harm| matches!(harm, Harm::Sure(words) if !named.contains(words));
        ensure!(
            !harms(display, window, step, scale).unwrap_or_default().iter().any(is_new),
            "the element that this step would reach may have changed since it was approved; take a new screenshot"
        );
        Ok(())
    }

    pub fn named_password(&self, call: &ToolCall) -> bool {
        self.0.lock().get(&(call.job.clone(), call.id)).is_some_and(|harm| harm.contains(TYPES_PASSWORD))
    }

    pub fn forget(&self, job: &JobId) {
        self.0.lock().retain(|(of, _), _| of != job);
    }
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

fn harms(display: &Display, window: &Window, step: &Step, scale: Scale) -> Result<Vec<Harm>> {
    let (point, chords) = match step {
        Step::Tree(_, TreeStep::Read) => return Ok(Vec::new()),
        Step::Tree(_, step @ (TreeStep::Press(number) | TreeStep::SetText(number, _))) => {
            let (mut apps, tree) = required(display, window)?;
            let node = usable(&mut apps, &tree, *number)?;
            let mut reach = Reach { apps: &mut apps, tree: &tree, window };
            return Ok(Vec::from_iter(match step {
                TreeStep::Press(_) => reach.press(node)?,
                _ => reach.on(node, Stroke::Type)?.map(Harm::Sure),
            }));
        }
        Step::Click { at, button, .. } | Step::Drag { to: at, button, .. } if *button != RIGHT_BUTTON => {
            (Some(scale.to_screen(*at)?), Vec::new())
        }
        Step::Type(text) => (None, text.chars().map(Chord::of_char).collect()),
        Step::Key(chord) => (None, vec![chord.clone()]),
        _ => return Ok(Vec::new()),
    };
    let Ok(mut apps) = connect(display) else { return Ok(Vec::new()) };
    let Some(tree) = tree_of(&mut apps, display, window)? else { return Ok(Vec::new()) };
    let mut reach = Reach { apps: &mut apps, tree: &tree, window };
    match point {
        Some(at) => reach.click(at),
        None => reach.keys(&chords),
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

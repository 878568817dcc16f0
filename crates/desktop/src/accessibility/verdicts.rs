//! Whether a step needs an approval for what it would do in an app, and whether that approval still covers it.

use std::collections::HashMap;

use abide_core::{CallId, JobId, TYPES_PASSWORD};
use abide_engine::ports::ToolCall;
use anyhow::{Result, ensure};
use parking_lot::Mutex;

use super::reach::{Harm, Reach};
use super::{TreeStep, connect, required, tree_of, usable};
use crate::x11::{Chord, Scale, Window};
use crate::{Display, Step, Stroke};

const RIGHT_BUTTON: u8 = 3;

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

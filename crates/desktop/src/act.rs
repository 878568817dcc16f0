//! Carrying out a step's input, a little at a time, so that it can stop at any moment with nothing left pressed.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::Step;
use crate::x11::{Chord, Keyboard, Point, Scale, Scene, Window, X};

/// Apps drop or reorder input that comes with no gap at all.
const GAP: Duration = Duration::from_millis(6);
const DRAG_GAP: Duration = Duration::from_millis(15);
/// Keeps a window manager that ignores the request from holding the step.
const RAISE_TIME: Duration = Duration::from_secs(2);

/// Each reason finishes "Nothing was done: …" or "Cut short: …".
pub enum Acted {
    Wholly,
    Partly(String),
    Not(String),
}

/// Why a step must stop now.
pub type Interruption<'a> = dyn Fn() -> Option<&'static str> + 'a;

pub struct Actor<'a> {
    pub x: &'a X,
    pub scene: &'a Scene,
    /// Those that were judged, as `windows_of` orders them.
    pub windows: Vec<&'a Window>,
    pub interruption: &'a Interruption<'a>,
    /// Why a text must not go on, given the character that was typed last. It may ask the app, so it is not frozen.
    pub before_char: &'a dyn Fn(char) -> Option<&'static str>,
    /// The window in which a person approved the step may be covering the one that it is for.
    pub may_raise: bool,
}

impl Actor<'_> {
    pub fn act(&self, step: &Step) -> Result<Acted> {
        let scale = Scale::of(self.x.size);
        let points = match step.points().into_iter().map(|point| scale.to_screen(point)).collect::<Result<Vec<_>>>() {
            Ok(points) => points,
            Err(error) => return Ok(Acted::Not(error.to_string())),
        };
        let Some(window) = self.windows.first().filter(|_| !matches!(step, Step::Tree(..))) else {
            return Ok(Acted::Not("it is no input".into()));
        };
        let asks_for_focus = matches!(step, Step::Focus(_));
        let has_to_focus = points.is_empty() && !self.scene.is_managed;
        if asks_for_focus || (self.may_raise || has_to_focus) && !self.is_aimed(&points)? {
            self.raise(window, &points)?;
        }
        match step {
            Step::Screenshot | Step::Windows | Step::Focus(_) | Step::Tree(..) => {
                self.repeat(1, "step", &[], |_| Ok(()))
            }
            Step::Move(_) => self.repeat(1, "move", &points, |_| self.x.move_to(points[0])),
            Step::Click { button, count, .. } => self.click(window, points[0], *button, *count, "click"),
            Step::Scroll { button, count, .. } => self.click(window, points[0], *button, *count, "notch"),
            Step::Drag { button, time, .. } => self.drag(&points, *button, *time),
            Step::Type(text) => {
                let chars = Vec::from_iter(text.chars());
                let objection = |done: usize| (self.before_char)(chars[done.checked_sub(1)?]);
                self.press(&Vec::from_iter(text.chars().map(Chord::of_char)), "character", objection)
            }
            Step::Key(chord) => self.press(std::slice::from_ref(chord), "key", |_| None),
        }
    }

    /// Whether the judged windows are at the points or, with no points, have the keyboard.
    fn is_aimed(&self, points: &[Point]) -> Result<bool> {
        let frames = match points {
            [] => vec![self.x.keyboard_frame()?],
            _ => points.iter().map(|point| self.x.frame_at(*point)).collect::<Result<_>>()?,
        };
        Ok(frames.iter().zip(&self.windows).all(|(frame, window)| *frame == window.frame))
    }

    fn raise(&self, window: &Window, points: &[Point]) -> Result<()> {
        if window.is_background() {
            return Ok(());
        }
        self.x.raise(window, self.scene.is_managed)?;
        let began = Instant::now();
        while !self.is_aimed(points)? && began.elapsed() < RAISE_TIME && (self.interruption)().is_none() {
            sleep(DRAG_GAP);
        }
        Ok(())
    }

    /// Sends some input, or says why not. No window can come between the check and the input.
    fn send(&self, points: &[Point], input: impl FnOnce() -> Result<()>) -> Result<Option<&'static str>> {
        self.x.frozen(|| match (self.interruption)() {
            Some(why) => Ok(Some(why)),
            None if !self.is_aimed(points)? => Ok(Some("another window would get the input")),
            None => input().map(|()| None),
        })
    }

    fn repeat(
        &self,
        count: usize,
        noun: &str,
        points: &[Point],
        mut input: impl FnMut(usize) -> Result<()>,
    ) -> Result<Acted> {
        for done in 0..count {
            if let Some(why) = self.send(points, || input(done))? {
                return Ok(cut(why, done, count, noun));
            }
            sleep(GAP);
        }
        Ok(Acted::Wholly)
    }

    fn click(&self, window: &Window, at: Point, button: u8, count: u8, noun: &str) -> Result<Acted> {
        self.repeat(count.into(), noun, &[at], |_| {
            self.x.move_to(at)?;
            self.give_focus(window)?;
            self.x.button(button, true)?;
            self.x.button(button, false)
        })
    }

    /// What a window manager does at a click.
    fn give_focus(&self, window: &Window) -> Result<()> {
        if self.scene.is_managed || window.is_popup || window.is_background() {
            return Ok(());
        }
        self.x.focus(window)
    }

    fn drag(&self, points: &[Point], button: u8, time: Duration) -> Result<Acted> {
        let (from, to) = (points[0], points[1]);
        let pressed = self.send(points, || {
            self.x.move_to(from)?;
            self.give_focus(self.windows[0])?;
            self.x.button(button, true)
        });
        if let Some(why) = pressed? {
            return Ok(Acted::Not(why.into()));
        }
        // Apps take a single jump for a click.
        let (moves, mut acted) = ((time.div_duration_f64(DRAG_GAP) as i32).max(4), Acted::Wholly);
        for done in 0..=moves {
            sleep(DRAG_GAP);
            if let Some(why) = (self.interruption)() {
                acted = Acted::Partly(format!("{why}, and the button was released {}% of the way", done * 100 / moves));
                break;
            }
            let along = |from: i32, to: i32| from + (to - from) * (done + 1).min(moves) / moves;
            self.x.move_to(Point { x: along(from.x, to.x), y: along(from.y, to.y) })?;
            self.x.sync()?;
        }
        self.x.button(button, false)?;
        self.x.sync()?;
        Ok(acted)
    }

    fn press(&self, chords: &[Chord], noun: &str, objection: impl Fn(usize) -> Option<&'static str>) -> Result<Acted> {
        let mut keyboard = Keyboard::open(self.x)?;
        for (done, chord) in chords.iter().enumerate() {
            if let Some(why) = objection(done) {
                return Ok(cut(why, done, chords.len(), noun));
            }
            let why = match keyboard.keys_for(chord)? {
                Some(keys) => self.send(&[], || keyboard.press(&keys))?,
                None => Some("the keyboard has no free key to type the next one with"),
            };
            if let Some(why) = why {
                return Ok(cut(why, done, chords.len(), noun));
            }
            sleep(GAP);
        }
        Ok(Acted::Wholly)
    }
}

fn cut(why: &str, done: usize, count: usize, noun: &str) -> Acted {
    if done == 0 { Acted::Not(why.into()) } else { Acted::Partly(format!("{why} after {noun} {done} of {count}")) }
}

//! The part that scrolls. Only what is in view is laid out, so a frame of a long job costs no more than a short one's.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use abide_core::Record;
use abide_core::story::{Body, Item, Step, StepState, Story};
use ratatui::text::Line;

use super::items;
use super::wrap::{Paragraph, fit};

/// Paging through a long job must not keep all of it laid out.
const MAX_LAID_OUT: usize = 500;

/// Orders the blocks: an item's own key, or for a note one that falls after the event before it.
type Key = (u64, usize);
/// A block, and a row of it.
type Place = (Key, usize);

const FIRST_NOTE: usize = usize::MAX / 2;
const PRESENT: Key = (u64::MAX, 0);
const APPROVAL: Key = (u64::MAX, 1);
const END: Place = ((u64::MAX, 2), 0);

#[derive(Default)]
pub struct Transcript {
    pub story: Story,
    /// The events taken so far, for as long as those before them are being read.
    latest: Option<Vec<Record>>,
    /// What the chat itself said.
    notes: BTreeMap<Key, Vec<Paragraph>>,
    /// The first row in view. With none, the view follows the end.
    top: Option<Place>,
    /// Rows to scroll by at the next frame.
    owed: isize,
    height: usize,
    width: usize,
    in_full: bool,
    laid_out: HashMap<Key, (u64, Rc<[Line<'static>]>)>,
}

/// What changes from frame to frame.
pub struct Fresh<'a> {
    pub present: Vec<Paragraph>,
    pub approval: Vec<Paragraph>,
    pub running_step: &'a dyn Fn(&Step) -> Vec<Paragraph>,
}

impl Transcript {
    pub fn take(&mut self, record: Record) {
        self.story.take(&record);
        if let Some(latest) = &mut self.latest {
            latest.push(record);
        }
    }

    pub fn expect_earlier(&mut self) {
        self.latest = Some(Vec::new());
    }

    pub fn take_earlier(&mut self, story: Story) {
        self.story = story;
        self.latest.take().iter().flatten().for_each(|record| self.story.take(record));
        self.laid_out.clear();
    }

    pub fn is_whole(&self) -> bool {
        self.latest.is_none()
    }

    pub fn note(&mut self, note: Vec<Paragraph>) -> Key {
        let key = (self.story.seq, FIRST_NOTE + self.notes.len());
        self.notes.insert(key, note);
        key
    }

    /// Adds a note, and brings its beginning into view.
    pub fn tell(&mut self, note: Vec<Paragraph>) {
        self.top = Some((self.note(note), 0));
    }

    pub fn show_approval(&mut self) {
        self.top = Some((APPROVAL, 0));
    }

    pub fn show_start(&mut self) {
        self.top = Some(Place::default());
    }

    pub fn show_end(&mut self) {
        (self.top, self.owed) = (None, 0);
    }

    pub fn has_more_below(&self) -> bool {
        self.top.is_some()
    }

    pub fn scroll(&mut self, rows: isize) {
        self.owed += rows;
    }

    pub fn page(&self) -> isize {
        (self.height as isize - 1).max(1)
    }

    pub fn toggle_in_full(&mut self) {
        self.in_full = !self.in_full;
        self.laid_out.clear();
    }

    /// The rows in view.
    pub fn view(&mut self, fresh: &Fresh, width: usize, height: usize) -> Vec<Line<'static>> {
        if width != self.width || self.laid_out.len() > MAX_LAID_OUT {
            self.laid_out.clear();
        }
        (self.width, self.height) = (width, height);
        for (key, paragraphs) in [(PRESENT, &fresh.present), (APPROVAL, &fresh.approval)] {
            self.laid_out.insert(key, (0, fit(paragraphs, width).into()));
        }
        let (last_top, owed) = (self.up(fresh, END, height), std::mem::take(&mut self.owed));
        let from = self.top.map_or(last_top, |top| top.min(last_top));
        let top =
            if owed < 0 { self.up(fresh, from, owed.unsigned_abs()) } else { self.down(fresh, from, owed as usize) };
        // The very start stays the start, so that it is shown once it has been read.
        let waits_for_start = self.top == Some(Place::default()) && owed == 0 && !self.is_whole();
        if !waits_for_start {
            self.top = (top < last_top).then_some(top);
        }
        let (mut rows, (mut key, mut skip)) = (Vec::new(), top.min(last_top));
        while rows.len() < height && key < END.0 {
            rows.extend(self.rows(fresh, key).iter().skip(skip).take(height - rows.len()).cloned());
            (key, skip) = (self.after(key), 0);
        }
        rows
    }

    fn up(&mut self, fresh: &Fresh, (mut key, mut row): Place, mut by: usize) -> Place {
        while by > row {
            let Some(before) = self.before(key) else { return (key, 0) };
            (by, key, row) = (by - row, before, self.rows(fresh, before).len());
        }
        (key, row - by)
    }

    fn down(&mut self, fresh: &Fresh, (mut key, row): Place, by: usize) -> Place {
        let mut row = row + by;
        while key < END.0 {
            let Some(rest) = row.checked_sub(self.rows(fresh, key).len()) else { return (key, row) };
            (key, row) = (self.after(key), rest);
        }
        END
    }

    fn before(&self, key: Key) -> Option<Key> {
        let item = self.story.items[..self.story.items.partition_point(|item| item.key < key)].last();
        let note = self.notes.range(..key).next_back().map(|(key, _)| *key);
        let others = [item.map(|item| item.key), note, Some(PRESENT), Some(APPROVAL)];
        others.into_iter().flatten().filter(|other| *other < key).max()
    }

    fn after(&self, key: Key) -> Key {
        let item = self.story.items.get(self.story.items.partition_point(|item| item.key <= key));
        let note = self.notes.range((key.0, key.1 + 1)..).next().map(|(key, _)| *key);
        let others = [item.map(|item| item.key), note, Some(PRESENT), Some(APPROVAL)];
        others.into_iter().flatten().filter(|other| *other > key).min().unwrap_or(END.0)
    }

    fn item(&self, key: Key) -> Option<&Item> {
        self.story.items.binary_search_by_key(&key, |item| item.key).ok().map(|at| &self.story.items[at])
    }

    fn rows(&mut self, fresh: &Fresh, key: Key) -> Rc<[Line<'static>]> {
        let item = self.item(key);
        let changed = item.map_or(0, |item| item.changed);
        if let Some((_, rows)) = self.laid_out.get(&key).filter(|(at, _)| *at == changed) {
            return rows.clone();
        }
        let is_small = |item: Option<&Item>| item.is_some_and(|item| items::is_small(&item.body));
        let is_close = is_small(item) && is_small(self.before(key).and_then(|before| self.item(before)));
        let with_gap = |paragraphs: &[Paragraph]| -> Rc<[Line]> {
            (!is_close).then(Line::default).into_iter().chain(fit(paragraphs, self.width)).collect()
        };
        let rows = match item.map(|item| &item.body) {
            Some(Body::Step(step @ Step { state: StepState::Running, unit: None, .. })) => {
                return with_gap(&(fresh.running_step)(step));
            }
            Some(body) => with_gap(&items::body(body, self.width, self.in_full)),
            None => self.notes.get(&key).map(|note| with_gap(note)).unwrap_or_default(),
        };
        self.laid_out.insert(key, (changed, rows.clone()));
        rows
    }
}

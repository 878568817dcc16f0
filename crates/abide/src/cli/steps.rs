//! A job's live steps, on stderr: one line a step, which on a terminal counts its time until it is done.

use std::collections::HashMap;
use std::time::Duration;

use abide_core::{CallId, Event, JobId, JobView, Purpose, Record, Status};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use jiff::Timestamp;

use super::follow::{Update, gone_line};
use super::narrate::{Narrator, Told};
use crate::terminal::{clean, note};

pub struct Steps {
    narrator: Narrator,
    began: Timestamp,
    /// Events up to here happened before anyone was looking, and are not shown again.
    shown_after: u64,
    lines: MultiProgress,
    /// None is the request to the model.
    live: HashMap<Option<CallId>, ProgressBar>,
    last_trouble: Option<String>,
}

impl Steps {
    pub fn new(job: &JobId, began: Timestamp, shown_after: u64) -> Self {
        let (lines, live, last_trouble) = Default::default();
        Self { narrator: Narrator::new(job), began, shown_after, lines, live, last_trouble }
    }

    pub fn show(&mut self, update: &Update) {
        match update {
            Update::Event(record) => self.show_event(record),
            Update::State(job) => self.show_trouble(job),
            Update::ServerGone { crashed } => self.print(Timestamp::now(), gone_line(*crashed)),
        }
    }

    fn show_event(&mut self, record: &Record) {
        match &record.event {
            Event::Requested { purpose: Purpose::Reflection, .. } => {}
            Event::Requested { .. } => self.start(None, "thinking", record.at),
            Event::Replied { .. } | Event::RequestFailed { .. } | Event::RequestAbandoned { .. } => {
                drop(self.live.remove(&None))
            }
            _ => {}
        }
        let line = match self.narrator.tell(record).0 {
            Told::Nothing | Told::Detail(_) => return,
            // Without a terminal no line can be redrawn, so a step's start gets one of its own.
            Told::Started(_, summary) if self.lines.is_hidden() => format!("… {summary}"),
            Told::Started(call, summary) => return self.start(Some(call), &summary, record.at),
            Told::Finished(call, line) => {
                self.live.remove(&Some(call));
                line
            }
            Told::News(line) => line,
        };
        if record.seq > self.shown_after {
            self.print(record.at, &line);
        }
    }

    /// No event announces a wait for a slot, or for the store.
    fn show_trouble(&mut self, job: &JobView) {
        let trouble = job
            .state
            .reason
            .clone()
            .filter(|_| matches!(job.state.status, Status::Queued | Status::Waiting) && job.state.until.is_none());
        if let Some(reason) = trouble.as_ref().filter(|_| trouble != self.last_trouble) {
            self.print(Timestamp::now(), &format!("{}: {reason}", job.state.status));
        }
        self.last_trouble = trouble;
    }

    fn start(&mut self, key: Option<CallId>, summary: &str, at: Timestamp) {
        if self.lines.is_hidden() {
            return;
        }
        let style = ProgressStyle::with_template("{elapsed:>7}  {spinner} {wide_msg}").expect("the template is valid");
        let elapsed = Timestamp::now().duration_since(at).try_into().unwrap_or_default();
        let line =
            ProgressBar::new_spinner().with_style(style).with_elapsed(elapsed).with_finish(ProgressFinish::AndClear);
        let line = self.lines.add(line.with_message(clean(summary)));
        line.enable_steady_tick(Duration::from_millis(100));
        self.live.insert(key, line);
    }

    /// A line that stays, with the time since the job began.
    pub fn print(&self, at: Timestamp, line: &str) {
        let seconds = at.duration_since(self.began).as_secs().max(0);
        let clock = format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
        self.lines.suspend(|| note(format!("{clock}  {line}")));
    }
}

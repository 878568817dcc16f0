//! What the simulated store holds. Each event goes through JSON on its way in.

use std::collections::BTreeMap;

use abide_core::*;
use abide_engine::ports::{Commit, LedgerLine, PauseOrder, Posting, Shelf, StoreError};
use bytes::Bytes;
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

#[derive(Default)]
pub struct Disk {
    /// Postings count too.
    pub commits: u32,
    pub epoch: u32,
    pub full_until: Timestamp,
    /// Oldest first.
    pub jobs: Vec<Row>,
    pub blobs: BTreeMap<(JobId, Hash), (Blob, Bytes)>,
    pub receipts: BTreeMap<String, (Hash, Option<JobId>)>,
    pub signals: Vec<Signal>,
    pub pause_order: Option<PauseOrder>,
    /// Oldest first.
    pub ledger: Vec<LedgerLine>,
    /// A notification's number is its place, counted from 1. One that is delivered leaves a gap.
    pub outbox: Vec<Option<Notification>>,
    /// By their numbers.
    pub letters: BTreeMap<u64, Letter>,
    /// Oldest first.
    pub messages: Vec<Message>,
    pub documents: BTreeMap<(Shelf, String), Value>,
    /// The latest number given to a letter or a message.
    numbers: u64,
    /// The job of the latest commit, and its state then.
    pub latest: Option<(JobId, JobState)>,
}

pub struct Row {
    pub view: JobView,
    pub under_way: bool,
    pub journal: Vec<Record>,
}

pub enum Write {
    Commit(Box<Commit>),
    Posting(Box<Posting>),
}

impl Disk {
    pub fn take_over(&mut self) -> u32 {
        self.epoch += 1;
        self.epoch
    }

    pub fn row(&self, job: &JobId) -> Option<&Row> {
        self.jobs.iter().find(|row| row.view.head.id == *job)
    }

    pub fn ids(&self) -> Vec<JobId> {
        self.jobs.iter().map(|row| row.view.head.id.clone()).collect()
    }

    pub fn balance(&self) -> f64 {
        self.ledger.last().map_or(0.0, |line| line.balance)
    }

    fn book(&mut self, at: Timestamp, amount: f64, job: Option<JobId>) {
        self.ledger.push(LedgerLine { at, amount, balance: self.balance() + amount, job, note: None });
    }

    pub fn admit(&self, epoch: u32, write: &Write) -> Result<(), StoreError> {
        let (receipt, has_moved) = match write {
            Write::Posting(posting) => {
                (&posting.receipt, posting.letter_delivered.is_some_and(|number| !self.letters.contains_key(&number)))
            }
            Write::Commit(commit) => {
                let seq = self.row(&commit.job).map(|row| row.journal.len() as u64);
                (&commit.receipt, seq.unwrap_or(0) != commit.expected_seq || seq.is_some() == commit.head.is_some())
            }
        };
        if epoch != self.epoch {
            Err(StoreError::Fenced)
        } else if receipt.as_ref().is_some_and(|receipt| self.receipts.contains_key(&receipt.key)) {
            Err(StoreError::KeyTaken)
        } else if has_moved {
            Err(StoreError::Moved)
        } else {
            Ok(())
        }
    }

    /// Returns the records as a reader will find them.
    pub fn insert(&mut self, commit: Commit) -> Vec<Record> {
        let Commit { job, records, head, state, under_way, spent, blobs, receipt, signals, outbox, letters, .. } =
            commit;
        if spent > 0.0 {
            self.book(state.updated_at, -spent, Some(job.clone()));
        }
        if let Some(head) = head {
            self.jobs.push(Row { view: JobView { head, state: JobState::default() }, under_way, journal: Vec::new() });
        }
        self.latest = Some((job.clone(), state.clone()));
        let row = self.jobs.iter_mut().find(|row| row.view.head.id == job).expect("the commit was admitted");
        let read_back: Vec<_> = records.iter().map(through_json).collect();
        row.journal.extend(read_back.clone());
        (row.view.state, row.under_way) = (state, under_way);
        self.blobs.extend(blobs.into_iter().map(|(blob, bytes)| ((job.clone(), blob.hash.clone()), (blob, bytes))));
        self.receipts.extend(receipt.map(|receipt| (receipt.key, (receipt.request, Some(job)))));
        self.post(Posting { signals, outbox, letters, ..Posting::default() });
        read_back
    }

    pub fn has_message(&self, id: &MessageId) -> bool {
        self.messages.iter().any(|message| message.id == *id)
    }

    /// Returns the messages that it took.
    pub fn post(&mut self, posting: Posting) -> Vec<Message> {
        let Posting { drop, pause_order, top_up, delivered, receipt, signals, outbox, .. } = posting;
        self.letters.retain(|number, _| Some(*number) != posting.letter_delivered);
        for letter in &posting.letters {
            self.numbers += 1;
            self.letters.insert(self.numbers, through_json(letter));
        }
        self.messages.retain(|message| Some(&message.room) != posting.clear_room.as_ref());
        let before = self.messages.len();
        for message in &posting.messages {
            if !self.has_message(&message.id) && message.thread.as_ref().is_none_or(|thread| self.has_message(thread)) {
                self.numbers += 1;
                self.messages.push(Message { seq: self.numbers, ..through_json(message) });
            }
        }
        for document in posting.documents {
            match document.body {
                Some(body) => self.documents.insert((document.shelf, document.name), body),
                None => self.documents.remove(&(document.shelf, document.name)),
            };
        }
        if let Some(top_up) = top_up {
            self.book(top_up.at, top_up.amount, None);
        }
        if let Some(job) = drop {
            self.jobs.retain(|row| row.view.head.id != job);
            self.receipts.retain(|_, (_, of)| of.as_ref() != Some(&job));
        }
        if let Some(order) = pause_order {
            self.pause_order = order;
        }
        if let Some(number) = delivered {
            self.outbox[number as usize - 1] = None;
        }
        self.receipts.extend(receipt.map(|receipt| (receipt.key, (receipt.request, None))));
        self.signals.extend(signals.iter().map(through_json));
        self.outbox.extend(outbox.iter().map(through_json).map(Some));
        self.commits += 1;
        self.messages[before..].to_vec()
    }
}

fn through_json<T: Serialize + DeserializeOwned>(value: &T) -> T {
    let line = serde_json::to_string(value).expect("it is JSON");
    serde_json::from_str(&line).unwrap_or_else(|error| panic!("{line} does not read back: {error}"))
}

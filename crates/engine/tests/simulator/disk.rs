//! What the simulated store holds. Each event goes through JSON on its way in.

use std::collections::BTreeMap;

use abide_core::*;
use abide_engine::ports::{Commit, LedgerLine, PauseOrder, Posting, StoreError};
use bytes::Bytes;
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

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
            Write::Posting(posting) => (&posting.receipt, false),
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
        let Commit { job, records, head, state, under_way, spent, blobs, receipt, signals, outbox, .. } = commit;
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
        self.post(Posting { signals, outbox, ..Posting::default() });
        read_back
    }

    pub fn post(&mut self, posting: Posting) {
        let Posting { drop, pause_order, top_up, delivered, receipt, signals, outbox } = posting;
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
    }
}

fn through_json<T: Serialize + DeserializeOwned>(value: &T) -> T {
    let line = serde_json::to_string(value).expect("it is JSON");
    serde_json::from_str(&line).unwrap_or_else(|error| panic!("{line} does not read back: {error}"))
}

//! One job's journal: its committed state, and changes on their way to the store.

use std::sync::Arc;

use abide_core::*;
use bytes::Bytes;

use crate::ports::{Commit, Receipt, SlotNeed, Store, StoreError};

pub(crate) struct Journal {
    store: Arc<dyn Store>,
    id: JobId,
    /// Only ever what the store has confirmed.
    job: Option<Arc<Job>>,
    /// The store may hold events that `job` does not.
    behind: bool,
}

/// Events that are decided and not yet committed. Nothing may act on them.
pub(crate) struct Change {
    pub job: Job,
    pub rows: Rows,
}

/// The events, and all that is committed with them.
#[derive(Default)]
pub(crate) struct Rows {
    records: Vec<Record>,
    pub blobs: Vec<(Blob, Bytes)>,
    pub receipt: Option<Receipt>,
    signals: Vec<Signal>,
    pub outbox: Vec<Notification>,
    pub letters: Vec<Letter>,
    pub dispatches: Vec<Dispatch>,
}

impl Rows {
    /// `job` is as the event leaves it.
    fn add(&mut self, job: &Job, record: Record) {
        self.signals.extend(job.signal_for(&record));
        self.outbox.extend(job.notification_for(&record));
        self.letters.extend(job.letters_for(&record));
        self.dispatches.extend(job.dispatch_for(&record));
        self.records.push(record);
    }
}

impl Change {
    pub fn to(job: &Job, blobs: Vec<(Blob, Bytes)>) -> Self {
        Self { job: job.clone(), rows: Rows { blobs, ..Rows::default() } }
    }

    pub fn creating(id: JobId, records: Vec<Record>) -> Self {
        let (mut job, mut rows) =
            (Job::new(id, &records[0]).expect("the first event creates the job"), Rows::default());
        for record in records {
            if record.seq > job.seq {
                job.apply(&record).expect("a decided event fits the state that it was decided on");
            }
            rows.add(&job, record);
        }
        Self { job, rows }
    }

    pub fn decide(self, input: Input, context: &Context) -> Result<Self, Refusal> {
        let Self { job, mut rows } = self;
        let job = advance(job, input, context, &mut |job, record| rows.add(job, record))?;
        Ok(Self { job, rows })
    }
}

impl Journal {
    pub fn new(store: Arc<dyn Store>, id: JobId) -> Self {
        Self { store, id, job: None, behind: true }
    }

    pub fn job(&self) -> Option<&Job> {
        self.job.as_deref()
    }

    pub fn shared_job(&self) -> Option<&Arc<Job>> {
        self.job.as_ref()
    }

    /// Reads whatever the store has beyond the state in hand.
    pub async fn catch_up(&mut self) -> Result<(), StoreError> {
        self.catch_up_with(|_, _| {}).await
    }

    /// `follow` sees each event, and the job after it.
    pub async fn catch_up_with(&mut self, mut follow: impl FnMut(&Job, &Record)) -> Result<(), StoreError> {
        while self.behind {
            let records = match self.store.events(&self.id, self.seq()).await {
                // The part that was read before it went would look like a job with work to do.
                Err(StoreError::Expired) => {
                    self.job = None;
                    Vec::new()
                }
                records => records?,
            };
            self.behind = !records.is_empty();
            for record in &records {
                let applied = match &mut self.job {
                    Some(job) => Arc::make_mut(job).apply(record),
                    None => Job::new(self.id.clone(), record).map(|job| self.job = Some(job.into())),
                };
                applied.map_err(|inconsistent| StoreError::Unreadable(inconsistent.to_string()))?;
                self.job.iter().for_each(|job| follow(job, record));
            }
        }
        Ok(())
    }

    pub async fn commit(&mut self, change: Change, credits: bool) -> Result<(), StoreError> {
        let Change { job, rows: Rows { records, blobs, receipt, signals, outbox, letters, dispatches } } = change;
        if records.is_empty() && receipt.is_none() {
            return Ok(());
        }
        let expected_seq = self.seq();
        let commit = Commit {
            job: self.id.clone(),
            expected_seq,
            records,
            head: self.job.is_none().then(|| job.head()),
            state: job.state(),
            under_way: is_under_way(&job),
            slot: match (job.slot, job.wants_slot()) {
                (true, _) => SlotNeed::Held,
                (false, true) => SlotNeed::Wanted { of_agent: job.spec.limits.running.map(u32::from) },
                (false, false) => SlotNeed::None,
            },
            spent: if credits { cost(Some(&job)) - cost(self.job()) } else { 0.0 },
            blobs,
            receipt,
            signals,
            outbox,
            letters,
            dispatches,
        };
        let result = self.store.append(commit).await;
        self.behind = result.is_err();
        match result {
            Ok(()) => self.job = Some(job.into()),
            Err(error) => {
                let landed = self.catch_up().await.is_ok() && self.seq() > expected_seq && self.job() == Some(&job);
                if !landed {
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    fn seq(&self) -> u64 {
        self.job.as_ref().map_or(0, |job| job.seq)
    }
}

pub(crate) fn cost(job: Option<&Job>) -> f64 {
    job.and_then(|job| job.usage.cost).unwrap_or_default()
}

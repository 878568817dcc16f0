//! The simulated store. Each event goes through JSON on its way in, and its commits are where crashes are aimed.

use std::collections::BTreeMap;

use abide_core::*;
use abide_engine::ports::{Commit, JobPage, JobQuery, Store, StoreError};
use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use tokio::time::sleep;

use crate::history::{Fact, Written};
use crate::lies::{self, Lie};
use crate::server::Server;
use crate::setup::CrashPoint;

/// Small, so that most journals take several reads.
const PAGE_EVENTS: usize = 16;

#[derive(Default)]
pub struct Disk {
    pub commits: u32,
    pub epoch: u32,
    full_until: Timestamp,
    /// Oldest first.
    jobs: Vec<Row>,
    blobs: BTreeMap<(JobId, Hash), (Blob, Bytes)>,
    receipts: BTreeMap<String, (Hash, JobId)>,
}

struct Row {
    view: JobView,
    under_way: bool,
    journal: Vec<Record>,
}

impl Disk {
    pub fn take_over(&mut self) -> u32 {
        self.epoch += 1;
        self.epoch
    }

    fn row(&self, job: &JobId) -> Option<&Row> {
        self.jobs.iter().find(|row| row.view.head.id == *job)
    }

    fn admit(&self, epoch: u32, commit: &Commit) -> Result<(), StoreError> {
        let seq = self.row(&commit.job).map(|row| row.journal.len() as u64);
        if epoch != self.epoch {
            Err(StoreError::Fenced)
        } else if commit.receipt.as_ref().is_some_and(|receipt| self.receipts.contains_key(&receipt.key)) {
            Err(StoreError::KeyTaken)
        } else if seq.unwrap_or(0) != commit.expected_seq || seq.is_some() == commit.head.is_some() {
            Err(StoreError::Moved)
        } else {
            Ok(())
        }
    }

    /// Returns the records as a reader will find them.
    fn insert(&mut self, commit: Commit) -> Vec<Record> {
        let Commit { job, records, head, state, under_way, blobs, receipt, .. } = commit;
        if let Some(head) = head {
            self.jobs.push(Row { view: JobView { head, state: JobState::default() }, under_way, journal: Vec::new() });
        }
        let row = self.jobs.iter_mut().find(|row| row.view.head.id == job).expect("the commit was admitted");
        let read_back: Vec<_> = records.iter().map(through_json).collect();
        row.journal.extend(read_back.clone());
        (row.view.state, row.under_way) = (state, under_way);
        self.blobs.extend(blobs.into_iter().map(|(blob, bytes)| ((job.clone(), blob.hash.clone()), (blob, bytes))));
        self.receipts.extend(receipt.map(|receipt| (receipt.key, (receipt.request, job))));
        self.commits += 1;
        read_back
    }
}

fn through_json(record: &Record) -> Record {
    let line = serde_json::to_string(record).expect("an event is JSON");
    serde_json::from_str(&line).unwrap_or_else(|error| panic!("{line} does not read back: {error}"))
}

impl Server {
    /// It goes on after a crash, as a statement does that is already on its way to a database.
    async fn write(self, commit: Commit) -> Result<(), StoreError> {
        let world = &self.world;
        world.boundary.notify_waiters();
        if world.fault(|faults| faults.crash_at_commit) {
            self.crash();
        }
        sleep(world.time(&[2, 2, 5, 200])).await;

        if world.fault(|faults| faults.disk_fills) {
            world.disk.lock().full_until = world.now() + world.time(&[20_000]);
        }
        if world.now() < world.disk.lock().full_until || world.fault(|faults| faults.commit_fails) {
            return Err(self.failure("commit failed unwritten"));
        }
        let admitted = world.disk.lock().admit(self.epoch, &commit);
        admitted.inspect_err(|refusal| world.saw(format!("commit refused: {refusal:?}")))?;

        let number = world.disk.lock().commits + 1;
        if self.crashes_at(CrashPoint::Before(number)) {
            return Err(self.failure("crash before a commit"));
        }
        lies::written_instead(&self, commit).into_iter().for_each(|commit| self.put_on_disk(commit));
        world.boundary.notify_waiters();
        if self.crashes_at(CrashPoint::After(number)) {
            return Err(self.failure("crash after a commit"));
        }

        sleep(world.time(&[2])).await;
        if world.fault(|faults| faults.commit_fails) { Err(self.failure("commit failed written")) } else { Ok(()) }
    }

    fn put_on_disk(&self, commit: Commit) {
        let (job, state, under_way) = (commit.job.clone(), commit.state.clone(), commit.under_way);
        let blobs = commit.blobs.iter().map(|(blob, _)| blob.hash.clone()).collect();
        let records = self.world.disk.lock().insert(commit);
        let processes = self.world.machine.lock().processes(&job);
        let written = Written { epoch: self.epoch, records, state, under_way, blobs, processes };
        self.world.note(Some(&job), Fact::Committed(Box::new(written)));
    }

    fn crashes_at(&self, point: CrashPoint) -> bool {
        // The next server reaches the same number again, and must get past it.
        let aimed = self.world.setup.crash == Some(point) && self.epoch == 1;
        let crashes = aimed || self.world.fault(|faults| faults.crash_at_commit);
        if crashes {
            self.crash();
        }
        crashes
    }

    fn failure(&self, situation: &str) -> StoreError {
        self.world.saw(situation);
        StoreError::Failed(situation.into())
    }

    async fn read<T>(&self, query: impl FnOnce(&Disk) -> T) -> Result<T, StoreError> {
        self.spend(&[2]).await;
        if self.world.fault(|faults| faults.read_fails) {
            return Err(self.failure("read failed"));
        }
        Ok(query(&self.world.disk.lock()))
    }
}

#[async_trait]
impl Store for Server {
    async fn append(&self, commit: Commit) -> Result<(), StoreError> {
        self.alive().await;
        let job = commit.job.clone();
        let result = tokio::spawn(self.clone().write(commit)).await.expect("the write does not panic");
        self.alive().await;
        result.inspect_err(|_| self.world.note(Some(&job), Fact::CommitFailed))
    }

    async fn events(&self, job: &JobId, after: u64) -> Result<Vec<Record>, StoreError> {
        self.read(|disk| {
            let records = disk.row(job).into_iter().flat_map(|row| &row.journal);
            records.skip(after as usize).take(PAGE_EVENTS).cloned().collect()
        })
        .await
        .map(|records| lies::read_instead(&self.world, records))
    }

    async fn blob(&self, job: &JobId, hash: &Hash) -> Result<Option<(Blob, Bytes)>, StoreError> {
        self.read(|disk| disk.blobs.get(&(job.clone(), hash.clone())).cloned()).await
    }

    async fn ids(&self, _: &str) -> Result<Vec<JobId>, StoreError> {
        unreachable!("the person uses whole ids")
    }

    async fn job(&self, job: &JobId) -> Result<Option<JobView>, StoreError> {
        self.read(|disk| disk.row(job).map(|row| row.view.clone())).await
    }

    async fn jobs(&self, _: &JobQuery) -> Result<JobPage, StoreError> {
        unreachable!("the person lists no jobs")
    }

    async fn under_way(&self) -> Result<Vec<JobId>, StoreError> {
        let listed = |row: &&Row| row.under_way && !self.world.lies(Lie::StoreListsNothingUnderWay);
        self.read(|disk| disk.jobs.iter().filter(listed).map(|row| row.view.head.id.clone()).collect()).await
    }

    async fn receipt(&self, key: &str) -> Result<Option<(Hash, JobId)>, StoreError> {
        self.read(|disk| disk.receipts.get(key).cloned()).await
    }
}

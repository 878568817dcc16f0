//! The simulated store. Its commits are where crashes are aimed.

use abide_core::*;
use abide_engine::ports::{
    Commit, FeedEntry, FeedKind, JobPage, JobQuery, LedgerLine, MessageQuery, PauseOrder, Posting, QueuedDispatch,
    QueuedLetter, Shelf, Store, StoreError,
};
use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use serde_json::Value;
use tokio::time::sleep;

use crate::disk::{Disk, Row, Write};
use crate::history::{Fact, Written};
use crate::lies::{self, Lie};
use crate::server::Server;
use crate::setup::CrashPoint;
use crate::{runs, team};

/// Small, so that most journals take several reads.
const PAGE_EVENTS: usize = 16;
const PAGE_LETTERS: usize = 3;

impl Server {
    /// It goes on after a crash, as a statement does that is already on its way to a database.
    async fn write(self, write: Write) -> Result<(), StoreError> {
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
        let admitted = world.disk.lock().admit(self.epoch, &write);
        admitted.inspect_err(|refusal| world.saw(format!("commit refused: {refusal:?}")))?;

        let number = world.disk.lock().commits + 1;
        if self.crashes_at(CrashPoint::Before(number)) {
            return Err(self.failure("crash before a commit"));
        }
        let balance = world.disk.lock().balance();
        match write {
            Write::Commit(commit) => {
                lies::written_instead(&self, *commit).into_iter().for_each(|it| self.put_on_disk(it))
            }
            Write::Posting(posting) => self.post_on_disk(posting),
        }
        let new_balance = world.disk.lock().balance();
        if new_balance != balance {
            world.note(None, Fact::Balance(new_balance));
        }
        if world.setup.throw.is_some_and(|(_, commit)| commit == number) {
            world.aimed.notify_one();
        }
        world.boundary.notify_waiters();
        if self.crashes_at(CrashPoint::After(number)) {
            return Err(self.failure("crash after a commit"));
        }

        sleep(world.time(&[2])).await;
        if world.fault(|faults| faults.commit_fails) { Err(self.failure("commit failed written")) } else { Ok(()) }
    }

    fn put_on_disk(&self, mut commit: Commit) {
        team::lies::garble_commit(&self.world, &mut commit);
        runs::lies::garble_commit(&self.world, &mut commit);
        let (job, state, under_way) = (commit.job.clone(), commit.state.clone(), commit.under_way);
        let blobs = commit.blobs.iter().map(|(blob, _)| blob.hash.clone()).collect();
        let outbox = commit.outbox.iter().map(|notification| notification.id.clone()).collect();
        let records = self.world.disk.lock().insert(commit);
        let processes = self.world.machine.lock().processes(&job);
        let calm = self.world.is_calm() && !self.crashed.is_cancelled();
        let written = Written { epoch: self.epoch, records, state, under_way, blobs, outbox, processes, calm };
        self.world.note(Some(&job), Fact::Committed(Box::new(written)));
    }

    fn post_on_disk(&self, posting: Box<Posting>) {
        let mut written = lies::posted_instead(&self.world, (*posting).clone());
        team::lies::garble_posting(&self.world, &mut written);
        let shown = self.world.disk.lock().post(written);
        if posting.clear_room.is_some() {
            self.world.note(None, Fact::Cleared);
        }
        shown.into_iter().for_each(|message| self.world.note(None, Fact::Shown(Box::new(message))));
        if posting.letter_delivered.is_some() && self.world.disk.lock().letters.is_empty() {
            self.world.note(None, Fact::Letters(0));
        }
        if let Some(job) = &posting.drop {
            self.world.note(Some(job), Fact::Dropped);
        } else if posting.pause_order.is_some() {
            self.world.note(None, Fact::Posted(posting));
        }
    }

    async fn send(&self, write: Write) -> Result<(), StoreError> {
        self.alive().await;
        let result = tokio::spawn(self.clone().write(write)).await.expect("the write does not panic");
        self.alive().await;
        result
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
        let job = commit.job.clone();
        self.send(Write::Commit(Box::new(commit)))
            .await
            .inspect_err(|_| self.world.note(Some(&job), Fact::CommitFailed))
    }

    async fn post(&self, posting: Posting) -> Result<(), StoreError> {
        self.send(Write::Posting(Box::new(posting))).await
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

    async fn ids(&self, prefix: &str) -> Result<Vec<JobId>, StoreError> {
        self.read(|disk| disk.ids().into_iter().filter(|id| id.as_str().starts_with(prefix)).collect()).await
    }

    async fn job(&self, job: &JobId) -> Result<Option<JobView>, StoreError> {
        self.read(|disk| disk.row(job).map(|row| row.view.clone())).await
    }

    async fn jobs(&self, query: &JobQuery) -> Result<JobPage, StoreError> {
        let fits = |view: &&JobView| {
            let has_status = query.statuses.is_empty() || query.statuses.contains(&view.state.status);
            has_status && query.filter.fits(view) && !self.world.lies(Lie::StoreListsNoJobs)
        };
        let jobs = self
            .read(|disk| disk.jobs.iter().rev().map(|row| &row.view).filter(fits).take(query.limit).cloned().collect());
        Ok(JobPage { jobs: jobs.await?, next: None })
    }

    async fn under_way(&self) -> Result<Vec<JobId>, StoreError> {
        let listed = |row: &&Row| row.under_way && !self.world.lies(Lie::StoreListsNothingUnderWay);
        self.read(|disk| disk.jobs.iter().filter(listed).map(|row| row.view.head.id.clone()).collect()).await
    }

    async fn receipt(&self, key: &str) -> Result<Option<(Hash, Option<JobId>)>, StoreError> {
        self.read(|disk| disk.receipts.get(key).cloned()).await
    }

    async fn feed(&self, kind: Option<FeedKind>, after: u64) -> Result<Vec<FeedEntry>, StoreError> {
        assert_eq!(kind, Some(FeedKind::Signal), "only agents read the feed");
        let entry = |(Signal { job, root, .. }, seq): (&Signal, u64)| {
            let (job, root, fields) = (job.clone(), root.clone(), Default::default());
            FeedEntry { seq, kind: FeedKind::Signal, job, root, job_seq: None, fields }
        };
        self.read(|disk| disk.signals.iter().zip(1..).skip(after as usize).map(entry).collect()).await
    }

    async fn agents_signals(&self, root: &JobId, since: Timestamp) -> Result<u32, StoreError> {
        let counts = |signal: &&Signal| {
            let is_braked =
                matches!((&signal.by, &signal.what), (By::Agent { .. }, Signalled::Pause { .. } | Signalled::Resume));
            is_braked && signal.root == *root && signal.at > since && !self.world.lies(Lie::StoreCountsNoSignals)
        };
        self.read(|disk| disk.signals.iter().filter(counts).count() as u32).await
    }

    async fn pause_order(&self) -> Result<Option<PauseOrder>, StoreError> {
        self.read(|disk| disk.pause_order.clone()).await
    }

    async fn ledger(&self, limit: u32) -> Result<Vec<LedgerLine>, StoreError> {
        let mut lines: Vec<_> =
            self.read(|disk| disk.ledger.iter().rev().take(limit as usize).cloned().collect()).await?;
        if self.world.lies(Lie::StoreShowsEndlessCredit) {
            lines.iter_mut().for_each(|line| line.balance = 1e6);
        }
        Ok(lines)
    }

    async fn letters(&self, root: Option<&JobId>, after: u64) -> Result<Vec<QueuedLetter>, StoreError> {
        let fits = |(_, letter): &(&u64, &Letter)| root.is_none_or(|root| *root == letter.root);
        let queued =
            |(&number, letter): (&u64, &Letter)| QueuedLetter { number, restored: false, letter: letter.clone() };
        self.read(|disk| disk.letters.range(after + 1..).filter(fits).take(PAGE_LETTERS).map(queued).collect()).await
    }

    async fn messages(&self, query: &MessageQuery) -> Result<Vec<Message>, StoreError> {
        assert_eq!((query.after, query.before), (None, None), "only front ends page through a room");
        let fits = |message: &&Message| {
            message.room == query.room
                && query.id.as_ref().is_none_or(|id| *id == message.id)
                && query.thread.as_ref().is_none_or(|thread| thread == message.thread_or_own())
        };
        let mut all: Vec<_> = self.read(|disk| disk.messages.iter().filter(fits).cloned().collect()).await?;
        Ok(all.split_off(all.len().saturating_sub(query.limit)))
    }

    async fn documents(&self, shelf: Shelf) -> Result<Vec<Value>, StoreError> {
        self.read(|disk| {
            disk.documents.iter().filter(|(key, _)| key.0 == shelf).map(|(_, body)| body.clone()).collect()
        })
        .await
    }

    async fn document(&self, shelf: Shelf, name: &str) -> Result<Option<Value>, StoreError> {
        self.read(|disk| disk.documents.get(&(shelf, name.to_owned())).cloned()).await
    }

    async fn waiting_chats(&self) -> Result<Vec<Chat>, StoreError> {
        unreachable!("no job here has a chat")
    }

    async fn dispatches(&self, _: &Chat, _: usize) -> Result<Vec<QueuedDispatch>, StoreError> {
        unreachable!("no job here has a chat")
    }

    async fn next_in_outbox(&self) -> Result<Option<(u64, Notification)>, StoreError> {
        let oldest = self.read(|disk| (1..).zip(&disk.outbox).find_map(|(number, it)| Some((number, it.clone()?))));
        Ok(oldest.await?.filter(|_| !self.world.lies(Lie::StoreHidesTheOutbox)))
    }
}

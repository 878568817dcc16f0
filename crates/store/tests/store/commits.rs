//! Commits to write, and ways to read them back. A store does not fold events, so any will do.

use abide_core::*;
use abide_engine::ports::{Commit, FeedEntry, FeedKind, JobQuery, Posting, Receipt, Store};
use bytes::Bytes;
use jiff::Timestamp;

pub const AT: Timestamp = Timestamp::constant(1_800_000_000, 123_456_789);

/// A job's first commit, with one event.
pub fn first(job: &str) -> Commit {
    let head = JobHead { task: format!("the task of {job}"), ..JobHead::blank(job.into()) };
    Commit { head: Some(head), ..next(job, 0, &["first"]) }
}

/// One event for each text.
pub fn next(job: &str, expected_seq: u64, texts: &[&str]) -> Commit {
    let record =
        |(text, seq): (&&str, u64)| Record { seq, at: AT, event: Event::ReplyUnusable { reason: (*text).into() } };
    let revision = expected_seq + texts.len() as u64;
    Commit {
        slot: abide_engine::ports::SlotNeed::None,
        job: job.into(),
        expected_seq,
        records: texts.iter().zip(expected_seq + 1..).map(record).collect(),
        head: None,
        state: JobState { status: Status::Running, revision, ..JobState::default() },
        under_way: true,
        spent: 0.0,
        blobs: Vec::new(),
        receipt: None,
        signals: Vec::new(),
        outbox: Vec::new(),
        letters: Vec::new(),
        dispatches: Vec::new(),
    }
}

pub fn with_status(mut commit: Commit, status: Status) -> Commit {
    commit.state.status = status;
    Commit { under_way: status == Status::Running, ..commit }
}

pub fn receipt(key: &str) -> Option<Receipt> {
    Some(Receipt { key: key.into(), request: Hash::of(key) })
}

pub fn blob(bytes: &[u8]) -> (Blob, Bytes) {
    let blob = Blob { hash: Hash::of(bytes), media_type: "image/png".into(), size_bytes: bytes.len() as u64 };
    (blob, Bytes::copy_from_slice(bytes))
}

/// Something that abide did to a job, whose root is the job itself.
pub fn signal(job: &str, what: Signalled) -> Signal {
    Signal { at: AT, what, job: Some(job.into()), root: job.into(), by: By::Abide }
}

pub fn notification(id: &str) -> Notification {
    let job = Some(JobView { head: JobHead::blank("a".into()), state: JobState::default() });
    Notification { id: id.into(), at: AT, r#type: Occasion::Ended, text: "It has ended.".into(), job, report: None }
}

pub async fn post(store: &dyn Store, posting: Posting) {
    store.post(posting).await.expect("the posting is written");
}

/// The whole feed after `after`.
pub async fn feed(store: &dyn Store, kind: Option<FeedKind>, mut after: u64) -> Vec<FeedEntry> {
    let mut entries = Vec::new();
    loop {
        let page = store.feed(kind, after).await.expect("the feed is readable");
        let Some(last) = page.last() else { return entries };
        after = last.seq;
        entries.extend(page);
    }
}

pub async fn write(store: &dyn Store, commits: impl IntoIterator<Item = Commit>) {
    for commit in commits {
        store.append(commit).await.expect("the commit is written");
    }
}

/// The whole journal, page by page.
pub async fn pages(store: &dyn Store, job: &str) -> Vec<Vec<Record>> {
    let (mut pages, mut after) = (Vec::new(), 0);
    loop {
        let page = store.events(&job.into(), after).await.expect("the journal is readable");
        let Some(last) = page.last() else { return pages };
        after = last.seq;
        pages.push(page);
    }
}

pub async fn journal(store: &dyn Store, job: &str) -> Vec<Record> {
    pages(store, job).await.concat()
}

/// Without its node, which only a shared store adds.
pub async fn view(store: &dyn Store, job: &str) -> JobView {
    let view = store.job(&job.into()).await.expect("the row is readable").expect("the job exists");
    JobView { state: JobState { node: None, ..view.state }, ..view }
}

/// The ids on one page, and the cursor of the next.
pub async fn list(store: &dyn Store, statuses: &[Status], cursor: Option<u64>, limit: usize) -> (String, Option<u64>) {
    let page = store
        .jobs(&JobQuery { statuses: statuses.into(), cursor, limit, ..JobQuery::default() })
        .await
        .expect("the list is readable");
    (words(page.jobs.into_iter().map(|job| job.head.id)), page.next)
}

pub fn words(ids: impl IntoIterator<Item = JobId>) -> String {
    ids.into_iter().map(|id| id.to_string()).collect::<Vec<_>>().join(" ")
}

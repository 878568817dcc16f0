//! The running sums of what jobs have spent.

use std::collections::BTreeMap;
use std::time::Duration;

use abide_core::{JobHead, Spent, Status, Usage};
use abide_engine::ports::{Commit, Posting};
use abide_store::SqlStore;
use jiff::civil::{Date, date};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ToSpan};
use tempfile::TempDir;

use crate::commits::*;
use crate::database::Database;

const TODAY: Date = date(2027, 1, 15);

/// The local midnight that began that day.
fn days_ago(days: i64) -> Timestamp {
    (TODAY - days.days()).to_zoned_datetime(TimeZone::system()).expect("an ordinary date").timestamp()
}

/// Jobs spend, end, go on and are dropped at random, and the store must agree with a count of their latest commits.
async fn sums_follow_the_jobs(store: SqlStore) {
    let (mut dice, mut latest) = (fastrand::Rng::with_seed(1), BTreeMap::<String, Commit>::new());
    let mut dropped = Vec::new();
    for round in 0..300 {
        let job = format!("job{}", dice.u8(..40));
        if dice.u8(..8) == 0 {
            post(&store, Posting { drop: Some(job.as_str().into()), ..Posting::default() }).await;
            dropped.extend(latest.remove(&job));
            continue;
        }
        let head = JobHead { agent: job[..4].into(), ..JobHead::blank(job.as_str().into()) };
        let commit = match latest.get(&job) {
            Some(before) => next(&job, before.state.revision, &["more"]),
            None => Commit { head: Some(head), ..first(&job) },
        };
        let mut commit =
            with_status(commit, [Status::Running, Status::Paused, Status::Done, Status::Failed][dice.usize(..4)]);
        let (cost, estimated) = (dice.bool().then(|| f64::from(dice.u8(..4)) / 4.0), dice.bool());
        if dice.u8(..10) > 0 {
            commit.state.usage = Usage { input_tokens: round, output_tokens: 1, cost, estimated, ..Usage::default() };
        }
        commit.state.model = format!("model{}", dice.u8(..2));
        commit.state.updated_at = days_ago([0, 7, 30][dice.usize(..3)]) - SignedDuration::from_secs(dice.i64(0..2));
        write(&store, [commit.clone()]).await;
        latest.insert(job, commit);
        if round % 10 == 9 {
            agrees(&store, &latest, &dropped).await;
        }
    }
}

async fn agrees(store: &SqlStore, latest: &BTreeMap<String, Commit>, dropped: &[Commit]) {
    let (mut sums, mut expected, mut ranked) = (BTreeMap::<_, Spent>::new(), BTreeMap::new(), Vec::new());
    let statement = store.statement(TODAY - 30.days(), TODAY - 7.days(), TODAY).await.expect("the sums are readable");
    for bill in statement.bills {
        *sums.entry((bill.date >= TODAY - 7.days(), bill.agent, bill.model)).or_default() += bill.spent;
    }
    let all = latest.values().map(|commit| (commit, true)).chain(dropped.iter().map(|commit| (commit, false)));
    for (Commit { job, state, .. }, is_there) in all.filter(|(commit, _)| commit.state.updated_at >= days_ago(30)) {
        let (Some(spent), is_ranked) = (Spent::by_one_job(state.usage), state.updated_at >= days_ago(7)) else {
            continue;
        };
        *expected.entry((is_ranked, job.as_str()[..4].to_owned(), state.model.clone())).or_default() += spent;
        ranked.extend((is_ranked && is_there).then(|| (job.clone(), spent)));
    }
    ranked.sort_by(|(_, a), (_, b)| a.costlier_first(b));
    ranked.truncate(10);
    assert_eq!((sums, statement.costliest), (expected, ranked));
}

async fn absurd_figures_and_names_fail_no_commit(store: SqlStore) {
    for job in ["a", "b"] {
        let mut commit = with_status(first(job), Status::Done);
        commit.state.usage = Usage { input_tokens: u64::MAX, cost: Some(1e300), ..Usage::default() };
        commit.state.model = std::iter::repeat_with(fastrand::alphanumeric).take(10_000).collect();
        commit.state.updated_at = days_ago(0);
        write(&store, [commit]).await;
    }
    assert_eq!(store.statement(TODAY, TODAY, TODAY).await.expect("the sums are readable").costliest.len(), 2);
}

#[tokio::test]
async fn in_sqlite() {
    let folder = TempDir::new().unwrap();
    sums_follow_the_jobs(SqlStore::open(&folder.path().join("one.db")).unwrap()).await;
    absurd_figures_and_names_fail_no_commit(SqlStore::open(&folder.path().join("two.db")).unwrap()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: scripts/test-extras"]
async fn in_postgres() {
    let store = async || Database::new().await.join("a", Duration::from_secs(600)).await;
    sums_follow_the_jobs(store().await).await;
    absurd_figures_and_names_fail_no_commit(store().await).await;
}

//! Writing: fences, atomicity, receipts and races.

use abide_core::*;
use abide_engine::ports::{Commit, Store, StoreError};
use futures::FutureExt;
use futures::future::join_all;

use super::Place;
use crate::commits::*;

/// A commit that writes to every table.
fn loaded(commit: Commit) -> Commit {
    let (signals, outbox) = (vec![signal("a", Signalled::Resume)], vec![notification("n")]);
    Commit {
        signals,
        outbox,
        blobs: vec![blob(b"bytes")],
        receipt: receipt("key"),
        ..with_status(commit, Status::Done)
    }
}

/// Job `a` is as its first commit left it, and there is no other.
async fn assert_only_first_is_written(store: &dyn Store) {
    assert_eq!(journal(store, "a").await, first("a").records);
    assert_eq!(view(store, "a").await.state, first("a").state);
    assert_eq!(list(store, &[], None, 10).await.0, "a");
    assert_eq!(store.under_way().await, Ok(vec!["a".into()]));
    assert_eq!(store.blob(&"a".into(), &Hash::of("bytes")).await, Ok(None));
    assert_eq!(store.receipt("key").await, Ok(None));
    assert_eq!((feed(store, None, 0).await.len(), store.next_in_outbox().await), (1, Ok(None)));
}

pub async fn a_commit_reads_back_after_reopening(place: &dyn Place) {
    let odd = "nul \0, quotes '\", a break \n and 🦀";
    let mut second = loaded(next("a", 1, &["two", odd]));
    second.state.answer = Some(odd.into());
    second.state.usage.cost = Some(0.1 + 0.2);
    write(&*place.open().await, [first("a"), second.clone()]).await;

    let store = &*place.open().await;
    assert_eq!(journal(store, "a").await, [first("a").records, second.records].concat());
    assert_eq!(Some(view(store, "a").await.head), first("a").head);
    assert_eq!(view(store, "a").await.state, second.state);
    assert_eq!(store.blob(&"a".into(), &Hash::of("bytes")).await, Ok(Some(blob(b"bytes"))));
    assert_eq!(store.receipt("key").await, Ok(Some((Hash::of("key"), Some("a".into())))));
}

pub async fn a_commit_on_another_seq_is_refused_whole(place: &dyn Place) {
    let store = &*place.open().await;
    write(store, [first("a")]).await;
    for (case, commit) in [
        ("behind", next("a", 0, &["x"])),
        ("ahead", next("a", 2, &["x"])),
        ("created again", first("a")),
        ("never created", next("b", 0, &["x"])),
        ("created in the middle", Commit { head: first("b").head, ..next("b", 1, &["x"]) }),
    ] {
        assert_eq!(store.append(loaded(commit)).await, Err(StoreError::Moved), "{case}");
        assert_only_first_is_written(store).await;
    }
}

pub async fn a_new_owner_fences_the_one_before(place: &dyn Place) {
    let old = place.open().await;
    write(&*old, [first("a")]).await;
    let new = place.open().await;

    assert_eq!(old.append(loaded(next("a", 1, &["x"]))).await, Err(StoreError::Fenced));
    assert_eq!(old.append(first("b")).await, Err(StoreError::Fenced));
    assert_only_first_is_written(&*new).await;
    assert_eq!(new.append(next("a", 1, &["x"])).await, Ok(()));
}

pub async fn a_commit_that_fails_halfway_leaves_nothing(place: &dyn Place) {
    let store = &*place.open().await;
    write(store, [first("a")]).await;
    let mut clashing = loaded(next("a", 1, &["x", "y"]));
    clashing.records[1].seq = 1;

    assert!(matches!(store.append(clashing).await, Err(StoreError::Failed(_))));
    assert_only_first_is_written(store).await;
    assert_eq!(store.append(loaded(next("a", 1, &["x"]))).await, Ok(()));
}

pub async fn a_key_is_taken_once(place: &dyn Place) {
    let store = &*place.open().await;
    write(store, [Commit { receipt: receipt("taken"), ..first("a") }]).await;
    for commit in [first("b"), loaded(next("a", 1, &["x"]))] {
        assert_eq!(store.append(Commit { receipt: receipt("taken"), ..commit }).await, Err(StoreError::KeyTaken));
        assert_only_first_is_written(store).await;
    }
    assert_eq!(store.receipt("taken").await, Ok(Some((Hash::of("taken"), Some("a".into())))));
    assert_eq!(store.receipt("TAKEN").await, Ok(None));
}

pub async fn a_receipt_needs_no_event(place: &dyn Place) {
    let store = &*place.open().await;
    write(store, [first("a"), Commit { receipt: receipt("key"), ..next("a", 1, &[]) }]).await;
    assert_eq!(store.receipt("key").await, Ok(Some((Hash::of("key"), Some("a".into())))));
    assert_eq!(store.append(next("a", 1, &["x"])).await, Ok(()));
}

/// Sends them all at once, and returns the one that was not refused with `refusal`.
async fn winner(store: &dyn Store, commits: Vec<Commit>, refusal: StoreError) -> Commit {
    let results = join_all(commits.iter().map(|commit| store.append(commit.clone()))).await;
    let mut others = commits.into_iter().zip(results).filter(|(_, result)| *result != Err(refusal.clone()));
    let (Some((commit, Ok(()))), None) = (others.next(), others.next()) else { panic!("not exactly one winner") };
    commit
}

pub async fn of_racing_commits_one_wins(place: &dyn Place) {
    let store = &*place.open().await;
    write(store, [first("a")]).await;
    let racers = (0..20).map(|racer| next("a", 1, &[&format!("{racer}"), &format!("{racer} again")])).collect();
    let won = winner(store, racers, StoreError::Moved).await;
    assert_eq!(journal(store, "a").await[1..], won.records);
}

pub async fn of_racing_keys_one_wins(place: &dyn Place) {
    let store = &*place.open().await;
    let racers = (0..20).map(|racer| Commit { receipt: receipt("key"), ..first(&format!("j{racer}")) }).collect();
    let won = winner(store, racers, StoreError::KeyTaken).await;
    assert_eq!(list(store, &[], None, 100).await.0, won.job.as_str());
    assert_eq!(store.receipt("key").await, Ok(Some((Hash::of("key"), Some(won.job)))));
}

pub async fn many_jobs_commit_at_once(place: &dyn Place) {
    let store = place.open().await;
    let jobs = (0..300).map(|number| {
        let (store, job) = (store.clone(), format!("j{number}"));
        tokio::spawn(async move {
            let mut written = Vec::new();
            for commit in [first(&job), next(&job, 1, &[&job]), next(&job, 2, &["x", &job])] {
                written.extend(commit.records.clone());
                write(&*store, [commit]).await;
                // A refusal must not harm the commits that share its transaction.
                assert_eq!(store.append(next(&job, 0, &["stale"])).await, Err(StoreError::Moved));
                assert_eq!(journal(&*store, &job).await, written);
            }
        })
    });
    for finished in join_all(jobs).await {
        finished.expect("each job reads back what it wrote");
    }
}

pub async fn an_append_outlives_its_caller(place: &dyn Place) {
    let store = &*place.open().await;
    write(store, [first("a")]).await;
    let abandoned = loaded(next("a", 1, &["x", "y"]));
    // One poll, and then it is dropped.
    let _ = store.append(abandoned.clone()).now_or_never();

    let written = async {
        while view(store, "a").await.state != abandoned.state {
            tokio::task::yield_now().await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(60), written).await.expect("the commit is written");
    assert_eq!(journal(store, "a").await[1..], abandoned.records);
    assert_eq!(store.append(next("a", 3, &["z"])).await, Ok(()));
}

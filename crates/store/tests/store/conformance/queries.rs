//! Reading: pages, filters, prefixes and blobs.

use abide_core::*;
use abide_engine::ports::{Commit, JobFilter, JobQuery, Listing, Posting};

use super::Place;
use crate::commits::*;

pub async fn a_long_journal_comes_in_pages(place: &dyn Place) {
    let store = &*place.open().await;
    let (large, huge) = ("x".repeat(300_000), "y".repeat(3_000_000));
    let long = next("a", 1, &[&large, &large, &large, &large, &huge, &large, "last"]);
    write(store, [first("a"), first("b"), long.clone()]).await;

    let pages = pages(store, "a").await;
    assert!(pages.len() > 1, "one read must not hold the whole journal");
    assert!(pages.concat() == [first("a").records, long.records.clone()].concat());
    assert_eq!(store.events(&"a".into(), 7).await, Ok(long.records[6..].to_vec()));
    for after in [8, 9, u64::MAX] {
        assert_eq!(store.events(&"a".into(), after).await, Ok(Vec::new()));
    }
}

pub async fn an_unknown_job_has_nothing(place: &dyn Place) {
    let store = &*place.open().await;
    assert_eq!(list(store, &[], None, 10).await, (String::new(), None));
    write(store, [first("ab")]).await;
    assert_eq!(store.job(&"a".into()).await, Ok(None));
    assert_eq!(store.events(&"a".into(), 0).await, Ok(Vec::new()));
}

pub async fn jobs_are_paged_newest_first(place: &dyn Place) {
    let store = &*place.open().await;
    write(store, ["c", "a", "d", "b"].map(first)).await;
    let (ids, cursor) = list(store, &[], None, 2).await;
    assert_eq!(ids, "b d");

    // Neither a new job nor a change to an old one shifts the next page.
    write(store, [first("e"), next("c", 1, &["x"])]).await;
    assert_eq!(list(store, &[], cursor, 2).await, ("a c".into(), None));
    assert_eq!(list(store, &[], None, 5).await, ("e b d a c".into(), None));
    assert_eq!(list(store, &[], Some(u64::MAX), usize::MAX).await, ("e b d a c".into(), None));
}

pub async fn jobs_are_filtered_by_their_latest_status(place: &dyn Place) {
    let store = &*place.open().await;
    write(store, ["a", "b", "c", "d"].map(first)).await;
    let changes = [("a", Status::NeedsReview), ("c", Status::Done), ("d", Status::NeedsReview)];
    write(store, changes.map(|(job, status)| with_status(next(job, 1, &["x"]), status))).await;

    assert_eq!(list(store, &[Status::Running], None, 10).await.0, "b");
    assert_eq!(list(store, &[Status::Done, Status::NeedsReview], None, 10).await.0, "d c a");
    assert_eq!(list(store, &[Status::Paused], None, 10).await.0, "");
    let (ids, cursor) = list(store, &[Status::NeedsReview], None, 1).await;
    assert_eq!(ids, "d");
    assert_eq!(list(store, &[Status::NeedsReview], cursor, 1).await, ("a".into(), None));
}

pub async fn runs_are_listed_apart_from_jobs(place: &dyn Place) {
    let run = |id: &str, name: &str| {
        let wraps = (name == Wrap::WORKFLOW).then(|| "a".into());
        let workflow = Some(RunHead { name: name.into(), wraps, ..RunHead::default() });
        Commit { head: Some(JobHead { workflow, ..JobHead::blank(id.into()) }), ..first(id) }
    };
    let store = &*place.open().await;
    let commits = [first("a"), run("b", "post"), run("c", Wrap::WORKFLOW), first("d"), run("e", "posts")];
    write(store, commits).await;
    let all = futures::future::join_all(["e", "d", "c", "b", "a"].map(|id| view(store, id))).await;
    for (listing, workflow, expected) in [
        (Listing::Jobs, None, "d a"),
        (Listing::Runs, None, "e c b"),
        (Listing::Both, None, "e d b a"),
        (Listing::Runs, Some("post"), "b"),
        (Listing::Runs, Some(Wrap::WORKFLOW), "c"),
        (Listing::Runs, Some("post%"), ""),
        (Listing::Jobs, Some("post"), ""),
    ] {
        let filter = JobFilter { listing, workflow: workflow.map(Into::into), ..JobFilter::default() };
        let fitting = all.iter().filter(|job| filter.fits(job)).map(|job| job.head.id.clone());
        assert_eq!(words(fitting), expected, "{filter:?}");
        let query = JobQuery { filter, limit: 10, ..JobQuery::default() };
        let found = store.jobs(&query).await.expect("it is readable").jobs;
        assert_eq!(words(found.into_iter().map(|job| job.head.id)), expected, "{query:?}");
    }
}

pub async fn under_way_follows_the_latest_commit(place: &dyn Place) {
    let store = &*place.open().await;
    write(store, ["c", "a", "b"].map(first)).await;
    write(store, [with_status(next("c", 1, &["x"]), Status::Paused)]).await;
    assert_eq!(store.under_way().await.map(words), Ok("a b".into()));
    write(store, [next("c", 2, &["x"]), with_status(next("a", 1, &["x"]), Status::Done)]).await;
    assert_eq!(store.under_way().await.map(words), Ok("c b".into()));
}

pub async fn a_prefix_is_plain_text(place: &dyn Place) {
    let store = &*place.open().await;
    write(store, ["abz", "ab0", "ac", "zzz"].map(first)).await;
    let found = [("ab", "ab0 abz"), ("abz", "abz"), ("ac", "ac"), ("z", "zzz")];
    let nothing = ["b", "abzz", "a%", "a_", "a*", "'", "ä"].map(|prefix| (prefix, ""));
    for (prefix, ids) in found.into_iter().chain(nothing) {
        assert_eq!(store.ids(prefix).await.map(words), Ok(ids.into()), "{prefix}");
    }
}

pub async fn a_blob_belongs_to_its_job(place: &dyn Place) {
    let store = &*place.open().await;
    let every_byte: Vec<u8> = (0..=255).cycle().take(2_000_000).collect();
    let blobs = vec![blob(&every_byte), blob(b""), blob(b"")];
    let again = Commit { blobs: blobs.clone(), ..next("a", 1, &["x"]) };
    write(store, [Commit { blobs: blobs.clone(), ..first("a") }, again, first("b")]).await;

    for (blob, bytes) in blobs {
        assert_eq!(store.blob(&"b".into(), &blob.hash).await, Ok(None));
        assert!(store.blob(&"a".into(), &blob.hash).await == Ok(Some((blob, bytes))));
    }
}

pub async fn a_fork_keeps_its_blobs_when_the_other_job_is_dropped(place: &impl Place) {
    let (store, inherited, later) = (place.open().await, blob(b"inherited"), blob(b"later"));
    let mut fork = first("fork");
    fork.head.as_mut().expect("a first commit has a head").forked_from = Some("a".into());
    let source = Commit { blobs: vec![inherited.clone()], ..first("a") };
    write(&*store, [source, fork, Commit { blobs: vec![later.clone()], ..next("a", 1, &["more"]) }]).await;
    post(&*store, Posting { drop: Some("a".into()), ..Posting::default() }).await;
    assert_eq!(store.blob(&"fork".into(), &inherited.0.hash).await, Ok(Some(inherited)));
    assert_eq!(store.blob(&"fork".into(), &later.0.hash).await, Ok(None));
}

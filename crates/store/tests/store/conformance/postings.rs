//! What belongs to no one journal: the feed, signals, drops, the pause order and the outbox.

use std::time::Duration;

use abide_core::*;
use abide_engine::ports::{Commit, FeedEntry, FeedKind, PauseOrder, Posting, StoreError};

use super::Place;
use crate::commits::*;

fn order(jobs: &[&str]) -> PauseOrder {
    PauseOrder { id: "order".into(), jobs: jobs.iter().map(|job| JobId::from(*job)).collect(), ..PauseOrder::default() }
}

fn signalling(signals: Vec<Signal>) -> Posting {
    Posting { signals, ..Posting::default() }
}

/// `a1` for a journal's event, and `resume of a` for a signal event.
fn told(entries: &[FeedEntry]) -> String {
    let tell = |entry: &FeedEntry| match (entry.kind, entry.job_seq) {
        (FeedKind::Job, Some(seq)) => format!("{}{seq}", words(entry.job.clone())),
        (FeedKind::Signal, None) => format!("{} of {}", entry.fields["type"].as_str().unwrap_or("?"), entry.root),
        _ => panic!("{entry:?}"),
    };
    entries.iter().map(tell).collect::<Vec<_>>().join(", ")
}

pub async fn a_posting_is_written_whole_or_not_at_all(place: &dyn Place) {
    let (old, store) = (place.open().await, &*place.open().await);
    write(store, [Commit { receipt: receipt("taken"), ..first("a") }]).await;
    let loaded = |key| Posting {
        drop: Some("a".into()),
        pause_order: Some(Some(order(&["a"]))),
        receipt: receipt(key),
        outbox: vec![notification("n")],
        ..signalling(vec![signal("a", Signalled::Drop)])
    };
    assert_eq!(old.post(loaded("key")).await, Err(StoreError::Fenced));
    assert_eq!(store.post(loaded("taken")).await, Err(StoreError::KeyTaken));
    assert_eq!(told(&feed(store, None, 0).await), "a1");
    assert_eq!((store.pause_order().await, store.next_in_outbox().await), (Ok(None), Ok(None)));

    post(store, loaded("key")).await;
    let store = &*place.open().await;
    assert_eq!(told(&feed(store, None, 0).await), "drop of a");
    assert_eq!(store.pause_order().await, Ok(Some(order(&["a"]))));
    assert!(matches!(store.next_in_outbox().await, Ok(Some(_))));
    assert_eq!(store.receipt("key").await, Ok(Some((Hash::of("key"), None))));
}

pub async fn the_feed_follows_the_commits_from_any_cursor(place: &dyn Place) {
    let store = &*place.open().await;
    let resumed = Commit { signals: vec![signal("a", Signalled::Resume)], ..next("a", 1, &["x", "y"]) };
    write(store, [first("b"), first("a"), resumed]).await;
    let what = Signalled::PauseAll { reason: "a deploy".into(), jobs: vec!["b".into()] };
    post(store, signalling(vec![Signal { job: None, ..signal("order", what) }])).await;
    write(store, [next("b", 1, &["z"])]).await;

    let all = feed(store, None, 0).await;
    assert_eq!(told(&all), "b1, a1, a2, a3, resume of a, pause_all of order, b2");
    assert_eq!((&all[4].job, &all[5].job), (&Some("a".into()), &None));
    assert_eq!((&all[5].fields["reason"], &all[6].fields["reason"]), (&"a deploy".into(), &"z".into()));
    for kind in [None, Some(FeedKind::Job), Some(FeedKind::Signal)] {
        for after in all.iter().map(|entry| entry.seq).chain([0, u64::MAX]) {
            let rest = all.iter().filter(|entry| entry.seq > after && kind.is_none_or(|kind| kind == entry.kind));
            assert_eq!(feed(store, kind, after).await, rest.cloned().collect::<Vec<_>>(), "{kind:?} after {after}");
        }
    }
}

pub async fn a_long_feed_comes_in_pages(place: &dyn Place) {
    let (store, large) = (&*place.open().await, "x".repeat(600_000));
    write(store, [first("a"), next("a", 1, &[&large, &large, &large])]).await;
    assert!(store.feed(None, 0).await.is_ok_and(|page| page.len() < 4));
    assert_eq!(told(&feed(store, None, 0).await), "a1, a2, a3, a4");
}

pub async fn a_drop_leaves_only_the_signal_events(place: &dyn Place) {
    let store = &*place.open().await;
    let (blobs, signals) = (vec![blob(b"bytes")], vec![signal("a", Signalled::Resume)]);
    write(store, [first("b"), Commit { blobs, signals, receipt: receipt("key"), ..first("a") }]).await;
    write(store, [next("a", 1, &["x"])]).await;
    let cursor = feed(store, None, 0).await.last().expect("there are events").seq;
    post(store, Posting { drop: Some("a".into()), ..signalling(vec![signal("a", Signalled::Drop)]) }).await;

    assert_eq!((store.job(&"a".into()).await, journal(store, "a").await), (Ok(None), Vec::new()));
    assert_eq!((list(store, &[], None, 10).await.0, store.under_way().await), ("b".into(), Ok(vec!["b".into()])));
    assert_eq!((store.blob(&"a".into(), &Hash::of("bytes")).await, store.receipt("key").await), (Ok(None), Ok(None)));
    assert_eq!(store.append(next("a", 2, &["late"])).await, Err(StoreError::Moved));
    assert_eq!(told(&feed(store, None, 0).await), "b1, resume of a, drop of a");
    assert_eq!(told(&feed(store, None, cursor).await), "drop of a", "a dropped event's cursor is not used again");
}

pub async fn there_is_at_most_one_pause_order(place: &dyn Place) {
    let store = &*place.open().await;
    for standing in [Some(order(&[])), Some(order(&["a", "b"])), None] {
        post(store, Posting { pause_order: Some(standing.clone()), ..Posting::default() }).await;
        post(store, Posting::default()).await;
        assert_eq!(store.pause_order().await, Ok(standing));
    }
}

pub async fn the_outbox_gives_the_oldest_until_it_is_delivered(place: &dyn Place) {
    let store = &*place.open().await;
    write(store, [Commit { outbox: vec![notification("one"), notification("two")], ..first("a") }]).await;
    let mut last = 0;
    for id in ["one", "two", "three"] {
        if id == "three" {
            assert_eq!(store.next_in_outbox().await, Ok(None));
            post(store, Posting { outbox: vec![notification(id)], ..Posting::default() }).await;
        }
        let (number, oldest) = store.next_in_outbox().await.expect("it is readable").expect("there is one");
        assert_eq!(store.next_in_outbox().await, Ok(Some((number, notification(id)))), "{oldest:?}");
        assert!(number > std::mem::replace(&mut last, number), "a number is not used again");
        post(store, Posting { delivered: Some(number), ..Posting::default() }).await;
    }
}

pub async fn the_brake_counts_agents_pauses_and_resumes_for_one_root(place: &dyn Place) {
    let by_agent = |job, what| Signal { by: By::Agent { job: "z".into(), agent: "ops".into() }, ..signal(job, what) };
    let (pause, hour) = (|| Signalled::Pause { reason: String::new() }, Duration::from_hours(1));
    let counted = vec![by_agent("a", pause()), Signal { root: "a".into(), ..by_agent("child", Signalled::Resume) }];
    let others = vec![
        Signal { at: AT - hour * 2, ..by_agent("a", pause()) },
        Signal { by: By::Person { name: "ada".into() }, ..signal("a", pause()) },
        signal("a", Signalled::Resume),
        by_agent("a", Signalled::ResumeFailed { reason: String::new() }),
        by_agent("b", pause()),
    ];
    let store = &*place.open().await;
    write(store, [Commit { signals: counted, ..first("a") }]).await;
    post(store, Posting { drop: Some("a".into()), ..signalling(others) }).await;

    let store = &*place.open().await;
    for (root, since, count) in [("a", AT - hour, 2), ("a", AT - hour * 3, 3), ("a", AT + hour, 0), ("b", AT - hour, 1)]
    {
        assert_eq!(store.agents_signals(&root.into(), since).await, Ok(count), "{root} since {since}");
    }
}

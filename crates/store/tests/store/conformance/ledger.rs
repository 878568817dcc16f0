//! The credits' ledger.

use abide_engine::ports::{Commit, LedgerLine, Posting, StoreError, TopUp};

use super::Place;
use crate::commits::*;

fn top_up(amount: f64) -> Posting {
    Posting { top_up: Some(TopUp { at: AT, amount, note: "May".into() }), ..Posting::default() }
}

pub async fn top_ups_and_spending_add_up_newest_first(place: &impl Place) {
    let store = place.open().await;
    assert_eq!(store.ledger(9).await, Ok(Vec::new()));
    post(&*store, top_up(1.0)).await;
    let spending = [Commit { spent: 0.25, ..first("a") }, next("a", 1, &["free"]), Commit { spent: 1.0, ..first("b") }];
    write(&*store, spending).await;
    post(&*store, Posting { drop: Some("a".into()), ..Posting::default() }).await;

    let store = place.open().await;
    let lines = store.ledger(9).await.expect("the ledger is readable");
    let tell = |LedgerLine { amount, balance, job, note, .. }: &LedgerLine| {
        format!("{amount} to {balance}: {}", job.as_ref().map(ToString::to_string).or(note.clone()).unwrap_or_default())
    };
    assert_eq!(lines.iter().map(tell).collect::<Vec<_>>(), ["-1 to -0.25: b", "-0.25 to 0.75: a", "1 to 1: May"]);
    assert_eq!(store.ledger(1).await.expect("the ledger is readable"), lines[..1]);
}

pub async fn a_refused_write_books_nothing(place: &impl Place) {
    let store = place.open().await;
    write(&*store, [Commit { receipt: receipt("key"), ..first("a") }]).await;
    assert_eq!(store.append(Commit { spent: 1.0, ..next("a", 5, &["late"]) }).await, Err(StoreError::Moved));
    assert_eq!(store.post(Posting { receipt: receipt("key"), ..top_up(1.0) }).await, Err(StoreError::KeyTaken));
    assert_eq!(store.ledger(9).await, Ok(Vec::new()));
}

pub async fn small_amounts_do_not_drift(place: &impl Place) {
    let store = place.open().await;
    post(&*store, top_up(1.0)).await;
    write(&*store, (0..10).map(|job| Commit { spent: 0.1, ..first(&format!("job{job}")) })).await;
    assert_eq!(store.ledger(1).await.expect("the ledger is readable")[0].balance, 0.0);
}

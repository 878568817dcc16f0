//! The part of the outbox that goes to chats.

use abide_core::*;
use abide_engine::ports::{Commit, Delivery, Document, JobQuery, Posting, Shelf, Store};
use serde_json::json;

use super::Place;
use crate::commits::*;

fn chat(id: &str) -> Chat {
    Chat { channel: "phone".into(), id: id.into() }
}

fn dispatch(to: &str, job: &str, text: &str) -> Dispatch {
    Dispatch::new(chat(to), text.into(), Topic::Notified(Occasion::Ended), Some(job.into()), text.into())
}

async fn next_for(store: &dyn Store, to: &str) -> Option<(Dispatch, u32)> {
    let next = store.dispatches(&chat(to), 1).await.expect("the outbox is readable").pop();
    next.map(|queued| (queued.dispatch, queued.parts_sent))
}

async fn deliver(store: &dyn Store, to: &str, delivery: Delivery) {
    let next = store.dispatches(&chat(to), 1).await.expect("the outbox is readable").pop().expect("one is waiting");
    post(store, Posting { delivery: Some((next.number, delivery)), ..Posting::default() }).await;
}

pub async fn each_chat_gets_its_dispatches_in_order_and_in_parts(place: &dyn Place) {
    let store = &*place.open().await;
    let [one, other, two] = [("x", "one"), ("y", "other"), ("x", "two")].map(|(to, text)| dispatch(to, "a", text));
    write(store, [Commit { dispatches: vec![one.clone(), other.clone()], ..first("a") }]).await;
    post(store, Posting { dispatches: vec![two.clone()], ..Posting::default() }).await;
    let stale = Commit { dispatches: vec![dispatch("z", "a", "never")], ..next("a", 7, &["late"]) };
    assert!(store.append(stale).await.is_err());
    deliver(store, "x", Delivery::Parts(2)).await;

    let store = &*place.open().await;
    assert_eq!(store.waiting_chats().await, Ok(vec![chat("x"), chat("y")]));
    assert_eq!(next_for(store, "x").await, Some((one, 2)));
    deliver(store, "x", Delivery::Whole).await;
    assert_eq!([next_for(store, "x").await, next_for(store, "y").await], [Some((two, 0)), Some((other, 0))]);
    post(store, Posting { drop: Some("a".into()), ..Posting::default() }).await;
    assert_eq!(store.waiting_chats().await, Ok(Vec::new()));
}

pub async fn a_job_shows_what_holds_up_its_chat_and_what_was_refused(place: &dyn Place) {
    let store = &*place.open().await;
    let commit = |job, to| Commit { dispatches: vec![dispatch(to, job, "text")], ..first(job) };
    write(store, [commit("c", "x"), commit("b", "x"), commit("a", "y")]).await;
    let troubles = async || {
        let page = store.jobs(&JobQuery { limit: 3, ..JobQuery::default() }).await.expect("the list is readable");
        Vec::from_iter(page.jobs.into_iter().map(|job| job.state.undelivered.unwrap_or_default()))
    };
    deliver(store, "x", Delivery::HeldUp("down".into())).await;
    assert_eq!(troubles().await, ["", "down", "down"]);
    deliver(store, "x", Delivery::Parts(1)).await;
    assert_eq!(troubles().await, ["", "", ""]);
    deliver(store, "x", Delivery::Refused("no".into())).await;
    assert_eq!(troubles().await, ["", "", "no"]);
    deliver(store, "x", Delivery::Whole).await;
    assert_eq!(store.waiting_chats().await, Ok(vec![chat("y")]));
    assert_eq!(view(&*place.open().await, "c").await.state.undelivered.as_deref(), Some("no"));
}

pub async fn a_document_is_found_by_its_shelf_and_name(place: &dyn Place) {
    let store = &*place.open().await;
    let documents = vec![Document::put(Shelf::Chats, "a", &1), Document::put(Shelf::Cursors, "b", &2)];
    post(store, Posting { documents, ..Posting::default() }).await;
    assert_eq!(store.document(Shelf::Chats, "a").await, Ok(Some(json!(1))));
    assert_eq!(store.document(Shelf::Chats, "b").await, Ok(None));
}

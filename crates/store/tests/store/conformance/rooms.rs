//! What rooms and children need: letters, messages, documents, and finding jobs by their place.

use std::time::Duration;

use abide_core::*;
use abide_engine::ports::{Commit, Document, JobFilter, JobQuery, MessageQuery, Posting, Shelf, Store, StoreError};
use serde_json::json;

use super::Place;
use crate::commits::*;

fn letter(root: &str, text: &str) -> Letter {
    Letter { root: root.into(), errand: Errand::Clear { room: text.into(), by: By::Abide } }
}

/// All of them after `after`, with their numbers.
async fn letters(store: &dyn Store, root: Option<&str>, mut after: u64) -> (Vec<u64>, Vec<Letter>) {
    let mut all = Vec::new();
    loop {
        let page = store.letters(root.map(JobId::from).as_ref(), after).await.expect("the letters are readable");
        let Some(last) = page.last() else { return all.into_iter().unzip() };
        assert!(last.number > after && page.iter().all(|queued| !queued.restored));
        after = last.number;
        all.extend(page.into_iter().map(|queued| (queued.number, queued.letter)));
    }
}

fn message(room: &str, id: &str, thread: Option<&str>) -> Message {
    Message::note(id.into(), room, thread.map(Into::into), AT, format!("the text of {id}"))
}

fn saying(messages: impl Into<Vec<Message>>) -> Posting {
    Posting { messages: messages.into(), ..Posting::default() }
}

async fn said(store: &dyn Store, query: MessageQuery) -> String {
    let messages = store.messages(&query).await.expect("the messages are readable");
    Vec::from_iter(messages.iter().map(|message| message.id.as_str())).join(" ")
}

fn all_of(room: &str) -> MessageQuery {
    MessageQuery::latest(room, usize::MAX)
}

pub async fn letters_follow_their_commits_from_any_cursor(place: &dyn Place) {
    let store = &*place.open().await;
    let sent = Vec::from_iter((0..250).map(|n| letter(["a", "b"][n % 2], &n.to_string())));
    write(store, [Commit { letters: sent[..2].into(), ..first("a") }]).await;
    post(store, Posting { letters: sent[2..249].into(), ..Posting::default() }).await;
    write(store, [Commit { letters: sent[249..].into(), ..next("a", 1, &["x"]) }]).await;
    post(store, Posting { drop: Some("a".into()), ..Posting::default() }).await;

    let store = &*place.open().await;
    let (numbers, found) = letters(store, None, 0).await;
    assert_eq!(found, sent, "they outlive the job that sent them");
    assert!(numbers.is_sorted_by(|a, b| a < b));
    assert_eq!(letters(store, None, numbers[199]).await.1, sent[200..]);
    assert_eq!(letters(store, Some("b"), 0).await.1, Vec::from_iter(sent.into_iter().skip(1).step_by(2)));
    assert_eq!(store.next_in_outbox().await, Ok(None), "a letter is no notification");
}

pub async fn a_refused_write_sends_no_letter(place: &dyn Place) {
    let (old, store) = (place.open().await, &*place.open().await);
    let sending = |commit| Commit { letters: vec![letter("a", "x")], ..commit };
    write(store, [Commit { receipt: receipt("taken"), ..first("a") }]).await;

    assert_eq!(old.append(sending(next("a", 1, &["x"]))).await, Err(StoreError::Fenced));
    assert_eq!(store.append(sending(next("a", 5, &["x"]))).await, Err(StoreError::Moved));
    let again = Commit { receipt: receipt("taken"), ..next("a", 1, &["x"]) };
    assert_eq!(store.append(sending(again)).await, Err(StoreError::KeyTaken));
    let posting =
        Posting { letters: vec![letter("a", "x")], receipt: receipt("taken"), ..saying([message("r", "m", None)]) };
    assert_eq!(store.post(posting).await, Err(StoreError::KeyTaken));
    assert_eq!((letters(store, None, 0).await.1, said(store, all_of("r")).await), (Vec::new(), String::new()));
}

pub async fn a_letter_is_delivered_once_with_what_it_causes(place: &dyn Place) {
    let store = &*place.open().await;
    post(store, Posting { letters: vec![letter("a", "one"), letter("b", "two")], ..Posting::default() }).await;
    let last = letters(store, None, 0).await.0[1];
    let delivery = |id| Posting {
        letter_delivered: Some(last),
        letters: vec![letter("b", id)],
        ..saying([message("r", id, None)])
    };
    post(store, delivery("first")).await;
    assert_eq!(store.post(delivery("second")).await, Err(StoreError::Moved));

    let store = &*place.open().await;
    assert_eq!(letters(store, None, 0).await.1, [letter("a", "one"), letter("b", "first")]);
    assert_eq!(letters(store, None, last).await.1, [letter("b", "first")], "a number is not used again");
    assert_eq!(said(store, all_of("r")).await, "first");
}

pub async fn messages_are_paged_by_room_and_thread(place: &dyn Place) {
    let answer = Message {
        kind: MessageKind::Answer,
        concludes: Some("a".into()),
        sources: vec!["x".into()],
        ..message("r", "a2", Some("a"))
    };
    let store = &*place.open().await;
    post(store, saying([message("r", "a", None), message("other", "z", None), message("r", "b", None)])).await;
    post(store, saying([message("r", "a1", Some("a")), message("r", "b1", Some("b")), answer.clone()])).await;

    let store = &*place.open().await;
    let all = store.messages(&all_of("r")).await.expect("they are readable");
    assert_eq!(Message { seq: 0, ..all[4].clone() }, answer);
    let (two, seq) = (MessageQuery::latest("r", 2), |at: usize| Some(all[at].seq));
    for (query, expected) in [
        (all_of("r"), "a b a1 b1 a2"),
        (two.clone(), "b1 a2"),
        (MessageQuery { after: Some(0), ..two.clone() }, "a b"),
        (MessageQuery { after: seq(1), ..two.clone() }, "a1 b1"),
        (MessageQuery { after: Some(u64::MAX), ..two.clone() }, ""),
        (MessageQuery { before: seq(3), ..two.clone() }, "b a1"),
        (MessageQuery { after: seq(0), before: seq(2), ..two.clone() }, "b"),
        (MessageQuery { thread: Some("a".into()), ..all_of("r") }, "a a1 a2"),
        (MessageQuery { thread: Some("a".into()), ..two.clone() }, "a1 a2"),
        (MessageQuery { id: Some("b1".into()), ..two.clone() }, "b1"),
        (MessageQuery { id: Some("z".into()), ..two.clone() }, ""),
    ] {
        assert_eq!(said(store, query.clone()).await, expected, "{query:?}");
    }
}

pub async fn a_message_needs_a_new_id_and_its_thread(place: &dyn Place) {
    let store = &*place.open().await;
    post(store, saying([message("r", "a", None), message("other", "z", None)])).await;
    let again = Message { text: "other words".into(), ..message("r", "a", None) };
    post(store, saying([again, message("r", "stray", Some("none")), message("r", "a1", Some("a"))])).await;
    let before = store.messages(&all_of("r")).await.expect("they are readable");
    assert_eq!(Vec::from_iter(before.iter().map(|message| &message.text)), ["the text of a", "the text of a1"]);

    post(store, Posting { clear_room: Some("r".into()), ..Posting::default() }).await;
    post(store, saying([message("r", "late", Some("a")), message("r", "b", None)])).await;
    assert_eq!((said(store, all_of("r")).await, said(store, all_of("other")).await), ("b".into(), "z".into()));
    let following = MessageQuery { after: Some(before[1].seq), ..all_of("r") };
    assert_eq!(said(store, following).await, "b", "a cursor from before the clear still holds");
}

pub async fn documents_stand_by_name_on_their_own_shelves(place: &dyn Place) {
    let store = &*place.open().await;
    let putting = |documents: &[Document]| Posting { documents: documents.into(), ..Posting::default() };
    let room = |name, body: u32| Document::put(Shelf::Rooms, name, &body);
    post(store, putting(&[room("c", 1), room("b", 2), room("a", 3), Document::put(Shelf::People, "b", &4)])).await;
    let changes = [room("a", 5), Document::remove(Shelf::Rooms, "b"), Document::remove(Shelf::Rooms, "none")];
    post(store, Posting { receipt: receipt("key"), ..putting(&changes) }).await;
    let refused = store.post(Posting { receipt: receipt("key"), ..putting(&[room("d", 6)]) }).await;
    assert_eq!(refused, Err(StoreError::KeyTaken));

    let store = &*place.open().await;
    assert_eq!(store.documents(Shelf::Rooms).await, Ok(vec![json!(5), json!(1)]));
    assert_eq!(store.documents(Shelf::People).await, Ok(vec![json!(4)]));
    assert_eq!(store.documents(Shelf::Triggers).await, Ok(Vec::new()));
}

pub async fn jobs_are_found_by_their_place(place: &dyn Place) {
    let some = |text: &str| Some(text.to_owned());
    let job = |id: &str, agent: &str, room: Option<&str>, thread: Option<&str>, requester| JobHead {
        agent: agent.into(),
        room: room.map(Into::into),
        thread: thread.map(Into::into),
        requester: some(requester),
        ..JobHead::blank(id.into())
    };
    let heads = [
        job("a", "lead", Some("r"), Some("t"), "ada"),
        JobHead { parent: Some("a".into()), run: some("a-1"), ..job("b", "dev", Some("r"), Some("t"), "ada") },
        JobHead { parent: Some("b".into()), run: some("a-1"), ..job("c", "dev", Some("r"), Some("t"), "ada") },
        job("d", "lead", Some("s"), Some("u"), "bob"),
        job("e", "dev", None, None, OWNER),
    ];
    let store = &*place.open().await;
    write(store, heads.map(|head| Commit { head: Some(head.clone()), ..first(head.id.as_str()) })).await;
    let hour = Duration::from_hours(1);
    for (id, seq, status, at) in [
        ("b", 1, Status::Done, AT - hour),
        ("c", 1, Status::Failed, AT),
        ("e", 1, Status::Done, AT),
        ("e", 2, Status::Running, AT),
    ] {
        let mut commit = with_status(next(id, seq, &["x"]), status);
        commit.state.updated_at = at;
        write(store, [commit]).await;
    }

    let any = JobFilter::default;
    let rooms = |names: &[&str]| Some(names.iter().map(|name| name.to_string()).collect());
    let everyone = store.jobs(&JobQuery { limit: 10, ..JobQuery::default() }).await.expect("it is readable").jobs;
    for (filter, expected) in [
        (JobFilter { agent: some("dev"), ..any() }, "e c b"),
        (JobFilter { parent: Some("a".into()), ..any() }, "b"),
        (JobFilter { run: some("a-1"), ..any() }, "c b"),
        (JobFilter { rooms: rooms(&["r", "s"]), ..any() }, "d c b a"),
        (JobFilter { rooms: rooms(&[]), ..any() }, ""),
        (JobFilter { rooms: rooms(&["r"]), agent: some("lead"), ..any() }, "a"),
        (JobFilter { thread: Some("u".into()), ..any() }, "d"),
        (JobFilter { requester: some("ada"), ..any() }, "c b a"),
        (JobFilter { requester: some("%' OR 1"), ..any() }, ""),
        (JobFilter { ended_since: Some(AT), ..any() }, "c"),
        (JobFilter { ended_since: Some(AT - hour), ..any() }, "c b"),
    ] {
        let fitting = everyone.iter().filter(|job| filter.fits(job)).map(|job| job.head.id.clone());
        assert_eq!(words(fitting), expected, "{filter:?}");
        let (mut query, mut found) = (JobQuery { filter, limit: 2, ..JobQuery::default() }, Vec::new());
        loop {
            let page = store.jobs(&query).await.expect("it is readable");
            found.extend(page.jobs.into_iter().map(|job| job.head.id));
            query.cursor = page.next;
            if page.next.is_none() {
                break;
            }
        }
        assert_eq!(words(found), expected, "{query:?}");
    }
    let filter = JobFilter { run: some("a-1"), ..any() };
    let page = store.jobs(&JobQuery { filter, statuses: vec![Status::Done], cursor: None, limit: 10 }).await;
    assert_eq!(page.map(|page| words(page.jobs.into_iter().map(|job| job.head.id))), Ok("b".into()));
}

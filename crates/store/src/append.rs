//! The statements of one commit.

use abide_core::{JobId, MessageId, Notification, Signal, Signalled};
use abide_engine::ports::{Commit, Posting, Receipt, StoreError};
use rusqlite::{Connection, OptionalExtension, params};
use serde::Serialize;

use crate::writer::Written;
use crate::{dispatches, ledger, rooms};

/// A commit with its JSON already written, which keeps that work off the writer's thread.
pub(crate) struct Rows {
    pub commit: Commit,
    head: Option<String>,
    state: String,
    records: Vec<String>,
}

pub(crate) fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the journal's types are JSON, and their paths came from JSON")
}

impl Rows {
    pub fn encode(commit: Commit) -> Self {
        let records = commit.records.iter().map(json).collect();
        Self { head: commit.head.as_ref().map(json), state: json(&commit.state), records, commit }
    }

    pub fn insert(&self, connection: &Connection) -> Written {
        let Commit {
            job,
            expected_seq,
            records,
            head,
            state,
            under_way,
            spent,
            blobs,
            receipt,
            signals,
            outbox,
            letters,
            dispatches,
        } = &self.commit;
        if is_taken(connection, receipt)? {
            return Ok(Err(StoreError::KeyTaken));
        }

        let (expected_seq, seq) = (*expected_seq as i64, *expected_seq as i64 + records.len() as i64);
        let (id, status, number) = (job.as_str(), state.status.to_string(), |row: &rusqlite::Row| row.get::<_, i64>(0));
        let ending_at_ms = state.status.is_ended().then(|| state.updated_at.as_millisecond());
        let ended_at_ms = ending_at_ms.filter(|_| !under_way);
        let n = match head {
            Some(head) => connection
                .prepare_cached(
                    "INSERT INTO jobs (id, root, agent, parent, run, room, thread, requester, workflow,
                                       seq, status, under_way, ended_at_ms, ending_at_ms, state)
                     SELECT ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ? WHERE ? = 0 ON CONFLICT DO NOTHING RETURNING n",
                )?
                .query_one(
                    params![
                        id,
                        head.root.as_str(),
                        head.agent,
                        head.parent.as_ref().map(JobId::as_str),
                        head.run,
                        head.room,
                        head.thread.as_ref().map(MessageId::as_str),
                        head.requester,
 head.workflow.as_ref().map(|run| &run.name),
                        seq,
                        status,
                        under_way,
                        ended_at_ms,
                        ending_at_ms,
                        self.state,
                        expected_seq
                    ],
                    number,
                ),
            None => connection
                .prepare_cached(
                    "UPDATE jobs SET seq = ?, status = ?, under_way = ?, ended_at_ms = ?, ending_at_ms = ?, state = ?, restored = 0
                     WHERE id = ? AND seq = ? AND NOT expired RETURNING n",
                )?
                .query_one(params![seq, status, under_way, ended_at_ms, ending_at_ms, self.state, id, expected_seq], number),
        };
        let Some(n) = n.optional()? else { return Ok(Err(StoreError::Moved)) };

        if let Some(head) = &self.head {
            connection.prepare_cached("INSERT INTO job_heads VALUES (?, ?)")?.execute(params![n, head])?;
        }
        if let Some(source) = head.as_ref().and_then(|head| head.forked_from.as_ref()) {
            let copy = "INSERT INTO blobs SELECT ?, hash, media_type, bytes FROM blobs WHERE job = (SELECT n FROM jobs WHERE id = ?)";
            connection.execute(copy, params![n, source.as_str()])?;
        }
        if *spent > 0.0 {
            ledger::add(connection, state.updated_at, -spent, Some(job), None)?;
        }
        let mut insert_event = connection.prepare_cached("INSERT INTO events (job, seq, record) VALUES (?, ?, ?)")?;
        for (record, text) in records.iter().zip(&self.records) {
            insert_event.execute(params![n, record.seq as i64, text])?;
        }
        for (blob, bytes) in blobs {
            let row = params![n, blob.hash.as_str(), blob.media_type, &bytes[..]];
            connection.prepare_cached("INSERT INTO blobs VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING")?.execute(row)?;
        }
        rooms::add_letters(connection, letters)?;
        dispatches::add(connection, dispatches)?;
        insert_shared(connection, Some(n), receipt, signals, outbox).map(Ok)
    }
}

pub(crate) fn post(connection: &Connection, posting: &Posting) -> Written {
    let Posting {
        drop,
        pause_order,
        top_up,
        delivered,
        letter_delivered,
        clear_room,
        messages,
        documents,
        receipt,
        signals,
        outbox,
        letters,
        dispatches,
        delivery,
    } = posting;
    if is_taken(connection, receipt)? {
        return Ok(Err(StoreError::KeyTaken));
    }
    if let Some(number) = letter_delivered
        && connection.prepare_cached("DELETE FROM letters WHERE n = ?")?.execute([*number as i64])? == 0
    {
        return Ok(Err(StoreError::Moved));
    }
    if let Some(room) = clear_room {
        connection.execute("DELETE FROM messages WHERE room = ?", [room])?;
    }
    messages.iter().try_for_each(|message| rooms::add_message(connection, message))?;
    documents.iter().try_for_each(|document| rooms::put_document(connection, document))?;
    rooms::add_letters(connection, letters)?;
    if let Some(job) = drop {
        connection.execute("DELETE FROM jobs WHERE id = ?", [job.as_str()])?;
        connection.execute("DELETE FROM dispatches WHERE job = ?", [job.as_str()])?;
    }
    dispatches::add(connection, dispatches)?;
    if let Some((number, delivery)) = delivery {
        dispatches::note(connection, *number, delivery)?;
    }
    if let Some(order) = pause_order {
        connection.execute("DELETE FROM pause_order", [])?;
        connection.execute("INSERT INTO pause_order SELECT ?1 WHERE ?1 IS NOT NULL", [order.as_ref().map(json)])?;
    }
    if let Some(top_up) = top_up {
        ledger::add(connection, top_up.at, top_up.amount, None, Some(&top_up.note))?;
    }
    if let Some(number) = delivered {
        connection.execute("DELETE FROM outbox WHERE n = ?", [*number as i64])?;
    }
    insert_shared(connection, None, receipt, signals, outbox).map(Ok)
}

fn is_taken(connection: &Connection, receipt: &Option<Receipt>) -> rusqlite::Result<bool> {
    let Some(receipt) = receipt else { return Ok(false) };
    connection.prepare_cached("SELECT 1 FROM receipts WHERE key = ?")?.exists([&receipt.key])
}

/// The rows that both a commit and a posting can have.
fn insert_shared(
    connection: &Connection,
    job: Option<i64>,
    receipt: &Option<Receipt>,
    signals: &[Signal],
    outbox: &[Notification],
) -> rusqlite::Result<()> {
    if let Some(Receipt { key, request }) = receipt {
        connection.prepare_cached("INSERT INTO receipts (key, request, job) VALUES (?, ?, ?)")?.execute(params![
            key,
            request.as_str(),
            job
        ])?;
    }
    for signal in signals {
        let braked = signal.by.agent().is_some() && matches!(signal.what, Signalled::Pause { .. } | Signalled::Resume);
        connection.execute("INSERT INTO events (record) VALUES (?)", [json(signal)])?;
        let row = params![signal.root.as_str(), signal.at.as_millisecond(), braked];
        connection.execute("INSERT INTO signals VALUES (last_insert_rowid(), ?, ?, ?)", row)?;
    }
    for notification in outbox {
        connection.execute("INSERT INTO outbox (notification) VALUES (?)", [json(notification)])?;
    }
    Ok(())
}

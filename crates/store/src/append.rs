//! The statements of one commit.

use abide_core::{Notification, Signal, Signalled};
use abide_engine::ports::{Commit, News, Posting, Receipt, SlotNeed, StoreError};

use crate::sql::{Result, Sql, json, values};
use crate::writer::Written;
use crate::{bills, dispatches, ledger, rooms};

const CREATE: &str = "
    INSERT INTO jobs (seq, status, under_way, ended_at_ms, ending_at_ms, state, slot, slot_limit, id, node,
                      root, agent, parent, run, room, thread, requester, workflow)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING n, false";

macro_rules! update {
    ($rest:literal) => {
        concat!(
            "UPDATE jobs SET seq = ?1, status = ?2, under_way = ?3, ended_at_ms = ?4, ending_at_ms = ?5, state = ?6,
                slot = CASE WHEN CAST(?7 AS BIGINT) = 0 THEN coalesce(slot, 0) ELSE ?7 END, slot_limit = ?8, ",
            $rest,
            " AND id = ?9 AND seq = ?11 AND NOT expired RETURNING n, EXISTS (SELECT 1 FROM bills WHERE job = n)"
        )
    };
}
const UPDATE_ALONE: &str = update!("restored = false, node = ?10 WHERE true");
/// Any node may journal an order for a job whose own node is away. That leaves the job's recovery still to be done.
const UPDATE_AS_NODE: &str = update!(
    "restored = restored AND node <> ?10, moved_from = CASE WHEN node <> ?10 THEN moved_from END
     WHERE (node = ?10 OR NOT EXISTS (SELECT 1 FROM nodes WHERE name = node AND NOT ended))"
);

/// Most commits change no column that has an index. SQLite would write the indexes' pages all the same, if an update named one.
const FIND_UNCHANGED: &str = "
    SELECT n FROM jobs WHERE id = ? AND seq = ? AND status = ? AND under_way = ? AND slot IS ? AND slot_limit IS ?
        AND NOT expired AND NOT restored AND node IS NULL";
const ADVANCE: &str = "UPDATE jobs SET seq = ?, state = ? WHERE n = ?";

/// A commit with its JSON already written, which keeps that work off the writer's thread.
pub(crate) struct Rows {
    pub commit: Commit,
    head: Option<String>,
    state: String,
    records: Vec<String>,
}

impl Rows {
    pub fn encode(commit: Commit) -> Self {
        let records = commit.records.iter().map(json).collect();
        Self { head: commit.head.as_ref().map(json), state: json(&commit.state), records, commit }
    }

    pub fn insert(&self, sql: &dyn Sql, node: Option<&str>) -> Written {
        let Commit { job, records, head, state, spent, blobs, receipt, signals, outbox, letters, dispatches, .. } =
            &self.commit;
        if is_taken(sql, receipt)? {
            return Ok(Err(StoreError::KeyTaken));
        }
        let Some((n, has_bill)) = self.write_summary(sql, node)? else { return Ok(Err(StoreError::Moved)) };
        if has_bill {
            bills::withdraw(sql, n)?;
        }
        if state.status.is_ended() {
            bills::add(sql, n, state)?;
        }
        if let Some(head) = &self.head {
            sql.run("INSERT INTO job_heads VALUES (?, ?)", values![n, head])?;
        }
        if let Some(source) = head.as_ref().and_then(|head| head.forked_from.as_ref()) {
            let copy = "INSERT INTO blobs SELECT ?, hash, media_type, bytes FROM blobs WHERE job = (SELECT n FROM jobs WHERE id = ?)";
            sql.run(copy, values![n, source])?;
        }
        if *spent > 0.0 {
            ledger::add(sql, state.updated_at, -spent, Some(job), None)?;
        }
        for (record, text) in records.iter().zip(&self.records) {
            sql.run("INSERT INTO events (job, seq, record) VALUES (?, ?, ?)", values![n, record.seq, text])?;
        }
        for (blob, bytes) in blobs {
            let row = values![n, blob.hash.as_str(), &blob.media_type, &bytes[..]];
            sql.run("INSERT INTO blobs VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", row)?;
        }
        rooms::add_letters(sql, letters)?;
        dispatches::add(sql, dispatches)?;
        sql.announce(News::Changed(job.clone()));
        insert_shared(sql, Some(n), receipt, signals, outbox).map(Ok)
    }

    /// Returns the job's number and whether it has a bill, unless its journal is elsewhere than expected.
    fn write_summary(&self, sql: &dyn Sql, node: Option<&str>) -> Result<Option<(i64, bool)>> {
        let Commit { job, expected_seq, records, head, state, under_way, slot, .. } = &self.commit;
        let (seq, status) = (expected_seq + records.len() as u64, state.status.to_string());
        let ending_at_ms = state.status.is_ended().then(|| state.updated_at.as_millisecond());
        let ended_at_ms = ending_at_ms.filter(|_| !under_way);
        let (slot, slot_limit) = match *slot {
            SlotNeed::None => (None, None),
            SlotNeed::Wanted { of_agent } => (Some(false), of_agent),
            SlotNeed::Held => (Some(true), None),
        };
        if node.is_none() && head.is_none() && ending_at_ms.is_none() {
            let same = values![job, *expected_seq, &status, *under_way, slot, slot_limit];
            if let Some(n) = sql.one(FIND_UNCHANGED, same, |row| row.number(0))? {
                return sql.run(ADVANCE, values![seq, &self.state, n]).map(|()| Some((n, false)));
            }
        }
        let mut row =
            values![seq, &status, *under_way, ended_at_ms, ending_at_ms, &self.state, slot, slot_limit, job, node]
                .to_vec();
        let statement = match head {
            Some(_) if *expected_seq != 0 => return Ok(None),
            Some(head) => {
                row.extend(values![
                    &head.root,
                    &head.agent,
                    head.parent.as_ref(),
                    head.run.as_ref(),
                    head.room.as_ref()
                ]);
                let workflow = head.workflow.as_ref().map(|run| &run.name);
                row.extend(values![head.thread.as_ref(), head.requester.as_ref(), workflow]);
                CREATE
            }
            None => {
                row.push((*expected_seq).into());
                if node.is_some() { UPDATE_AS_NODE } else { UPDATE_ALONE }
            }
        };
        sql.one(statement, &row, |row| Ok((row.number(0)?, row.flag(1)?)))
    }
}

pub(crate) fn post(sql: &dyn Sql, posting: &Posting) -> Written {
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
    if is_taken(sql, receipt)? {
        return Ok(Err(StoreError::KeyTaken));
    }
    if let Some(number) = letter_delivered {
        match sql
            .one("DELETE FROM letters WHERE n = ? RETURNING root", values![*number], |row| Ok(row.text(0)?.into()))?
        {
            Some(root) => sql.announce(News::Changed(root)),
            None => return Ok(Err(StoreError::Moved)),
        }
    }
    if let Some(room) = clear_room {
        sql.run("DELETE FROM messages WHERE room = ?", values![room])?;
    }
    messages.iter().try_for_each(|message| rooms::add_message(sql, message))?;
    documents.iter().try_for_each(|document| rooms::put_document(sql, document))?;
    if clear_room.is_some() || !messages.is_empty() || !documents.is_empty() {
        sql.announce(News::Documents);
    }
    rooms::add_letters(sql, letters)?;
    if let Some(job) = drop {
        bills::before_drop(sql, job)?;
        sql.run("DELETE FROM jobs WHERE id = ?", values![job])?;
        // Mail stays, since a job on the peer waits for it.
        sql.run("DELETE FROM dispatches WHERE job = ? AND (refused OR channel NOT LIKE '@%')", values![job])?;
        sql.announce(News::Changed(job.clone()));
    }
    dispatches::add(sql, dispatches)?;
    if let Some((number, delivery)) = delivery {
        dispatches::note(sql, *number, delivery)?;
    }
    if let Some(order) = pause_order {
        sql.run("DELETE FROM pause_order", &[])?;
        order.iter().try_for_each(|order| sql.run("INSERT INTO pause_order VALUES (?)", values![&json(order)]))?;
    }
    if let Some(top_up) = top_up {
        ledger::add(sql, top_up.at, top_up.amount, None, Some(&top_up.note))?;
    }
    if let Some(number) = delivered {
        sql.run("DELETE FROM outbox WHERE n = ?", values![*number])?;
    }
    insert_shared(sql, None, receipt, signals, outbox).map(Ok)
}

fn is_taken(sql: &dyn Sql, receipt: &Option<Receipt>) -> Result<bool> {
    let Some(receipt) = receipt else { return Ok(false) };
    Ok(sql.count_rows("SELECT 1 FROM receipts WHERE key = ?", values![&receipt.key])? > 0)
}

/// The rows that both a commit and a posting can have.
fn insert_shared(
    sql: &dyn Sql,
    job: Option<i64>,
    receipt: &Option<Receipt>,
    signals: &[Signal],
    outbox: &[Notification],
) -> Result<()> {
    if let Some(Receipt { key, request }) = receipt {
        sql.run("INSERT INTO receipts (key, request, job) VALUES (?, ?, ?)", values![key, request.as_str(), job])?;
    }
    for signal in signals {
        let braked = signal.by.is_braked() && matches!(signal.what, Signalled::Pause { .. } | Signalled::Resume);
        sql.run("INSERT INTO events (record) VALUES (?)", values![&json(signal)])?;
        let row = values![&signal.root, signal.at.as_millisecond(), braked];
        sql.run("INSERT INTO signals VALUES ((SELECT max(n) FROM events), ?, ?, ?)", row)?;
        sql.announce(News::Changed(signal.root.clone()));
    }
    for notification in outbox {
        sql.run("INSERT INTO outbox (notification) VALUES (?)", values![&json(notification)])?;
        sql.announce(News::Notifications);
    }
    Ok(())
}

//! The statements of one commit.

use abide_engine::ports::{Commit, StoreError};
use rusqlite::{Connection, OptionalExtension, params};
use serde::Serialize;

use crate::writer::Written;

/// A commit with its JSON already written, which keeps that work off the writer's thread.
pub(crate) struct Rows {
    commit: Commit,
    head: Option<String>,
    state: String,
    records: Vec<String>,
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the journal's types are JSON, and their paths came from JSON")
}

impl Rows {
    pub fn encode(commit: Commit) -> Self {
        let records = commit.records.iter().map(json).collect();
        Self { head: commit.head.as_ref().map(json), state: json(&commit.state), records, commit }
    }

    pub fn insert(self, connection: &Connection) -> Written {
        let Commit { job, expected_seq, records, state, under_way, blobs, receipt, .. } = &self.commit;
        if let Some(receipt) = receipt
            && connection.prepare_cached("SELECT 1 FROM receipts WHERE key = ?")?.exists([&receipt.key])?
        {
            return Ok(Err(StoreError::KeyTaken));
        }

        let sql = match self.head {
            Some(_) => {
                "INSERT INTO jobs (id, seq, status, under_way, state) SELECT ?1, ?2, ?3, ?4, ?5 WHERE ?6 = 0
                 ON CONFLICT DO NOTHING RETURNING n"
            }
            None => {
                "UPDATE jobs SET seq = ?2, status = ?3, under_way = ?4, state = ?5 WHERE id = ?1 AND seq = ?6 RETURNING n"
            }
        };
        let (expected_seq, seq) = (*expected_seq as i64, *expected_seq as i64 + records.len() as i64);
        let row = params![job.as_str(), seq, state.status.to_string(), under_way, self.state, expected_seq];
        let Some(n) = connection.prepare_cached(sql)?.query_one(row, |row| row.get::<_, i64>(0)).optional()? else {
            return Ok(Err(StoreError::Moved));
        };

        if let Some(head) = &self.head {
            connection.prepare_cached("INSERT INTO job_heads VALUES (?, ?)")?.execute(params![n, head])?;
        }
        let mut insert_event = connection.prepare_cached("INSERT INTO events (job, seq, record) VALUES (?, ?, ?)")?;
        for (record, text) in records.iter().zip(&self.records) {
            insert_event.execute(params![n, record.seq as i64, text])?;
        }
        for (blob, bytes) in blobs {
            let row = params![n, blob.hash.as_str(), blob.media_type, &bytes[..]];
            connection.prepare_cached("INSERT INTO blobs VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING")?.execute(row)?;
        }
        if let Some(receipt) = receipt {
            let row = params![receipt.key, receipt.request.as_str(), n];
            connection.prepare_cached("INSERT INTO receipts VALUES (?, ?, ?)")?.execute(row)?;
        }
        Ok(Ok(()))
    }
}

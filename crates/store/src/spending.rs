//! What each recent job has spent.

use abide_core::{Status, Usage};
use abide_engine::ports::StoreError;
use jiff::Timestamp;
use rusqlite::params;
use serde::Deserialize;

use crate::append::json;
use crate::{SqliteStore, read};

/// The few fields of a job's state that say so.
#[derive(Deserialize)]
pub struct Spent {
    pub model: String,
    pub usage: Usage,
    pub updated_at: Timestamp,
}

impl SqliteStore {
    /// Gives `add` the id and the agent of each job that has not ended, or has ended since then. It holds one row at a time.
    pub async fn fold_spending<T: Send + 'static>(
        &self,
        since: Timestamp,
        mut sum: T,
        add: fn(&mut T, &str, &str, Spent),
    ) -> Result<T, StoreError> {
        self.read(move |connection| {
            let mut statement = connection.prepare_cached(
                "SELECT id, coalesce(agent, ''), state FROM jobs WHERE ending_at_ms >= ?
                 UNION ALL SELECT id, coalesce(agent, ''), state FROM jobs WHERE status IN (SELECT value FROM json_each(?))",
            )?;
            let mut rows = statement.query(params![since.as_millisecond(), json(&Status::UNFINISHED)])?;
            while let Some(row) = rows.next()? {
                // One damaged job must not hide what all the others have spent.
                if let Ok(spent) = read::parse(row, 2) {
                    add(&mut sum, row.get_ref(0)?.as_str()?, row.get_ref(1)?.as_str()?, spent);
                }
            }
            Ok(sum)
        })
        .await
    }
}

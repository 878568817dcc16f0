//! What each recent job has spent.

use abide_core::{Status, Usage};
use abide_engine::ports::StoreError;
use jiff::Timestamp;
use serde::Deserialize;

use crate::SqlStore;
use crate::sql::{Conditions, values};

/// The few fields of a job's state that say so.
#[derive(Deserialize)]
pub struct Spent {
    pub model: String,
    pub usage: Usage,
    pub updated_at: Timestamp,
}

impl SqlStore {
    /// Gives `add` the id and the agent of each job that has not ended, or has ended since then. It holds one row at a time.
    pub async fn fold_spending<T: Send + 'static>(
        &self,
        since: Timestamp,
        mut sum: T,
        add: fn(&mut T, &str, &str, Spent),
    ) -> Result<T, StoreError> {
        self.read(move |sql| {
            let statuses = Status::UNFINISHED.map(|status| status.to_string());
            let (select, unfinished) = (
                "SELECT id, coalesce(agent, ''), state FROM jobs",
                Conditions::default().among("status", Some(&statuses)),
            );
            let values = [&unfinished.values[..], values![since.as_millisecond()]].concat();
            sql.scan(
                &format!("{select} WHERE {unfinished} UNION ALL {select} WHERE ending_at_ms >= ?"),
                &values,
                &mut |row| {
                    // One damaged job must not hide what all the others have spent.
                    if let Ok(spent) = row.parse(2) {
                        add(&mut sum, row.text(0)?, row.text(1)?, spent);
                    }
                    Ok(true)
                },
            )?;
            Ok(sum)
        })
        .await
    }
}

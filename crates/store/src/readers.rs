//! The connections that work beside the writer.

use std::sync::Arc;

use abide_engine::ports::StoreError;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::Database;
use crate::sql::{Result, Sql};

/// Each holds file descriptors and a cache, so a burst of requests must not open one each.
const MAX_READERS: usize = 4;

pub(crate) struct Readers {
    database: Arc<dyn Database>,
    idle: Mutex<Vec<Box<dyn Sql>>>,
    permits: Arc<Semaphore>,
}

impl Readers {
    pub fn new(database: Arc<dyn Database>) -> Self {
        Self { database, idle: Mutex::default(), permits: Semaphore::new(MAX_READERS).into() }
    }

    pub async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        query: impl FnOnce(&dyn Sql) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (permit, readers) = (self.permits.clone().acquire_owned().await, self.clone());
        blocking(move || {
            let idle = std::iter::from_fn(|| readers.idle.lock().pop()).find(|sql| sql.is_open());
            let sql = idle.map_or_else(|| readers.database.connect(), Ok)?;
            let result = query(&*sql);
            readers.idle.lock().push(sql);
            drop(permit);
            result
        })
        .await
    }
}

pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| StoreError::Failed(error.to_string()))?
}

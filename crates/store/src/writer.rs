//! The thread that writes. Whatever is queued while one transaction syncs shares the next sync.

use std::sync::mpsc;

use abide_engine::ports::StoreError;
use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::oneshot;

/// A larger batch would hold up its first member for little gain.
const MAX_BATCH: usize = 256;

/// The outer error fails the whole batch. The inner one refuses this write alone, before it has changed anything.
pub(crate) type Written = rusqlite::Result<Result<(), StoreError>>;
type Write = Box<dyn FnOnce(&Connection) -> Written + Send>;
type Queued = (Write, oneshot::Sender<Result<(), StoreError>>);

pub(crate) struct Writer(mpsc::Sender<Queued>);

impl Writer {
    pub fn start(mut connection: Connection, epoch: i64) -> Self {
        let (sender, queue) = mpsc::channel::<Queued>();
        std::thread::spawn(move || {
            while let Ok(first) = queue.recv() {
                let (writes, answers): (Vec<_>, Vec<_>) =
                    std::iter::once(first).chain(queue.try_iter()).take(MAX_BATCH).unzip();
                let results = transact(&mut connection, epoch, writes)
                    .unwrap_or_else(|error| vec![Err(StoreError::Failed(error.to_string())); answers.len()]);
                for (answer, result) in answers.into_iter().zip(results) {
                    let _ = answer.send(result);
                }
            }
        });
        Self(sender)
    }

    /// The write happens even if the caller stops waiting.
    pub async fn write(&self, write: impl FnOnce(&Connection) -> Written + Send + 'static) -> Result<(), StoreError> {
        let (answer, answered) = oneshot::channel();
        let _ = self.0.send((Box::new(write), answer));
        answered.await.unwrap_or_else(|_| Err(StoreError::Failed("its writer has ended".into())))
    }
}

fn transact(
    connection: &mut Connection,
    epoch: i64,
    writes: Vec<Write>,
) -> rusqlite::Result<Vec<Result<(), StoreError>>> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if transaction.prepare_cached("SELECT epoch FROM owner")?.query_one([], |row| row.get::<_, i64>(0))? != epoch {
        return Ok(vec![Err(StoreError::Fenced); writes.len()]);
    }
    let results = writes.into_iter().map(|write| write(&transaction)).collect::<rusqlite::Result<_>>()?;
    transaction.commit()?;
    Ok(results)
}

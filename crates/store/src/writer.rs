//! The thread that writes. Whatever is queued while one transaction syncs shares the next sync.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use abide_engine::ports::StoreError;
use tokio::sync::oneshot;

use crate::Database;
use crate::sql::{Result, Sql};

/// A larger batch would hold up its first member for little gain.
const MAX_BATCH: usize = 256;
/// Waking the thread takes a good part of a commit's time, so it stays awake while writes follow each other this closely.
const BRISK: Duration = Duration::from_micros(500);

/// The outer error fails the transaction. The inner one refuses this write alone, before it has changed anything.
pub(crate) type Written<T = ()> = Result<Result<T>>;

trait Write: Send {
    /// It is called again if another write has spoilt the transaction.
    fn attempt(&mut self, sql: &dyn Sql) -> Result<()>;

    fn finish(self: Box<Self>, committed: Result<()>);
}

struct Queued<T, F> {
    write: F,
    result: Option<Result<T>>,
    answer: oneshot::Sender<Result<T>>,
}

impl<T: Send, F: Fn(&dyn Sql) -> Written<T> + Send> Write for Queued<T, F> {
    fn attempt(&mut self, sql: &dyn Sql) -> Result<()> {
        self.result = Some((self.write)(sql)?);
        Ok(())
    }

    fn finish(self: Box<Self>, committed: Result<()>) {
        let Self { answer, result, .. } = *self;
        let _ = answer.send(committed.and_then(|()| result.expect("it was attempted before the commit")));
    }
}

pub(crate) struct Writer(mpsc::Sender<Box<dyn Write>>);

impl Writer {
    pub fn start(database: Arc<dyn Database>, sql: Box<dyn Sql>) -> Self {
        let (sender, queue) = mpsc::channel();
        std::thread::spawn(move || Thread { database, sql }.run(&queue));
        Self(sender)
    }

    /// The write happens even if the caller stops waiting.
    pub async fn write<T: Send + 'static>(&self, write: impl Fn(&dyn Sql) -> Written<T> + Send + 'static) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        let _ = self.0.send(Box::new(Queued { write, result: None, answer }));
        answered.await.unwrap_or_else(|_| Err(StoreError::Failed("its writer has ended".into())))
    }
}

struct Thread {
    database: Arc<dyn Database>,
    sql: Box<dyn Sql>,
}

impl Thread {
    fn run(mut self, queue: &mpsc::Receiver<Box<dyn Write>>) {
        let mut is_brisk = false;
        loop {
            let (since, mut first) = (Instant::now(), None);
            while is_brisk && first.is_none() && since.elapsed() < BRISK {
                std::thread::yield_now();
                first = queue.try_recv().ok();
            }
            let Some(first) = first.or_else(|| queue.recv().ok()) else { return };
            is_brisk = since.elapsed() < BRISK;
            self.write(std::iter::once(first).chain(queue.try_iter()).take(MAX_BATCH).collect());
        }
    }

    fn write(&mut self, mut batch: Vec<Box<dyn Write>>) {
        let begun = self.begin();
        let sql = &*self.sql;
        let attempted = begun.clone().and_then(|()| batch.iter_mut().try_for_each(|write| write.attempt(sql)));
        let committed = attempted.and_then(|()| sql.commit());
        if committed.is_err() {
            sql.roll_back();
        }
        // The database has answered, so nothing was committed. One bad write must not fail the others again and again.
        if begun.is_ok() && committed.is_err() && batch.len() > 1 && self.database.fails_cleanly(sql) {
            return batch.into_iter().for_each(|write| self.write(vec![write]));
        }
        let committed = committed.map_err(|error| match error {
            StoreError::Unreadable(why) => StoreError::Failed(why),
            error => error,
        });
        batch.into_iter().for_each(|write| write.finish(committed.clone()));
    }

    fn begin(&mut self) -> Result<()> {
        if !self.sql.is_open() {
            self.sql = self.database.connect()?;
        }
        self.database.begin(&*self.sql)
    }
}

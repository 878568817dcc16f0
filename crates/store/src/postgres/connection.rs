//! One connection, for a thread that may block. A transaction's statements are sent without waiting for each other.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use abide_engine::ports::{News, StoreError};
use bytes::BytesMut;
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use tokio::runtime::Handle;
use tokio::task::AbortHandle;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Error, Statement};

use super::address::words;
use super::{Server, news};
use crate::sql::{Dialect, Result, Row, Sql, Value, values};

const DIALECT: Dialect = Dialect {
    row_id: "ctid",
    // PostgreSQL cannot take a NUL out of JSON.
    has_text: r#"EXISTS (SELECT 1 FROM job_heads, (SELECT CAST(? AS TEXT) AS wanted) AS given WHERE job = n
                 AND (strpos(id, wanted) = 1
                      OR strpos(lower((replace(head, '\u0000', '\u0001')::json ->> 'task') COLLATE "C"), wanted) > 0))"#,
};
/// Lists with other lengths make ever new statements.
const MAX_STATEMENTS: usize = 200;
/// Bounds the memory of a long transaction.
const MAX_UNANSWERED: usize = 256;

pub(crate) struct Connection {
    client: Arc<Client>,
    socket: AbortHandle,
    runtime: Handle,
    /// For each answer. A network that has gone silent never reports an error.
    patience: Duration,
    name: String,
    statements: RefCell<HashMap<String, Statement>>,
    unanswered: RefCell<Vec<BoxFuture<'static, Result<u64, Error>>>>,
    news: RefCell<BTreeSet<News>>,
    in_transaction: Cell<bool>,
    is_cut: Cell<bool>,
}

impl Connection {
    /// The error is for a person, and says whether waiting may help.
    pub fn open(server: &Server, name: &str, patience: Duration) -> Result<Self, (String, bool)> {
        let connecting = async { tokio::time::timeout(patience, server.connect(name)).await };
        let (client, socket) = match server.runtime.block_on(connecting) {
            Ok(Ok(connected)) => connected,
            Ok(Err(error)) => return Err((server.unreachable(&words(&error)), is_passing(&error))),
            Err(_) => return Err((server.unreachable("it does not answer"), true)),
        };
        let (statements, unanswered, news, in_transaction, is_cut) = Default::default();
        let (client, socket) = (Arc::new(client), server.runtime.spawn(socket).abort_handle());
        let (runtime, name) = (server.runtime.clone(), name.to_owned());
        Ok(Self { client, socket, runtime, patience, name, statements, unanswered, news, in_transaction, is_cut })
    }

    /// Several statements, with no parameters.
    pub fn script(&self, statements: &str) -> Result<()> {
        self.flush()?;
        self.wait(self.client.batch_execute(statements))
    }

    fn wait<T>(&self, answer: impl Future<Output = Result<T, Error>>) -> Result<T> {
        let answered = self.runtime.block_on(async { tokio::time::timeout(self.patience, answer).await });
        let why = match answered {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error)) if error.as_db_error().is_some_and(|said| said.severity() == "ERROR") => {
                return Err(StoreError::Failed(words(&error)));
            }
            Ok(Err(error)) => words(&error),
            Err(_) => "it does not answer".into(),
        };
        self.is_cut.set(true);
        self.socket.abort();
        Err(StoreError::Failed(format!("lost the connection to PostgreSQL ({why})")))
    }

    fn flush(&self) -> Result<()> {
        self.unanswered.take().into_iter().try_for_each(|answer| self.wait(answer).map(drop))
    }

    fn prepared(&self, text: &str) -> Result<Statement> {
        if let Some(known) = self.statements.borrow().get(text) {
            return Ok(known.clone());
        }
        self.flush()?;
        let statement = self.wait(self.client.prepare(&numbered(text)))?;
        let mut statements = self.statements.borrow_mut();
        if statements.len() >= MAX_STATEMENTS {
            statements.clear();
        }
        statements.insert(text.to_owned(), statement.clone());
        Ok(statement)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.socket.abort();
    }
}

/// It is down, starting or full, and has not refused the caller.
fn is_passing(error: &Error) -> bool {
    let is_network = |cause: &(dyn std::error::Error + 'static)| {
        cause.downcast_ref::<std::io::Error>().is_some_and(|io| io.kind() != std::io::ErrorKind::InvalidData)
    };
    match error.code() {
        Some(code) => ["08", "53", "57"].iter().any(|class| code.code().starts_with(class)),
        None => error.is_closed() || std::error::Error::source(error).is_some_and(is_network),
    }
}

impl Sql for Connection {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn run(&self, text: &str, values: &[Value]) -> Result<()> {
        self.in_transaction.set(self.in_transaction.get() || text.starts_with("BEGIN"));
        let (client, statement, values) = (self.client.clone(), self.prepared(text)?, parameters(values));
        let mut answer = async move { client.execute_raw(&statement, values).await }.boxed();
        // The first poll sends it, which keeps the statements in order.
        let early = (&mut answer).now_or_never();
        self.unanswered.borrow_mut().push(early.map_or(answer, |early| std::future::ready(early).boxed()));
        let may_wait = self.in_transaction.get() && self.unanswered.borrow().len() < MAX_UNANSWERED;
        if may_wait { Ok(()) } else { self.flush() }
    }

    fn scan(&self, text: &str, values: &[Value], each: &mut dyn FnMut(Row) -> Result<bool>) -> Result<()> {
        let statement = self.prepared(text)?;
        let mut asked = pin!(self.client.query_raw(&statement, parameters(values)));
        let early = asked.as_mut().now_or_never();
        self.flush()?;
        let mut rows = pin!(self.wait(async { if let Some(early) = early { early } else { asked.await } })?);
        while let Some(row) = self.wait(rows.try_next())? {
            let cells = (0..row.len()).map(|column| row.try_get(column)).collect::<Result<Vec<Value>, _>>();
            if !each(Row(&cells.map_err(|error| StoreError::Unreadable(words(&error)))?))? {
                break;
            }
        }
        Ok(())
    }

    fn announce(&self, news: News) {
        self.news.borrow_mut().insert(news);
    }

    fn commit(&self) -> Result<()> {
        for payload in news::payloads(&self.name, self.news.take()) {
            self.run("SELECT pg_notify(?, ?)", values![news::CHANNEL, &payload])?;
        }
        // After a failure it rolls back, and the failure comes first among the answers.
        self.run("COMMIT", &[])?;
        self.in_transaction.set(false);
        self.flush()
    }

    fn roll_back(&self) {
        self.unanswered.take();
        self.news.take();
        self.in_transaction.set(false);
        if self.is_open() && self.script("ROLLBACK").is_err() {
            self.is_cut.set(true);
        }
    }

    fn is_open(&self) -> bool {
        !self.is_cut.get() && !self.client.is_closed()
    }
}

/// `?` and `?1` as PostgreSQL writes them.
fn numbered(statement: &str) -> String {
    let mut pieces = statement.split('?');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.zip(1..).fold(start, |start, (piece, place)| match piece.starts_with(|c: char| c.is_ascii_digit()) {
        true => format!("{start}${piece}"),
        false => format!("{start}${place}{piece}"),
    })
}

#[derive(Debug)]
enum Parameter {
    Null,
    Number(i64),
    Bytes(Vec<u8>),
}

fn parameters(values: &[Value]) -> Vec<Parameter> {
    let parameter = |value: &Value| match *value {
        Value::Null => Parameter::Null,
        Value::Number(number) => Parameter::Number(number),
        // PostgreSQL's text cannot hold a NUL. In JSON it is escaped already.
        Value::Text(text) => Parameter::Bytes(text.replace('\0', "\u{fffd}").into_bytes()),
        Value::Bytes(bytes) => Parameter::Bytes(bytes.to_vec()),
    };
    values.iter().map(parameter).collect()
}

type Failure = Box<dyn std::error::Error + Sync + Send>;

impl ToSql for Parameter {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, Failure> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Number(number) if *kind == Type::BOOL => (*number != 0).to_sql(kind, out),
            Self::Number(number) => number.to_sql_checked(kind, out),
            Self::Bytes(bytes) => bytes.to_sql(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl<'a> FromSql<'a> for Value<'a> {
    fn from_sql(kind: &Type, raw: &'a [u8]) -> Result<Self, Failure> {
        Ok(match *kind {
            Type::BOOL => bool::from_sql(kind, raw)?.into(),
            Type::INT4 => Self::Number(i32::from_sql(kind, raw)?.into()),
            Type::INT8 => Self::Number(i64::from_sql(kind, raw)?),
            Type::BYTEA => Self::Bytes(raw),
            _ => Self::Text(str::from_utf8(raw)?),
        })
    }

    fn from_sql_null(_: &Type) -> Result<Self, Failure> {
        Ok(Self::Null)
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

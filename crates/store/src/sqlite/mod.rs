//! The store as one file, for one server.

pub mod backup;
pub(crate) mod open;
mod reserve;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use abide_engine::ports::StoreError;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, params_from_iter};

pub use open::{FORMAT_VERSION, OpenError};

use crate::sql::{Dialect, Result, Row, Sql, Value};
use crate::{Database, SqlStore};

const DIALECT: Dialect = Dialect {
    row_id: "rowid",
    has_text: "EXISTS (SELECT 1 FROM job_heads, (SELECT ? AS text) WHERE job = n
               AND (instr(id, text) = 1 OR json_valid(head) AND instr(lower(head ->> 'task'), text)))",
};

struct File {
    path: PathBuf,
    epoch: i64,
}

impl SqlStore {
    /// Opens or creates the store, and fences whoever had it open before.
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        let (connection, epoch) = match open::for_writing(path) {
            Err(OpenError::Failed { .. }) if reserve::release(path) => open::for_writing(path),
            opened => opened.inspect(|(connection, _)| reserve::keep(path, connection)),
        }?;
        Ok(Self::new(Arc::new(File { path: path.to_owned(), epoch }), Box::new(connection)))
    }
}

impl Database for File {
    fn connect(&self) -> Result<Box<dyn Sql>> {
        Ok(Box::new(open::for_reading(&self.path).map_err(store_error)?))
    }

    fn begin(&self, sql: &dyn Sql) -> Result<()> {
        sql.run("BEGIN IMMEDIATE", &[])?;
        let epoch = sql.one("SELECT epoch FROM owner", &[], |row| row.number(0))?;
        if epoch == Some(self.epoch) { Ok(()) } else { Err(StoreError::Fenced) }
    }

    /// A commit whose sync failed may be on the disk all the same.
    fn fails_cleanly(&self, _: &dyn Sql) -> bool {
        false
    }

    fn make_room(&self) -> bool {
        reserve::release(&self.path)
    }
}

fn store_error(error: rusqlite::Error) -> StoreError {
    match error.sqlite_error_code() {
        Some(rusqlite::ErrorCode::DatabaseCorrupt) | None => StoreError::Unreadable(error.to_string()),
        Some(_) => StoreError::Failed(error.to_string()),
    }
}

fn parameter<'a>(value: &Value<'a>) -> ValueRef<'a> {
    match *value {
        Value::Null => ValueRef::Null,
        Value::Number(number) => ValueRef::Integer(number),
        Value::Text(text) => ValueRef::Text(text.as_bytes()),
        Value::Bytes(bytes) => ValueRef::Blob(bytes),
    }
}

fn cell(value: ValueRef<'_>) -> Value<'_> {
    match value {
        ValueRef::Null | ValueRef::Real(_) => Value::Null,
        ValueRef::Integer(number) => Value::Number(number),
        ValueRef::Text(text) => str::from_utf8(text).map_or(Value::Bytes(text), Value::Text),
        ValueRef::Blob(bytes) => Value::Bytes(bytes),
    }
}

impl Sql for Connection {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn run(&self, statement: &str, values: &[Value]) -> Result<()> {
        self.scan(statement, values, &mut |_| Ok(true))
    }

    fn scan(&self, statement: &str, values: &[Value], each: &mut dyn FnMut(Row) -> Result<bool>) -> Result<()> {
        let mut statement = self.prepare_cached(statement).map_err(store_error)?;
        let columns = statement.column_count();
        let mut rows = statement.query(params_from_iter(values.iter().map(parameter))).map_err(store_error)?;
        while let Some(row) = rows.next().map_err(store_error)?
            && each(Row(&Vec::from_iter((0..columns).map(|column| cell(row.get_ref_unwrap(column))))))?
        {}
        Ok(())
    }

    fn commit(&self) -> Result<()> {
        self.run("COMMIT", &[])
    }

    fn roll_back(&self) {
        // Some failures end the transaction by themselves.
        let _ = self.run("ROLLBACK", &[]);
    }
}

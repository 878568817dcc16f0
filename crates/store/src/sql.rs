//! The little that the statements need of a database, so that they are written once for both.

use abide_engine::ports::{News, StoreError};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) type Result<T, E = StoreError> = std::result::Result<T, E>;

/// A parameter or a cell. A truth value is 0 or 1.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Value<'a> {
    Null,
    Number(i64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

macro_rules! values {
    ($($value:expr),* $(,)?) => { &[$($crate::sql::Value::from($value)),*] };
}
pub(crate) use values;

/// Where the two differ.
pub(crate) struct Dialect {
    /// The column that every table has.
    pub row_id: &'static str,
    /// A condition on `jobs`: the parameter is in its task, or starts its id.
    pub has_text: &'static str,
}

/// A connection. It blocks. Parameters are written `?` or `?1`.
pub(crate) trait Sql: Send {
    fn dialect(&self) -> &'static Dialect;

    /// In a transaction, its failure may be reported by a later call.
    fn run(&self, statement: &str, values: &[Value]) -> Result<()>;

    /// Gives `each` the rows, until it returns false.
    fn scan(&self, statement: &str, values: &[Value], each: &mut dyn FnMut(Row) -> Result<bool>) -> Result<()>;

    /// Tells the other nodes, with the commit.
    fn announce(&self, _news: News) {}

    fn commit(&self) -> Result<()>;

    fn roll_back(&self);

    fn is_open(&self) -> bool {
        true
    }
}

impl dyn Sql + '_ {
    /// The first `limit` rows of which `read` makes something.
    pub fn some<T>(
        &self,
        statement: &str,
        values: &[Value],
        limit: usize,
        mut read: impl FnMut(Row) -> Result<Option<T>>,
    ) -> Result<Vec<T>> {
        let mut found = Vec::new();
        self.scan(statement, values, &mut |row| {
            found.extend(read(row)?);
            Ok(found.len() < limit)
        })?;
        found.truncate(limit);
        Ok(found)
    }

    pub fn all<T>(&self, statement: &str, values: &[Value], mut read: impl FnMut(Row) -> Result<T>) -> Result<Vec<T>> {
        self.some(statement, values, usize::MAX, |row| read(row).map(Some))
    }

    /// For a statement that has one row at most.
    pub fn one<T>(&self, statement: &str, values: &[Value], read: impl FnMut(Row) -> Result<T>) -> Result<Option<T>> {
        Ok(self.all(statement, values, read)?.pop())
    }

    pub fn count_rows(&self, statement: &str, values: &[Value]) -> Result<usize> {
        Ok(self.all(statement, values, |_| Ok(()))?.len())
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Row<'a>(pub &'a [Value<'a>]);

impl<'a> Row<'a> {
    pub fn number(self, column: usize) -> Result<i64> {
        if let Value::Number(number) = self.0[column] { Ok(number) } else { Err(self.damaged(column)) }
    }

    pub fn flag(self, column: usize) -> Result<bool> {
        Ok(self.number(column)? != 0)
    }

    pub fn text(self, column: usize) -> Result<&'a str> {
        if let Value::Text(text) = self.0[column] { Ok(text) } else { Err(self.damaged(column)) }
    }

    pub fn maybe_text(self, column: usize) -> Option<String> {
        self.text(column).ok().map(str::to_owned)
    }

    pub fn bytes(self, column: usize) -> &'a [u8] {
        match self.0[column] {
            Value::Text(text) => text.as_bytes(),
            Value::Bytes(bytes) => bytes,
            Value::Null | Value::Number(_) => &[],
        }
    }

    pub fn parse<T: DeserializeOwned>(self, column: usize) -> serde_json::Result<T> {
        serde_json::from_slice(self.bytes(column))
    }

    fn damaged(self, column: usize) -> StoreError {
        StoreError::Unreadable(format!("column {column} of a row has the wrong type"))
    }
}

pub(crate) fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the journal's types are JSON, and their paths came from JSON")
}

/// A WHERE clause with only the conditions that are set, so that the database can choose an index for them.
#[derive(Default)]
pub(crate) struct Conditions<'a> {
    parts: Vec<String>,
    pub values: Vec<Value<'a>>,
}

impl<'a> Conditions<'a> {
    pub fn and(mut self, condition: &str, value: Option<impl Into<Value<'a>>>) -> Self {
        if let Some(value) = value {
            self.parts.push(condition.to_owned());
            self.values.push(value.into());
        }
        self
    }

    pub fn always(mut self, condition: &str) -> Self {
        self.parts.push(condition.to_owned());
        self
    }

    pub fn among(mut self, column: &str, texts: Option<&'a [String]>) -> Self {
        if let Some(texts) = texts {
            self.parts.push(format!("{column} IN (NULL{})", ", ?".repeat(texts.len())));
            self.values.extend(texts.iter().map(Value::from));
        }
        self
    }
}

impl std::fmt::Display for Conditions<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.parts.join(" AND "))
    }
}

macro_rules! conversions {
    ($($from:ty => |$it:ident| $to:expr,)+) => {
        $(impl<'a> From<$from> for Value<'a> {
            fn from($it: $from) -> Self {
                $to
            }
        })+
    };
}

conversions! {
    i64 => |number| Self::Number(number),
    u64 => |number| Self::Number(number.try_into().unwrap_or(i64::MAX)),
    u32 => |number| Self::Number(number.into()),
    bool => |flag| Self::Number(flag.into()),
    &'a str => |text| Self::Text(text),
    &'a String => |text| Self::Text(text),
    &'a abide_core::JobId => |id| Self::Text(id.as_str()),
    &'a abide_core::MessageId => |id| Self::Text(id.as_str()),
    &'a [u8] => |bytes| Self::Bytes(bytes),
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

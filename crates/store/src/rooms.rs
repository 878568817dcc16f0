//! The tables of letters, messages and documents.

use abide_core::{JobId, Letter, Message};
use abide_engine::ports::{Document, MessageQuery, QueuedLetter, Shelf};
use rusqlite::{Connection, OptionalExtension, Result, params};
use serde_json::Value;

use crate::append::json;
use crate::read::{Conditions, parse};

const LETTERS_AT_ONCE: u32 = 100;

pub(crate) fn add_letters(connection: &Connection, letters: &[Letter]) -> Result<()> {
    for letter in letters {
        let row = params![letter.root.as_str(), json(letter)];
        connection.prepare_cached("INSERT INTO letters (root, letter) VALUES (?, ?)")?.execute(row)?;
    }
    Ok(())
}

/// A damaged one is passed over, so that it holds up no other.
pub(crate) fn letters(connection: &Connection, root: Option<&JobId>, after: u64) -> Result<Vec<QueuedLetter>> {
    let sql = "SELECT n, restored, letter FROM letters WHERE n > ?1 AND (?2 IS NULL OR root = ?2) ORDER BY n";
    let mut statement = connection.prepare_cached(sql)?;
    let rows = statement.query_map(params![after as i64, root.map(JobId::as_str)], |row| {
        let (number, restored) = (row.get::<_, i64>(0)? as u64, row.get(1)?);
        Ok(parse(row, 2).ok().map(|letter| QueuedLetter { number, restored, letter }))
    })?;
    rows.filter_map(Result::transpose).take(LETTERS_AT_ONCE as usize).collect()
}

pub(crate) fn add_message(connection: &Connection, message: &Message) -> Result<()> {
    let sql = "INSERT INTO messages (id, room, thread, message) SELECT ?1, ?2, ?3, ?4
               WHERE ?1 = ?3 OR EXISTS (SELECT 1 FROM messages WHERE id = ?3) ON CONFLICT DO NOTHING";
    let row = params![message.id.as_str(), message.room, message.thread_or_own().as_str(), json(message)];
    connection.prepare_cached(sql)?.execute(row).map(drop)
}

pub(crate) fn messages(connection: &Connection, query: &MessageQuery) -> Result<Vec<Message>> {
    let number = |seq: u64| i64::try_from(seq).unwrap_or(i64::MAX);
    let conditions = Conditions::default()
        .and("room = ?", Some(query.room.clone()))
        .and("id = ?", query.id.as_ref().map(ToString::to_string))
        .and("thread = ?", query.thread.as_ref().map(ToString::to_string))
        .and("n > ?", query.after.map(number))
        .and("n < ?", query.before.map(number));
    let order = if query.after.is_some() { "ASC" } else { "DESC" };
    let mut statement =
        connection.prepare_cached(&format!("SELECT n, message FROM messages WHERE {conditions} ORDER BY n {order}"))?;
    let rows = statement.query_map(conditions.values(), |row| {
        let seq = row.get::<_, i64>(0)? as u64;
        Ok(parse(row, 1).ok().map(|message| Message { seq, ..message }))
    })?;
    let mut messages = rows.filter_map(Result::transpose).take(query.limit).collect::<Result<Vec<_>>>()?;
    messages.sort_by_key(|message| message.seq);
    Ok(messages)
}

pub(crate) fn put_document(connection: &Connection, Document { shelf, name, body }: &Document) -> Result<()> {
    match body {
        Some(body) => {
            connection.execute("REPLACE INTO documents VALUES (?, ?, ?)", params![shelf.name(), name, json(body)])
        }
        None => connection.execute("DELETE FROM documents WHERE shelf = ? AND name = ?", [shelf.name(), name]),
    }
    .map(drop)
}

pub(crate) fn document(connection: &Connection, shelf: Shelf, name: &str) -> Result<Option<Value>> {
    let mut statement = connection.prepare_cached("SELECT body FROM documents WHERE shelf = ? AND name = ?")?;
    Ok(statement.query_one([shelf.name(), name], |row| Ok(parse(row, 0).ok())).optional()?.flatten())
}

pub(crate) fn documents(connection: &Connection, shelf: Shelf) -> Result<Vec<Value>> {
    let mut statement = connection.prepare_cached("SELECT body FROM documents WHERE shelf = ? ORDER BY name")?;
    statement.query_map([shelf.name()], |row| Ok(parse(row, 0).ok()))?.filter_map(Result::transpose).collect()
}

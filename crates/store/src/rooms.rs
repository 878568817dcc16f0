//! The tables of letters, messages and documents.

use abide_core::{JobId, Letter, Message};
use abide_engine::ports::{Document, MessageQuery, News, QueuedLetter, Shelf};
use serde_json::Value;

use crate::sql::{Conditions, Result, Sql, json, values};

const LETTERS_AT_ONCE: usize = 100;
/// So many damaged rows can be passed over in one read.
pub(crate) const SPARE_ROWS: usize = 100;

pub(crate) fn add_letters(sql: &dyn Sql, letters: &[Letter]) -> Result<()> {
    for letter in letters {
        sql.run("INSERT INTO letters (root, letter) VALUES (?, ?)", values![&letter.root, &json(letter)])?;
        sql.announce(News::Letters);
    }
    Ok(())
}

/// A damaged one is passed over, so that it holds up no other.
pub(crate) fn letters(sql: &dyn Sql, root: Option<&JobId>, after: u64) -> Result<Vec<QueuedLetter>> {
    let (conditions, rows) =
        (Conditions::default().and("n > ?", Some(after)).and("root = ?", root), LETTERS_AT_ONCE + SPARE_ROWS);
    let statement = format!("SELECT n, restored, letter FROM letters WHERE {conditions} ORDER BY n LIMIT {rows}");
    sql.some(&statement, &conditions.values, LETTERS_AT_ONCE, |row| {
        let (number, restored) = (row.number(0)? as u64, row.flag(1)?);
        Ok(row.parse(2).ok().map(|letter| QueuedLetter { number, restored, letter }))
    })
}

pub(crate) fn add_message(sql: &dyn Sql, message: &Message) -> Result<()> {
    let statement = "INSERT INTO messages (id, room, thread, message) SELECT ?, ?, ?, ?
                     WHERE ? OR EXISTS (SELECT 1 FROM messages WHERE id = ?) ON CONFLICT DO NOTHING";
    let (id, thread) = (message.id.as_str(), message.thread_or_own().as_str());
    sql.run(statement, values![id, &message.room, thread, &json(message), id == thread, thread])
}

pub(crate) fn messages(sql: &dyn Sql, query: &MessageQuery) -> Result<Vec<Message>> {
    let conditions = Conditions::default()
        .and("room = ?", Some(&query.room))
        .and("id = ?", query.id.as_ref())
        .and("thread = ?", query.thread.as_ref())
        .and("n > ?", query.after)
        .and("n < ?", query.before);
    let order = if query.after.is_some() { "ASC" } else { "DESC" };
    let statement = format!("SELECT n, message FROM messages WHERE {conditions} ORDER BY n {order} LIMIT ?");
    let values = [&conditions.values[..], values![query.limit.saturating_add(SPARE_ROWS) as u64]].concat();
    let mut messages = sql.some(&statement, &values, query.limit, |row| {
        let seq = row.number(0)? as u64;
        Ok(row.parse(1).ok().map(|message| Message { seq, ..message }))
    })?;
    messages.sort_by_key(|message| message.seq);
    Ok(messages)
}

pub(crate) fn put_document(sql: &dyn Sql, Document { shelf, name, body }: &Document) -> Result<()> {
    let put = "INSERT INTO documents VALUES (?, ?, ?) ON CONFLICT (shelf, name) DO UPDATE SET body = excluded.body";
    match body {
        Some(body) => sql.run(put, values![shelf.name(), name, &json(body)]),
        None => sql.run("DELETE FROM documents WHERE shelf = ? AND name = ?", values![shelf.name(), name]),
    }
}

pub(crate) fn document(sql: &dyn Sql, shelf: Shelf, name: &str) -> Result<Option<Value>> {
    let statement = "SELECT body FROM documents WHERE shelf = ? AND name = ?";
    Ok(sql.one(statement, values![shelf.name(), name], |row| Ok(row.parse(0).ok()))?.flatten())
}

pub(crate) fn documents(sql: &dyn Sql, shelf: Shelf) -> Result<Vec<Value>> {
    let statement = "SELECT body FROM documents WHERE shelf = ? ORDER BY name";
    sql.some(statement, values![shelf.name()], usize::MAX, |row| Ok(row.parse(0).ok()))
}

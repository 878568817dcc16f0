//! The part of the outbox that goes to chats.

use abide_core::{Chat, Dispatch, JobId};
use abide_engine::ports::{Delivery, QueuedDispatch};
use rusqlite::{Connection, Result, params};

use crate::append::json;
use crate::read::parse;

/// A column for a query of `jobs`: why one of the job's dispatches was refused, or what holds up its chat.
pub(crate) const UNDELIVERED: &str = "(
    SELECT troubled.trouble FROM dispatches own
    JOIN dispatches troubled ON troubled.channel = own.channel AND troubled.chat = own.chat
    WHERE own.job = jobs.id AND troubled.trouble IS NOT NULL
      AND (troubled.n = own.n OR NOT troubled.refused AND NOT own.refused)
    ORDER BY own.n DESC LIMIT 1
) AS undelivered";

pub(crate) fn add(connection: &Connection, dispatches: &[Dispatch]) -> Result<()> {
    for dispatch in dispatches {
        let Dispatch { chat, job, .. } = dispatch;
        let row = params![chat.channel, chat.id, job.as_ref().map(JobId::as_str), json(dispatch)];
        connection
            .prepare_cached("INSERT INTO dispatches (channel, chat, job, dispatch) VALUES (?, ?, ?, ?)")?
            .execute(row)?;
    }
    Ok(())
}

pub(crate) fn note(connection: &Connection, number: u64, delivery: &Delivery) -> Result<()> {
    let n = number as i64;
    match delivery {
        Delivery::Whole => connection.execute("DELETE FROM dispatches WHERE n = ?", [n]),
        Delivery::Parts(sent) => {
            connection.execute("UPDATE dispatches SET parts_sent = ?, trouble = NULL WHERE n = ?", params![sent, n])
        }
        Delivery::HeldUp(why) | Delivery::Refused(why) => {
            let row = params![why, matches!(delivery, Delivery::Refused(_)), n];
            connection.execute("UPDATE dispatches SET trouble = ?, refused = ? WHERE n = ?", row)
        }
    }
    .map(drop)
}

pub(crate) fn waiting_chats(connection: &Connection) -> Result<Vec<Chat>> {
    let sql = "SELECT channel, chat FROM dispatches WHERE NOT refused GROUP BY channel, chat ORDER BY min(n)";
    connection.prepare_cached(sql)?.query_map([], |row| Ok(Chat { channel: row.get(0)?, id: row.get(1)? }))?.collect()
}

/// A damaged one is passed over, so that it holds up no other.
pub(crate) fn oldest(connection: &Connection, chat: &Chat, limit: usize) -> Result<Vec<QueuedDispatch>> {
    let sql =
        "SELECT n, parts_sent, dispatch FROM dispatches WHERE channel = ? AND chat = ? AND NOT refused ORDER BY n";
    let mut statement = connection.prepare_cached(sql)?;
    let rows = statement.query_map([&chat.channel, &chat.id], |row| {
        let (number, parts_sent) = (row.get::<_, i64>(0)? as u64, row.get(1)?);
        Ok(parse(row, 2).ok().map(|dispatch| QueuedDispatch { number, parts_sent, dispatch }))
    })?;
    rows.filter_map(Result::transpose).take(limit).collect()
}

//! The part of the outbox that goes to chats.

use abide_core::{Chat, Dispatch};
use abide_engine::ports::{Delivery, News, QueuedDispatch};

use crate::rooms::SPARE_ROWS;
use crate::sql::{Result, Row, Sql, json, values};

/// A column for a query of `jobs`: why one of the job's dispatches was refused, or what holds up its chat.
pub(crate) const UNDELIVERED: &str = "(
    SELECT troubled.trouble FROM dispatches own
    JOIN dispatches troubled ON troubled.channel = own.channel AND troubled.chat = own.chat
    WHERE own.job = jobs.id AND troubled.trouble IS NOT NULL
      AND (troubled.n = own.n OR NOT troubled.refused AND NOT own.refused)
    ORDER BY own.n DESC LIMIT 1
) AS undelivered";

/// The dispatches that wait for one channel, or those that it refused.
#[derive(Debug)]
pub struct Undelivered {
    pub channel: String,
    pub refused: bool,
    pub count: u32,
    /// That of the newest one that has any.
    pub trouble: Option<String>,
}

pub(crate) fn add(sql: &dyn Sql, dispatches: &[Dispatch]) -> Result<()> {
    for dispatch @ Dispatch { chat, job, .. } in dispatches {
        let statement = "INSERT INTO dispatches (channel, chat, job, dispatch) VALUES (?, ?, ?, ?)";
        sql.run(statement, values![&chat.channel, &chat.id, job.as_ref(), &json(dispatch)])?;
        sql.announce(News::Dispatches);
    }
    Ok(())
}

pub(crate) fn note(sql: &dyn Sql, n: u64, delivery: &Delivery) -> Result<()> {
    match delivery {
        Delivery::Whole => sql.run("DELETE FROM dispatches WHERE n = ?", values![n]),
        Delivery::Parts(sent) => {
            sql.run("UPDATE dispatches SET parts_sent = ?, trouble = NULL WHERE n = ?", values![*sent, n])
        }
        Delivery::HeldUp(why) | Delivery::Refused(why) => {
            let refused = matches!(delivery, Delivery::Refused(_));
            sql.run("UPDATE dispatches SET trouble = ?, refused = ? WHERE n = ?", values![why, refused, n])
        }
    }
}

pub(crate) fn waiting_chats(sql: &dyn Sql) -> Result<Vec<Chat>> {
    let statement = "SELECT channel, chat FROM dispatches WHERE NOT refused GROUP BY channel, chat ORDER BY min(n)";
    sql.all(statement, &[], |row| Ok(Chat { channel: row.text(0)?.into(), id: row.text(1)?.into() }))
}

/// A damaged one is passed over, so that it holds up no other.
pub(crate) fn oldest(sql: &dyn Sql, chat: &Chat, limit: usize) -> Result<Vec<QueuedDispatch>> {
    let statement = "SELECT n, parts_sent, dispatch FROM dispatches WHERE channel = ? AND chat = ? AND NOT refused ORDER BY n LIMIT ?";
    sql.some(statement, values![&chat.channel, &chat.id, (limit + SPARE_ROWS) as u64], limit, |row| {
        let (number, parts_sent) = (row.number(0)? as u64, row.number(1)? as u32);
        Ok(row.parse(2).ok().map(|dispatch| QueuedDispatch { number, parts_sent, dispatch }))
    })
}

pub(crate) fn undelivered(sql: &dyn Sql) -> Result<Vec<Undelivered>> {
    let statement = "
        SELECT channel, refused, size, (SELECT trouble FROM dispatches WHERE n = latest) FROM (
            SELECT channel, refused, count(*) AS size, max(CASE WHEN trouble IS NOT NULL THEN n END) AS latest
            FROM dispatches GROUP BY channel, refused
        ) AS counted ORDER BY channel, refused";
    sql.all(statement, &[], |row: Row| {
        let (channel, trouble) = (row.text(0)?.into(), row.maybe_text(3));
        Ok(Undelivered { channel, refused: row.flag(1)?, count: row.number(2)? as u32, trouble })
    })
}

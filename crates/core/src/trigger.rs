//! A schedule that starts an agent's job in a room.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{JobId, MessageId, Room, Skipped, Timing};

#[derive(Clone, Debug)]
pub struct Trigger {
    pub agent: String,
    /// Unique among its agent's.
    pub name: String,
    pub task: String,
    pub room: Option<String>,
    pub timing: Timing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LastFire {
    pub at: Timestamp,
    pub job: JobId,
    /// The note that began its thread. It is empty for a run.
    pub thread: MessageId,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TriggerView {
    pub agent: String,
    pub name: String,
    pub room: Option<String>,
    pub schedule: String,
    pub last: Option<LastFire>,
    pub next: Option<Timestamp>,
    /// The time that waits for the last job to end.
    pub queued: Option<Timestamp>,
    /// The times skipped since the last fire.
    pub skipped: Option<Skipped>,
    /// Why it cannot fire now.
    pub problem: Option<String>,
}

impl Trigger {
    /// The room that it names, or else its agent's only one.
    pub fn room_among<'a>(&self, rooms: &'a [Room]) -> Result<&'a Room, String> {
        let (agent, mut own) = (&self.agent, rooms.iter().filter(|room| room.agents.contains(&self.agent)));
        match &self.room {
            Some(name) if rooms.iter().all(|room| room.name != *name) => {
                Err(format!("there is no room `{name}`; add it, with {agent} among its agents"))
            }
            Some(name) => own
                .find(|room| room.name == *name)
                .ok_or_else(|| format!("{agent} is not in the room `{name}`; add it to the room's agents")),
            None => match (own.next(), own.next()) {
                (Some(only), None) => Ok(only),
                (None, _) => Err(format!("{agent} is in no room; add it to one")),
                (Some(_), Some(_)) => Err(format!("{agent} is in several rooms; name one with `room`")),
            },
        }
    }
}

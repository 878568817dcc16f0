use abide_core::{Data, Marks, Sighting, UnitId};
use async_trait::async_trait;
use serde_json::Value;

use super::{Attempt, ToolCall};

/// The processes in which programs and rules' conditions run. A program is launched and ended as any call is.
#[async_trait]
pub trait Scripts: Send + Sync {
    /// Sends a started program the messages that follow its first `sent`. One that it has had is dropped.
    async fn tell(&self, program: &Attempt, sent: u64, messages: Vec<Value>);

    /// Waits for its requests from `offset` on, and returns them with the next offset. After its end it waits for ever.
    async fn hear(&self, program: &Attempt, offset: u64) -> (Vec<(u32, Value)>, u64);

    /// It holds a process until it is dropped.
    fn watcher(&self) -> Box<dyn Watcher>;
}

#[async_trait]
pub trait Watcher: Send {
    /// Whether the condition holds now, when it has read its logs as far as `marks`. It has no effect.
    async fn look(&mut self, condition: &str, marks: &Marks, scene: &dyn Scene) -> Look;
}

pub struct Look {
    pub sighting: Sighting,
    /// A log has more new lines than one look is given.
    pub is_behind: bool,
}

/// Where all of a unit's output is.
pub enum UnitOutput {
    NotYet,
    Live(Box<Attempt>),
    Ended(String),
}

/// What a condition can see of its job.
#[async_trait]
pub trait Scene: Send + Sync {
    fn facts(&self) -> &Data;

    fn globals(&self) -> &Data;

    fn units(&self) -> Value;

    /// The end of a unit's output.
    async fn output(&self, unit: UnitId, max_chars: usize) -> Result<String, String>;

    async fn whole_output(&self, unit: UnitId) -> Result<UnitOutput, String>;

    /// The call that would read this file, for judging whether the job may.
    fn reading(&self, path: &str) -> ToolCall;
}

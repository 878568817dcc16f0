use abide_core::{Data, UnitId};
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
    /// Whether each condition holds now. It has no effect.
    async fn look(&mut self, conditions: &[&str], scene: &dyn Scene) -> Vec<Result<bool, String>>;
}

/// What a condition can see of its job.
#[async_trait]
pub trait Scene: Send + Sync {
    fn facts(&self) -> &Data;

    fn globals(&self) -> &Data;

    fn units(&self) -> Value;

    /// The end of a unit's output.
    async fn output(&self, unit: UnitId, max_chars: usize) -> Result<String, String>;

    /// The call that would read this file, for judging whether the job may.
    fn reading(&self, path: &str) -> ToolCall;
}

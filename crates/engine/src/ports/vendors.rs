use std::sync::Arc;

use abide_core::{Happening, Instruction, JobId, Spec, Vendor};
use async_trait::async_trait;
use serde_json::Value;

use super::Output;

/// Vendor programs. A job has one process at a time, and they are numbered from 1.
#[async_trait]
pub trait Vendors: Send + Sync {
    /// Launches the process or finds it, takes the instructions, and returns once there is something to commit.
    ///
    /// The future may be dropped and its result may be lost. Another call with the same place then has the same
    /// effect on the program as one, and reports the same happenings.
    async fn exchange(&self, exchange: &Exchange) -> Progress;

    /// Whether the process was launched and no longer runs.
    async fn is_gone(&self, exchange: &Exchange) -> bool;

    /// Ends the process with all that it started, and keeps it from being launched late. It can be repeated.
    ///
    /// One that is `calm`, which is between turns, gets a moment to save its session and leave.
    async fn end(&self, exchange: &Exchange, calm: bool);
}

#[derive(Clone, Debug)]
pub struct Exchange {
    pub job: JobId,
    pub spec: Arc<Spec>,
    pub vendor: Vendor,
    pub process: u32,
    /// As the vendor names it. None leaves the choice to the program.
    pub model: Option<String>,
    /// The session that this process resumes. None begins one.
    pub session: Option<String>,
    /// The agent's `instructions`, to add to the program's own system prompt. They may be empty.
    pub system: String,
    /// The process only writes a plan or a write-up, and must run no tool.
    pub text_only: bool,
    /// What was left of the cost budget at the launch.
    pub max_cost: Option<f64>,
    /// The command of the MCP server with abide's own tools, if the process gets any. The port fills it in.
    pub tool_server: Option<Vec<String>>,
    /// The `place` of the last committed [`Progress`]. Null at first.
    pub place: Arc<Value>,
    /// The last place of the job's process before this one. Null if there was none.
    pub earlier_place: Arc<Value>,
    /// Those given since the last committed progress.
    pub instructions: Vec<Instruction>,
}

/// It acknowledges all of the exchange's instructions.
#[derive(Clone, Debug)]
pub struct Progress {
    /// The driver's own record of where it is. It is journaled at each step, so it is small, and a permanent format.
    pub place: Value,
    pub happenings: Vec<Happening<Output>>,
}

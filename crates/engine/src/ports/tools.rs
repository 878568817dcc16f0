use std::collections::BTreeMap;
use std::sync::Arc;

use abide_core::{CallId, Desk, Finding, Intent, JobId, Judgement, Preparation, SavedFolder, Spec, SubagentId};
use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

#[async_trait]
pub trait Tools: Send + Sync {
    /// Checks the arguments and finds what the start must record. It has no effect, and is quick unless the call is
    /// deferred.
    async fn prepare(&self, call: &ToolCall) -> Preparation;

    /// Says whether a call that `prepare` accepts is sensitive, and what the settings' rules say. It has no effect.
    async fn judge(&self, call: &ToolCall) -> Judgement;

    /// Runs an attempt whose start is committed, or follows it if `settle` found it running.
    ///
    /// Cancelling `kill` ends it with all that it started, and what it had done is still returned. Dropping the
    /// future leaves a command running. It never returns `Running`.
    async fn run(&self, attempt: &Attempt, kill: CancellationToken) -> Finding<Output>;

    /// Finds out what became of a mutating attempt that an earlier server started. It runs nothing.
    ///
    /// `NeverRan` is final: a keeper that comes late for this attempt can no longer claim it.
    async fn settle(&self, attempt: &Attempt) -> Finding<Output>;

    /// The last `max_chars` of a running attempt's output. It disturbs neither the command nor its result.
    async fn peek(&self, attempt: &Attempt, max_chars: usize) -> Peek;

    /// The present state of the job's display, in words for its next request. It is asked only if the job has one.
    async fn surroundings(&self, _job: &JobId, _spec: &Arc<Spec>, _desk: &Desk) -> Option<String> {
        None
    }

    /// Saves the uncommitted work in each git folder that the job worked in, within a minute.
    ///
    /// Folders with nothing to report are left out. Repeating it for the same pause makes no second branch.
    async fn save_work(&self, order: &SaveWork) -> Vec<SavedFolder>;

    /// Frees what was kept for an attempt whose result is now committed. What it left running goes on.
    async fn release(&self, attempt: &Attempt);

    /// Ends every process of the job, and keeps what `settle` needs to tell what its calls had done.
    async fn kill_all(&self, job: &JobId);

    /// Ends every process that the job left running, and frees all that was kept for it. It can be repeated.
    async fn clean_up(&self, job: &JobId);

    /// None if `program` is not among these tools.
    fn scripts(&self) -> Option<&dyn super::Scripts> {
        None
    }
}

#[derive(Clone, Debug)]
pub struct ToolCall {
    pub job: JobId,
    pub spec: Arc<Spec>,
    pub id: CallId,
    pub tool: String,
    /// Always an object.
    pub arguments: Arc<Value>,
    /// As the tool's description has it, or the driver of the vendor program that runs it.
    pub read_only: bool,
    pub desk: Desk,
    /// A program takes the result as data, so it needs no pages and no remarks.
    pub as_data: bool,
}

#[derive(Clone, Debug)]
pub struct Attempt {
    pub call: ToolCall,
    /// Counts from 1.
    pub number: u32,
    pub started_at: Timestamp,
    pub intent: Intent,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Peek {
    pub tail: String,
    /// None if there has been no output.
    pub last_output_at: Option<Timestamp>,
}

#[derive(Clone, Debug)]
pub struct SaveWork {
    pub job: JobId,
    pub spec: Arc<Spec>,
    /// Tells this pause from the job's others.
    pub pause: u64,
    /// The job's mutating calls that have started, oldest first. They show where it worked.
    pub calls: Vec<ToolCall>,
    /// Whose call it is, for each that a subagent made.
    pub subagents: BTreeMap<CallId, SubagentId>,
    /// If false, nothing is written, and folders with changes are only listed.
    pub write: bool,
}

/// A tool's whole result. The engine shortens it for the model, and keeps all of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub text: String,
    pub failed: bool,
    pub media: Vec<Media>,
}

impl Output {
    /// A longer text reaches the model as its head and tail.
    pub const SHOWN_CHARS: usize = 30_000;

    pub fn ok(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn failed(text: impl Into<String>) -> Self {
        Self { failed: true, ..Self::ok(text) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Media {
    pub media_type: String,
    pub bytes: Bytes,
}

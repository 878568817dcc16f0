//! The journal's format. It is permanent: add variants and defaulted fields, and never change or remove one.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::*;

/// An event at its place in a job's journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Record {
    /// Counts from 1, without gaps.
    pub seq: u64,
    pub at: Timestamp,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    Created {
        spec: Arc<Spec>,
    },
    /// The job takes over another's conversation.
    Forked {
        inheritance: Arc<Inheritance>,
    },
    /// The finished calls that come with that conversation.
    CallsInherited {
        #[schema(value_type = Vec<Object>)]
        calls: Vec<(CallId, Arc<Finished>)>,
    },
    /// A task job has a slot. It keeps it until it pauses, ends, or waits for a person or a provider.
    Admitted,
    /// The machine was asleep for this long since the event before.
    Slept {
        time: Span,
    },

    Requested {
        request: RequestId,
        purpose: Purpose,
        /// The notices that enter the conversation with this request, in their order there.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        heard: Vec<NoticeId>,
        /// When it is abandoned, if no reply has come.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        deadline: Option<Timestamp>,
        /// The status of the live units, with which the request closes.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        status: Option<String>,
    },
    Replied {
        request: RequestId,
        reply: Arc<Reply>,
        /// abide's ids for the reply's calls. Empty if the request allowed none.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        calls: Vec<CallId>,
    },
    /// The reply was neither calls nor an answer. It counts as a failed step.
    ReplyUnusable {
        reason: String,
    },
    RequestFailed {
        request: RequestId,
        failure: Failure,
        /// Null if it is not tried again.
        retry_at: Option<Timestamp>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rest: Option<Rest>,
    },
    /// The wait for a provider or for children is over, and the job needs a slot again.
    WaitEnded,
    /// The next requests go to this one of the job's models.
    ModelSwitched {
        model: String,
    },
    ModelsChanged {
        models: Vec<Model>,
    },
    /// The conversation now begins with `essentials` and `summary`, and goes on with its last `keep` entries.
    Compacted {
        essentials: String,
        summary: Option<String>,
        /// abide writes no summary, and keeps the last one.
        by: Author,
        keep: usize,
        /// The most characters of a result that are carried over.
        clip_chars: usize,
        tokens_before: u64,
    },
    RequestAbandoned {
        request: RequestId,
        /// An estimate of what the provider charges for it.
        #[serde(default)]
        usage: Usage,
    },
    NoticeQueued {
        notice: Notice,
    },

    /// A call that the model did not make.
    CallAdded {
        call: CallId,
        role: Role,
        tool: String,
        arguments: Arc<Value>,
    },
    Checked {
        #[serde(flatten)]
        check: Check,
    },
    /// Committed before the call runs.
    CallStarted {
        call: CallId,
        attempt: u32,
        intent: Intent,
        /// When the model stops waiting for a command, and gets a handle.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        unit_at: Option<Timestamp>,
    },
    /// The call goes on beside the model, which gets `handle` in place of its result.
    UnitBegan {
        call: CallId,
        unit: UnitId,
        handle: String,
    },
    ApprovalRequested {
        call: CallId,
        #[serde(flatten)]
        hold: Hold,
    },
    ApprovalDecided {
        call: CallId,
        approval: ApprovalId,
        by: By,
        #[serde(flatten)]
        verdict: Verdict,
    },
    /// The attempt had no effect, or a person allowed another, so the call may start again.
    CallReset {
        call: CallId,
    },
    CallUncertain {
        call: CallId,
        evidence: String,
    },
    CallFinished {
        call: CallId,
        how: How,
        outcome: Arc<Outcome>,
    },
    Reviewed {
        by: By,
        decisions: Vec<Decision>,
    },

    /// Their letters start them. They stand in the order of the split's assignments.
    ChildrenStarted {
        children: Vec<JobId>,
        split: Split,
    },
    /// The job gives up its slot until the last child has ended, or a message comes.
    ChildrenAwaited,
    ChildSpent {
        child: JobId,
        /// In all.
        usage: Usage,
    },
    ChildEnded {
        child: JobId,
        ending: Ending,
        /// Where its work is, if that is not the job's own folder.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[schema(value_type = Option<String>)]
        worktree: Option<std::path::PathBuf>,
    },
    ChildReopened {
        child: JobId,
    },
    Relayed {
        relay: Relay,
        children: Vec<JobId>,
    },
    /// The pause is its parent's, and ends with that one.
    PausedWithParent,
    /// Its parent was resumed. It follows as soon as it is paused.
    ResumeRequested {
        by: By,
    },
    /// Another agent takes the request when this job has ended.
    HandedOver {
        next: HandOver,
    },

    /// A program's output has been read up to `offset`. What it asked for follows in the same commit.
    ProgramHeard {
        program: CallId,
        offset: u64,
        /// How many messages it has been sent in all.
        sent: u64,
        requests: u32,
    },
    ProgramCalled {
        call: CallId,
        program: CallId,
        request: u32,
        tool: String,
        arguments: Arc<Value>,
    },
    /// The request is answered when `call` has ended.
    ProgramAwaited {
        program: CallId,
        request: u32,
        call: CallId,
    },
    ProgramAnswered {
        program: CallId,
        request: u32,
        value: Arc<Value>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<String>,
    },
    ProgramShielded {
        program: CallId,
        priority: Option<i32>,
    },
    /// What a program left on `globalThis`.
    GlobalsChanged {
        #[schema(value_type = Object)]
        changed: serde_json::Map<String, Value>,
        removed: Vec<String>,
    },
    /// Null removes it.
    FactSet {
        name: String,
        value: Arc<Value>,
    },
    RuleSet {
        rule: Arc<Rule>,
    },
    /// Its children go with it.
    RuleDropped {
        rule: String,
        reason: String,
    },
    /// Its condition has changed, or holds again for new lines.
    RuleTurned {
        rule: String,
        holds: bool,
    },
    /// Its condition has read this far in the logs that it follows.
    RuleRead {
        rule: String,
        #[schema(value_type = Object)]
        marks: Marks,
    },
    RuleFired {
        rule: String,
        /// A program's shield kept it from acting.
        held_back: bool,
    },
    /// It is not set off until then. Null ends the rest.
    RuleRested {
        rule: String,
        until: Option<Timestamp>,
    },
    EventRaised {
        raised: Raised,
    },
    /// A raised event goes to the rules, or else to the model.
    EventTaken {
        /// How many older ones stay, for rules that rest.
        #[serde(default)]
        behind: u32,
    },
    /// A rule or a limit ends it, as `cancel_unit` would.
    CallCancelled {
        call: CallId,
    },

    /// An attempt at one of a run's steps.
    StepStarted {
        step: String,
        attempt: u32,
        work: StepWork,
    },
    /// The step's job has a new status.
    StepMoved {
        step: String,
        status: Status,
        reason: Option<String>,
    },
    /// The step's job has passed the step's timeout.
    StepOverdue {
        step: String,
    },
    /// The attempt failed, and another follows.
    StepFailed {
        step: String,
        reason: String,
        retry_at: Timestamp,
    },
    StepEnded {
        step: String,
        status: StepStatus,
        output: Arc<Value>,
        /// The output was too long to keep.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        too_long: bool,
        reason: Option<String>,
    },
    /// The run keeps it, for a step that waits now or later.
    SignalReceived {
        by: By,
        name: String,
        payload: Arc<Value>,
    },

    /// A vendor program's next process is to be launched.
    VendorLaunched {
        /// It only writes a plan or a write-up.
        text_only: bool,
        max_cost: Option<f64>,
    },
    /// Its driver has taken all instructions, and has come this far. What it found follows in the same commit.
    VendorAdvanced {
        place: Arc<Value>,
    },
    VendorReady {
        session: String,
    },
    /// The session cannot be resumed, so the next process begins another.
    VendorSessionLost {
        cause: String,
    },
    VendorTold {
        instruction: Instruction,
        /// Those that a prompt carries. They stay queued until it is taken.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        notices: Vec<NoticeId>,
    },
    PromptTaken {
        prompt: PromptId,
    },
    /// The program began a turn by itself.
    VendorTurnBegan,
    VendorSaid {
        text: String,
        subagent: Option<SubagentId>,
    },
    /// The program runs this call itself, so it may have begun before this was committed.
    VendorCalled {
        call: CallId,
        /// The vendor's id for it.
        name: String,
        tool: String,
        arguments: Arc<Value>,
        read_only: bool,
        subagent: Option<SubagentId>,
    },
    /// The program holds the call until it gets abide's permission, which `call_started` gives.
    VendorAsked {
        call: CallId,
        request: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        restated: Option<Restated>,
    },
    /// The program calls one of abide's own tools.
    VendorSent {
        call: CallId,
        /// The same each time that the call is sent.
        key: String,
        tool: String,
        arguments: Arc<Value>,
    },
    SubagentBegan {
        subagent: SubagentId,
        /// The vendor's id for it.
        name: String,
        task: String,
    },
    SubagentEnded {
        subagent: SubagentId,
        status: SubagentStatus,
        /// Its last words, if it is the program that passes them on.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        report: Option<String>,
    },
    VendorSpent {
        usage: Usage,
    },
    VendorCompacted,
    VendorWarned {
        text: String,
    },
    VendorTurnEnded {
        answered: bool,
        /// abide closed it, because its process was lost.
        closed: bool,
    },
    /// The job has no more use for the process.
    VendorDismissed {
        /// It finishes "Your last turn was cut …".
        why: String,
        interrupt_at: Timestamp,
    },
    VendorEnding {
        calm: bool,
    },
    /// The server started again, and found the process gone. Its last output is still to be read.
    VendorMissed {
        down: Span,
    },
    /// Nothing of the process is left.
    VendorEnded {
        lost: bool,
    },

    /// The server started again while the job was under way, or its vendor process was lost.
    Recovered {
        /// The log's line about it.
        summary: String,
        /// Automatic recoveries without a calm spell or a person between them.
        in_a_row: u32,
        #[serde(default)]
        down: Span,
    },
    /// A person let the job go on although its agent is no longer in the settings.
    AgentWithdrawn,
    ToolsWithdrawn {
        tools: Vec<String>,
    },

    /// A chat's turn is over.
    Answered {
        answer: String,
    },
    /// A chat's turn met a limit or an error. Its units go on.
    Interrupted {
        reason: String,
        write_up: String,
    },
    /// A chat is to end once its check has passed.
    EndRequested {
        by: By,
    },
    /// The turn is abandoned, with its calls and units.
    Cancelled {
        by: By,
    },
    /// An idle or ended job works again.
    TurnBegan,

    /// A person has the job's display, until they hand it back.
    TakenOver {
        by: By,
        reason: String,
    },
    HandedBack {
        by: By,
    },
    /// The person pushed the pointer into a corner of their display. The stop follows.
    Cornered,
    /// The call waits for the person to leave their display alone.
    CallDeferred {
        call: CallId,
        reason: String,
    },

    /// A pause with a plan begins.
    PauseRequested {
        by: By,
        reason: String,
        /// The pause-all that it is part of.
        order: Option<JobId>,
    },
    WorkSaved {
        folders: Vec<SavedFolder>,
    },
    /// The job is now paused.
    PlanSaved {
        by: Author,
        text: String,
    },
    /// A pause without a plan.
    Paused {
        by: By,
        reason: String,
    },
    Resumed {
        by: By,
    },

    StopRequested {
        by: By,
        kill_at: Timestamp,
        write_up: Author,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        now: bool,
    },
    /// The job has its answer or cannot go on, and now ends what it left running.
    Closing {
        ending: Ending,
        reason: Option<String>,
        kill_at: Timestamp,
        write_up: Author,
    },
    /// The calls that still run are to be killed.
    GraceEnded,
    /// None of the job's processes is left.
    CleanedUp,
    Ended {
        ending: Ending,
        reason: Option<String>,
        /// The answer, or the write-up.
        answer: String,
        by: Author,
    },
    /// What its reflection yielded. A letter takes it to the inbox.
    NoteProposed {
        note: NoteId,
        text: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// The only kind whose reply may make calls, and enters the conversation.
    Work,
    WriteUp,
    Plan,
    Summary,
    /// It follows the job's end.
    Reflection,
}

impl Event {
    pub fn is_inherited(&self) -> bool {
        matches!(self, Self::Forked { .. } | Self::CallsInherited { .. })
    }
}

/// A vendor's call as its request for permission describes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Restated {
    pub tool: String,
    pub arguments: Arc<Value>,
    pub read_only: bool,
}

/// A model is left alone after a failure.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Rest {
    pub until: Timestamp,
    /// Whether the cause goes away without a person, and so is worth waiting for.
    pub passes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Check {
    pub passed: bool,
    /// The number on the last line of its output; or else 1 if it passed, and 0 if not.
    pub score: f64,
    /// Counts from 1 in each turn.
    pub attempt: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "verdict", rename_all = "snake_case")]
pub enum Verdict {
    Approved {
        /// Also the same command from now on, in this job.
        always: bool,
    },
    Declined {
        reason: Option<String>,
    },
    Expired,
    /// The call is no longer going to run.
    Withdrawn,
}

/// How a call came by its outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum How {
    Ran,
    /// It could not run as the model wrote it.
    Refused,
    /// A person declined it, or its approval expired.
    Declined,
    /// The job moved on before its start.
    Skipped,
    /// It repeated a completed call, and got that one's result.
    Saved,
    /// A person found that it had completed.
    Verified,
    /// It was uncertain, and the job ended without a review, or before the retry that one allowed. Or the
    /// vendor program that ran it ended first.
    Unknown,
}

/// Who writes a text: the model, or abide from the journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    Agent,
    Abide,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Done,
    Failed,
    Stopped,
    TimedOut,
}

/// A person's verdict on one uncertain call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum Decision {
    /// It had its effect. The model gets `result`.
    Completed { call: CallId, result: String },
    /// It may run again.
    Retry { call: CallId },
}

impl Decision {
    pub fn call(&self) -> CallId {
        match self {
            Self::Completed { call, .. } | Self::Retry { call } => *call,
        }
    }
}

//! What a job is asked to do, and by which agent. It is fixed when the job is created.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::{Ask, Chat, Guard, JobId, LimitChanges, Limits, Lineage, Price, Seat, Vendor, Workflow};

pub const DEFAULT_AGENT: &str = "default";

/// A request for a job, before the settings fill it in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewJob {
    pub task: String,
    /// The absolute path of the folder to work in.
    #[schema(value_type = String)]
    pub dir: PathBuf,
    /// Default: `default`.
    pub agent: Option<String>,
    pub kind: Option<Kind>,
    /// `PROVIDER/MODEL`, or for a vendor agent the vendor's own name. Default: the agent's.
    pub model: Option<String>,
    /// For a vendor agent: a session that was begun outside abide, to go on with.
    pub session: Option<String>,
    /// The PATH for the job's commands. Default: the server's.
    pub path: Option<String>,
    /// Default: the agent's.
    pub ask: Option<Ask>,
    /// Laid over the settings' and the agent's.
    #[serde(default)]
    pub limits: LimitChanges,
    /// A command that judges the answer.
    pub check: Option<String>,
    /// Work in a new git worktree of the repository that holds `dir`, on a new branch.
    #[serde(default)]
    pub worktree: bool,
    /// The node that has the folder. Default: one that does, and first of all the one that is asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
}

/// The agent and the peer, of `AGENT@PEER`.
pub fn on_peer(agent: &str) -> Option<(&str, &str)> {
    agent.rsplit_once('@').filter(|(agent, _)| !agent.is_empty())
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Spec {
    pub task: String,
    pub agent: String,
    pub kind: Kind,
    #[schema(value_type = String)]
    pub dir: PathBuf,
    /// The caller's PATH, which the job's commands get.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    pub origin: Origin,
    pub root: JobId,
    pub worker: Worker,
    #[serde(default)]
    pub guard: Guard,
    #[serde(default)]
    pub limits: Limits,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    #[serde(default = "owners")]
    pub lineage: Lineage,
}

fn owners() -> Lineage {
    Lineage { requester: crate::view::owner(), ..Lineage::default() }
}

impl Spec {
    /// The first thing that its model reads.
    pub fn opening(&self) -> String {
        match self.lineage.briefing.as_str() {
            "" => self.task.clone(),
            briefing => format!("{briefing}\n\n{}", self.task),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Task,
    /// It goes idle after an answer, and keeps everything until it is ended.
    Chat,
}

/// Where a job's answer goes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Origin {
    /// The answer stays on the job.
    #[default]
    Nobody,
    Parent {
        job: JobId,
    },
    Room(Seat),
    /// It does a step of a workflow's run.
    Run {
        run: JobId,
        step: String,
    },
    Channel(Chat),
    /// Its parent is a job of this peer.
    Peer {
        name: String,
    },
}

impl Origin {
    /// It finishes "The answer …".
    pub fn destination(&self) -> &'static str {
        match self {
            Self::Nobody => "stays on the job, where `abide wait` and `abide show` print it",
            Self::Parent { .. } => "goes to the agent that started this job",
            Self::Peer { .. } => "goes to the agent on a peer that started this job",
            Self::Run { .. } => "is the output of a workflow's step",
            Self::Room(_) => "goes to the thread in the room where it was asked for",
            Self::Channel(_) => "goes to the chat where it was asked for",
        }
    }
}

/// What does the job's work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Worker {
    Model {
        /// The model, and then its fallbacks. Never empty.
        models: Vec<Model>,
        profile: Arc<Profile>,
    },
    Vendor {
        vendor: Vendor,
        /// As for a model. Each is named `VENDOR/MODEL`, or `VENDOR` for the program's own choice.
        models: Vec<Model>,
        /// Whether it reports its cost, and so needs no price.
        reports_cost: bool,
        instructions: String,
        /// The session that was adopted.
        session: Option<String>,
        /// Those of abide's own that it gets, through `abide mcp`.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        tools: Vec<ToolSpec>,
    },
    /// The job is a run.
    Workflow {
        workflow: Arc<Workflow>,
        #[schema(value_type = Object)]
        input: Arc<Map<String, Value>>,
        /// The run that wrapped the same job before this one.
        continues: Option<JobId>,
    },
}

impl Worker {
    pub fn models(&self) -> &[Model] {
        match self {
            Self::Model { models, .. } | Self::Vendor { models, .. } => models,
            Self::Workflow { .. } => &[],
        }
    }

    /// The first of these models whose cost would be unknown.
    pub fn unpriced<'a>(&self, models: &'a [Model]) -> Option<&'a str> {
        let unpriced = models.iter().find(|model| model.price.is_none());
        unpriced
            .filter(|_| !matches!(self, Self::Vendor { reports_cost: true, .. } | Self::Workflow { .. }))
            .map(|model| model.name.as_str())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Model {
    /// `PROVIDER/MODEL`.
    pub name: String,
    /// In tokens.
    pub context_window: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub price: Option<Price>,
}

/// The part of every request that stands before the conversation.
///
/// It is journaled, so that neither new settings nor a new release changes a running job's cached prefix.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Profile {
    pub system: String,
    pub tools: Vec<ToolSpec>,
    #[serde(default)]
    pub sampling: Sampling,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub examples: Vec<Example>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hosted_tools: Vec<HostedTool>,
}

/// A tool that the provider runs while it writes a reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HostedTool {
    /// The provider's own, with references in place of secrets. `abide_for` names the `provider` and `api` that get it.
    pub definition: Value,
    /// Whether a request that offers it is safe to make again.
    pub read_only: bool,
}

impl Profile {
    pub fn tool(&self, name: &str) -> Option<&ToolSpec> {
        self.tools.iter().find(|tool| tool.name == name)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema of the arguments.
    pub parameters: Value,
    /// Whether a call is safe to run again.
    pub read_only: bool,
}

/// Options for the model. One that is not set is not sent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Sampling {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub temperature: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub top_p: Option<f64>,
    /// The most tokens in one reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<u32>,
    /// Fields added to the request's body as they are, such as `seed` or `thinking`.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schema(value_type = Object)]
    pub extra: Map<String, Value>,
}

/// A worked example, which the model sees as an earlier exchange.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Example {
    pub task: String,
    pub calls: Vec<ExampleCall>,
    pub answer: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ExampleCall {
    pub tool: String,
    pub arguments: Value,
    pub result: String,
}

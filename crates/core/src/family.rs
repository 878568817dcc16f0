//! A job's place among the other jobs of its request, and the children that it starts.

use std::num::NonZeroU64;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::*;

/// Children may start children, and those may not. Deeper chains mostly pass the task along.
pub const MAX_DEPTH: u32 = 2;
/// Keeps agents that hand a request to each other from doing so for ever.
pub const MAX_HAND_OVERS: u32 = 4;
/// How often a review may start jobs again.
pub const MAX_RERUNS: u32 = 2;

/// The name of the person who holds the home's token.
pub const OWNER: &str = "owner";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Lineage {
    pub parent: Option<JobId>,
    /// How many jobs stand above it.
    pub depth: u32,
    /// The run that its parent started it in.
    pub run: Option<Run>,
    /// Whether a job above it has a budget, and so must hear of each expense.
    pub budgeted: bool,
    pub seat: Option<Seat>,
    /// The chat where it, or a job above it, was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chat: Option<Chat>,
    /// For a job that a user asked for in a chat: the room that gives them the right.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub room: Option<String>,
    /// The message that it is to answer. A child has none, since its parent has the last word.
    pub answers: Option<MessageId>,
    /// The person who asked for it, or for a job above it.
    pub requester: Option<String>,
    /// The trigger that started it, or a job above it.
    pub trigger: Option<String>,
    /// The agent that started it through `abide mcp`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_by: Option<String>,
    pub duty: Duty,
    /// How often its request was handed over before it.
    pub hand_overs: u32,
    /// What it reads before its task, such as the room's latest messages.
    pub briefing: String,
    /// Whether one-step runs wrap it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub wrapped: bool,
}

impl Lineage {
    /// The room whose rights and agents apply to it.
    pub fn room(&self) -> Option<&String> {
        self.seat.as_ref().map(|seat| &seat.room).or(self.room.as_ref())
    }
}

/// What a job is there for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Duty {
    #[default]
    Work,
    /// It answers a message in a room, and takes no slot.
    Reply,
    /// A reply to a question about a run. It starts no work.
    Comment,
}

/// The children that came from one request, at any depth.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Run {
    /// The top job's id and its turn.
    pub id: String,
    pub max_jobs: u32,
}

/// Where in a room a job belongs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Seat {
    pub room: String,
    pub thread: MessageId,
}

/// One part of the work, for one agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Assignment {
    pub agent: String,
    pub task: String,
    #[serde(default)]
    pub worktree: bool,
}

/// The assignments that may start, and what to say of those that may not.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Split {
    pub assignments: Vec<Assignment>,
    /// Whole sentences.
    pub left_out: Vec<String>,
    /// A person named these agents, so each is a reply, and answers in the room as well.
    pub named: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Child {
    pub id: JobId,
    pub agent: String,
    /// Its first words.
    pub task: String,
    pub turn: u32,
    pub ending: Option<Ending>,
    /// As its report named it.
    pub worktree: Option<PathBuf>,
    /// It has been told to stop, and nobody waits for it.
    pub dismissed: bool,
    /// Its own children's included.
    pub usage: Usage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HandOver {
    pub agent: String,
    #[serde(default)]
    pub note: String,
}

/// What a child tells its parent when it ends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChildReport {
    pub ending: Ending,
    pub reason: Option<String>,
    pub answer: String,
    /// Where it worked.
    pub dir: Option<PathBuf>,
}

/// An order that a job passes on to its children.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Relay {
    Pause {
        by: By,
        reason: String,
        plan: bool,
        order: Option<JobId>,
    },
    /// It undoes a pause that came from the parent or from the same pause-all, and if it is a person's, one by abide.
    Resume {
        by: By,
        order: Option<JobId>,
    },
    /// A run undoes any pause of its step's job.
    ResumeStep {
        by: By,
    },
    Stop {
        by: By,
        now: bool,
    },
    /// A person's reply in the run's thread. It neither resumes nor reopens a job.
    Direct {
        name: String,
        text: String,
    },
}

impl Relay {
    /// As a peer's, whoever it says that it is from.
    pub fn of_peer(mut self, peer: &str) -> Self {
        match &mut self {
            Self::Pause { by, .. } | Self::Resume { by, .. } | Self::ResumeStep { by } | Self::Stop { by, .. } => {
                *by = By::Peer { name: peer.into(), agent: by.agent().map(str::to_owned) }
            }
            Self::Direct { name, .. } => *name = format!("{name} (peer {peer})"),
        }
        self
    }
}

impl Child {
    /// For a list.
    pub(crate) fn line(&self) -> String {
        format!("\n- job {} ({}): {}", self.id, self.agent, self.task)
    }

    pub fn is_live(&self) -> bool {
        self.ending.is_none() && !self.dismissed
    }
}

impl Job {
    pub fn live_children(&self) -> impl Iterator<Item = &Child> {
        self.children.iter().filter(|child| child.is_live())
    }

    /// Those of this turn, oldest first.
    pub fn latest_children(&self) -> impl Iterator<Item = &Child> {
        self.children.iter().filter(|child| child.turn == self.turn.number)
    }

    pub fn children_usage(&self) -> Usage {
        self.children.iter().fold(Usage::default(), |sum, child| sum + child.usage)
    }

    pub(crate) fn usage_with_children(&self) -> Usage {
        self.usage + self.children_usage()
    }

    /// The run that its children join. Reruns get as much room again, or a full run could never be mended.
    pub fn run(&self) -> Run {
        let max_jobs =
            self.spec.limits.jobs_per_message.get().saturating_mul(if self.turn.reviews > 0 { 2 } else { 1 });
        let own = || Run { id: format!("{}-{}", self.id, self.turn.number), max_jobs };
        self.spec.lineage.run.clone().unwrap_or_else(own)
    }

    /// What is left of its own budgets.
    pub(crate) fn budget_left(&self) -> LimitChanges {
        let limits = &self.spec.limits;
        let chat =
            (self.spec.kind == Kind::Chat).then(|| (self.usage_with_children(), limits.chat_tokens, limits.chat_cost));
        let budgets = [(self.turn.usage, limits.tokens, limits.cost)].into_iter().chain(chat);
        let tokens =
            budgets.clone().filter_map(|(used, most, _)| Some(most?.get().saturating_sub(used.tokens()))).min();
        let cost = budgets.filter_map(|(used, _, most)| Some(most?.0 - used.cost.unwrap_or_default())).reduce(f64::min);
        LimitChanges {
            tokens: tokens.map(|left| NonZeroU64::new(left).unwrap_or(NonZeroU64::MIN)),
            cost: cost.map(|left| Amount(left.max(0.0))),
            ..LimitChanges::default()
        }
    }

    /// The id of the job that the event after the latest starts as its `index`th.
    pub(crate) fn next_relative(&self, index: usize) -> JobId {
        JobId::derived(&format!("{} {} {index}", self.id, self.seq + 1))
    }
}

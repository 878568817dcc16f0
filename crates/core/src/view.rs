//! A job as the API and the command line show it.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Job)]
pub struct JobView {
    #[serde(flatten)]
    pub head: JobHead,
    #[serde(flatten)]
    pub state: JobState,
}

/// What never changes. The store keeps it apart, so that a commit does not write a long task again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobHead {
    pub id: JobId,
    pub agent: String,
    pub kind: Kind,
    pub task: String,
    #[schema(value_type = String)]
    pub dir: PathBuf,
    pub origin: Origin,
    pub root: JobId,
    pub parent: Option<JobId>,
    /// The run of a job that has a parent.
    pub run: Option<String>,
    /// The step that it does, if that run is a workflow's.
    pub step: Option<String>,
    /// Only a workflow's run has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workflow: Option<RunHead>,
    pub room: Option<String>,
    pub thread: Option<MessageId>,
    /// The chat where it, or a job above it, was asked for.
    pub chat: Option<Chat>,
    #[serde(default)]
    pub duty: Duty,
    /// The person who asked for it, or for a job above it.
    #[serde(default = "owner")]
    pub requester: Option<String>,
    pub trigger: Option<String>,
    /// The agent that started it through `abide mcp`, or `AGENT@PEER`.
    pub started_by: Option<String>,
    pub created_at: Timestamp,
    #[serde(flatten)]
    pub guard: Guard,
    #[serde(default)]
    pub limits: Limits,
    pub forked_from: Option<JobId>,
    /// The program that does the work, if it is not a provider's model.
    pub vendor: Option<Vendor>,
}

/// A job that an agent started is the owner's to look after, but not the owner's request.
pub(crate) fn asker(started_by: &Option<String>, requester: &Option<String>) -> Option<String> {
    started_by.as_deref().map(|agent| By::starter(agent).to_string()).or_else(|| requester.clone())
}

/// Before there were other people, the owner asked for every job.
pub(crate) fn owner() -> Option<String> {
    Some(OWNER.into())
}

impl JobHead {
    /// Who asked for it, in words.
    pub fn asker(&self) -> Option<String> {
        asker(&self.started_by, &self.requester)
    }

    /// Stands in for one that cannot be read.
    pub fn blank(id: JobId) -> Self {
        Self { root: id.clone(), id, ..Self::default() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct JobState {
    pub status: Status,
    /// Why it is not running, in words.
    pub reason: Option<String>,
    /// When a waiting job goes on.
    pub until: Option<Timestamp>,
    /// The `seq` of the last event.
    pub revision: u64,
    pub model: String,
    /// The answer or the write-up, once it has ended.
    pub answer: Option<String>,
    pub steps: u32,
    pub latest_step: Option<String>,
    pub usage: Usage,
    /// The jobs that it started in its latest turn.
    pub children: Vec<ChildView>,
    /// What its programs have noted.
    #[serde(skip_serializing_if = "Map::is_empty")]
    #[schema(value_type = Object)]
    pub facts: Map<String, Value>,
    /// The rules that are set.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<RuleView>,
    /// A run's steps.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub progress: Vec<StepView>,
    /// The latest run that wraps it, with `workflows.wrap_jobs`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wrapper: Option<JobId>,
    /// What all of its children have spent. It counts toward this job's budget, and is not part of `usage`.
    pub children_usage: Usage,
    /// Its latest actions, if it belongs to a room.
    pub actions: Vec<Action>,
    /// What was odd about the latest reply, such as that the server seems to have cut the prompt.
    pub warning: Option<String>,
    /// The latest verdict of `--check`.
    pub check: Option<Check>,
    /// A limit or an error ended a chat's turn, so `answer` is a write-up.
    pub interrupted: bool,
    pub paused: Option<PauseView>,
    /// The person who has its display.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taken_over: Option<TakeOver>,
    pub plan: Option<PlanView>,
    /// What the latest pause found in git.
    pub saved_work: Vec<SavedFolder>,
    /// The branches of all its pauses.
    pub branches: Vec<String>,
    /// How many messages are queued and not yet heard.
    pub unheard: usize,
    pub approvals: Vec<ApprovalView>,
    pub uncertain: Vec<UncertainView>,
    /// The commands that are running, which a reboot would cut.
    pub commands: Vec<CommandView>,
    /// The vendor's id for a vendor job's session.
    pub session: Option<String>,
    /// A vendor job's live subagents, and the latest of those that have ended.
    pub subagents: Vec<SubagentView>,
    /// How many subagents the pause stopped.
    pub stopped_subagents: usize,
    /// When its latest turn began, if that is not its first.
    pub turn_began_at: Option<Timestamp>,
    /// When it was last recovered after a restart or a loss.
    pub recovered_at: Option<Timestamp>,
    pub updated_at: Timestamp,
    /// Whether its journal was deleted after `retention.logs`. Only the store sets it.
    pub log_expired: bool,
    /// Why a message about it has not reached its chat or a notification's destination. Only the store sets it.
    pub undelivered: Option<String>,
    /// The node that has it, if the store is shared. Only the store sets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// Whether only that node can run it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub pinned: bool,
    /// Whether it has ever gone from one node to another. Only the store sets it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub moved: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PauseView {
    pub by: By,
    pub at: Timestamp,
    pub reason: String,
    /// The pause-all that it is part of, after which the next start resumes it.
    pub order: Option<JobId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PlanView {
    pub by: Author,
    pub text: String,
    pub next_action: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ApprovalView {
    pub id: String,
    pub call: CallId,
    pub tool: String,
    pub arguments: Value,
    /// It finishes "This needs approval because it …".
    pub reason: String,
    pub expires_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CommandView {
    pub call: CallId,
    pub unit: Option<UnitId>,
    pub summary: String,
    pub started_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ChildView {
    pub id: JobId,
    pub agent: String,
    pub task: String,
    /// Null until its report has come.
    pub ending: Option<Ending>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SubagentView {
    pub id: SubagentId,
    pub task: String,
    pub status: SubagentStatus,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UncertainView {
    pub call: CallId,
    pub tool: String,
    pub arguments: Value,
    pub evidence: String,
    /// For a step on a display: the last screenshot before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub screenshot: Option<Blob>,
}

impl UncertainView {
    /// Whether the node that started it may still settle it, with no review.
    pub fn awaits_node(&self) -> bool {
        self.evidence.contains(Move::WARNING)
    }
}

impl Job {
    pub fn view(&self) -> JobView {
        JobView { head: self.head(), state: self.state() }
    }

    pub fn head(&self) -> JobHead {
        let Spec { task, agent, kind, dir, origin, root, guard, lineage, .. } = &*self.spec;
        let (run, step) = match origin {
            Origin::Run { run, step } => (Some(run.to_string()), Some(step.clone())),
            _ => (lineage.run.as_ref().map(|run| run.id.clone()), None),
        };
        JobHead {
            id: self.id.clone(),
            agent: agent.clone(),
            kind: *kind,
            task: task.clone(),
            dir: dir.clone(),
            origin: origin.clone(),
            root: root.clone(),
            parent: lineage.parent.clone(),
            run,
            step,
            workflow: self.run_head(),
            room: lineage.room().cloned(),
            chat: lineage.chat.clone(),
            thread: lineage.seat.as_ref().map(|seat| seat.thread.clone()),
            duty: lineage.duty,
            requester: lineage.requester.clone(),
            trigger: lineage.trigger.clone(),
            started_by: lineage.started_by.clone(),
            created_at: self.created_at,
            guard: guard.clone(),
            limits: self.spec.limits,
            forked_from: self.forked_from.clone(),
            vendor: self.session.as_ref().map(|session| session.vendor),
        }
    }

    pub fn state(&self) -> JobState {
        let (status, reason) = self.status_and_reason();
        let answer = match &self.phase {
            Phase::Ended(ended) => Some(&ended.answer),
            Phase::Idle { cancelled: false } => {
                self.turn.interruption.as_ref().map(|(_, write_up)| write_up).or(self.answer.as_ref())
            }
            Phase::Working | Phase::Idle { .. } | Phase::Pausing(_) | Phase::Paused(_) | Phase::Closing(_) => None,
        };
        let paused =
            self.pause().cloned().map(|Pause { by, at, reason, order, .. }| PauseView { by, at, reason, order });
        let plan = self.pause().and_then(|pause| pause.plan.as_ref());
        let approvals = self.held().map(|(call, hold)| ApprovalView {
            id: format!("{}-{}", self.id, hold.approval),
            call: call.id,
            tool: call.tool.clone(),
            arguments: (*call.arguments).clone(),
            reason: hold.reason.clone(),
            expires_at: hold.expires_at,
        });
        let uncertain = self.uncertain().map(|(call, evidence)| UncertainView {
            call: call.id,
            tool: call.tool.clone(),
            arguments: (*call.arguments).clone(),
            evidence: evidence.to_owned(),
            screenshot: self.desk.screenshot.clone().filter(|_| call.uses_display()),
        });
        let commands = self.open.values().filter_map(|call| {
            let CallState::Started { at, intent, .. } = &call.state else { return None };
            let is_command =
                matches!(intent, Intent::Command { .. }) || *intent == Intent::Vendor && call.tool == "shell";
            is_command.then(|| CommandView { call: call.id, unit: call.unit, summary: call.summary(), started_at: *at })
        });
        JobState {
            status,
            reason,
            until: self.retry_at().or(self.steps_wake_at()).filter(|_| status == Status::Waiting),
            revision: self.seq,
            model: self.model.clone(),
            answer: answer.map(ToString::to_string),
            steps: self.steps,
            latest_step: self.latest_step(),
            usage: self.usage,
            children: self
                .latest_children()
                .cloned()
                .map(|Child { id, agent, task, ending, .. }| ChildView { id, agent, task, ending })
                .collect(),
            facts: self.facts.iter().map(|(name, value)| (name.clone(), (**value).clone())).collect(),
            rules: self.rule_book.rules.values().map(KeptRule::view).collect(),
            progress: self.step_views(),
            wrapper: self.wrapper(),
            children_usage: self.children_usage(),
            actions: self.actions(),
            warning: self.last_reply().and_then(|reply| reply.warning.clone()),
            check: self.check,
            interrupted: self.turn.interruption.is_some() && status == Status::Idle,
            paused,
            taken_over: self.desk.taken_over.clone(),
            plan: plan.map(|plan| PlanView {
                by: plan.by,
                text: plan.text.to_string(),
                next_action: account::next_action(&plan.text),
            }),
            saved_work: self.saved_work.to_vec(),
            branches: self.all_branches.iter().cloned().collect(),
            unheard: self.inbox.notices.iter().filter(|notice| notice.is_message()).count(),
            approvals: approvals.collect(),
            uncertain: uncertain.collect(),
            commands: commands.collect(),
            session: self.session.as_ref().and_then(|session| session.id.as_deref()).map(str::to_owned),
            subagents: self.session.as_ref().map(Session::subagent_views).unwrap_or_default(),
            stopped_subagents: self.pause().and(self.session.as_ref()).map_or(0, |session| session.cut_subagents.len()),
            turn_began_at: self.turn.began_at,
            recovered_at: self.recoveries.last_at,
            updated_at: self.updated_at,
            log_expired: false,
            undelivered: None,
            node: None,
            pinned: false,
            moved: false,
        }
    }

    fn latest_step(&self) -> Option<String> {
        let vendors = || self.open.values().rfind(|call| call.role == Role::Vendor);
        let running = self.awaited().find(|call| call.intent().is_some()).or_else(vendors).map(Call::summary);
        let unit = self.started().last().filter(|unit| self.finished.get_max().is_none_or(|(last, _)| *last < unit.id));
        let finished = || self.finished.get_max().map(|(_, call)| summary(&call.tool, &call.arguments));
        running.or_else(|| unit.map(Call::summary)).or_else(finished)
    }
}

//! A job's actions as a room tells them: one plain line each. They are narration, and never messages.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::*;

/// They are written with every commit, so they must not grow with the job.
const LATEST_ACTIONS: usize = 12;
const MAX_SOURCES: usize = 30;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Action {
    /// The same for one action as it goes on. It is unique within its job.
    pub id: String,
    pub kind: ActionKind,
    pub text: String,
    pub state: ActionState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ActionKind {
    Choosing,
    HandingOver,
    LookingUp,
    Reading,
    Splitting,
    /// A call that may change something.
    Working,
    Writing,
    WaitingForApproval,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ActionState {
    InProgress,
    Done,
    Failed,
}

fn describe(tool: &str, arguments: &Value, read_only: bool) -> (ActionKind, String) {
    let argument = |name: &str| text::one_line(arguments[name].as_str().unwrap_or_default(), 120);
    let call = text::one_line(&summary(tool, arguments), 140);
    match tool {
        builtin::HAND_OVER => (ActionKind::HandingOver, format!("Handing over to {}", argument("agent"))),
        builtin::START_JOBS => (ActionKind::Splitting, "Splitting the work".into()),
        builtin::WAIT => (ActionKind::Working, "Waiting".into()),
        builtin::READ_RESULT | builtin::OUTPUT_OF => (ActionKind::Reading, "Reading earlier output".into()),
        "read_file" => (ActionKind::Reading, format!("Reading {}", argument("path"))),
        "write_file" | "edit_file" => (ActionKind::Writing, format!("Writing {}", argument("path"))),
        PROGRAM => (ActionKind::Working, "Running a program".into()),
        "shell" => (ActionKind::Working, format!("Running {}", argument("command"))),
        _ if read_only => (ActionKind::LookingUp, format!("Looking up with {call}")),
        _ => (ActionKind::Working, format!("Using {call}")),
    }
}

impl Job {
    /// The latest, oldest first. Only a job in a room has any.
    pub(crate) fn actions(&self) -> Vec<Action> {
        use ActionState::*;
        if self.spec.lineage.seat.is_none() {
            return Vec::new();
        }
        let action = |id: &CallId, (kind, text), state| (*id, Action { id: id.to_string(), kind, text, state });
        let finished = self.finished.iter().rev().take(LATEST_ACTIONS).map(|(id, call)| {
            let failed = call.outcome.failed || call.how == How::Skipped;
            let (kind, text) = describe(&call.tool, &call.arguments, call.read_only);
            let was_not_run = matches!(call.how, How::Declined | How::Skipped | How::Refused);
            let text = if was_not_run { format!("Not run: {}", summary(&call.tool, &call.arguments)) } else { text };
            action(id, (kind, text), if failed { Failed } else { Done })
        });
        let open = self.open.iter().rev().take(LATEST_ACTIONS).map(|(id, call)| match call.state {
            CallState::Held(_) => action(
                id,
                (ActionKind::WaitingForApproval, format!("Waiting for approval of {}", call.summary())),
                InProgress,
            ),
            CallState::Waiting | CallState::Started { .. } | CallState::Uncertain { .. } => {
                action(id, describe(&call.tool, &call.arguments, call.read_only), InProgress)
            }
        });
        let mut calls: Vec<_> = finished.chain(open).collect();
        calls.sort_by_key(|(id, _)| *id);
        calls.into_iter().map(|(_, action)| action).chain(self.own_action()).collect()
    }

    /// What the model itself is at. Whether a lead was choosing or writing shows only in its reply.
    fn own_action(&self) -> Option<Action> {
        let may_choose = self.profile.tool(builtin::HAND_OVER).is_some() && self.children.is_empty();
        let state = match &self.phase {
            Phase::Ended(Ended { ending: Ending::Done, .. }) => ActionState::Done,
            Phase::Ended(_) => ActionState::Failed,
            Phase::Closing(_) => ActionState::InProgress,
            Phase::Working | Phase::Idle { .. } | Phase::Pausing(_) | Phase::Paused(_) => {
                self.request.map(|_| ActionState::InProgress)?
            }
        };
        let (kind, text) = match &self.turn.handed_over {
            Some(next) => (ActionKind::Choosing, format!("Choosing a teammate: {}", next.agent)),
            None if may_choose && self.last_reply().is_none() && self.request.is_some() => {
                (ActionKind::Choosing, "Choosing who should answer".into())
            }
            None => (ActionKind::Writing, "Writing its reply".into()),
        };
        Some(Action { id: format!("t{}", self.turn.number), kind, text, state })
    }

    /// What it read and looked up, and the jobs that reported to it.
    pub(crate) fn sources(&self) -> Vec<String> {
        let reports = self.latest_children().map(|Child { id, agent, worktree, .. }| match worktree {
            Some(dir) => {
                format!("job {id} ({agent}), on the branch {} in the git worktree {}", id.branch(), dir.display())
            }
            None => format!("job {id} ({agent})"),
        });
        let read = self.finished.values().filter(|call| call.how == How::Ran && !call.outcome.failed);
        let read =
            read.filter_map(|call| match (describe(&call.tool, &call.arguments, call.read_only).0, &*call.tool) {
                (_, "read_file") => call.arguments["path"].as_str().map(|path| text::one_line(path, 300)),
                (ActionKind::LookingUp, "http") => call.arguments["url"].as_str().map(|url| text::one_line(url, 300)),
                (ActionKind::LookingUp, _) | (_, "shell") => Some(summary(&call.tool, &call.arguments)),
                _ => None,
            });
        let mut seen = std::collections::HashSet::new();
        reports.chain(read).filter(|source| seen.insert(source.clone())).take(MAX_SOURCES).collect()
    }
}

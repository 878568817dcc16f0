//! The tools that need the engine rather than the machine.

mod earlier;
mod signal;
mod steps;
mod team;

use std::sync::Arc;

use abide_core::builtin::*;
use abide_core::{Call, Intent, Job, Preparation, Role, ToolSpec};
pub(crate) use earlier::{output_so_far, whole_result};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::ports::Output;
use crate::shared::Shared;

pub fn specs() -> Vec<ToolSpec> {
    let spec = |name: &str, read_only, description: &str, properties: Value, required: &[&str]| ToolSpec {
        name: name.into(),
        description: description.into(),
        parameters: json!({"type": "object", "properties": properties, "required": required}),
        read_only,
    };
    let typed = |kind: &str, description: &str| json!({"type": kind, "description": description});
    let unit = typed("string", "The unit, such as u1");
    vec![
        spec(
            READ_RESULT,
            true,
            "Read part of an earlier call's whole result, such as the middle of long output.",
            json!({
                "call": typed("string", "The call's id, such as c12"),
                "offset": typed("integer", "Characters to skip"),
                "limit": typed("integer", "Characters to read, at most 20000"),
            }),
            &["call"],
        ),
        spec(
            WAIT,
            true,
            "Wait until a unit ends, a message comes or the time is up. It costs nothing, so prefer one long wait to polling.",
            json!({"seconds": typed("number", "The longest time to wait. Default: 60")}),
            &[],
        ),
        spec(
            OUTPUT_OF,
            true,
            "Read the end of a unit's output so far.",
            json!({"unit": unit, "chars": typed("integer", "How much. Default: 2000, at most 30000")}),
            &["unit"],
        ),
        spec(CANCEL_UNIT, false, "End a unit, with all that it started.", json!({"unit": unit}), &["unit"]),
        spec(
            SIGNAL,
            false,
            "Pause or resume another job, list the jobs that you may signal, or follow their signal events.",
            json!({
                "action": {"type": "string", "enum": ["pause", "resume", "list", "events"]},
                "job": typed("string", "The job's id, for pause and resume"),
                "reason": typed("string", "Why, for pause"),
                "peer": typed("string", "The other machine that has the job, if any"),
                "after": typed("integer", "For events: the last seq seen. It waits up to a minute for a newer one"),
            }),
            &["action"],
        ),
        spec(
            START_JOBS,
            false,
            "Split large work into jobs that other agents do side by side. It returns at once, and you get their reports \
             when the last has ended. A job sees only its task, so make that complete in itself.",
            json!({"jobs": {"type": "array", "items": {
                "type": "object",
                "properties": {
                    "agent": typed("string", "Who does it"),
                    "task": typed("string", "What to do, and what to report"),
                    "worktree": typed("boolean", "Work in its own git worktree, from the last commit. For jobs that edit one repository"),
                },
                "required": ["agent", "task"],
            }}}),
            &["jobs"],
        ),
        spec(
            HAND_OVER,
            false,
            "Let a teammate who is better placed answer this message. It ends your own work on it.",
            json!({"agent": typed("string", "The teammate"), "note": typed("string", "What it should know, and whom to hand on to, if anyone")}),
            &["agent"],
        ),
    ]
}

/// All of these are safe to run again after a crash: they only read, carry a receipt, or take effect in a commit.
pub(crate) fn is_builtin(call: &Call) -> bool {
    [READ_RESULT, WAIT, OUTPUT_OF, CANCEL_UNIT, SIGNAL, START_JOBS, HAND_OVER].contains(&call.tool.as_str())
        || call.role == Role::Workflow && call.tool != "shell"
}

/// Running without a misspelt argument would do something other than what was meant.
pub(crate) async fn prepare(shared: &Arc<Shared>, job: &Job, call: &Call) -> Preparation {
    let known = job.profile.tool(&call.tool).map(|tool| &tool.parameters["properties"]);
    let mut given = call.arguments.as_object().into_iter().flatten();
    match given.find(|(name, value)| {
        !value.is_null() && *name != "fresh" && known.is_some_and(|known| known.get(name).is_none())
    }) {
        Some((name, _)) => Preparation::Refused(format!("`{}` has no argument `{name}`.", call.tool)),
        None if [START_JOBS, HAND_OVER].contains(&call.tool.as_str()) => {
            team::prepare(&crate::Engine(shared.clone()), job, call).await.unwrap_or_else(Preparation::Refused)
        }
        None => Preparation::Ready(Intent::Plain),
    }
}

pub(crate) async fn run(shared: &Arc<Shared>, job: &Job, call: &Call) -> Output {
    let result = match call.tool.as_str() {
        _ if call.role == Role::Workflow => steps::run(&crate::Engine(shared.clone()), job, call).await,
        READ_RESULT => earlier::read_result(&shared.ports, job, &call.arguments).await,
        OUTPUT_OF => earlier::output_of(&shared.ports, job, call).await,
        SIGNAL => signal::run(shared, job, call).await,
        other => Err(format!("`{other}` is carried out by the core, and never runs as a tool.")),
    };
    result.map_or_else(Output::failed, Output::ok)
}

fn parse<T: DeserializeOwned>(arguments: &Value) -> Result<T, String> {
    serde_path_to_error::deserialize(arguments).map_err(|error| format!("Wrong arguments: {error}."))
}

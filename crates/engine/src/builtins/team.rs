//! The arguments of `start_jobs` and `hand_over`. The core carries both out, in the commit of their result.

use abide_core::{Ask, Assignment, Call, HandOver, Job, Preparation, Split, builtin};
use serde::Deserialize;

use super::parse;
use crate::Engine;
use crate::ports::AgentCard;
use crate::team::find;

/// Each one that is not started gets a sentence.
const MAX_ASSIGNMENTS: usize = 1000;

#[derive(Deserialize)]
struct Arguments {
    jobs: Vec<Wanted>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wanted {
    agent: Option<String>,
    task: String,
    worktree: Option<bool>,
}

pub(super) async fn prepare(engine: &Engine, job: &Job, call: &Call) -> Result<Preparation, String> {
    let team = engine.teammates(&job.spec).await.map_err(|error| error.to_string())?;
    if call.tool == builtin::HAND_OVER {
        let next: HandOver = parse(&call.arguments)?;
        let others: Vec<AgentCard> = team.into_iter().filter(|agent| agent.name != job.spec.agent).collect();
        return Ok(Preparation::HandOver(HandOver { agent: find(&others, &next.agent)?.name.clone(), ..next }));
    }

    let Arguments { jobs } = parse(&call.arguments)?;
    if !(1..=MAX_ASSIGNMENTS).contains(&jobs.len()) || jobs.iter().any(|wanted| wanted.task.trim().is_empty()) {
        return Err("Nothing was started: `jobs` must list a few jobs, each with a task.".into());
    }
    // Each of its calls would hold up the whole run for a person.
    let is_left_out = |agent: &AgentCard| job.spec.lineage.seat.is_some() && agent.ask == Ask::Always;
    let mut split = Split::default();
    for Wanted { agent, task, worktree } in jobs {
        let agent = find(&team, agent.as_ref().unwrap_or(&job.spec.agent))?;
        if !is_left_out(agent) {
            split.assignments.push(Assignment { agent: agent.name.clone(), task, worktree: worktree == Some(true) });
        }
    }
    let left_out = team.iter().filter(|agent| is_left_out(agent));
    split.left_out =
        left_out.map(|agent| format!("{} is left out, because its `ask` is \"always\".", agent.name)).collect();
    let jobs_in_run = match &job.spec.lineage.run {
        Some(run) => engine.jobs_in_run(run).await.map_err(|error| error.to_string())?,
        None => 0,
    };
    Ok(Preparation::Split { split, jobs_in_run })
}

//! Random workflows. A command is its step's id, and a payload names its run and step, so that effects can be counted.

use abide_core::*;

use crate::world::World;

pub const SIGNALS: [&str; 2] = ["go", "other"];

pub fn draw(world: &World, name: String) -> Workflow {
    let mut steps: Vec<StepSpec> = Vec::new();
    for number in 0..world.number(if world.setup.stormy { 3..=8 } else { 3..=4 }) {
        let id = format!("s{number}");
        let needs = Vec::from_iter(steps.iter().filter(|_| world.chance(35)).map(|step| step.id.clone()));
        let task = task(world, &id, &needs);
        let is_timed = matches!(task, StepTask::Agent { .. } | StepTask::WaitSignal { .. }) && world.chance(30);
        steps.push(StepSpec {
            condition: needs
                .first()
                .filter(|_| world.chance(25))
                .map(|need| format!("steps.{need}.status {} 'done'", world.pick(&["==", "!="]))),
            retries: world.pick(&[0, 0, 1, 2]),
            retry_delay: Span(world.time(&[5, 10_000])),
            timeout: is_timed.then(|| Span(world.time(&[3_000, 60_000]))),
            may_fail: matches!(task, StepTask::ResumeJob { .. }) || world.chance(50),
            ..StepSpec::new(&id, needs, task)
        });
    }
    // A file need not list a step after those that it needs.
    if world.chance(30) {
        steps.reverse();
    }
    let workflow = Workflow { name, steps, ..Workflow::default() };
    assert_eq!(workflow.check(), []);
    workflow
}

fn task(world: &World, id: &str, needs: &[String]) -> StepTask {
    let name = world.pick(&SIGNALS).into();
    match world.number(0..=15) {
        0..4 => {
            let outputs: String = needs.iter().map(|need| format!(" {{{{ steps.{need}.status }}}}")).collect();
            StepTask::Agent { agent: "dev".into(), prompt: format!("do {id}{outputs}"), model: None, worktree: false }
        }
        4..8 => StepTask::Shell { command: id.into(), env: Default::default() },
        8 => StepTask::Ask { question: "Go on?".into() },
        9 => StepTask::Sleep { time: Span(world.time(&[50, 60_000])) },
        10 | 11 => {
            let to = world.chance(40).then(|| "{{ run.id }}".into());
            StepTask::EmitSignal { name, payload: Some(payload("{{ run.id }}", id)), to }
        }
        12..15 => StepTask::WaitSignal { name },
        _ => StepTask::ResumeJob { job: "{{ input.job }}".into() },
    }
}

pub fn payload(run: &str, step: &str) -> String {
    format!("{run} {step}")
}

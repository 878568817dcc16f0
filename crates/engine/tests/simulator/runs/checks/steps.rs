//! Steps and their effects.

use std::collections::{BTreeMap, BTreeSet};

use abide_core::*;

use super::job_for_step;
use crate::checks::Verdict;
use crate::history::{Fact, Moment, Seen, Story};
use crate::runs::workflows::payload;

/// The step of the run that changes something at this moment. A signal changes each run that it reaches.
fn effect<'a>(story: &Story, workflow: &'a Workflow, moment: &Moment) -> Option<&'a StepSpec> {
    let is_own = |step: &&StepSpec| {
        match (&step.task, &moment.fact) {
        (StepTask::Shell { command, .. }, Fact::Effect(deed)) => moment.job.as_ref() == Some(story.job) && deed.action.target == *command,
        (StepTask::Agent { .. }, _) => job_for_step(moment, story.job).is_some_and(|(_, own)| own == step.id),
        (StepTask::EmitSignal { .. }, fact) => {
            fact.events().any(|event| matches!(event, Event::SignalReceived { payload: got, .. } if **got == payload(story.job.as_str(), &step.id)))
        }
        _ => false,
    }
    };
    workflow.steps.iter().find(is_own)
}

fn own_events<'a>(story: &Story, moment: &'a Moment) -> impl Iterator<Item = &'a Event> {
    let is_own = moment.job.as_ref() == Some(story.job);
    moment.fact.events().filter(move |_| is_own)
}

pub fn one_effect_an_attempt(story: &Story, seen: &mut Seen) -> Verdict {
    let Some(workflow) = story.workflow() else { return Ok(()) };
    let (mut spent, mut reviewed, mut retries, mut resumes) = (BTreeSet::new(), BTreeSet::new(), BTreeMap::new(), 0);
    for moment in story.whole {
        for event in own_events(story, moment) {
            if let Event::StepFailed { step, .. } = event {
                spent.remove(step);
                *retries.entry(step).or_insert(0) += 1;
                seen.add("step tried again");
            } else if let Event::Reviewed { decisions, .. } = event {
                for again in decisions.iter().filter(|decision| matches!(decision, Decision::Retry { .. })) {
                    reviewed.extend(spent.take(&story.asked[&again.call()].action.target));
                }
            }
        }
        if let Some(step) =
            effect(story, workflow, moment).filter(|step| !matches!(step.task, StepTask::EmitSignal { .. }))
        {
            ensure!(spent.insert(&step.id), "step {} had its effect again, and nothing had allowed that", step.id);
            seen.add_if(reviewed.contains(&step.id), "step's effect after a review");
        }
        let by_it =
            |event: &&Event| matches!(event, Event::Resumed { by: By::Workflow { run, .. } } if run == story.job);
        resumes += moment.fact.events().filter(by_it).count();
    }
    for step in &workflow.steps {
        ensure!(retries.get(&step.id).is_none_or(|made| *made <= step.retries), "step {} was tried too often", step.id);
    }
    let allowed = workflow.steps.iter().filter(|step| matches!(step.task, StepTask::ResumeJob { .. })).count();
    ensure!(resumes <= allowed, "{allowed} steps resumed a job {resumes} times");
    Ok(())
}

pub fn after_its_needs(story: &Story, seen: &mut Seen) -> Verdict {
    let Some(workflow) = story.workflow() else { return Ok(()) };
    let mut ended = BTreeMap::new();
    for moment in story.whole {
        if let Some(step) = effect(story, workflow, moment) {
            ensure!(
                !ended.contains_key(&step.id)
                    || story.facts().flat_map(Fact::events).any(is_stop)
                    || story.was_dropped(),
                "step {} had an effect after its end",
                step.id
            );
            for need in &step.needs {
                ensure!(ended.contains_key(need), "step {} had its effect before {need} had ended", step.id);
                let may_fail = workflow.steps.iter().any(|other| other.id == *need && other.may_fail);
                ensure!(
                    may_fail || matches!(ended[need], StepStatus::Done | StepStatus::Skipped),
                    "step {} followed a failure",
                    step.id
                );
            }
            seen.add_if(step.needs.len() > 1, "join after its needs");
        }
        for event in own_events(story, moment) {
            let Event::StepEnded { step, status, .. } = event else { continue };
            ensure!(ended.insert(step, *status).is_none(), "step {step} ended twice");
            let kinds = workflow.steps.iter().filter(|own| own.id == *step).map(|own| own.task.heading().0);
            kinds.for_each(|kind| seen.add(format!("{kind} step {status}")));
        }
    }
    let is_done = story.commits().last().is_some_and(|written| written.state.status == Status::Done);
    ensure!(!is_done || ended.len() == workflow.steps.len(), "it is done, and only {ended:?} have ended");
    Ok(())
}

fn is_stop(event: &Event) -> bool {
    matches!(event, Event::StopRequested { .. })
}

pub fn signals_arrive_once(story: &Story, seen: &mut Seen) -> Verdict {
    let Some(workflow) = story.workflow() else { return Ok(()) };
    let task = |id: &str| workflow.steps.iter().find(|step| step.id == id).map(|step| &step.task);
    // Each name and payload, and the name of each wait that has had one.
    let (mut came, mut taken) = (Vec::new(), Vec::new());
    for fact in story.facts() {
        for event in fact.events() {
            if let Event::SignalReceived { by, name, payload } = event {
                ensure!(!came.contains(&(name, &**payload)), "the signal {payload} came twice");
                came.push((name, &**payload));
                seen.add_if(matches!(by, By::Workflow { run, .. } if run != story.job), "signal from another run");
            } else if let Event::StepStarted { work: StepWork::Signal { name }, .. } = event {
                seen.add_if(
                    came.iter().any(|(own, _)| *own == name) && !taken.contains(&name),
                    "signal before its wait",
                );
            } else if let Event::StepEnded { step, status: StepStatus::Done, output, .. } = event
                && let Some(StepTask::WaitSignal { name } | StepTask::EmitSignal { name, to: Some(_), .. }) = task(step)
            {
                ensure!(came.contains(&(name, &**output)), "step {step} is done with {output}, which never came");
                taken.extend(matches!(task(step), Some(StepTask::WaitSignal { .. })).then_some(name));
            }
        }
        if let Fact::Answered { input, result: Ok(_), .. } = fact
            && let Input::Signal { name, payload, .. } = &**input
        {
            ensure!(came.contains(&(name, payload)), "the signal {payload} was acknowledged, and is lost");
        } else if let Fact::Committed(written) = fact
            && let Some(run) = story.job_at(written.state.revision).filter(|run| run.phase == Phase::Working)
        {
            for (_, step, active) in run.progress.iter().flat_map(RunProgress::active) {
                let StepWork::Signal { name } = &active.work else { continue };
                let (had, used) =
                    (came.iter().filter(|(own, _)| *own == name), taken.iter().filter(|own| **own == name));
                ensure!(had.count() <= used.count(), "step {} waits beside a signal that nothing has taken", step.id);
            }
        }
    }
    Ok(())
}

/// So a paused job, which has not ended, never fails its step.
pub fn ends_with_its_job(story: &Story, _: &mut Seen) -> Verdict {
    let (mut live, mut is_stopped) = (BTreeMap::new(), false);
    for moment in story.whole {
        live.extend(job_for_step(moment, story.job));
        if matches!(moment.fact, Fact::Dropped)
            || moment.fact.events().any(|event| matches!(event, Event::Ended { .. }))
        {
            live.retain(|job, _| Some(*job) != moment.job.as_ref());
        }
        for event in own_events(story, moment) {
            is_stopped |= is_stop(event);
            if let Event::StepEnded { step, .. } | Event::StepFailed { step, .. } = event {
                ensure!(is_stopped || live.values().all(|own| own != step), "step {step} ended before its job had");
            }
        }
    }
    Ok(())
}

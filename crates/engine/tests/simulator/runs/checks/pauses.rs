//! What a pause or a cancel does between a run and its jobs. It takes a letter, so it is due once the outbox is empty.

use std::collections::{BTreeMap, BTreeSet};

use abide_core::*;

use super::{created, job_for_step};
use crate::checks::Verdict;
use crate::history::{Fact, Seen, Story};
use crate::model::{PLAN, plan_of};

pub fn follows_its_jobs(story: &Story, seen: &mut Seen) -> Verdict {
    // Each of its jobs with its step and status, and those whose pause must have reached the run.
    let (mut jobs, mut holding, mut own) = (BTreeMap::new(), BTreeSet::new(), None);
    for moment in story.whole {
        jobs.extend(job_for_step(moment, story.job).map(|(job, step)| (job, (step, Status::Queued))));
        match (&moment.job, &moment.fact) {
            (Some(job), Fact::Committed(written)) if job == story.job => {
                let moves = |event: &&Event| match event {
                    Event::StepOverdue { step } => holding.iter().any(|job| jobs[job].0 == step),
                    _ => matches!(event, Event::StepStarted { .. }) && !holding.is_empty(),
                };
                let moved = moment.fact.events().find(moves);
                ensure!(moved.is_none(), "while a step's job was paused came {moved:?}");
                own = Some(&written.state);
            }
            (Some(job), Fact::Committed(written)) if let Some((_, status)) = jobs.get_mut(job) => {
                *status = written.state.status;
                holding.retain(|held| *held != job || *status == Status::Paused);
            }
            (Some(job), Fact::Dropped) => {
                jobs.remove(job);
                holding.remove(job);
                own.take_if(|_| job == story.job);
            }
            (_, Fact::Letters(0)) if let Some(run) = own => {
                for (job, (step, status)) in &jobs {
                    if matches!(run.status, Status::Stopping | Status::Stopped) {
                        ensure!(
                            *status == Status::Stopping || status.is_ended(),
                            "it is cancelled, and job {job} is {status}"
                        );
                        seen.add_if(*status == Status::Stopping, "step's job stopped with its run");
                    } else if *status == Status::Paused {
                        let is_named =
                            run.progress.iter().any(|own| own.id == *step && own.status == StepStatus::Paused);
                        let is_still = matches!(run.status, Status::Pausing | Status::Paused | Status::NeedsReview);
                        ensure!(
                            is_named && is_still,
                            "the job of step {step} is paused, and the run is {}",
                            run.status
                        );
                        seen.add_if(run.paused.is_none(), "run paused at a step");
                        holding.insert(*job);
                    }
                }
            }
            _ => {}
        }
    }
    Ok(())
}

pub fn unpaused_steps_are_listed(story: &Story, seen: &mut Seen) -> Verdict {
    let reports =
        story.facts().filter_map(|fact| if let Fact::PauseAllAnswered(_, report) = fact { Some(report) } else { None });
    for report in reports {
        let steps = report.jobs.iter().filter(|run| run.head.id == *story.job).flat_map(|run| &run.state.progress);
        for step in steps.filter(|step| step.kind == "sleep" && step.status == StepStatus::Waiting) {
            let is_listed = report.steps.iter().any(|line| line.run == *story.job && line.step == step.id);
            ensure!(is_listed, "step {} sleeps on, and is not listed", step.id);
            seen.add("step listed as unable to pause");
        }
    }
    Ok(())
}

pub fn plans_stay_with_their_jobs(story: &Story, seen: &mut Seen) -> Verdict {
    let (own, is_step) = (plan_of(story.job), story.job_at(1).is_some_and(|job| job.head().step.is_some()));
    let (mut has_plan, mut is_due) = (false, false);
    for fact in story.facts() {
        for event in fact.events() {
            if let Event::PlanSaved { text, .. } = event {
                has_plan = text.contains(&own);
            } else if let Event::Requested { purpose: Purpose::Work, .. } = event {
                is_due |= has_plan;
            }
        }
        let Fact::Asked(question) = fact else { continue };
        let texts =
            question.conversation.iter().map(|it| if let Entry::User(text) = &**it { text.as_str() } else { "" });
        let told: String = texts.collect();
        ensure!(told.matches(PLAN).count() == told.matches(&own).count(), "it was told another job's plan");
        if is_due && question.calls_allowed {
            ensure!(told.contains(&own), "it was resumed without its plan");
            seen.add_if(is_step, "step's job resumed with its plan");
        }
    }
    Ok(())
}

pub fn one_run_a_stretch(story: &Story, seen: &mut Seen) -> Verdict {
    let Some(first) = story.job_at(1) else { return Ok(()) };
    let wraps_jobs = story.whole.iter().any(|moment| matches!(moment.fact, Fact::Settings { wrap_jobs: true, .. }));
    // How each stretch ended.
    let (mut stretches, mut is_open) = (Vec::new(), true);
    for event in story.facts().flat_map(Fact::events) {
        if let Event::PauseRequested { .. } | Event::Paused { .. } = event {
            stretches.extend(std::mem::take(&mut is_open).then_some(Status::Stopped));
        } else if let Event::Ended { ending, .. } = event {
            stretches.extend(std::mem::take(&mut is_open).then_some(Status::from(*ending)));
        } else if let Event::Resumed { .. } = event {
            is_open = true;
        }
    }
    if !wraps_jobs || story.workflow().is_some() || first.spec.origin != Origin::Nobody {
        stretches.clear();
    }
    let (mut before, mut stretches) = (None, stretches.into_iter());
    for (run, spec) in story.whole.iter().filter_map(created) {
        let Worker::Workflow { workflow, continues, .. } = &spec.worker else { continue };
        if workflow.steps[0].task != (StepTask::Follow { job: story.job.clone() }) {
            continue;
        }
        let due = stretches.next().ok_or(format!("it has no stretch for the run {run}"))?;
        ensure!(continues.as_ref() == before, "the run {run} continues {continues:?}, and follows {before:?}");
        seen.add_if(before.replace(run).is_some(), "run continued");
        let events = story
            .whole
            .iter()
            .filter(|moment| moment.job.as_ref() == Some(run))
            .flat_map(|moment| moment.fact.events());
        let is_over = |event: &&Event| matches!(event, Event::StopRequested { .. } | Event::Ended { .. });
        if let Some(Event::Ended { ending, .. }) = events.into_iter().find(is_over) {
            ensure!(Status::from(*ending) == due, "the run {run} ended as {ending:?}, and its stretch as {due}");
        }
    }
    ensure!(stretches.next().is_none() || story.was_dropped(), "one of its stretches has no run");
    Ok(())
}

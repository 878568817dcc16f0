//! Workflows' runs.

mod check;
mod orders;
mod steps;
mod templates;
mod wrapping;

use std::time::Duration;

use abide_core::*;
use serde_json::{Value, json};

use crate::harness::*;

/// `needs` is ids with spaces between them.
fn step(id: &str, needs: &str, task: StepTask) -> StepSpec {
    StepSpec::new(id, needs.split_whitespace().map(String::from).collect(), task)
}

fn within(time: Duration, step: StepSpec) -> StepSpec {
    StepSpec { timeout: Some(Span(time)), ..step }
}

fn only_if(condition: &str, step: StepSpec) -> StepSpec {
    StepSpec { condition: Some(condition.into()), ..step }
}

fn agent(prompt: &str) -> StepTask {
    StepTask::Agent { agent: "writer".into(), prompt: prompt.into(), model: None, worktree: false }
}

/// A command with this template as its variable TEXT.
fn command(text: &str) -> StepTask {
    StepTask::Shell { command: "publish \"$TEXT\"".into(), env: [("TEXT".into(), text.into())].into() }
}

fn ask() -> StepTask {
    StepTask::Ask { question: "Ship it?".into() }
}

fn sleep(time: Duration) -> StepTask {
    StepTask::Sleep { time: Span(time) }
}

fn gate() -> StepTask {
    StepTask::WaitSignal { name: "go".into() }
}

fn workflow(steps: impl Into<Vec<StepSpec>>) -> Workflow {
    Workflow { name: "post".into(), steps: steps.into(), ..Workflow::default() }
}

impl Case {
    fn run(steps: impl Into<Vec<StepSpec>>) -> Self {
        Self::run_with(workflow(steps), json!({}))
    }

    fn run_with(workflow: Workflow, input: Value) -> Self {
        assert_eq!(workflow.check(), []);
        let input = input.as_object().cloned().expect("an input is an object");
        Self::created(|spec| *spec = Spec::of_run("job".into(), workflow, input, "/project".into(), None))
    }

    fn view(&self) -> RunView {
        self.job.view().into_run().expect("it is a run")
    }

    fn step(&self, id: &str) -> StepView {
        self.view().steps.into_iter().find(|step| step.id == id).expect("there is such a step")
    }

    fn statuses(&self) -> String {
        Vec::from_iter(self.view().steps.iter().map(|step| step.status.to_string())).join(" ")
    }

    fn arguments(&self, call: u32) -> &Value {
        &self.job.open[&CallId(call)].arguments
    }

    fn signal(&mut self, name: &str, payload: Value) -> String {
        self.give(Input::Signal { by: person(), name: name.into(), payload })
    }

    /// The call starts, and comes to this.
    fn ran(&mut self, call: u32, finding: Finding) -> String {
        assert_has(self.command(call), &format!("started c{call}"));
        self.find(call, self.job.open[&CallId(call)].attempt, finding)
    }

    fn job_is(&mut self, step: &str, status: Status) -> String {
        let job = self.step(step).job.expect("the step has a job");
        self.give(Input::TakeStanding { job, status, reason: Some("as its job says".into()) })
    }

    fn job_ends(&mut self, step: &str, ending: Ending, answer: &str) -> String {
        let report = Some(ChildReport { ending, reason: Some("it says why".into()), answer: answer.into(), dir: None });
        let (child, usage) =
            (self.step(step).job.expect("the step has a job"), Usage { output_tokens: 7, ..Usage::default() });
        self.give(Input::TakeReport { child, usage, report })
    }

    /// What the input would put in the outbox.
    fn errands(&self, input: Input) -> Vec<Errand> {
        let (mut job, mut letters) = (self.job.clone(), Vec::new());
        for record in decide(&self.job, input, &self.context).expect("it is not refused") {
            job.apply(&record).expect("the event fits");
            letters.extend(job.letters_for(&record));
        }
        letters.into_iter().chain(job.letter_of_standing(Some(&self.job))).map(|letter| letter.errand).collect()
    }
}

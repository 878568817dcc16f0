//! Starting the steps whose turn it is.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::Draft;
use crate::*;

/// Linux refuses to start a program with a longer variable, its name included.
const MAX_VARIABLE_BYTES: usize = 128 * 1024 - 2;

/// An attempt with its templates filled in.
enum Start {
    Wait(StepWork),
    Call(&'static str, Value),
}

impl Draft<'_> {
    pub(super) fn start_ready_steps(&mut self) {
        let workflow = self.progress().workflow;
        for (place, spec) in workflow.steps.iter().enumerate() {
            let progress = self.progress();
            let is_due = match progress.steps[place].stage {
                Stage::Pending => progress.is_ready(place),
                Stage::Retry { at } => at <= self.context.now,
                Stage::Active(_) | Stage::Ended(_) => false,
            };
            if !is_due || !self.may_start_step(spec) || progress.failed_step().is_some() {
                continue;
            }
            let holds = spec.condition.as_ref().map_or(Ok(true), |condition| self.holds(condition, place));
            match holds.and_then(|holds| holds.then(|| self.attempt_at(place, spec)).transpose()) {
                Ok(Some(start)) => self.start_step(spec, progress.steps[place].attempts + 1, start),
                Ok(None) => self.end_step(place, StepStatus::Skipped, "", Some("its `if` was false".into())),
                // Another attempt would read the same values.
                Err(why) => self.end_step(place, StepStatus::Failed, "", Some(why)),
            }
        }
    }

    fn attempt_at(&self, place: usize, spec: &StepSpec) -> Result<Start, String> {
        let fill = |key: &str, source: &str| self.fill_in(key, source, Some(place));
        let fill_some =
            |key: &str, source: &Option<String>| source.as_ref().map(|source| fill(key, source)).transpose();
        let fill_text = |key: &str, source: &str| {
            Some(fill(key, source)?)
                .filter(|text| !text.trim().is_empty())
                .ok_or_else(|| format!("its `{key}` came out empty"))
        };
        Ok(match &spec.task {
            StepTask::Agent { agent, prompt, model, worktree } => {
                let request = NewJob {
                    model: model.clone(),
                    worktree: *worktree,
                    ..self.relative(agent, &fill_text("prompt", prompt)?)
                };
                Start::Wait(StepWork::Job { job: self.next_relative(0), request: Some(Arc::new(request)) })
            }
            StepTask::Follow { job } => Start::Wait(StepWork::Job { job: job.clone(), request: None }),
            StepTask::Sleep { time } => Start::Wait(StepWork::Sleep { until: self.after(time.0) }),
            StepTask::WaitSignal { name } => Start::Wait(StepWork::Signal { name: name.clone() }),
            StepTask::Shell { command, env } => {
                let variable = |(name, source): (&String, &String)| match fill(&format!("env.{name}"), source)? {
                    value if name.len() + value.len() > MAX_VARIABLE_BYTES || value.contains('\0') => Err(format!(
                        "{name} cannot be a variable, since it is over 128 KiB or has a NUL; pass it on in a file"
                    )),
                    value => Ok((name.clone(), value.into())),
                };
                let env: Map<String, Value> = env.iter().map(variable).collect::<Result<_, _>>()?;
                let timeout_s = spec.timeout.map_or(LONGEST_COMMAND, |time| time.0).as_secs_f64().ceil() as u64;
                Start::Call("shell", json!({"command": command, "env": env, "timeout_s": timeout_s}))
            }
            StepTask::Ask { question } => Start::Call(step_tool::ASK, json!({"question": fill_text("ask", question)?})),
            StepTask::EmitSignal { name, payload, to } => Start::Call(
                step_tool::EMIT_SIGNAL,
                json!({"name": name, "payload": fill_some("payload", payload)?, "to": fill_some("to", to)?}),
            ),
            StepTask::ResumeJob { job } => {
                Start::Call(step_tool::RESUME_JOB, json!({"job": fill_text("resume_job", job)?}))
            }
            StepTask::Send { channel, chat, text } => Start::Call(
                step_tool::SEND,
                json!({"channel": channel, "chat": fill_some("chat", chat)?, "text": fill_text("text", text)?}),
            ),
        })
    }

    fn start_step(&mut self, spec: &StepSpec, attempt: u32, start: Start) {
        let (step, call) = (spec.id.clone(), self.next_call_id());
        let (tool, arguments) = match start {
            Start::Wait(work) => return self.emit(Event::StepStarted { step, attempt, work }),
            Start::Call(tool, arguments) => (tool, Arc::new(arguments)),
        };
        self.emit(Event::StepStarted { step, attempt, work: StepWork::Call { call } });
        self.emit(Event::CallAdded { call, role: Role::Workflow, tool: tool.into(), arguments });
        if tool == step_tool::ASK {
            let time = spec.timeout.unwrap_or(self.spec.limits.approval_expiry).0;
            self.request_approval(call, format!("is the question of step {}", spec.id), time);
        }
    }
}

//! `[[steps]]`.

use std::collections::BTreeMap;

use abide_core::{DEFAULT_AGENT, Span, StepSpec, StepTask};
use serde::Deserialize;

use crate::settings::Names;

/// A key of a step, and what is wrong with it.
type Wrong = (&'static str, String);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WrittenStep {
    pub id: String,
    needs: Option<Names>,
    #[serde(rename = "if")]
    condition: Option<Text>,
    #[serde(default)]
    retries: u32,
    retry_delay: Option<Span>,
    timeout: Option<Span>,
    #[serde(default)]
    may_fail: bool,
    agent: Option<String>,
    prompt: Option<String>,
    model: Option<String>,
    worktree: Option<bool>,
    shell: Option<String>,
    env: Option<BTreeMap<String, Text>>,
    ask: Option<String>,
    sleep: Option<Span>,
    emit_signal: Option<String>,
    payload: Option<Text>,
    to: Option<String>,
    wait_signal: Option<String>,
    resume_job: Option<String>,
    send: Option<String>,
    text: Option<String>,
    chat: Option<Text>,
}

/// A fraction needs its quotes, since the version 1.10 would become 1.1.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a text in quotes")]
enum Text {
    Quoted(String),
    Number(i64),
    Flag(bool),
}

impl From<Text> for String {
    fn from(text: Text) -> Self {
        match text {
            Text::Quoted(text) => text,
            Text::Number(number) => number.to_string(),
            Text::Flag(flag) => flag.to_string(),
        }
    }
}

impl WrittenStep {
    /// `before` is the id of the step above it in the file.
    pub fn spec(mut self, before: Option<String>) -> Result<StepSpec, Wrong> {
        let task = self.take_task()?;
        let needs = self.needs.map_or_else(|| Vec::from_iter(before), |needs| needs.to_vec());
        let usual = StepSpec::new(&self.id, needs, task);
        Ok(StepSpec {
            condition: self.condition.map(String::from),
            retries: self.retries,
            retry_delay: self.retry_delay.unwrap_or(usual.retry_delay),
            timeout: self.timeout,
            may_fail: self.may_fail,
            ..usual
        })
    }

    fn take_task(&mut self) -> Result<StepTask, Wrong> {
        let mut taken = [
            self.agent.take().map(|agent| self.agent_task(agent)),
            self.shell.take().map(|command| {
                let env = self.env.take().into_iter().flatten();
                Ok(StepTask::Shell { command, env: env.map(|(name, value)| (name, value.into())).collect() })
            }),
            self.ask.take().map(|question| Ok(StepTask::Ask { question })),
            self.sleep.take().map(|time| Ok(StepTask::Sleep { time })),
            self.emit_signal.take().map(|name| {
                Ok(StepTask::EmitSignal { name, payload: self.payload.take().map(String::from), to: self.to.take() })
            }),
            self.wait_signal.take().map(|name| Ok(StepTask::WaitSignal { name })),
            self.resume_job.take().map(|job| Ok(StepTask::ResumeJob { job })),
            self.send.take().map(|channel| {
                let text = self.text.take().ok_or(("send", "`send` needs a `text`".to_owned()))?;
                Ok(StepTask::Send { channel, chat: self.chat.take().map(String::from), text })
            }),
        ]
        .into_iter()
        .flatten();
        let task = match taken.next() {
            Some(task) => task?,
            None if self.prompt.is_some() => self.agent_task(DEFAULT_AGENT.into())?,
            None => {
                let kinds = "agent, shell, ask, sleep, emit_signal, wait_signal, resume_job or send";
                return Err(("", format!("say what it does, with one of {kinds}")));
            }
        };
        let kind = task.heading().0;
        if let Some(other) = taken.next() {
            let other = other.map_or_else(|(key, _)| key, |other| other.heading().0);
            return Err((other, format!("it has both `{kind}` and `{other}`; make two steps of it")));
        }
        match self.key_left_over() {
            Some((key, own)) => Err((key, format!("`{key}` goes with `{own}`, not with `{kind}`"))),
            None => Ok(task),
        }
    }

    fn agent_task(&mut self, agent: String) -> Result<StepTask, Wrong> {
        let prompt = self.prompt.take().filter(|prompt| !prompt.trim().is_empty());
        let prompt = prompt.ok_or(("agent", "`agent` needs a `prompt`".to_owned()))?;
        Ok(StepTask::Agent { agent, prompt, model: self.model.take(), worktree: self.worktree.take() == Some(true) })
    }

    /// A key that the step's kind has not taken, with the kind that it belongs to.
    fn key_left_over(&self) -> Option<(&'static str, &'static str)> {
        let keys = [
            ("prompt", "agent", self.prompt.is_some()),
            ("model", "agent", self.model.is_some()),
            ("worktree", "agent", self.worktree.is_some()),
            ("env", "shell", self.env.is_some()),
            ("payload", "emit_signal", self.payload.is_some()),
            ("to", "emit_signal", self.to.is_some()),
            ("text", "send", self.text.is_some()),
            ("chat", "send", self.chat.is_some()),
        ];
        keys.into_iter().find_map(|(key, kind, is_set)| is_set.then_some((key, kind)))
    }
}

//! One workflow's file: its keys, and all that is wrong with it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use abide_core::{Flaw, Missed, Overlap, Sandbox, Span, StepTask, Workflow};
use abide_engine::ports::RunSchedule;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::lines::locate;
use super::step::WrittenStep;
use crate::settings::{
    AgentSettings, Settings, Word, is_variable_name, located, read_within, resolve, split_model, timing,
};

/// Each run journals its definition.
const MAX_BYTES: u64 = 1 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(default)]
    description: String,
    output: Option<String>,
    #[serde(default)]
    sandbox: Word<Sandbox>,
    #[serde(default)]
    input: toml::Table,
    schedule: Option<WrittenSchedule>,
    webhook: Option<WrittenWebhook>,
    #[serde(default)]
    steps: Vec<WrittenStep>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenSchedule {
    cron: Option<String>,
    #[serde(alias = "timezone")]
    time_zone: Option<String>,
    every: Option<Span>,
    #[serde(default)]
    missed: Word<Missed>,
    #[serde(default)]
    overlap: Word<Overlap>,
    dir: PathBuf,
    #[serde(default)]
    input: toml::Table,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WrittenWebhook {
    pub secret_env: String,
    pub dir: PathBuf,
}

#[derive(Default)]
pub struct WorkflowFile {
    pub name: String,
    pub path: PathBuf,
    /// It is fit to run only if there are no [`Self::problems`].
    pub workflow: Arc<Workflow>,
    pub schedule: Option<RunSchedule>,
    pub webhook: Option<WrittenWebhook>,
    text: String,
    /// Those that no change of the settings can mend.
    own_problems: Vec<String>,
}

impl WorkflowFile {
    fn at(path: &Path) -> Self {
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Self { name, path: path.to_owned(), ..Self::default() }
    }

    pub(super) fn refused(path: &Path, why: &str) -> Self {
        Self { own_problems: vec![located(path, "", None, why).0], ..Self::at(path) }
    }

    /// Relative paths in it start at `base`.
    pub fn read(path: &Path, base: &Path) -> Self {
        // Opening a pipe would wait.
        if !path.is_file() {
            return Self::refused(path, "there is no such file");
        }
        match read_within(path, MAX_BYTES) {
            Ok(text) => Self::parse(&text, path, base),
            Err(wrong) => Self { own_problems: vec![wrong.0], ..Self::at(path) },
        }
    }

    fn parse(text: &str, path: &Path, base: &Path) -> Self {
        // TOML may keep a carriage return in a long string, where a shell would take it for part of a word.
        let mut file = Self { text: text.replace("\r\n", "\n"), ..Self::at(path) };
        file.own_problems = match toml::from_str(&file.text) {
            Ok(written) => {
                let flaws = file.take(written, base);
                locate(path, &file.text, &flaws)
            }
            Err(error) => vec![located(path, &file.text, error.span(), error.message()).0],
        };
        file
    }

    fn take(&mut self, written: Written, base: &Path) -> Vec<Flaw> {
        let Written { description, output, sandbox, input, schedule, webhook, steps: written_steps } = written;
        let (mut steps, mut flaws, mut before) = (Vec::new(), Vec::new(), None);
        for (at, step) in written_steps.into_iter().enumerate() {
            let before = before.replace(step.id.clone());
            match step.spec(before) {
                Ok(step) => steps.push(step),
                Err((key, problem)) => flaws.push(flaw(Some(at), key, problem)),
            }
        }
        let (name, defaults) = (self.name.clone(), json_object(input));
        self.workflow = Arc::new(Workflow { name, description, defaults, sandbox: sandbox.0, steps, output });
        // With a step left out, the others would seem to name an unknown one.
        if flaws.is_empty() {
            flaws = self.workflow.check();
        }
        if let Some(WrittenSchedule { cron, time_zone, every, missed, overlap, dir, input }) = schedule {
            let input = json_object(input);
            if let Err(why) = self.workflow.complete(input.clone()) {
                flaws.push(flaw(None, "schedule.input", format!("{why}; give it in the schedule's `input`")));
            }
            match timing(cron.as_deref(), time_zone.as_deref(), every, missed.0, overlap.0) {
                Ok(timing) => self.schedule = Some(RunSchedule { timing, dir: resolve(&dir, base), input }),
                Err(why) => {
                    let key = format!("schedule.{}", why.split(':').next().unwrap_or_default());
                    flaws.push(flaw(None, &key, format!("schedule.{why}")));
                }
            }
        }
        match webhook {
            // It may be the secret itself, so it is not repeated.
            Some(webhook) if !is_variable_name(&webhook.secret_env) => flaws.push(flaw(
                None,
                "webhook.secret_env",
                "`secret_env` must be the name of a variable that holds the secret".into(),
            )),
            webhook => self.webhook = webhook.map(|it| WrittenWebhook { dir: resolve(&it.dir, base), ..it }),
        }
        flaws
    }

    /// Each names the file and its line.
    pub fn problems(&self, settings: &Settings) -> Vec<String> {
        if !self.own_problems.is_empty() {
            return self.own_problems.clone();
        }
        let unknown = self.workflow.steps.iter().enumerate().filter_map(|(at, step)| {
            let problem = match &step.task {
                StepTask::Agent { agent, model, .. } => {
                    // A vendor program knows its own models.
                    let provider = |agent: &AgentSettings| match model.as_deref().filter(|_| agent.vendor().is_none()) {
                        Some(model) => settings.provider(split_model(model)?.0, Path::new("/")).map(drop),
                        None => Ok(()),
                    };
                    settings.agent(agent).and_then(provider).err()
                }
                StepTask::Send { channel, .. } if settings.channel_names().all(|name| name != channel) => {
                    Some(format!("there is no channel `{channel}`; add [channels.{channel}] to abide.toml"))
                }
                _ => None,
            };
            Some(flaw(Some(at), step.task.heading().0, problem?))
        });
        locate(&self.path, &self.text, &Vec::from_iter(unknown))
    }
}

fn flaw(step: Option<usize>, key: &str, problem: String) -> Flaw {
    Flaw { step, key: key.to_owned(), line: 1, problem }
}

fn json_object(table: toml::Table) -> Map<String, Value> {
    table.into_iter().map(|(key, value)| (key, json(value))).collect()
}

/// serde would give a date as an object of the TOML library's own.
fn json(value: toml::Value) -> Value {
    match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) => number.into(),
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(json).collect(),
        toml::Value::Table(table) => json_object(table).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> WorkflowFile {
        WorkflowFile::parse(text, Path::new("w.toml"), Path::new("/home"))
    }

    #[test]
    fn a_flaw_is_named_with_its_line() {
        for (rest, expected) in [
            ("shell = 'x'\nretrys = 1", "line 7: unknown key `retrys`; did you mean `retries`?"),
            ("Shell = 'x'", "line 6: unknown key `Shell`; did you mean `shell`?"),
            ("retries = 1", "line 4: step `b`: say what it does"),
            ("shell = 'x'\nsleep = '1s'", "line 7: step `b`: it has both `shell` and `sleep`"),
            ("shell = 'x'\nprompt = 'y'", "line 7: step `b`: `prompt` goes with `agent`, not with `shell`"),
            ("agent = 'default'", "line 6: step `b`: `agent` needs a `prompt`"),
            ("prompt = 'x'\nagent = 'nobody'", "line 7: step `b`: there is no agent `nobody`"),
            ("prompt = 'x'\nmodel = 'nope/x'", "line 4: step `b`: there is no provider `nope`"),
            ("text = 'x'\nsend = 'phone'", "line 7: step `b`: there is no channel `phone`"),
            ("sleep = 5", "line 6: `5` has no unit"),
            ("ask = 'x'\nneeds = [\n'a',\n'c',\n]", "line 9: step `b`: unknown step `c`"),
            ("ask = 'x'\nneeds = 'c'\n[[steps]]\nid = 'c'\nask = 'x'", "line 7: step `b`: these steps wait"),
            ("prompt = '''\none\n{{ input.x | nothing }}\n'''", "line 8: step `b`: bad template"),
            ("prompt = \"\"\"one\\n\\\n\n  two\n{{ steps.c.output }}\"\"\"", "line 9: step `b`: bad template"),
            ("prompt = \"one\\ntwo\\n{{ oops\"", "line 6: step `b`: bad template"),
            ("shell = 'x'\n[steps.env]\nA = 'a'\nB = '{{ b }}'", "line 9: step `b`: bad template"),
            ("shell = 'echo {{ input.x }}'", "line 6: step `b`: `shell` is never a template"),
            ("ask = 'x'\n[schedule]\ndir = '.'\ncron = '* * * * *'", "line 7: schedule.time_zone: `cron` needs one"),
            ("ask = '{{ input.x }}'\n[schedule]\ndir = '.'\nevery = '1h'", "line 7: the workflow w needs the input"),
            ("ask = 'x'\n[webhook]\ndir = '.'\nsecret_env = 'a-b'", "line 9: `secret_env` must be the name"),
        ] {
            let text = format!("[[steps]]\nid = 'a'\nsleep = '1s'\n[[steps]]\nid = 'b'\n{rest}\n");
            let problems = parse(&text).problems(&Settings::parse("", Path::new("abide.toml")).unwrap());
            assert!(problems[0].starts_with(&format!("w.toml, {expected}")), "{rest:?} gave {problems:?}");
        }
    }

    #[test]
    fn a_file_as_people_type_it_reads_like_a_clean_one() {
        let clean = "sandbox = 'off'\ninput.day = '2030-01-02'\n\
                     [[steps]]\nid = 'a'\nneeds = []\nagent = 'default'\nprompt = 'x'\n\
                     [[steps]]\nid = 'b'\nneeds = ['a']\nif = 'false'\nenv.N = '1'\nshell = \"x\\ny\"";
        let typed = "sandbox = 'Off'\ninput.day = 2030-01-02\n[[steps]]\nid = 'a'\nprompt = 'x'\n\
                     [[steps]]\nid = 'b'\nif = false\nenv.N = 1\nshell = '''\nx\ny'''";
        assert_eq!(parse(clean).workflow.steps.len(), 2);
        assert_eq!(parse(&typed.replace('\n', "\r\n")).workflow, parse(clean).workflow);
    }
}

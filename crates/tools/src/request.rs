//! A call's arguments, checked. Each error is written for the model, and names the argument.

use std::collections::BTreeMap;
use std::time::Duration;

use abide_core::Worker;
use abide_core::text::one_line;
use abide_engine::ports::ToolCall;
use serde_json::Value;

use crate::specs;

/// Keeps a command that hangs from holding its job for ever. The `shell` tool's description states it.
const DEFAULT_TIMEOUT_S: u64 = 3600;
/// A week. Keeps an absurd timeout from standing for none.
const MAX_TIMEOUT_S: u64 = 7 * 86_400;
/// Linux refuses to start a program with an argument of 128 KiB or more.
const MAX_COMMAND_BYTES: usize = 128 * 1024 - 1;
/// Keeps a runaway path, glob or pattern from being compiled or echoed back.
const MAX_NAME_BYTES: usize = 4096;

pub enum Request {
    Shell(Command),
    /// Its code reaches it as its first message.
    Program,
    Read(Read),
    Change(Change),
    Search(Search),
}

pub struct Command {
    pub text: String,
    pub timeout: Duration,
    /// Only a workflow's step has them.
    pub variables: Option<BTreeMap<String, String>>,
}

pub struct Read {
    pub path: String,
    pub offset: u64,
    pub limit: Option<u64>,
    pub as_data: bool,
}

pub struct Change {
    pub path: String,
    pub how: How,
}

pub enum How {
    Write { content: String },
    Edit { old: String, new: String },
}

pub struct Search {
    pub pattern: String,
    pub path: Option<String>,
    pub glob: Option<String>,
    pub ignore_case: bool,
}

impl Request {
    pub fn parse(call: &ToolCall) -> Result<Self, String> {
        let given = Arguments::of(call)?;
        Ok(match call.tool.as_str() {
            "shell" => {
                // What runs in the background is often a server, which is not meant to end.
                let default_s = if given.flag("background")? == Some(true) { MAX_TIMEOUT_S } else { DEFAULT_TIMEOUT_S };
                let timeout = Duration::from_secs(given.count("timeout_s", MAX_TIMEOUT_S)?.unwrap_or(default_s));
                let variables =
                    given.get("env", "an object of strings", |env| serde_json::from_value(env.clone()).ok())?;
                Self::Shell(Command { text: given.command()?, timeout, variables })
            }
            "program" => {
                given.flag("background")?;
                given.required_text("code").map(|_| Self::Program)?
            }
            "read_file" => Self::Read(Read {
                path: given.required_name("path")?,
                offset: given.count("offset", u64::MAX)?.unwrap_or(1),
                limit: given.count("limit", u64::MAX)?,
                as_data: call.as_data,
            }),
            "write_file" => Self::Change(Change {
                path: given.required_name("path")?,
                how: How::Write { content: given.required_text("content")? },
            }),
            "edit_file" => Self::Change(Change {
                path: given.required_name("path")?,
                how: How::Edit { old: given.required_text("old")?, new: given.required_text("new")? },
            }),
            "search" => Self::Search(Search {
                pattern: given.required_name("pattern")?,
                path: given.name("path")?,
                glob: given.name("glob")?,
                ignore_case: given.flag("ignore_case")?.unwrap_or(false),
            }),
            other => return Err(format!("There is no tool named `{}`.", one_line(other, 80))),
        })
    }
}

pub struct Arguments<'a>(pub &'a Value);

impl<'a> Arguments<'a> {
    /// With the checks that every tool shares.
    pub fn of(call: &'a ToolCall) -> Result<Self, String> {
        let given = Self(&call.arguments);
        // No model writes the call of a workflow's step, which alone has an `env`.
        if let Some(tool) = specs::find(&call.tool).filter(|_| !matches!(call.spec.worker, Worker::Workflow { .. })) {
            given.refuse_unknown(&tool.name, &tool.parameters["properties"])?;
        }
        given.flag("fresh")?;
        Ok(given)
    }

    /// Running without a misspelt argument would do something other than what was meant.
    pub fn refuse_unknown(&self, tool: &str, known: &Value) -> Result<(), String> {
        let mut given = self.0.as_object().into_iter().flatten();
        given.find(|(key, value)| !value.is_null() && known.get(key).is_none()).map_or(Ok(()), |(key, _)| {
            let known: Vec<&str> = known.as_object().into_iter().flatten().map(|(key, _)| key.as_str()).collect();
            Err(format!("`{tool}` has no argument `{}`. It takes: {}.", one_line(key, 80), known.join(", ")))
        })
    }

    pub fn get<T>(&self, key: &str, wanted: &str, read: impl Fn(&'a Value) -> Option<T>) -> Result<Option<T>, String> {
        let wrong = |value: &Value| format!("`{key}` must be {wanted}, not {}.", one_line(&value.to_string(), 80));
        let value = self.0.get(key).filter(|value| !value.is_null());
        value.map(|value| read(value).ok_or_else(|| wrong(value))).transpose()
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>, String> {
        self.get(key, "true or false", Value::as_bool)
    }

    fn count(&self, key: &str, max: u64) -> Result<Option<u64>, String> {
        // In JSON Schema 30.0 is an integer too.
        let whole = |value: &Value| value.as_f64().filter(|number| *number >= 1.0 && number.fract() == 0.0);
        match self.get(key, "a whole number, 1 or more", whole)?.map(|number| number as u64) {
            Some(count) if count > max => Err(format!("`{key}` can be {max} at most.")),
            count => Ok(count),
        }
    }

    pub fn required_text(&self, key: &str) -> Result<String, String> {
        self.get(key, "a string", Value::as_str)?.map(str::to_owned).ok_or_else(|| missing(key))
    }

    /// A short text. An empty one counts as absent.
    fn name(&self, key: &str) -> Result<Option<String>, String> {
        match self.get(key, "a string", Value::as_str)?.filter(|text| !text.is_empty()) {
            Some(text) if text.len() > MAX_NAME_BYTES => Err(format!("`{key}` can be {MAX_NAME_BYTES} bytes at most.")),
            Some(text) if text.contains('\0') => Err(format!("`{key}` cannot hold a NUL character.")),
            text => Ok(text.map(str::to_owned)),
        }
    }

    pub fn required_name(&self, key: &str) -> Result<String, String> {
        self.name(key)?.ok_or_else(|| missing(key))
    }

    fn command(&self) -> Result<String, String> {
        match self.required_text("command")? {
            text if text.trim().is_empty() => Err(missing("command")),
            text if text.contains('\0') => Err("`command` cannot hold a NUL character.".into()),
            text if text.len() > MAX_COMMAND_BYTES => Err(format!(
                "`command` is {} bytes long, and can be {MAX_COMMAND_BYTES} at most. Put the script or its data in a \
                 file with write_file, and run that.",
                text.len()
            )),
            text => Ok(text),
        }
    }
}

/// The files of a file tool's call, checked or not. A vendor program's patch has `paths` as well as `path`.
pub fn named_paths(arguments: &Value) -> Vec<&str> {
    let more = arguments["paths"].as_array().into_iter().flatten();
    [&arguments["path"]].into_iter().chain(more).filter_map(Value::as_str).filter(|path| !path.is_empty()).collect()
}

fn missing(key: &str) -> String {
    format!("`{key}` is required, and was not given.")
}

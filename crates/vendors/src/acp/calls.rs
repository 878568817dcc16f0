//! A call as its updates build it up, and as abide's tools would name it.

use abide_core::{VendorCall, builtin};
use abide_engine::ports::Output;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::clip;
use crate::json::{list, text};

/// An open call is journaled at each step, so it keeps only this much of a file's text or of its output so far.
const KEPT_BYTES: usize = 8000;

/// The protocol leaves a call's arguments to each agent. These are the names that they give its file.
const PATH_NAMES: [&str; 4] = ["path", "file_path", "filePath", "filepath"];

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Call {
    pub subagent: Option<String>,
    pub reported: bool,
    name: Option<String>,
    kind: String,
    title: String,
    input: Map<String, Value>,
    locations: Vec<String>,
    diffs: Vec<Diff>,
    output: String,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Diff {
    path: String,
    old: String,
    new: String,
}

impl Call {
    pub fn new(subagent: Option<String>) -> Self {
        Self { subagent, ..Self::default() }
    }

    pub fn title(&self) -> &str {
        &self.title
    }

    /// Takes the fields that the update has.
    pub fn add(&mut self, update: &Value) {
        self.take(update);
        if self.reported {
            self.shrink();
        }
    }

    /// A question may describe the permission and not the call, so what is known of the call stays.
    pub fn add_question(&mut self, update: &Value) {
        let (kind, input) = (self.kind.clone(), self.input.clone());
        self.take(update);
        if self.kind == "other" && !kind.is_empty() {
            self.kind = kind;
        }
        for (name, value) in input {
            self.input.entry(name).or_insert(value);
        }
    }

    fn take(&mut self, update: &Value) {
        if let Some(name) = update["name"].as_str() {
            self.name = Some(name.to_owned());
        }
        for (field, name) in [(&mut self.kind, "kind"), (&mut self.title, "title")] {
            if let Some(value) = update[name].as_str() {
                value.clone_into(field);
            }
        }
        match &update["rawInput"] {
            Value::Null => {}
            Value::Object(input) => self.input.clone_from(input),
            input => self.input = Map::from_iter([("input".to_owned(), input.clone())]),
        }
        if let Some(locations) = update["locations"].as_array() {
            self.locations = locations.iter().filter_map(|place| place["path"].as_str()).map(str::to_owned).collect();
        }
        if let Some(content) = update["content"].as_array() {
            let diff = |diff: &Value| Diff {
                path: text(&diff["path"]).to_owned(),
                old: text(&diff["oldText"]).to_owned(),
                new: text(&diff["newText"]).to_owned(),
            };
            self.diffs = content.iter().filter(|item| item["type"] == "diff").map(diff).collect();
            self.output = clip(&output(update), KEPT_BYTES);
        }
    }

    /// A command stays whole, since a later question about it is judged by all of it.
    fn shrink(&mut self) {
        let bulk = self.input.iter_mut().filter_map(|(name, value)| match value {
            Value::String(text) if !matches!(name.as_str(), "command" | "cmd" | "url") => Some(text),
            _ => None,
        });
        for text in bulk.chain(self.diffs.iter_mut().flat_map(|diff| [&mut diff.old, &mut diff.new])) {
            *text = clip(text, KEPT_BYTES);
        }
    }

    /// Agents announce a call while the model is still writing it, opencode with a `cwd` of its own.
    pub fn has_arguments(&self) -> bool {
        self.input.keys().any(|name| name != "cwd") || !self.diffs.is_empty()
    }

    pub fn report(&mut self, id: &str) -> VendorCall {
        let (tool, arguments) = self.as_own_tool().unwrap_or_else(|| self.as_it_is());
        let tool = self.as_sent().unwrap_or_else(|| tool.to_owned());
        self.reported = true;
        self.shrink();
        VendorCall {
            id: id.to_owned(),
            tool,
            arguments,
            read_only: matches!(self.kind.as_str(), "read" | "search"),
            subagent: self.subagent.clone(),
        }
    }

    pub fn result(self, update: &Value) -> Output {
        let raw = match &update["rawOutput"] {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            raw => raw.to_string(),
        };
        let text = [output(update), self.output, raw].into_iter().find(|text| !text.is_empty()).unwrap_or_default();
        Output { failed: update["status"] == "failed", ..Output::ok(text) }
    }

    fn argument(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.input.get(*name)?.as_str())
    }

    fn paths(&self) -> Vec<&str> {
        let changed = self.diffs.iter().map(|diff| diff.path.as_str());
        let all = changed.chain(self.argument(&PATH_NAMES)).chain(self.locations.iter().map(String::as_str));
        let mut seen = std::collections::HashSet::new();
        all.filter(|path| seen.insert(*path)).collect()
    }

    /// The protocol has no name for an MCP tool, so each agent joins the server's and the tool's in its own way.
    fn as_sent(&self) -> Option<String> {
        let words = |name: &str| {
            let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !["", "mcp"].contains(word));
            words.collect::<Vec<_>>().join(" ")
        };
        let given = words(self.name.as_deref().unwrap_or(&self.title));
        let mut names = builtin::FOR_VENDORS.iter().map(|tool| format!("{}__{tool}", builtin::SERVER));
        names.find(|name| words(name) == given).filter(|_| self.as_own_tool().is_none())
    }

    fn as_own_tool(&self) -> Option<(&'static str, Value)> {
        let paths = self.paths();
        let (tool, mut arguments) = match self.kind.as_str() {
            "execute" => ("shell", json!({"command": self.command(), "cwd": self.argument(&["workdir", "cwd"])})),
            "read" => ("read_file", json!({"path": paths.first()?})),
            "search" => ("search", json!({"pattern": self.argument(&["pattern"])?, "path": paths.first()})),
            "fetch" => (
                "http",
                json!({"url": self.argument(&["url"])?, "method": self.argument(&["method"]).unwrap_or("GET")}),
            ),
            "edit" | "delete" | "move" => self.as_change(&paths)?,
            _ => return None,
        };
        arguments.as_object_mut()?.retain(|_, value| !value.is_null());
        Some((tool, arguments))
    }

    fn as_change(&self, paths: &[&str]) -> Option<(&'static str, Value)> {
        let path = paths.first()?;
        if paths.len() == 1 && self.kind == "edit" && self.diffs.len() <= 1 {
            let given = self.argument(&["oldString", "old_string"]).zip(self.argument(&["newString", "new_string"]));
            let shown = self.diffs.first().map(|diff| (diff.old.as_str(), diff.new.as_str()));
            match given.or(shown).or(self.argument(&["content"]).map(|content| ("", content))) {
                Some(("", content)) => return Some(("write_file", json!({"path": path, "content": content}))),
                Some((old, new)) => return Some(("edit_file", json!({"path": path, "old": old, "new": new}))),
                None => {}
            }
        }
        let mut patch = format!("{}: {}\n", self.kind, self.title);
        for Diff { path, old, new } in &self.diffs {
            patch.push_str(&format!("--- {path}\n+++ {path}\n"));
            patch.extend(old.lines().map(|line| format!("-{line}\n")));
            patch.extend(new.lines().map(|line| format!("+{line}\n")));
        }
        if self.diffs.is_empty() && !self.input.is_empty() {
            patch.push_str(&json!(self.input).to_string());
        }
        Some(("edit_file", json!({"path": path, "paths": paths, "patch": patch})))
    }

    /// An agent that gives no arguments has the command in its title, which is then all that rules can judge.
    fn command(&self) -> String {
        let words: Vec<_> = self.input.get("command").map(list).unwrap_or_default().iter().map(text).collect();
        match words[..] {
            [] => self.argument(&["command", "cmd"]).unwrap_or(&self.title).to_owned(),
            [shell, "-c" | "-lc", script] if matches!(shell.rsplit('/').next(), Some("sh" | "bash" | "zsh")) => {
                script.to_owned()
            }
            _ => words.iter().map(|word| format!("'{}'", word.replace('\'', r"'\''"))).collect::<Vec<_>>().join(" "),
        }
    }

    fn as_it_is(&self) -> (&str, Value) {
        let mut arguments = self.input.clone();
        arguments.entry("title").or_insert(json!(self.title));
        if !self.locations.is_empty() {
            arguments.entry("paths").or_insert(json!(self.locations));
        }
        let name = self.name.as_deref().unwrap_or(&self.kind);
        (if name.is_empty() { "other" } else { name }, Value::Object(arguments))
    }
}

fn output(update: &Value) -> String {
    let texts: Vec<_> = list(&update["content"]).iter().filter_map(|item| item["content"]["text"].as_str()).collect();
    texts.join("\n")
}

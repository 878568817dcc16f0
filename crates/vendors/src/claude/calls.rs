//! Claude Code's calls, and its questions about them.
//!
//! A call is held in a `PreToolUse` hook. The permission request alone would not do: it does not say in which folder
//! the call runs, and a `PermissionRequest` hook in the user's settings can answer it before abide does.

use std::collections::BTreeMap;
use std::path::Path;

use abide_core::{Happening, Hash, VendorCall};
use abide_engine::ports::{Exchange, Output};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::driver::TOOL_PATIENCE;
use crate::json::text;
use crate::lines::Out;

/// Its own tools that change nothing outside the conversation. A subagent's calls are asked about one by one.
const READ_ONLY: &[&str] = &[
    "Agent",
    "ListAgents",
    "ListMcpResourcesTool",
    "ReadMcpResourceTool",
    "Task",
    "TaskCreate",
    "TaskGet",
    "TaskList",
    "TaskOutput",
    "TaskUpdate",
    "TodoWrite",
    "ToolSearch",
    "WebSearch",
];

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Calls {
    /// The tools of calls that the model made and that have not been asked about, by call.
    unasked: BTreeMap<String, String>,
    /// The hook's open requests, each with its call and the hash of its input.
    held: BTreeMap<String, (String, Hash)>,
    /// The hash of the input that was allowed, by call.
    allowed: BTreeMap<String, Hash>,
}

impl Calls {
    /// The default timeout would end the wait for a person in minutes.
    pub fn hooks() -> Value {
        json!({"PreToolUse": [{"hookCallbackIds": ["abide"], "timeout": TOOL_PATIENCE.as_secs(), "onFailure": "block"}]})
    }

    pub fn made(&mut self, block: &Value) {
        self.unasked.insert(text(&block["id"]).into(), text(&block["name"]).into());
    }

    /// Every request is answered, now or by [`Self::permit`].
    pub fn requested(&mut self, exchange: &Exchange, id: &str, request: &Value, out: &mut Out) {
        let call = request["tool_use_id"].as_str().unwrap_or(id);
        let (about, input) = match text(&request["subtype"]) {
            "hook_callback" => {
                let input = &request["input"]["tool_input"];
                self.held.insert(id.into(), (call.into(), hash(input)));
                (&request["input"], input)
            }
            "can_use_tool" if self.allowed.get(call) == Some(&hash(&request["input"])) => {
                return out.send(answer(id, json!({"behavior": "allow"})));
            }
            "can_use_tool" => (request, &request["input"]),
            "elicitation" => return out.send(answer(id, json!({"action": "decline"}))),
            other => {
                let error = format!("abide does not answer {other}. Nobody is here: ask in your answer instead.");
                let response = json!({"subtype": "error", "request_id": id, "error": error});
                return out.send(json!({"type": "control_response", "response": response}));
            }
        };
        if exchange.text_only {
            return self.permit(id, Some("No tool can be used now. Answer in text.".into()), out);
        }
        self.unasked.remove(call);
        let cwd = about["cwd"].as_str().map(Path::new).filter(|&cwd| cwd != exchange.spec.dir);
        let (tool, arguments, read_only) = translate(text(&about["tool_name"]), input, cwd);
        let subagent = about["agent_id"].as_str().map(String::from);
        let call = VendorCall { id: call.into(), tool, arguments, read_only, subagent };
        out.report(Happening::Asked { request: id.into(), call });
    }

    pub fn permit(&mut self, request: &str, refusal: Option<String>, out: &mut Out) {
        let response = match (self.held.remove(request), refusal) {
            // The hook gives no verdict of its own, which leaves the user's deny rules in force.
            (Some((call, input)), None) => {
                self.allowed.insert(call, input);
                json!({})
            }
            (Some(_), Some(words)) => json!({"hookSpecificOutput": {
                "hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": words,
            }}),
            (None, None) => json!({"behavior": "allow"}),
            (None, Some(words)) => json!({"behavior": "deny", "message": words}),
        };
        out.send(answer(request, response));
    }

    pub fn returned(&mut self, block: &Value, subagent: Option<String>, out: &mut Out) {
        let (id, failed) = (text(&block["tool_use_id"]), block["is_error"] == true);
        self.allowed.remove(id);
        // It refuses a call with bad arguments before any hook hears of it.
        if let Some(tool) = self.unasked.remove(id) {
            let call = VendorCall { id: id.into(), tool, arguments: json!({}), read_only: failed, subagent };
            out.report(Happening::Called(call));
        }
        let result = Output { failed, ..Output::ok(content(&block["content"])) };
        out.report(Happening::Returned { call: id.into(), result });
    }
}

fn answer(request: &str, response: Value) -> Value {
    json!({"type": "control_response", "response": {"subtype": "success", "request_id": request, "response": response}})
}

fn hash(input: &Value) -> Hash {
    let mut input = input.clone();
    input.sort_all_objects();
    Hash::of(input.to_string())
}

fn content(content: &Value) -> String {
    let Some(blocks) = content.as_array() else { return text(content).into() };
    let shown =
        |block: &Value| block["text"].as_str().map_or_else(|| format!("[{}]", text(&block["type"])), String::from);
    blocks.iter().map(shown).collect::<Vec<_>>().join("\n")
}

/// The call in the terms of abide's tools, and whether it only reads. `cwd` is given if it is not the job's folder.
fn translate(name: &str, input: &Value, cwd: Option<&Path>) -> (String, Value, bool) {
    let (tool, read_only, renamed): (_, _, &[_]) = match name {
        "Bash" => ("shell", false, &[]),
        "Monitor" if input["command"].is_string() => ("shell", false, &[]),
        "Read" => ("read_file", true, &[("file_path", "path")]),
        "Grep" | "Glob" => ("search", true, &[]),
        "Write" => ("write_file", false, &[("file_path", "path")]),
        "Edit" => ("edit_file", false, &[("file_path", "path"), ("old_string", "old"), ("new_string", "new")]),
        "NotebookEdit" => ("edit_file", false, &[("notebook_path", "path"), ("new_source", "new")]),
        "WebFetch" => ("http", true, &[]),
        // A subagent with `isolation` gets a new worktree, or leaves this machine.
        _ => {
            (name.strip_prefix("mcp__").unwrap_or(name), READ_ONLY.contains(&name) && input["isolation"].is_null(), &[])
        }
    };
    let rename = |key: &str| renamed.iter().find(|(from, _)| *from == key).map_or(key, |(_, to)| to).to_owned();
    // An argument that the program ignores must not stand in for the one that it uses.
    let ignored = |key: &str| renamed.iter().any(|(_, to)| *to == key) || (tool == "shell" && key == "cwd");
    let given = input.as_object().into_iter().flatten().filter(|(key, _)| !ignored(key));
    let mut arguments: Value = given.map(|(key, value)| (rename(key), value.clone())).collect();
    match (tool, cwd) {
        ("http", _) => arguments["method"] = "GET".into(),
        ("shell", Some(cwd)) => arguments["cwd"] = cwd.to_string_lossy().into(),
        ("read_file" | "search" | "write_file" | "edit_file", Some(cwd)) => {
            arguments["path"] = cwd.join(text(&arguments["path"])).to_string_lossy().into();
        }
        _ => {}
    }
    (tool.into(), arguments, read_only)
}

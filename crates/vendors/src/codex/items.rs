//! Turns the items of a thread into abide's calls and results.

use std::fmt::Write;
use std::path::Path;

use abide_core::VendorCall;
use abide_engine::ports::Output;
use serde_json::{Value, json};

use crate::json::{list, text};

/// Where a shell is the system's own. A program elsewhere that only has a shell's name must be seen, and judged.
const SHELL_FOLDERS: &[&str] = &["/bin", "/usr/bin", "/usr/local/bin", "/run/current-system/sw/bin"];

/// None if the item is not a call.
pub(super) fn call(item: &Value, subagent: Option<&str>) -> Option<VendorCall> {
    let (tool, arguments, read_only) = match text(&item["type"]) {
        "commandExecution" => ("shell".into(), shell(item), false),
        "fileChange" => ("edit_file".into(), patch(list(&item["changes"])), false),
        "mcpToolCall" => {
            (mcp_name(&item["server"], &item["tool"]), object(&item["arguments"]), item["readOnlyHint"] == true)
        }
        "imageView" => ("read_file".into(), json!({"path": item["path"]}), true),
        "webSearch" => ("web_search".into(), json!({"query": item["query"], "action": item["action"]}), true),
        "imageGeneration" => ("generate_image".into(), json!({}), false),
        _ => return None,
    };
    Some(VendorCall { id: text(&item["id"]).into(), tool, arguments, read_only, subagent: subagent.map(Into::into) })
}

pub(super) fn result(item: &Value) -> Output {
    let mut lines: Vec<String> = Vec::new();
    lines.extend(item["aggregatedOutput"].as_str().map(|output| output.trim_end_matches('\n').into()));
    lines.extend(list(&item["result"]["content"]).iter().map(|part| match part["text"].as_str() {
        Some(words) => words.into(),
        None => format!("[{}]", text(&part["type"])),
    }));
    lines.extend(item["error"]["message"].as_str().map(Into::into));
    let (status, exit_code) = (text(&item["status"]), item["exitCode"].as_i64().filter(|code| *code != 0));
    match (status, exit_code) {
        ("declined", _) => lines.push("It was refused, and did not run.".into()),
        (_, Some(code)) => lines.push(format!("The command failed with exit status {code}.")),
        ("failed", None) if lines.is_empty() => lines.push("It failed.".into()),
        _ => {}
    }
    lines.retain(|line| !line.is_empty());
    let failed = matches!(status, "failed" | "declined") || exit_code.is_some();
    Output { failed, ..Output::ok(lines.join("\n")) }
}

/// Codex reports a command as the quoted arguments of the shell that runs it.
pub(super) fn shell(item: &Value) -> Value {
    let line = text(&item["command"]);
    let command = match shlex::split(line).as_deref() {
        Some([shell, flag, script]) if matches!(flag.as_str(), "-c" | "-lc") && is_shell(shell) => script.clone(),
        _ => line.into(),
    };
    match item["cwd"].as_str() {
        Some(cwd) => json!({"command": command, "cwd": cwd}),
        None => json!({"command": command}),
    }
}

fn is_shell(program: &str) -> bool {
    let is_in = |folder| ["bash", "sh", "zsh"].iter().any(|name| Path::new(folder).join(name) == Path::new(program));
    SHELL_FOLDERS.iter().any(is_in)
}

fn patch(changes: &[Value]) -> Value {
    let (mut paths, mut patch) = (Vec::new(), String::new());
    for change in changes {
        let (path, moved) = (text(&change["path"]), change["kind"]["move_path"].as_str());
        paths.extend([path].into_iter().chain(moved));
        // For a file that is added or deleted, its `diff` is the bare content.
        let (old, new, mark) = match text(&change["kind"]["type"]) {
            "add" => ("/dev/null", path, "+"),
            "delete" => (path, "/dev/null", "-"),
            _ => (path, moved.unwrap_or(path), ""),
        };
        let _ = writeln!(patch, "--- {old}\n+++ {new}");
        for line in text(&change["diff"]).split_terminator('\n') {
            let _ = writeln!(patch, "{mark}{line}");
        }
    }
    json!({"path": paths.first(), "paths": paths, "patch": patch})
}

pub(super) fn mcp_name(server: &Value, tool: &Value) -> String {
    format!("{}__{}", text(server), text(tool))
}

pub(super) fn object(arguments: &Value) -> Value {
    match arguments {
        Value::Object(_) => arguments.clone(),
        Value::Null => json!({}),
        other => json!({"arguments": other}),
    }
}

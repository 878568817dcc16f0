//! opencode's calls, as abide's tools.

use abide_core::VendorCall;
use abide_engine::ports::Output;
use serde_json::{Map, Value};

use super::wire::Part;

const PATCH_HEADERS: [&str; 4] = ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"];
/// The plugin puts it before a script that opencode might otherwise run unasked.
const ADDED_COMMAND: &str = "true; ";

/// `servers` are the MCP servers' names, as they begin their tools' names.
pub fn call(part: &Part, subagent: Option<&str>, servers: &[String]) -> VendorCall {
    let (tool, read_only, renamed): (&str, bool, &[(&str, &str)]) = match part.tool.as_str() {
        "bash" => ("shell", false, &[("workdir", "cwd")]),
        "read" => ("read_file", true, &[("filePath", "path")]),
        "grep" | "glob" => ("search", true, &[]),
        "write" => ("write_file", false, &[("filePath", "path")]),
        "edit" => ("edit_file", false, &[("filePath", "path"), ("oldString", "old"), ("newString", "new")]),
        "apply_patch" => ("edit_file", false, &[("patchText", "patch")]),
        "webfetch" => ("http", false, &[]),
        // A subagent's own calls are asked about one by one.
        own @ ("task" | "todowrite" | "skill" | "lsp" | "invalid") => (own, true, &[]),
        other => (&mcp_name(other, servers), false, &[]),
    };
    // opencode ignores arguments that it does not know, so one with abide's name must not pass for the real one.
    let given = part.state["input"].as_object().into_iter().flatten();
    let mut arguments: Map<String, Value> = given
        .filter(|(name, _)| !renamed.iter().any(|(_, ours)| ours == name))
        .map(|(name, value)| {
            let name = renamed.iter().find(|(theirs, _)| theirs == name).map_or(name.as_str(), |(_, ours)| ours);
            (name.to_owned(), value.clone())
        })
        .collect();
    let text = |name: &str| part.state["input"][name].as_str().unwrap_or_default();
    match part.tool.as_str() {
        "bash" => {
            let command = text("command");
            arguments.insert("command".into(), command.strip_prefix(ADDED_COMMAND).unwrap_or(command).into());
        }
        "webfetch" => {
            arguments.insert("method".into(), "GET".into());
        }
        "apply_patch" => {
            let paths: Vec<&str> = text("patchText")
                .lines()
                .filter_map(|line| PATCH_HEADERS.iter().find_map(|header| line.strip_prefix(header)))
                .map(str::trim)
                .collect();
            arguments.insert("path".into(), paths.first().copied().unwrap_or_default().into());
            arguments.insert("paths".into(), paths.into());
        }
        _ => {}
    }
    let subagent = subagent.map(String::from);
    VendorCall { id: part.id.clone(), tool: tool.to_owned(), arguments: arguments.into(), read_only, subagent }
}

fn mcp_name(name: &str, servers: &[String]) -> String {
    let split = servers.iter().filter_map(|server| Some((server, name.strip_prefix(server)?.strip_prefix('_')?)));
    let longest = split.max_by_key(|(server, _)| server.len());
    longest.map_or_else(|| name.to_owned(), |(server, tool)| format!("{server}__{tool}"))
}

/// None while the call runs.
pub fn result(part: &Part) -> Option<Output> {
    let text = |name: &str| part.state[name].as_str().unwrap_or_default();
    // A command counts as completed even if it failed, or was ended and so has a null status.
    let failed = part.tool == "bash" && part.state["metadata"].get("exit").is_some_and(|status| status != 0);
    match part.status() {
        "completed" => Some(Output { failed, ..Output::ok(text("output")) }),
        "error" => Some(Output::failed(text("error"))),
        _ => None,
    }
}

/// A subagent's words, without the tags that opencode puts around them.
pub fn report(result: &str) -> &str {
    let inner = result.split_once("<task_result>").and_then(|(_, rest)| rest.rsplit_once("</task_result>"));
    inner.map_or(result, |(report, _)| report.trim())
}

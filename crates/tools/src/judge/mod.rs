//! Judging a call before it runs: whether it is sensitive, and what the agent's rules say. See docs/sensitive.md.

mod args;
mod knowledge;
mod pattern;
mod places;
mod rules;
mod shell;
#[cfg(test)]
mod tests;

use abide_core::text::one_line;
use abide_core::{Judgement, Worker, is_browser_tool};
use abide_engine::ports::ToolCall;
use serde_json::Value;

use crate::request::named_paths;
use places::{Places, Touch, follow};
pub use rules::Rules;

/// Stands for text that is known only once the command runs. No real command or path can hold it.
const UNKNOWN: &str = "\0";
/// Unknown text that comes from the network.
const DOWNLOAD: &str = "\0\u{1}";
/// Keeps a long path or rule from burying the reason that quotes it.
const SHOWN_CHARS: usize = 120;

/// It reads the disk to follow links, so it may block.
pub fn judge(call: &ToolCall, rules: Rules) -> Judgement {
    judge_in(Places::of(&call.spec.dir), &call.tool, &call.arguments, rules)
}

/// Whether a vendor program calls a tool that abide has nothing like: one of its own, or of its own MCP servers.
pub fn is_foreign(call: &ToolCall) -> bool {
    matches!(call.spec.worker, Worker::Vendor { .. }) && !knows(&call.tool)
}

/// For such a call that no rule names.
pub fn foreign(call: &ToolCall) -> Judgement {
    if call.read_only {
        return Judgement::Ordinary;
    }
    Judgement::Sensitive(reason("uses a tool that abide cannot judge, and that may change something", &call.tool))
}

fn knows(tool: &str) -> bool {
    listed(rules::TOOLS, tool)
}

/// A vendor program's call has not been checked, and can have other arguments than abide's own tool takes.
fn judge_in(places: Places, tool: &str, arguments: &Value, rules: Rules) -> Judgement {
    let text = |name| arguments.get(name).and_then(Value::as_str);
    let verdict = match (tool, text("command")) {
        ("read_file" | "search", _) => files(tool, Touch::Read, arguments, &places, &rules),
        ("write_file" | "edit_file", _) => files(tool, Touch::Write, arguments, &places, &rules),
        ("shell", Some(command)) => {
            let dir = follow(&places.project.join(places.with_home(text("cwd").unwrap_or_default())));
            rules.for_tool(tool).with_parts(shell::judge(command, dir, places, rules))
        }
        ("shell", None) => rules.for_tool(tool).with_parts(rules.for_unreadable("does not show what it runs".into())),
        _ if knows(tool) || tool.contains("__") || is_browser_tool(tool) => rules.for_tool(tool),
        // A rule cannot tell the name of a vendor's tool from a program's.
        _ => rules.for_tool(tool).with_parts(rules.for_command(&[tool.to_owned()])),
    };
    if let Some(why) = verdict.denied {
        Judgement::Denied(why)
    } else if let Some(why) = verdict.held.or(verdict.harm) {
        Judgement::Sensitive(why)
    } else if verdict.allowed {
        Judgement::Allowed
    } else {
        Judgement::Ordinary
    }
}

/// A call is allowed only if each of its files is.
fn files(tool: &str, touch: Touch, arguments: &Value, places: &Places, rules: &Rules) -> Verdict {
    let mut paths = named_paths(arguments);
    let mut all = Verdict { allowed: true, ..Verdict::default() };
    if paths.is_empty() {
        all.held = (touch == Touch::Write).then(|| "does not show which file it changes".into());
        paths.push("");
    }
    for path in paths {
        let given = places.with_home(path);
        let harm = places.harm(touch, &places.project, &given);
        let one = rules.for_file(tool, touch, places, &given).with_parts(Verdict { harm, ..Verdict::default() });
        all = Verdict {
            denied: all.denied.or(one.denied),
            held: all.held.or(one.held),
            harm: all.harm.or(one.harm),
            allowed: all.allowed && one.allowed,
        };
    }
    all
}

/// What was found in a call, or in a part of one. The first reason of each kind is kept.
#[derive(Default)]
struct Verdict {
    denied: Option<String>,
    /// A reason to hold the call that no allow rule lifts.
    held: Option<String>,
    /// Why the call is sensitive in itself.
    harm: Option<String>,
    allowed: bool,
}

impl Verdict {
    /// A rule that allows the whole lifts the harm of its parts.
    fn with_parts(self, parts: Self) -> Self {
        Self {
            denied: self.denied.or(parts.denied),
            held: self.held.or(parts.held),
            harm: parts.harm.filter(|_| !self.allowed),
            allowed: self.allowed || parts.allowed,
        }
    }
}

/// Words that finish "This needs approval because it …".
pub fn reason(does: &str, part: &str) -> String {
    format!("{does} ({})", shown(part))
}

fn shown(text: &str) -> String {
    one_line(&text.replace(DOWNLOAD, UNKNOWN).replace(UNKNOWN, "…"), SHOWN_CHARS)
}

/// Whether `word` is in a list whose entries are separated by spaces.
fn listed(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|entry| entry == word)
}

/// A program's name without its folder.
fn program(word: &str) -> &str {
    word.rsplit_once('/').map_or(word, |(_, name)| name)
}

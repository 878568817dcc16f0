//! Judging a call before it runs: whether it is sensitive, and what the agent's rules say. See docs/sensitive.md.

mod args;
mod knowledge;
mod pattern;
mod places;
mod rules;
mod shell;
#[cfg(test)]
mod tests;

use abide_core::Judgement;
use abide_core::text::one_line;
use abide_engine::ports::ToolCall;
use serde_json::Value;

use places::{Places, Touch};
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

fn judge_in(places: Places, tool: &str, arguments: &Value, rules: Rules) -> Judgement {
    let text = |name| arguments.get(name).and_then(Value::as_str).unwrap_or_default();
    let touch = match tool {
        "read_file" | "search" => Some(Touch::Read),
        "write_file" | "edit_file" => Some(Touch::Write),
        _ => None,
    };
    let (own, parts) = match touch {
        Some(touch) => {
            let given = places.with_home(text("path"));
            let harm = places.harm(touch, &places.project, &given);
            (rules.for_file(tool, touch, &places, &given), Verdict { harm, ..Verdict::default() })
        }
        None if tool == "shell" => (rules.for_tool(tool), shell::judge(text("command"), places, rules)),
        None => (rules.for_tool(tool), Verdict::default()),
    };
    if let Some(why) = own.denied.or(parts.denied) {
        Judgement::Denied(why)
    } else if let Some(why) = own.held.or(parts.held).or(parts.harm.filter(|_| !own.allowed)) {
        Judgement::Sensitive(why)
    } else if own.allowed || parts.allowed {
        Judgement::Allowed
    } else {
        Judgement::Ordinary
    }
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

/// Words that finish "This needs approval because it …".
fn reason(does: &str, part: &str) -> String {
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

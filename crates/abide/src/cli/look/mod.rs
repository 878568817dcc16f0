//! A job's state in words, which several commands share.

mod ls;
mod show;

use abide_core::{Amount, Check, JobView, Status, UncertainView, Usage};
use jiff::Timestamp;
use serde_json::Value;

use crate::terminal::{indent, time};
pub use ls::{Ls, latest};
pub use show::show;

/// What a line about it begins with.
pub fn noun(job: &JobView) -> &'static str {
    if job.head.workflow.is_some() { "Run" } else { "Job" }
}

pub fn status_line(JobView { state, .. }: &JobView) -> String {
    status_words(state.status, state.until, state.reason.as_deref())
}

/// The status with its reason, and until when.
pub fn status_words(status: Status, until: Option<Timestamp>, reason: Option<&str>) -> String {
    let until = until.map(|until| format!(" until {}", time(until))).unwrap_or_default();
    let status = status.to_string();
    let reason = reason.map(|reason| reason.trim_end_matches('.'));
    let reason = reason
        .map(|reason| reason.strip_prefix(&status).map_or_else(|| format!(" ({reason})"), str::to_owned))
        .unwrap_or_default();
    format!("{status}{until}{reason}")
}

pub fn check_line(Check { passed, score, attempt }: &Check) -> String {
    format!("{} at attempt {attempt}, with a score of {score}", if *passed { "passed" } else { "failed" })
}

pub fn no_sandbox(why: &str) -> String {
    format!("Warning: this job's commands run WITHOUT a sandbox, and can read abide's token. {why}")
}

pub fn usage_line(job: &JobView) -> String {
    let with = if job.state.children_usage.tokens() > 0 { ", its jobs included" } else { "" };
    format!("{}{with}", usage_words(job.state.usage + job.state.children_usage))
}

pub fn usage_words(usage: Usage) -> String {
    let about = if usage.estimated { "about " } else { "" };
    let cost = usage.cost.map(|cost| format!(", costing {}", Amount(cost))).unwrap_or_default();
    format!("{about}{} tokens in and {} out{cost}", usage.input_tokens, usage.output_tokens)
}

pub fn uncertain(call: &UncertainView) -> String {
    format!(
        "Uncertain call {}: {}\n{}\nEvidence\n{}",
        call.call,
        call.tool,
        arguments(&call.arguments),
        indent(&call.evidence)
    )
}

/// In full, and as text rather than JSON, since a person decides on them.
pub fn arguments(arguments: &Value) -> String {
    let Value::Object(fields) = arguments else { return indent(&arguments.to_string()) };
    let lines = fields.iter().map(|(name, value)| match value {
        Value::String(text) if text.contains('\n') => format!("{name}:\n{}", indent(text)),
        Value::String(text) => format!("{name}: {text}"),
        other => format!("{name}: {other}"),
    });
    indent(&lines.collect::<Vec<_>>().join("\n"))
}

//! What abide writes from the journal when the model cannot.

use crate::{Finished, How, Job, summary, text};

/// Enough to see where the work stood, and few enough to read.
const LATEST_CALLS: usize = 10;

pub fn write_up(job: &Job, reason: Option<&str>) -> String {
    let mut lines = vec![format!(
        "abide wrote this from the journal. The job ended after {}: {}",
        text::count(job.steps as usize, "step"),
        reason.unwrap_or("no reason was given")
    )];
    let latest = latest_calls(job);
    if !latest.is_empty() {
        lines.push(format!("Its latest calls:\n{}", latest.join("\n")));
    }
    if let Some(said) = job.last_reply().map(|reply| reply.text()).filter(|said| !said.trim().is_empty()) {
        lines.push(format!("The agent last said: {}", text::one_line(&said, 1000)));
    }
    lines.join("\n\n")
}

/// A Markdown list, oldest first.
fn latest_calls(job: &Job) -> Vec<String> {
    let latest: Vec<_> = job.finished.values().rev().take(LATEST_CALLS).collect();
    latest.iter().rev().map(|call| format!("- {} ({})", summary(&call.tool, &call.arguments), verdict(call))).collect()
}

fn verdict(call: &Finished) -> String {
    let last_line =
        || text::one_line(call.outcome.text.lines().rfind(|line| !line.trim().is_empty()).unwrap_or(""), 120);
    match call.how {
        How::Ran if call.outcome.failed => format!("failed: {}", last_line()),
        How::Ran => "done".into(),
        How::Verified => "done, as a person verified".into(),
        How::Saved => "done earlier, and not run again".into(),
        How::Refused | How::Skipped => "did not run".into(),
        How::Unknown => "uncertain: it may have had its effect".into(),
    }
}

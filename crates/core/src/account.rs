//! What abide writes from the journal when the model cannot.

use serde_json::Value;

use crate::{Call, CallId, Finished, How, Job, Source, Status, size, summary, text};

/// Enough to see where the work stood, and few enough to read.
const LATEST_CALLS: usize = 10;

pub fn write_up(job: &Job, reason: Option<&str>) -> String {
    let mut lines = vec![format!(
        "abide wrote this from the journal. The work ended after {}: {}",
        text::count(job.turn.steps as usize, "step"),
        reason.unwrap_or("no reason was given")
    )];
    let latest = latest_calls(job, &[]);
    if !latest.is_empty() {
        lines.push(format!("Its latest calls:\n{}", latest.join("\n")));
    }
    lines.extend(children(job).map(|children| format!("The jobs that it started:\n{children}")));
    let reports = job.inbox.notices.iter().filter(|notice| matches!(notice.source, Source::Child { .. }));
    lines.extend(reports.map(|report| size::clip(&report.text, 4000, None).to_string()));
    // Before its first step, a later turn has only the earlier turn's answer, which has been given already.
    let last = job.last_reply().filter(|_| job.turn.number == 0 || job.turn.steps > 0);
    if let Some(said) = last.map(|reply| reply.text()).filter(|said| !said.trim().is_empty()) {
        lines.push(format!("The agent last said: {}", text::one_line(&said, 1000)));
    }
    lines.join("\n\n")
}

pub fn plan(job: &Job, excuse: &str) -> String {
    let list = |lines: Vec<String>, none: &str| if lines.is_empty() { none.to_owned() } else { lines.join("\n") };
    let item = |call: &Call| format!("- {}", call.summary());
    let (unstarted, under_way): (Vec<&Call>, Vec<&Call>) = job.open.values().partition(|call| call.is_unstarted());
    // A vendor program's calls have been ended by now.
    let cut = job.session.as_ref().map_or(&[][..], |session| &session.cut_calls);
    let half_applied: Vec<String> =
        cut.iter().filter_map(|id| job.finished.get(id)).map(|call| finished_item(call)).collect();
    let next = match (under_way.first(), unstarted.first()) {
        (Some(call), _) => format!("Look at the result of {}", call.summary()),
        (None, Some(call)) => format!("Run {}", call.summary()),
        (None, None) => "Check the state of the work, and go on with the task.".into(),
    };
    let left = [format!("Whatever remains of the task: {}", text::one_line(&job.spec.task, 300))];
    format!(
        "abide wrote this plan from the journal, because {excuse}.\n\n## Done\n{}\n\n## Left\n{}\n\n## Next action\n{next}\n\n\
         ## Half-applied\n{}",
        list(latest_calls(job, cut), "No call has finished."),
        list(left.into_iter().chain(unstarted.into_iter().map(item)).collect(), ""),
        list(under_way.into_iter().map(item).chain(half_applied).collect(), "No call was under way."),
    )
}

/// The first line under a plan's "Next action", in whichever way the model marked that heading up.
pub fn next_action(plan: &str) -> Option<String> {
    const HEADING: &str = "next action";
    let bare = |line: &'_ str| line.trim_matches(|c: char| c.is_whitespace() || "#*_:-".contains(c)).to_owned();
    let after_heading = |line: &str| {
        let line = line.trim_start_matches(|c: char| !c.is_alphabetic());
        line.split_at_checked(HEADING.len())
            .filter(|(start, _)| start.eq_ignore_ascii_case(HEADING))
            .map(|(_, rest)| bare(rest))
    };
    let mut lines = plan.lines();
    let same_line = lines.find_map(after_heading)?;
    let action = std::iter::once(same_line).chain(lines.map(bare)).find(|line| !line.is_empty())?;
    Some(text::one_line(&action, 200))
}

/// A Markdown list of this turn's children.
pub fn children(job: &Job) -> Option<String> {
    let lines = job.latest_children().map(|child| {
        let unended = if child.dismissed { "was told to stop, and keeps its own write-up" } else { "has not ended" };
        let state = child.ending.map_or(unended.into(), |ending| Status::from(ending).in_words());
        format!("- job {} ({}) {state}: {}", child.id, child.agent, child.task)
    });
    lines.reduce(|lines, line| format!("{lines}\n{line}"))
}

/// A Markdown list of what the latest pause found in git.
pub fn saved_work(job: &Job) -> Option<String> {
    let lines: Vec<String> = job.saved_work.iter().map(|folder| format!("- {folder}")).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}

/// The latest mutating calls that may have had an effect, word for word, in about `max_tokens`.
pub fn latest_changes(job: &Job, max_tokens: u64) -> String {
    const MAX_CALLS: usize = 30;
    /// A file's whole content is in the file.
    const MAX_ARGUMENT_CHARS: usize = 2000;
    let line = |id, tool: &str, arguments: &Value, verdict: &str| {
        let argument = |(name, value): (&String, &Value)| {
            let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            format!("\n  {name}: {}", size::clip(&value, MAX_ARGUMENT_CHARS, None))
        };
        format!(
            "- {id} {tool} ({verdict}){}",
            arguments.as_object().into_iter().flatten().map(argument).collect::<String>()
        )
    };
    let live = job
        .open
        .values()
        .rev()
        .filter(|call| !call.read_only)
        .map(|call| line(call.id, &call.tool, &call.arguments, "still live"));
    let ran = job
        .finished
        .iter()
        .rev()
        .filter(|(_, call)| !call.read_only && matches!(call.how, How::Ran | How::Verified | How::Unknown));
    let (mut lines, mut used) = (Vec::new(), 0);
    for line in live.chain(ran.map(|(id, call)| line(*id, &call.tool, &call.arguments, &verdict(call)))).take(MAX_CALLS)
    {
        used += size::tokens(&line);
        if used > max_tokens && !lines.is_empty() {
            break;
        }
        lines.push(line);
    }
    lines.reverse();
    lines.join("\n")
}

/// A Markdown list, oldest first.
fn latest_calls(job: &Job, except: &[CallId]) -> Vec<String> {
    let latest: Vec<_> = job.finished.iter().rev().filter(|(id, _)| !except.contains(id)).take(LATEST_CALLS).collect();
    latest.iter().rev().map(|(_, call)| finished_item(call)).collect()
}

fn finished_item(call: &Finished) -> String {
    format!("- {} ({})", summary(&call.tool, &call.arguments), verdict(call))
}

fn verdict(call: &Finished) -> String {
    let last_line =
        || text::one_line(call.outcome.text.lines().rfind(|line| !line.trim().is_empty()).unwrap_or(""), 120);
    match call.how {
        How::Ran if call.outcome.failed => format!("failed: {}", last_line()),
        How::Ran => "done".into(),
        How::Verified => "done, as a person verified".into(),
        How::Saved => "done earlier, and not run again".into(),
        How::Refused | How::Declined | How::Skipped => "did not run".into(),
        How::Unknown => "uncertain: it may have had its effect".into(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_next_action_is_found_however_it_is_marked_up() {
        for plan in ["## Left\nx\n## Next action\n\n- Run it\n", "**Next Action:** Run it", "3. NEXT ACTION\r\nRun it"]
        {
            assert_eq!(super::next_action(plan).as_deref(), Some("Run it"), "{plan}");
        }
        assert_eq!(super::next_action("I have no plan."), None);
    }
}

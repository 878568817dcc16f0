//! What is going on now. It follows the conversation, and is made anew for each frame.

use std::collections::BTreeMap;
use std::time::Duration;

use abide_core::story::Step;
use abide_core::{ApprovalView, CallId, Desktop, JobView, Status, SubagentStatus, text};
use jiff::Timestamp;
use ratatui::style::Stylize;
use ratatui::text::Span;

use super::items::{self, OUTPUT_ROWS, call_row, output};
use super::link::Order;
use super::state::State;
use super::wrap::Paragraph;
use crate::cli::{arguments, uncertain};
use crate::terminal::time;

pub const TICK: Duration = Duration::from_millis(120);
/// A message that is confirmed sooner than this would only flicker as "sending".
const SLOW_TO_SEND: Duration = Duration::from_millis(250);
/// There can be 64 units, which would push the conversation out of sight.
const MAX_BESIDE: usize = 4;

pub fn spinner() -> Span<'static> {
    const FRAMES: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
    FRAMES[(Timestamp::now().as_millisecond().unsigned_abs() / TICK.as_millis() as u64) as usize % FRAMES.len()].cyan()
}

/// In whole seconds, since tenths would be a blur.
pub fn since(start: Timestamp) -> String {
    text::duration(Duration::from_secs(Timestamp::now().duration_since(start).as_secs().try_into().unwrap_or(0)))
}

fn running(
    summary: &str,
    started_at: Timestamp,
    printed: Option<&String>,
    rows: usize,
    width: usize,
) -> Vec<Paragraph> {
    let row = call_row(spinner(), summary, format!("  {}", since(started_at)).dim(), width);
    std::iter::once(row).chain(output(printed.map_or("", String::as_str), rows, width)).collect()
}

pub fn running_step(step: &Step, outputs: &BTreeMap<CallId, String>, width: usize) -> Vec<Paragraph> {
    let started_at = step.started_at.unwrap_or_else(Timestamp::now);
    running(&items::step_summary(step), started_at, outputs.get(&step.call), OUTPUT_ROWS, width)
}

pub fn present(state: &State, width: usize) -> Vec<Paragraph> {
    let mut blocks = Vec::from_iter(state.draft().map(items::agent));
    for (order, given_at) in &state.link.unanswered {
        if let Order::Say(text) = &**order
            && (state.job.is_none() || given_at.elapsed() > SLOW_TO_SEND)
        {
            blocks.push(items::person("", text, Some("sending")));
        }
    }
    match &state.job {
        Some(job) => blocks.extend([beside(job, &state.outputs, width), review(job), taken_over(job)]),
        None if blocks.is_empty() => blocks.push(welcome()),
        None => {}
    }
    let blocks = blocks.into_iter().filter(|block| !block.is_empty());
    blocks.flat_map(|block| std::iter::once(Paragraph::default()).chain(block)).collect()
}

fn welcome() -> Vec<Paragraph> {
    let about = "Your first message starts a job. Type at any time to steer it. It goes on if you leave.";
    [Paragraph::new(["What shall we work on?".bold()]), Paragraph::new([about.dim()])].map(|it| it.under("  ")).into()
}

/// The units, jobs and subagents that run beside the model.
fn beside(job: &JobView, outputs: &BTreeMap<CallId, String>, width: usize) -> Vec<Paragraph> {
    let units = Vec::from_iter(job.state.commands.iter().filter_map(|command| Some((command.unit?, command))));
    let rows = (OUTPUT_ROWS / units.len().max(1)).max(1);
    let units = units.iter().map(|(unit, command)| {
        running(&format!("{unit} {}", command.summary), command.started_at, outputs.get(&command.call), rows, width)
    });
    let children = job.state.children.iter().filter(|child| child.ending.is_none());
    let children = children.map(|child| format!("job {} ({}): {}", child.id, child.agent, child.task));
    let subagents = job.state.subagents.iter().filter(|subagent| subagent.status == SubagentStatus::Running);
    let others = children.chain(subagents.map(|subagent| format!("{}: {}", subagent.id, subagent.task)));
    let others = others.map(|task| vec![call_row("→".cyan(), &text::one_line(&task, 300), Span::default(), width)]);
    let mut all = Vec::from_iter(units.chain(others));
    if all.len() > MAX_BESIDE {
        let more = all.drain(MAX_BESIDE - 1..).count();
        all.push(vec![Paragraph::new([format!("and {more} more: `abide show {}`", job.head.id).dim()]).under("    ")]);
    }
    all.concat()
}

fn barred(paragraphs: impl IntoIterator<Item = Span<'static>>) -> Vec<Paragraph> {
    paragraphs.into_iter().map(|text| Paragraph::new([text]).beside("┃ ".yellow())).collect()
}

fn review(job: &JobView) -> Vec<Paragraph> {
    if job.state.status != Status::NeedsReview {
        return Vec::new();
    }
    let calls = job.state.uncertain.iter().map(|call| uncertain(call).into());
    let advice = format!(
        "Check what happened. Then run `abide review {}` in another terminal, or after Ctrl-Z, and say whether it \
         completed or may run again.",
        job.head.id
    );
    barred(["The outcome of a call was lost".yellow().bold()].into_iter().chain(calls).chain([advice.bold()]))
}

/// A terminal cannot show the agent's own display.
fn taken_over(JobView { head, state }: &JobView) -> Vec<Paragraph> {
    if state.taken_over.is_none() || head.guard.desktop != Some(Desktop::Own) {
        return Vec::new();
    }
    barred([format!("Use the display in the dashboard: `abide open {}`", head.id).into()])
}

pub fn approval(held: &ApprovalView) -> Vec<Paragraph> {
    let why = format!("It is held because it {}. It expires at {}.", held.reason, time(held.expires_at));
    let title = format!("Approve this call of {}?", held.tool).yellow().bold();
    // `arguments` indents by four, which a narrow terminal cannot spare.
    let fields = arguments(&held.arguments).replace("\n    ", "\n").replacen("    ", "", 1);
    std::iter::once(Paragraph::default()).chain(barred([title, fields.into(), why.dim()])).collect()
}

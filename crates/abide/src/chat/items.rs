//! How each part of the conversation looks.

use abide_core::story::{Body, Mark, Step, StepState};
use abide_core::{How, OWNER, summary, text};
use ratatui::style::{Style, Stylize};
use ratatui::text::Span;

use super::markdown;
use super::wrap::{Paragraph, cut};
use crate::cli::arguments;
use crate::terminal::between;

/// More of a command's output would push the conversation out of sight.
pub const OUTPUT_ROWS: usize = 3;

pub fn glyph(mark: Mark) -> Span<'static> {
    let style = match mark {
        Mark::Person => Style::new().cyan(),
        Mark::Agent => Style::new().magenta(),
        Mark::SetAside => Style::new().dim(),
        Mark::Pause => Style::new().yellow(),
        Mark::Restart => Style::new().blue(),
        Mark::End => Style::new(),
    };
    Span::styled(mark.glyph().to_string(), style)
}

fn lead(mark: Mark) -> Span<'static> {
    Span::styled(format!("{} ", mark.glyph()), glyph(mark).style)
}

/// The first paragraph gets the lead, and the others line up with it.
fn hang(lead: Span<'static>, paragraphs: Vec<Paragraph>) -> Vec<Paragraph> {
    let blank = Span::from(" ".repeat(lead.width()));
    let leads = std::iter::once(lead).chain(std::iter::repeat(blank));
    paragraphs.into_iter().zip(leads).map(|(paragraph, lead)| paragraph.under(lead)).collect()
}

pub fn plain(text: &str) -> Vec<Paragraph> {
    vec![Paragraph::new([text.trim_end().to_owned().into()]).under("  ")]
}

pub fn warning(text: &str) -> Vec<Paragraph> {
    vec![Paragraph::new([text.to_owned().yellow()]).under("! ".yellow())]
}

pub fn failure(text: &str) -> Vec<Paragraph> {
    vec![Paragraph::new([text.to_owned().red()]).under("✗ ".red())]
}

pub fn heading(text: &str) -> Vec<Paragraph> {
    vec![Paragraph::new([text.to_owned().bold()]).under("  ")]
}

/// Names, with their meanings beside them.
pub fn table(rows: impl IntoIterator<Item = (impl ToString, impl ToString)>) -> Vec<Paragraph> {
    let rows = Vec::from_iter(rows.into_iter().map(|(name, meaning)| (name.to_string(), meaning.to_string())));
    let widest = rows.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
    let rows = rows.into_iter().map(|(name, meaning)| {
        let mut row = Paragraph::new([format!("{name:widest$}  ").cyan(), meaning.into()]).under("  ");
        row.leads[1].push("  ".into());
        row
    });
    rows.collect()
}

pub fn person(name: &str, text: &str, remark: Option<&str>) -> Vec<Paragraph> {
    let name = if name.is_empty() || name == OWNER { String::new() } else { format!("{name}: ") };
    let remark = remark.map(|remark| format!("  ({remark})")).unwrap_or_default();
    vec![Paragraph::new([name.cyan(), text.trim_end().to_owned().bold(), remark.dim()]).under(lead(Mark::Person))]
}

pub fn agent(text: &str) -> Vec<Paragraph> {
    hang(lead(Mark::Agent), markdown::paragraphs(text))
}

/// Whether it is one of the small rows, which stand together with no gap.
pub fn is_small(body: &Body) -> bool {
    matches!(body, Body::Step(_) | Body::Line { mark: None, detail: None, .. } | Body::Agent { subagent: Some(_), .. })
}

pub fn body(body: &Body, width: usize, in_full: bool) -> Vec<Paragraph> {
    match body {
        Body::Person { name, text, heard } => person(name, text, (!heard).then_some("not heard yet")),
        Body::Agent { text, subagent: None } => agent(text),
        Body::Agent { text, subagent: Some(subagent) } => {
            let said = if in_full { text.clone() } else { text::one_line(text, 200) };
            vec![Paragraph::new([format!("{subagent}: {said}").dim()]).under("  ")]
        }
        Body::Step(step) => self::step(step, width, in_full),
        Body::Line { mark, text, detail } => {
            let is_faint = matches!(mark, None | Some(Mark::SetAside));
            let line = Paragraph::new([if is_faint { text.clone().dim() } else { text.clone().into() }]);
            let detail = detail.iter().flat_map(|detail| markdown::paragraphs(detail));
            let detail = detail.map(|paragraph| paragraph.beside("│ ".dim()));
            hang(mark.map_or("  ".into(), lead), std::iter::once(line).chain(detail).collect())
        }
    }
}

/// One row, in which the summary gives way to what follows it.
pub fn call_row(sign: Span<'static>, summary: &str, after: Span<'static>, width: usize) -> Paragraph {
    let after = if after.width() * 2 > width { Span::default() } else { after };
    let summary = cut(summary, width.saturating_sub(4 + after.width()));
    Paragraph::new([summary.into(), after]).under(Span::styled(format!("  {} ", sign.content), sign.style))
}

/// The last rows of a command's output.
pub fn output(text: &str, rows: usize, width: usize) -> Vec<Paragraph> {
    let lines = text.lines().rev().filter(|line| !line.trim().is_empty()).take(rows);
    // A progress bar draws itself again after each carriage return.
    let latest = lines.map(|line| line.trim_end().rsplit('\r').next().unwrap_or(line));
    let mut rows = Vec::from_iter(latest.map(|line| quoted(cut(line, width.saturating_sub(6)))));
    rows.reverse();
    rows
}

fn quoted(text: String) -> Paragraph {
    Paragraph::new([text.dim()]).beside("    │ ".dim())
}

pub fn step_summary(step: &Step) -> String {
    let subagent = step.subagent.map(|subagent| format!("{subagent} ")).unwrap_or_default();
    let unit = step.unit.map(|unit| format!("{unit} ")).unwrap_or_default();
    let script = step.script.map(|script| format!("↳ {script}, ")).unwrap_or_default();
    format!("{subagent}{script}{unit}{}", summary(&step.tool, &step.arguments))
}

fn step(step: &Step, width: usize, in_full: bool) -> Vec<Paragraph> {
    let (verdict, failed) = step.verdict();
    let (sign, after) = match &step.state {
        StepState::Waiting => ("·".dim(), verdict.into()),
        StepState::Held | StepState::Uncertain => ("?".yellow(), verdict.into()),
        StepState::Running => ("→".cyan(), "in the background".into()),
        StepState::Finished { at, how: How::Ran, .. } => {
            let took = between(step.started_at.unwrap_or(*at), *at);
            if failed { ("✗".red(), format!("{verdict}, {took}")) } else { ("✓".green(), took) }
        }
        StepState::Finished { .. } => (if failed { "✗".red() } else { "-".dim() }, verdict.into()),
    };
    let mut rows = vec![call_row(sign, &step_summary(step), format!("  {after}").dim(), width)];
    if in_full {
        rows.push(Paragraph::new([arguments(&step.arguments).into()]));
    }
    match &step.state {
        StepState::Finished { outcome, .. } if in_full => rows.push(quoted(outcome.text.trim_end().to_owned())),
        StepState::Finished { outcome, how: How::Ran | How::Refused, .. }
            if failed || ["shell", "program"].contains(&step.tool.as_str()) =>
        {
            rows.extend(output(&outcome.text, OUTPUT_ROWS, width))
        }
        _ => {}
    }
    rows
}

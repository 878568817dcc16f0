//! One frame: the heading, the conversation, an approval's choices, the status, the timeline, the input and a hint.

use std::time::Instant;

use abide_core::story::Mark;
use abide_core::{Amount, DEFAULT_AGENT, JobView, Status, TakeOver, summary, text};
use ratatui::Frame;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::approval::{Approval, CHOICES, SHORT_CHOICES};
use super::present::{self, since, spinner};
use super::state::State;
use super::timeline::timeline;
use super::transcript::Fresh;
use super::wrap::{self, cut};
use super::{commands, items};
use crate::terminal::time;

const PROMPT_CELLS: usize = 2;

pub fn draw(state: &mut State, frame: &mut Frame) {
    let (width, height, now) = (usize::from(frame.area().width), usize::from(frame.area().height), Instant::now());
    // The parts take their rows in the order of their worth, and the conversation has the rest.
    let mut left = height;
    let mut claim = |mut rows: Vec<Line<'static>>, keep: usize| {
        rows.truncate(left.saturating_sub(keep));
        left -= rows.len();
        rows
    };
    let (input, cursor) = input(state, width, (height / 3).max(1));
    let input = claim(input, 0);
    let asking = state.approval.as_ref().filter(|approval| !approval.is_answered);
    let mut choices = claim(asking.map(|it| choices(it, now, width, height)).unwrap_or_default(), 2);
    let is_asking = !choices.is_empty();
    let status_rows = claim(vec![Line::default()], 1).len();
    let menu = claim(menu(state, width), 2);
    let timeline = claim(vec![timeline(&state.transcript.story, state.transcript.is_whole(), width)], 3);
    let hint_rows = claim(vec![Line::default()], 4).len();
    let heading = claim(vec![heading(state, width)], 8);
    let gap = claim(vec![Line::default()], 10);

    let fresh = Fresh {
        present: present::present(state, width),
        approval: asking.map(|approval| present::approval(&approval.held)).unwrap_or_default(),
        running_step: &|step| present::running_step(step, &state.outputs, width),
    };
    let conversation = state.transcript.view(&fresh, width, left);
    if let (Some(Approval { held, .. }), [first, _, ..]) = (asking, &mut choices[..])
        && state.transcript.has_more_below()
    {
        // The call itself is at least partly out of sight.
        *first = spread(vec!["┃ ".yellow(), summary(&held.tool, &held.arguments).yellow()], "".into(), width);
    }
    if let Some(approval) = state.approval.as_mut().filter(|_| is_asking) {
        approval.drawn(now);
    }
    let padding = vec![Line::default(); left - conversation.len()];
    let (status, hint) = (vec![status(state, width); status_rows], vec![hint(state, now, width); hint_rows]);

    let above = [heading, padding, conversation, choices, gap, status, timeline].concat();
    frame.set_cursor_position((cursor.1.min(width.saturating_sub(1)) as u16, (above.len() + cursor.0) as u16));
    for (y, row) in (0..).zip([above, input, menu, hint].iter().flatten()) {
        frame.buffer_mut().set_line(0, y, row, width as u16);
    }
}

/// One row, with the right part only if both fit.
fn spread(mut left: Vec<Span<'static>>, right: Span<'static>, width: usize) -> Line<'static> {
    let mut room = width;
    for span in &mut left {
        span.content = cut(&span.content, room).into();
        room -= wrap::width(&span.content).min(room);
    }
    if let Some(gap @ 2..) = room.checked_sub(wrap::width(&right.content)) {
        left.extend([" ".repeat(gap).into(), Span::styled(wrap::shown(&right.content), right.style)]);
    }
    left.into()
}

fn heading(state: &State, width: usize) -> Line<'static> {
    let new = &state.link.new;
    let (agent, model, dir) = match &state.job {
        Some(job) => (job.head.agent.as_str(), Some(&job.state.model), &job.head.dir),
        None => (new.agent.as_deref().unwrap_or(DEFAULT_AGENT), new.model.as_ref(), &new.dir),
    };
    let folder = dir.file_name().unwrap_or(dir.as_os_str()).display().to_string();
    let about = [Some(agent), model.map(String::as_str), Some(&folder)].into_iter().flatten();
    let about = Vec::from_iter(about.filter(|part| !part.is_empty())).join(" · ");
    let job = state.job.as_ref().map_or("new chat".into(), |job| format!("job {}", job.head.id));
    spread(vec!["abide  ".bold(), about.dim()], job.dim(), width)
}

/// The rows around the cursor, and the cursor's row and column in them.
fn input(state: &mut State, width: usize, max_rows: usize) -> (Vec<Line<'static>>, (usize, usize)) {
    let (editor, prompt, invitation) = match state.approval.as_mut().and_then(|approval| approval.reason.as_mut()) {
        Some(reason) => (reason, "✗ ".red(), "Why not? The agent is told this"),
        None => (&mut state.editor, "› ".cyan().bold(), ""),
    };
    let room = width.saturating_sub(PROMPT_CELLS + 1).max(1);
    let (count, (row, column)) = (editor.lay_out(room), editor.place());
    let first = row.saturating_sub(max_rows / 2).min(count.saturating_sub(max_rows));
    let last = count.min(first + max_rows) - 1;
    let line = |at: usize| {
        let lead = match at {
            0 => prompt.clone(),
            _ if at == first => "↑ ".dim(),
            _ if at == last && last + 1 < count => "↓ ".dim(),
            _ => "  ".into(),
        };
        let text = if editor.text().is_empty() { cut(invitation, room).dim() } else { editor.row(at).into() };
        Line::from(vec![lead, text])
    };
    ((first..=last).map(line).collect(), (row - first, PROMPT_CELLS + column))
}

fn menu(state: &State, width: usize) -> Vec<Line<'static>> {
    let row = |(name, does)| spread(vec![format!("  {name:11}").cyan(), Span::from(does).dim()], "".into(), width);
    commands::beginning_with(state.editor.text()).map(row).collect()
}

fn choices(approval: &Approval, now: Instant, width: usize, height: usize) -> Vec<Line<'static>> {
    let choice = |at: usize, label: &str| {
        let (pointer, style) = match approval.selected {
            Some(selected) if selected == at => ('›', Style::new().yellow().bold()),
            _ if approval.is_ready(now) && approval.reason.is_none() => (' ', Style::new()),
            _ => (' ', Style::new().dim()),
        };
        Span::styled(format!("{pointer} {} {label}", at + 1), style)
    };
    let row = |spans: Vec<Span<'static>>| spread([vec!["┃".yellow()], spans].concat(), "".into(), width);
    if height < 14 || width < 46 {
        return vec![row(SHORT_CHOICES.iter().enumerate().map(|(at, label)| choice(at, label)).collect())];
    }
    let rows = CHOICES.iter().enumerate().map(|(at, label)| row(vec![" ".into(), choice(at, label)]));
    std::iter::once(row(Vec::new())).chain(rows).collect()
}

fn status(state: &State, width: usize) -> Line<'static> {
    let spent = state.job.as_ref().map(spent).unwrap_or_default().dim();
    let (sign, title, detail) = match (&state.job, state.gone) {
        _ if let Some(hint) = state.hint.filter(|_| width < 60) => ("!".yellow(), hint.into(), String::new()),
        (_, Some(true)) => ("!".yellow(), "The server has gone".into(), "waiting for it; commands keep running".into()),
        (_, Some(false)) => ("!".yellow(), "The server was shut down".into(), "sending starts it again".into()),
        _ if state.transcript.has_more_below() && !state.transcript.is_whole() && state.approval.is_none() => {
            ("…".yellow(), "Reading the earlier events".into(), "End goes back".into())
        }
        _ if state.transcript.has_more_below() => {
            let what = if state.approval.is_some() { "More of the call below" } else { "More below" };
            ("↓".yellow(), what.into(), "PgDn or End".into())
        }
        (Some(job), None) => standing(state, job),
        (None, None) if state.link.unanswered.is_empty() => return Line::default(),
        (None, None) => (spinner(), "Starting".into(), String::new()),
    };
    let detail = if detail.is_empty() { detail } else { format!(" · {}", text::one_line(&detail, 300)) };
    spread(vec![sign, " ".into(), title.into(), detail.dim()], spent, width)
}

/// Where the job stands, and why.
fn standing(state: &State, JobView { head, state: job }: &JobView) -> (Span<'static>, String, String) {
    let reason = job.reason.clone().unwrap_or_default();
    let (sign, title, detail) = match job.status {
        Status::Running => {
            let title = if state.draft().is_some() { "Writing" } else { "Working" };
            (spinner(), title, since(job.turn_began_at.unwrap_or(head.created_at)))
        }
        Status::Queued => (spinner(), "Queued", reason),
        Status::Waiting if let Some(until) = job.until => {
            (spinner(), "Waiting", format!("until {}: {reason}", time(until)))
        }
        Status::Waiting => (spinner(), "Waiting", reason),
        Status::Pausing => (spinner(), "Pausing", "its plan is being written".into()),
        Status::Stopping => (spinner(), "Stopping", reason),
        Status::NeedsApproval => ("?".yellow(), "Needs your approval", String::new()),
        Status::NeedsReview => ("?".yellow(), "Needs your review", format!("abide review {}", head.id)),
        Status::Paused if let Some(TakeOver { by, reason, .. }) = &job.taken_over => {
            (items::glyph(Mark::Pause), "Taken over", format!("{by} {reason}"))
        }
        Status::Paused => (items::glyph(Mark::Pause), "Paused", reason.trim_start_matches("paused ").into()),
        Status::Idle if job.interrupted => ("✗".red(), "The turn ended early", reason),
        Status::Idle if job.answer.is_none() => (items::glyph(Mark::End), "Cancelled", "your turn".into()),
        Status::Idle => ("✓".green(), "Answered", "your turn".into()),
        Status::Done => (items::glyph(Mark::End), "Done", reason),
        Status::Stopped => (items::glyph(Mark::End), "Stopped", reason),
        Status::Failed => ("✗".red(), "Failed", reason),
        Status::TimedOut => ("✗".red(), "Timed out", reason),
    };
    (sign, title.into(), detail)
}

fn spent(job: &JobView) -> String {
    let usage = job.state.usage + job.state.children_usage;
    let tokens = match usage.tokens() {
        0 => return String::new(),
        tokens @ ..1000 => tokens.to_string(),
        tokens @ ..999_950 => format!("{:.1}k", tokens as f64 / 1e3),
        tokens => format!("{:.1}M", tokens as f64 / 1e6),
    };
    let cost = usage.cost.map(|cost| format!(" · cost {}", Amount((cost * 1e4).round() / 1e4))).unwrap_or_default();
    format!("{} · {tokens} tokens{cost}", text::count(job.state.steps as usize, "step"))
}

/// The keys that matter now, as many as fit.
fn hint(state: &State, now: Instant, width: usize) -> Line<'static> {
    if let Some(hint) = state.hint.filter(|_| width >= 60) {
        return spread(vec!["  ".into(), hint.yellow()], "".into(), width);
    }
    let is_typing = !state.editor.text().is_empty();
    let is_idle = state.job.as_ref().is_some_and(|job| job.state.status == Status::Idle);
    let is_resumable = |job: &JobView| job.state.status == Status::Paused || job.state.interrupted;
    let keys: &[&str] = match &state.approval {
        Some(Approval { reason: Some(_), .. }) => &["Enter declines", "Esc goes back"],
        Some(approval) if approval.is_ready(now) && is_typing && approval.selected.is_none() => {
            &["Tab goes to the choices", "Enter sends your message"]
        }
        Some(approval) if approval.is_ready(now) => &["1-3 chooses", "or ↑↓ and Enter", "Ctrl-D leaves"],
        _ if commands::beginning_with(state.editor.text()).next().is_some() => &["Tab completes", "Enter runs it"],
        _ if is_typing && state.is_working() && !is_idle => &["Enter steers", "Esc pauses", "Ctrl-J adds a line"],
        _ if is_typing => &["Enter sends", "Ctrl-J adds a line"],
        _ if state.is_working() && !is_idle => &["Esc pauses", "type to steer", "/help", "Ctrl-D leaves"],
        _ if state.job.as_ref().is_some_and(|job| job.state.taken_over.is_some()) => {
            &["/hand-back lets it go on", "/help", "Ctrl-D leaves"]
        }
        _ if state.job.as_ref().is_some_and(is_resumable) => {
            &["/continue or a message goes on", "/help", "Ctrl-D leaves"]
        }
        _ if state.job.as_ref().is_some_and(|job| job.state.status.is_ended()) => {
            &["A message starts a new turn", "/help", "Ctrl-D leaves"]
        }
        _ => &["/help", "Ctrl-D leaves"],
    };
    let mut rows = (1..=keys.len()).rev().map(|count| format!("  {}", keys[..count].join(" · ")));
    let row = rows.find(|row| wrap::width(row) <= width).unwrap_or_default();
    row.dim().into()
}

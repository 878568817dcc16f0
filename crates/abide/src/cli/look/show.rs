//! `abide show`.

use abide_core::{JobView, OWNER, Status, TakeOver, on_peer, text};
use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{check_line, no_sandbox, status_line, uncertain, usage_line};
use crate::cli::{approve, diff, pause, workflow};
use crate::client::Client;
use crate::terminal::{between, indent, say, say_json, time};

pub async fn show(client: &Client, job: &str, json: bool) -> Result<()> {
    let job = client.job(job).await?;
    if json {
        return say_json(&job);
    }
    if let Some(run) = job.clone().into_run() {
        workflow::print(&run);
        return Ok(());
    }
    let JobView { head, state } = &job;
    let field = |name: &str, value: String| say(format!("{name:8} {value}"));
    field("Job", head.id.to_string());
    field("Status", status_line(&job));
    if let Some(TakeOver { by, at, .. }) = &state.taken_over {
        field("Taken", format!("over by {by} at {}; `abide hand-back {}` hands it back", time(*at), head.id));
    } else if let Some(pause) = &state.paused {
        let of_node = state.node.as_ref().map(|node| format!(" of the node {node}")).unwrap_or_default();
        let or_start =
            pause.order.as_ref().map(|_| format!(", and so does the next start{of_node}")).unwrap_or_default();
        let on = client.peer.as_ref().map(|peer| format!(" --peer {peer}")).unwrap_or_default();
        field(
            "Paused",
            format!("by {} at {}; `abide resume {}{on}` continues it{or_start}", pause.by, time(pause.at), head.id),
        );
    }
    field("Agent", format!("{} ({})", head.agent, state.model));
    state.session.iter().for_each(|session| field("Session", session.clone()));
    if let (Some(room), Some(thread)) = (&head.room, &head.thread) {
        field("Room", format!("{room}, in the thread {thread}"));
    }
    head.chat.iter().for_each(|chat| field("Channel", format!("{}, in the chat {}", chat.channel, chat.id)));
    state.undelivered.iter().for_each(|trouble| field("Unsent", trouble.clone()));
    match (&head.parent, &head.step) {
        (Some(run), Some(step)) => field("Run", format!("{run}, as its step {step}")),
        (parent, _) => parent.iter().for_each(|parent| field("Parent", parent.to_string())),
    }
    state.wrapper.iter().for_each(|run| field("Wrapper", format!("run {run}")));
    head.trigger.iter().for_each(|trigger| field("Trigger", trigger.clone()));
    head.asker().into_iter().filter(|name| name != OWNER).for_each(|name| field("Asked by", name));
    state.node.iter().for_each(|node| field("Node", format!("{node}{}", if state.pinned { ", pinned" } else { "" })));
    field("Folder", head.dir.display().to_string());
    if client.peer.is_none() {
        diff::worktree(client, &head.id).await?.into_iter().for_each(|at| field("Worktree", at));
    }
    let word = |value: Value| value.as_str().unwrap_or_default().to_owned();
    field("Ask", word(json!(head.guard.ask)));
    field("Sandbox", head.guard.sandbox_missing.as_deref().map_or_else(|| word(json!(head.guard.sandbox)), no_sandbox));
    head.guard.desktop.iter().for_each(|desktop| field("Desktop", word(json!(desktop))));
    field("Limits", head.limits.to_string());
    head.forked_from.iter().for_each(|source| field("Fork of", source.to_string()));
    state.warning.iter().for_each(|warning| field("Warning", warning.clone()));
    state.check.iter().for_each(|check| field("Check", check_line(check)));
    field("Started", time(head.created_at));
    let latest = state.latest_step.as_ref().map(|step| format!(", the latest {step}")).unwrap_or_default();
    field("Steps", format!("{}{latest}", state.steps));
    field("Usage", usage_line(&job));
    if state.log_expired {
        field("Log", "expired (retention.logs)".into());
    }
    for command in &state.commands {
        let unit = command.unit.map(|unit| format!("{unit} ")).unwrap_or_default();
        field("Running", format!("{unit}{}, for {}", command.summary, between(command.started_at, Timestamp::now())));
    }
    for (name, value) in &state.facts {
        field("Fact", format!("{} = {value}", text::one_line(name, 200)));
    }
    for rule in &state.rules {
        field("Rule", format!("{}{}: {}", rule.name, if rule.holds { " (holds)" } else { "" }, rule.summary));
    }
    for child in &state.children {
        let status = child.ending.map_or("live".into(), |ending| Status::from(ending).to_string());
        field("Child", format!("{} ({}) {status}: {}", child.id, child.agent, text::one_line(&child.task, 60)));
        if let Some((_, peer)) = on_peer(&child.agent).filter(|_| child.ending.is_none() && client.peer.is_none()) {
            field("", format!("`abide show {} --peer {peer}` says what it does or waits for", child.id));
        }
    }
    for subagent in &state.subagents {
        field("Subagent", format!("{} {}: {}", subagent.id, subagent.status, subagent.task));
    }
    state.saved_work.iter().for_each(|folder| field("Git", folder.to_string()));
    if !state.branches.is_empty() {
        field("Branches", state.branches.join(", "));
    }
    if state.unheard > 0 {
        field("Unheard", text::count(state.unheard, "message"));
    }
    say(format!("\nTask\n{}", indent(&head.task)));
    if let Some(plan) = &state.plan {
        say(format!("\nPlan, by {}\n{}", pause::author(plan.by), indent(&plan.text)));
    }
    state.approvals.iter().for_each(|approval| say(format!("\n{}", approve::held(approval))));
    for call in &state.uncertain {
        say(format!("\n{}", uncertain(call)));
    }
    if let Some(peer) = client.peer.as_ref().filter(|_| !state.approvals.is_empty() || !state.uncertain.is_empty()) {
        say(format!("\nOnly a person on {peer} can decide about this, with a command there."));
    }
    if let Some(answer) = &state.answer {
        say(format!(
            "\n{}\n{}",
            if matches!(state.status, Status::Done | Status::Idle) { "Answer" } else { "Write-up" },
            indent(answer)
        ));
    }
    Ok(())
}

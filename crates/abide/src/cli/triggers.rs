//! `abide room triggers`.

use abide_core::{JobId, Skipped, TriggerView, text};
use abide_server::TriggerList;
use anyhow::Result;
use jiff::Timestamp;

use crate::client::Client;
use crate::terminal::{note, say, say_json, time};

pub async fn list(client: &Client, json: bool) -> Result<()> {
    let list: TriggerList = client.get("/triggers").await?;
    if json {
        return say_json(&list);
    }
    if list.triggers.is_empty() {
        note("No triggers. Add one to abide.toml as [[agents.NAME.triggers]].");
    }
    for TriggerView { agent, name, room, schedule, last, next, queued, skipped, problem } in list.triggers {
        say(format!("{name}  {agent}{}  {schedule}", room.map(|room| format!("@{room}")).unwrap_or_default()));
        say_fires("job", last.map(|last| (last.at, last.job)), next, queued, skipped, problem);
    }
    Ok(())
}

/// The lines under a schedule, whose fires each start a `what`.
pub fn say_fires(
    what: &str,
    last: Option<(Timestamp, JobId)>,
    next: Option<Timestamp>,
    queued: Option<Timestamp>,
    skipped: Option<Skipped>,
    problem: Option<String>,
) {
    let last = last.map_or("never".into(), |(at, id)| format!("{}, {what} {id}", time(at)));
    let skipped = skipped.map(|skipped| {
        format!("skipped: {}, most recently since {}", text::count(skipped.times, "time"), skipped.cause.in_words())
    });
    let lines = [
        Some(format!("last: {last}")),
        next.map(|next| format!("next: {}", time(next))),
        queued.map(|due| format!("queued: the fire of {}, until the last {what} ends", time(due))),
        skipped,
        problem.map(|problem| format!("cannot fire: {problem}")),
    ];
    lines.into_iter().flatten().for_each(|line| say(format!("  {line}")));
}

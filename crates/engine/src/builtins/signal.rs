//! The `signal` tool. It gives the same inputs as a person does, and the core decides whether the agent may.

use std::sync::Arc;
use std::time::Duration;

use abide_core::{By, Call, Input, Job, JobView, Status, text};
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use super::parse;
use crate::ports::{FeedKind, PeerRequest, Receipt, Unanswered};
use crate::shared::Shared;
use crate::{Engine, Error};

const FOLLOW_TIME: Duration = Duration::from_secs(60);
/// Enough to act on, and few enough to read.
const MAX_LINES: usize = 50;

#[derive(Deserialize)]
struct Arguments {
    action: Action,
    job: Option<String>,
    reason: Option<String>,
    after: Option<u64>,
    peer: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Pause,
    Resume,
    List,
    Events,
}

pub(super) async fn run(shared: &Arc<Shared>, job: &Job, call: &Call) -> Result<String, String> {
    let (engine, arguments) = (Engine(shared.clone()), parse::<Arguments>(&call.arguments)?);
    if let Some(peer) = arguments.peer.as_deref().filter(|peer| !peer.trim().is_empty()) {
        return at_peer(&engine, job, call, peer, &arguments).await.map_err(|why| format!("Refused: {why}."));
    }
    let by = by(job);
    let reason = text::one_line(&arguments.reason.unwrap_or_default(), 1000);
    let done = match arguments.action {
        Action::Pause => {
            send(&engine, job, call, arguments.job, Input::Pause { by, reason, plan: true, order: None }).await
        }
        Action::Resume => send(&engine, job, call, arguments.job, Input::Resume { by }).await,
        Action::List => list(&engine, job).await,
        Action::Events => events(&engine, job, arguments.after).await,
    };
    done.map_err(|error| format!("Refused: {error}."))
}

async fn send(engine: &Engine, job: &Job, call: &Call, target: Option<String>, input: Input) -> Result<String, Error> {
    let target = target.filter(|target| !["", "*", "all"].contains(&target.trim()));
    let target = target.ok_or_else(|| Error::invalid("name one `job`; an agent may never signal all jobs"))?;
    // After a crash the call runs again, and this keeps it from signalling twice.
    let receipt = Receipt::own(format!("abide/signal/{}/{}", job.id, call.id));
    let view = engine.act(&engine.resolve(&target).await?, input, Some(receipt)).await?;
    Ok(format!("Job {} is now {}.", view.head.id, view.state.status))
}

/// The peer decides whether the agent may.
async fn at_peer(engine: &Engine, job: &Job, call: &Call, peer: &str, given: &Arguments) -> Result<String, String> {
    let (peer, agent) = (engine.peer(peer).map_err(|error| error.to_string())?.name, Some(job.spec.agent.clone()));
    let (verb, body) = match given.action {
        Action::Pause => {
            ("pause", json!({"reason": given.reason.as_deref().map(|reason| text::one_line(reason, 1000))}))
        }
        Action::Resume => ("resume", json!({})),
        Action::Events => return Err("a peer's events cannot be followed".into()),
        Action::List => {
            let statuses = Status::UNFINISHED.map(|status| status.to_string()).join(",");
            let request = PeerRequest { agent, ..PeerRequest::new("GET", format!("/jobs?status={statuses}")) };
            let mut page = engine.call_peer(&peer, request).await.map_err(|why| why.to_string())?;
            let jobs: Vec<JobView> = serde_json::from_value(page["jobs"].take())
                .map_err(|why| format!("the answer of the peer {peer} makes no sense: {why}"))?;
            return Ok(lines(jobs.iter()));
        }
    };
    let target = given
        .job
        .as_deref()
        .map(str::trim)
        .filter(|id| !id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric()));
    let (target, key) = (target.ok_or("name one `job` by its id")?, format!("{}/{}", job.id, call.id));
    let request = PeerRequest { agent, ..PeerRequest::post(format!("/jobs/{target}/{verb}"), body, Some(key)) };
    match engine.read_peer::<JobView>(&peer, request).await {
        Ok(view) => Ok(format!("Job {} on {peer} is now {}.", view.head.id, view.state.status)),
        Err(Unanswered::Silent(why)) => Err(format!("{why}. It may have taken the signal, so list its jobs")),
        Err(refused) => Err(refused.to_string()),
    }
}

fn by(job: &Job) -> By {
    By::Agent { job: job.id.clone(), agent: job.spec.agent.clone() }
}

fn may_signal(engine: &Engine, job: &Job, target: &JobView) -> bool {
    engine.0.ports.host.policy().signals.permit(&by(job), &target.head).is_ok()
}

async fn list(engine: &Engine, job: &Job) -> Result<String, Error> {
    let jobs = engine.unfinished().await?;
    Ok(lines(jobs.iter().filter(|target| may_signal(engine, job, target))))
}

fn lines<'a>(jobs: impl Iterator<Item = &'a JobView>) -> String {
    let line = |JobView { head, state }: &JobView| {
        format!("{} {} ({}): {}", head.id, state.status, head.agent, text::one_line(&head.task, 80))
    };
    let none =
        "There is no unfinished job that you may signal. Those that you did not start need signals.allow_agents.";
    jobs.take(MAX_LINES).map(line).reduce(|lines, line| format!("{lines}\n{line}")).unwrap_or_else(|| none.into())
}

/// With no cursor, the latest events. With one, those after it, as soon as there is one.
async fn events(engine: &Engine, job: &Job, after: Option<u64>) -> Result<String, Error> {
    let (mut cursor, mut lines, mut changes) = (after.unwrap_or(0), Vec::new(), engine.changes());
    let deadline = Instant::now() + if after.is_some() { FOLLOW_TIME } else { Duration::ZERO };
    'following: loop {
        let entries = engine.feed(Some(FeedKind::Signal), cursor).await?;
        // On a busy server there is always a change to receive, so the timeout alone would never strike.
        let is_over = !lines.is_empty() || Instant::now() >= deadline;
        // A change to the agent's own job may be a message, which must not have to wait.
        let ends_wait = |changed: Result<_, _>| changed.is_ok_and(|changed| changed == job.id);
        if entries.is_empty() && (is_over || timeout_at(deadline, changes.recv()).await.map_or(true, ends_wait)) {
            break;
        }
        for entry in entries {
            if after.is_some() && lines.len() == MAX_LINES {
                break 'following;
            }
            cursor = entry.seq;
            let target = match &entry.job {
                Some(target) => engine.job(target).await.ok(),
                None => None,
            };
            let sees_all = || engine.0.ports.host.policy().signals.allows_any(&job.spec.agent);
            if entry.root == job.spec.root || target.map_or_else(sees_all, |target| may_signal(engine, job, &target)) {
                lines.push(json!(entry).to_string());
            }
        }
    }
    let mut latest = lines.split_off(lines.len().saturating_sub(MAX_LINES));
    latest.push(format!("To follow, ask again with after = {cursor}."));
    Ok(latest.join("\n"))
}

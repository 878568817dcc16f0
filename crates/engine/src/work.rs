//! Carries out one piece of pending work through the ports, and reports on it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use abide_core::*;
use bytes::Bytes;
use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::live::Flight;
use crate::ports::{Attempt, Draft, Memo, ModelRequest, Output, Ports, SaveWork, StoreError, ToolCall};
use crate::results::{self, Blobs};
use crate::shared::Shared;
use crate::{builtins, scripts, vendor};

/// Someone is waiting for a write-up, and abide can write one itself.
const WRITE_UP_FIRST_TOKEN: Duration = Duration::from_secs(10);
/// Providers limit a request's images and its size, and older images are seldom needed again.
const MAX_MEDIA_BYTES: u64 = 16 << 20;

/// An input, and the bytes that must be committed with it.
#[derive(Clone)]
pub(crate) struct Report {
    pub input: Input,
    pub blobs: Blobs,
}

impl From<Input> for Report {
    fn from(input: Input) -> Self {
        Self { input, blobs: Vec::new() }
    }
}

pub(crate) async fn perform(
    shared: Arc<Shared>,
    job: Arc<Job>,
    work: Work,
    kill: CancellationToken,
    latest: watch::Receiver<Option<Arc<Job>>>,
    memo: Memo,
) -> Report {
    let ports = &shared.ports;
    match work {
        Work::Ask(request) => Input::TakeReply { request, result: ask(&shared, &job, memo).await }.into(),
        Work::Prepare(call) => prepare(&shared, &job, call).await.into(),
        Work::Run { call, attempt } => {
            let finding = run(&shared, &job, &job.open[&call], kill).await;
            let mut blobs = Vec::new();
            let finding = results::for_journal(&job, call, finding, &mut blobs);
            Report { input: Input::TakeFinding { call, attempt, finding }, blobs }
        }
        Work::Hear { call, .. } => scripts::hear(ports, &job, work, call).await.into(),
        Work::Watch(revision) => scripts::watch(ports, &job, revision, latest).await.into(),
        Work::SaveWork(pause) => Input::TakeSavedWork { pause, folders: save_work(ports, &job, pause).await }.into(),
        Work::CleanUp => {
            ports.tools.clean_up(&job.id).await;
            Input::TakeCleanUp.into()
        }
        Work::Exchange(revision) => vendor::exchange(ports, &job, revision).await,
        Work::EndVendor(process) => vendor::end(ports, &job, process).await,
    }
}

async fn ask(shared: &Shared, job: &Job, memo: Memo) -> Result<Reply, Failure> {
    let Request { id, purpose, .. } = job.request.expect("an ask is pending only while a request is in flight");
    let (ports, draft) = (&shared.ports, Draft::default());
    let _shown = (!job.is_reflecting()).then(|| shared.in_flight.show(&job.id, Flight::Request(id, draft.clone())));
    let conversation = transcript(job, purpose);
    let media =
        latest_media(ports, job).await.map_err(|error| Failure::new(FailureKind::Transient, error.to_string()))?;
    let request = ModelRequest {
        job: job.id.clone(),
        model: job.model.clone(),
        profile: job.profile.clone(),
        conversation,
        media,
        calls_allowed: purpose == Purpose::Work,
        first_token_timeout: (purpose == Purpose::WriteUp).then_some(WRITE_UP_FIRST_TOKEN),
        draft,
        memo,
    };
    ports.models.ask(request).await
}

async fn latest_media(ports: &Ports, job: &Job) -> Result<HashMap<Hash, Bytes>, StoreError> {
    let (mut media, mut size_bytes) = (HashMap::new(), 0);
    for blob in job.media.iter().rev().take(MAX_MEDIA) {
        size_bytes += blob.size_bytes;
        if size_bytes > MAX_MEDIA_BYTES {
            break;
        }
        media.extend(ports.store.blob(&job.id, &blob.hash).await?.map(|(blob, bytes)| (blob.hash, bytes)));
    }
    Ok(media)
}

async fn save_work(ports: &Ports, job: &Job, pause: u64) -> Vec<SavedFolder> {
    let ran = job
        .finished
        .iter()
        .filter(|(_, call)| !call.read_only && matches!(call.how, How::Ran | How::Verified | How::Unknown));
    let ran = ran.map(|(id, call)| tool_call(job, *id, &call.tool, &call.arguments, false));
    let running = job.open.values().filter(|call| !call.read_only && call.attempt > 0);
    let calls = ran.chain(running.map(|call| tool_call(job, call.id, &call.tool, &call.arguments, false))).collect();
    let write = ports.host.policy().signals.save_work;
    let callers = job.session.iter().flat_map(|session| &session.calls);
    let subagents = callers.filter_map(|(call, (_, subagent))| Some((*call, (*subagent)?))).collect();
    let (job, spec) = (job.id.clone(), job.spec.clone());
    ports.tools.save_work(&SaveWork { job, spec, pause, calls, subagents, write }).await
}

pub(crate) async fn prepare(shared: &Arc<Shared>, job: &Job, call: CallId) -> Input {
    let (ports, open) = (&shared.ports, &job.open[&call]);
    let for_tools = tool_call(job, call, &open.tool, &open.arguments, open.read_only);
    let preparation = if open.role == Role::Vendor {
        Preparation::Ready(Intent::Vendor)
    } else if builtins::is_builtin(open) {
        builtins::prepare(shared, job, open).await
    } else {
        ports.tools.prepare(&for_tools).await
    };
    Input::TakePreparation { call, preparation, judgement: ports.tools.judge(&for_tools).await }
}

/// When each running unit last wrote something.
pub(crate) async fn last_output(ports: &Ports, job: &Job) -> BTreeMap<CallId, Timestamp> {
    let mut times = BTreeMap::new();
    for attempt in job.live_units().filter_map(|(_, call)| attempt(job, call)) {
        times.extend(ports.tools.peek(&attempt, 0).await.last_output_at.map(|at| (attempt.call.id, at)));
    }
    times
}

async fn run(shared: &Arc<Shared>, job: &Job, call: &Call, kill: CancellationToken) -> Finding<Output> {
    let attempt = attempt(job, call).expect("a run is pending only for a started call");
    let is_command = matches!(attempt.intent, Intent::Command { .. });
    let _shown = is_command.then(|| shared.in_flight.show(&job.id, Flight::Command(attempt.clone().into())));
    let run = async {
        if builtins::is_builtin(call) {
            return Finding::Finished(builtins::run(shared, job, call).await);
        }
        shared.ports.tools.run(&attempt, kill.clone()).await
    };
    // A read has no effect to account for, so nobody needs to wait for one that hangs.
    if call.read_only { kill.run_until_cancelled(run).await.unwrap_or(Finding::NeverRan) } else { run.await }
}

/// Finds out what became of each call that an earlier server started.
pub(crate) async fn settle(ports: &Ports, job: &Job, moved: Option<&Move>) -> (Vec<(CallId, Finding)>, Blobs) {
    let (mut findings, mut blobs) = (Vec::new(), Vec::new());
    for call in job.started() {
        let Some(attempt) = attempt(job, call) else { continue };
        let finding = if call.read_only || builtins::is_builtin(call) {
            Finding::NeverRan
        } else if let Some(moved) = moved {
            settle_from_afar(ports, &attempt, moved).await
        } else {
            ports.tools.settle(&attempt).await
        };
        findings.push((call.id, results::for_journal(job, call.id, finding, &mut blobs)));
    }
    (findings, blobs)
}

/// The other node may only be cut off or frozen, so nothing shows that its attempt never ran.
async fn settle_from_afar(ports: &Ports, attempt: &Attempt, Move { from, .. }: &Move) -> Finding<Output> {
    if matches!(attempt.intent, Intent::File { .. })
        && let written @ Finding::Finished(_) = ports.tools.settle(attempt).await
    {
        return written;
    }
    let then = match attempt.intent {
        Intent::Command { .. } => {
            format!(" When {from} is back, its record settles this call, and the job goes on by itself.")
        }
        _ => String::new(),
    };
    let (began, warning) = (attempt.started_at, Move::WARNING);
    Finding::Uncertain {
        evidence: format!("The node {from} started this call at {began:.0}, and then lost its lease. {warning}.{then}"),
    }
}

/// None unless the call is started.
pub(crate) fn attempt(job: &Job, call: &Call) -> Option<Attempt> {
    let CallState::Started { at, intent, .. } = &call.state else { return None };
    Some(Attempt {
        call: tool_call(job, call.id, &call.tool, &call.arguments, call.read_only),
        number: call.attempt,
        started_at: *at,
        intent: intent.clone(),
    })
}

pub(crate) fn tool_call(job: &Job, id: CallId, tool: &str, arguments: &Arc<Value>, read_only: bool) -> ToolCall {
    ToolCall {
        job: job.id.clone(),
        spec: job.spec.clone(),
        id,
        tool: tool.to_owned(),
        arguments: arguments.clone(),
        read_only,
        desk: job.desk.clone(),
        as_data: job.open.get(&id).is_some_and(|call| call.role.is_scripted()),
    }
}

//! Carries out one piece of pending work through the ports, and reports on it.

use std::collections::HashMap;
use std::time::Duration;

use abide_core::*;
use bytes::Bytes;
use tokio_util::sync::CancellationToken;

use crate::ports::{Attempt, ModelRequest, Output, Ports, StoreError, ToolCall};
use crate::results::{self, Blobs, READ_RESULT};

/// Someone is waiting for a write-up, and abide can write one itself.
const WRITE_UP_FIRST_TOKEN: Duration = Duration::from_secs(10);
/// Providers limit a request's images and its size, and older images are seldom needed again.
const MAX_MEDIA: usize = 16;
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

pub(crate) async fn perform(ports: Ports, job: Job, work: Work, kill: CancellationToken) -> Report {
    match work {
        Work::Ask(request) => Input::TakeReply { request, result: ask(&ports, &job).await }.into(),
        Work::Prepare(call) => prepare(&ports, &job, call).await.into(),
        Work::Run { call, attempt } => {
            let finding = run(&ports, &job, &job.open[&call], kill).await;
            let mut blobs = Vec::new();
            let finding = results::for_journal(&job, call, finding, &mut blobs);
            Report { input: Input::TakeFinding { call, attempt, finding }, blobs }
        }
        Work::CleanUp => {
            ports.tools.clean_up(&job.id).await;
            Input::TakeCleanUp.into()
        }
    }
}

async fn ask(ports: &Ports, job: &Job) -> Result<Reply, Failure> {
    let purpose = job.request.expect("an ask is pending only while a request is in flight").purpose;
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

pub(crate) async fn prepare(ports: &Ports, job: &Job, call: CallId) -> Input {
    let preparation = match &job.open[&call] {
        open if open.tool == READ_RESULT => Preparation::Ready(Intent::Plain),
        open => ports.tools.prepare(&tool_call(job, open)).await,
    };
    Input::TakePreparation { call, preparation }
}

async fn run(ports: &Ports, job: &Job, call: &Call, kill: CancellationToken) -> Finding<Output> {
    if call.tool == READ_RESULT {
        let read = results::read_result(&*ports.store, job, &call.arguments).await;
        return Finding::Finished(read.map_or_else(Output::failed, Output::ok));
    }
    let attempt = attempt(job, call).expect("a run is pending only for a started call");
    let run = ports.tools.run(&attempt, kill.clone());
    // A read has no effect to account for, so nobody needs to wait for one that hangs.
    if call.read_only { kill.run_until_cancelled(run).await.unwrap_or(Finding::NeverRan) } else { run.await }
}

/// Finds out what became of each call that an earlier server started.
pub(crate) async fn settle(ports: &Ports, job: &Job) -> (Vec<(CallId, Finding)>, Blobs) {
    let (mut findings, mut blobs) = (Vec::new(), Vec::new());
    for call in job.open.values() {
        let Some(attempt) = attempt(job, call) else { continue };
        let finding = if call.read_only { Finding::NeverRan } else { ports.tools.settle(&attempt).await };
        findings.push((call.id, results::for_journal(job, call.id, finding, &mut blobs)));
    }
    (findings, blobs)
}

/// None unless the call is started.
pub(crate) fn attempt(job: &Job, call: &Call) -> Option<Attempt> {
    let CallState::Started { at, intent } = &call.state else { return None };
    Some(Attempt { call: tool_call(job, call), number: call.attempt, started_at: *at, intent: intent.clone() })
}

fn tool_call(job: &Job, call: &Call) -> ToolCall {
    let (tool, arguments) = (call.tool.clone(), call.arguments.clone());
    ToolCall { job: job.id.clone(), spec: job.spec.clone(), id: call.id, tool, arguments }
}

//! The steps of a run that act on abide itself. Each effect has a receipt, so a crash cannot double it.

use std::time::Duration;

use abide_core::*;
use serde_json::Value;

use crate::ports::{Posting, Receipt, StoreError};
use crate::{Engine, Error};

const STORE_RETRY: Duration = Duration::from_millis(500);

pub(super) async fn run(engine: &Engine, run: &Job, call: &Call) -> Result<String, String> {
    loop {
        // A commit that reports an error may have succeeded, so only this call can safely try again.
        match carry_out(engine, run, call).await {
            Err(Error::Store(StoreError::Failed(_) | StoreError::Moved | StoreError::KeyTaken) | Error::ShutDown) => {
                tokio::time::sleep(STORE_RETRY).await
            }
            done => return done.map_err(|error| error.to_string()),
        }
    }
}

async fn carry_out(engine: &Engine, run: &Job, call: &Call) -> Result<String, Error> {
    let workflow = run.progress.as_ref().map(|progress| progress.workflow.name.clone()).unwrap_or_default();
    let (by, text) = (By::Workflow { run: run.id.clone(), workflow }, |name: &str| call.arguments[name].as_str());
    let receipt = |effect: &str| Receipt::own(format!("abide/step/{}/{}/{effect}", run.id, call.id));
    match call.tool.as_str() {
        step_tool::RESUME_JOB => {
            if let Some(job) = engine.0.carried_out(Some(&receipt(""))).await?.flatten() {
                return Ok(job.to_string());
            }
            let job = engine.resolve(text("job").unwrap_or_default()).await?;
            engine.await_jobs(std::slice::from_ref(&job), |job| job.state.status == Status::Pausing).await?;
            engine.act(&job, Input::Resume { by }, Some(receipt(""))).await?;
            Ok(job.to_string())
        }
        step_tool::EMIT_SIGNAL => {
            let (name, payload) = (text("name").unwrap_or_default().to_owned(), &call.arguments["payload"]);
            let input = Input::Signal { by: by.clone(), name: name.clone(), payload: payload.clone() };
            for to in listeners(engine, &name, text("to")).await? {
                match engine.act(&to, input.clone(), Some(receipt(to.as_str()))).await {
                    // It has ended since it was listed.
                    Err(Error::Refused(_) | Error::NotFound(_)) if text("to").is_none() => {}
                    sent => drop(sent?),
                }
            }
            if engine.0.carried_out(Some(&receipt(""))).await?.is_none() {
                let what = Signalled::Emit { name, payload: payload.clone() };
                let signals = vec![run.signal(engine.now(), by, what)];
                engine.0.post(Posting { signals, receipt: Some(receipt("")), ..Posting::default() }).await?;
            }
            Ok(Value::as_str(payload).unwrap_or_default().to_owned())
        }
        step_tool::SEND => {
            let (channel, message) = (text("channel").unwrap_or_default(), text("text").unwrap_or_default());
            engine.send_to_channel(channel, text("chat"), message.to_owned(), &run.id, receipt("")).await?;
            Ok(message.to_owned())
        }
        other => Err(Error::invalid(format!("this release has no step `{other}`"))),
    }
}

async fn listeners(engine: &Engine, name: &str, to: Option<&str>) -> Result<Vec<JobId>, Error> {
    if let Some(to) = to {
        return Ok(vec![engine.resolve_run(to).await?.head.id]);
    }
    let is_to_come = |step: &StepView| step.kind == "wait_signal" && step.what == name && step.ended_at.is_none();
    let runs = engine.unfinished_runs(None).await?.into_iter();
    Ok(runs.filter(|run| run.state.progress.iter().any(is_to_come)).map(|run| run.head.id).collect())
}

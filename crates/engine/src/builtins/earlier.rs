//! Reading what other calls have produced.

use abide_core::{CallId, Job, text};
use serde::Deserialize;
use serde_json::Value;

use super::parse;
use crate::ports::{Output, Ports};
use crate::work;

const PAGE_CHARS: usize = 20_000;
const DEFAULT_TAIL_CHARS: usize = 2_000;
/// Leaves room for a line about the unit, so that the result is not itself cut to its head and tail.
const MAX_TAIL_CHARS: usize = Output::SHOWN_CHARS - 100;

async fn whole_result(ports: &Ports, job: &Job, call: CallId) -> Result<String, String> {
    let outcome = &job.finished.get(&call).ok_or_else(|| format!("Call {call} has no result."))?.outcome;
    let Some(whole) = &outcome.whole else { return Ok(outcome.text.clone()) };
    let found = ports.store.blob(&job.id, &whole.hash).await.map_err(|error| error.to_string())?;
    let (_, bytes) = found.ok_or_else(|| format!("The result of {call} is no longer stored."))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub(super) async fn read_result(ports: &Ports, job: &Job, arguments: &Value) -> Result<String, String> {
    #[derive(Deserialize)]
    struct Page {
        call: CallId,
        offset: Option<usize>,
        limit: Option<usize>,
    }
    let page: Page = parse(arguments)?;
    let whole = whole_result(ports, job, page.call).await?;
    let (total, offset) = (whole.chars().count(), page.offset.unwrap_or(0));
    if offset > total {
        return Err(format!("The result of {} has only {total} characters.", page.call));
    }
    let rest = &whole[text::head(&whole, offset).len()..];
    let part = text::head(rest, page.limit.unwrap_or(PAGE_CHARS).min(PAGE_CHARS));
    Ok(format!("{part}\n[abide] Characters {offset} to {} of {total}.", offset + part.chars().count()))
}

pub(super) async fn output_of(ports: &Ports, job: &Job, arguments: &Value) -> Result<String, String> {
    #[derive(Deserialize)]
    struct Tail {
        chars: Option<usize>,
    }
    let chars = parse::<Tail>(arguments)?.chars.unwrap_or(DEFAULT_TAIL_CHARS).min(MAX_TAIL_CHARS);
    let (unit, call) = job.unit_named(arguments)?;
    let Some(live) = job.open.get(&call) else {
        let whole = whole_result(ports, job, call).await?;
        return Ok(format!("[abide] Unit {unit} has ended. The end of its result:\n{}", text::tail(&whole, chars)));
    };
    let Some(attempt) = work::attempt(job, live) else { return Ok(format!("Unit {unit} has not started.")) };
    Ok(match ports.tools.peek(&attempt, chars).await.tail {
        tail if tail.is_empty() => format!("Unit {unit} has no output to show yet."),
        tail => format!("[abide] The end of the output of unit {unit} so far:\n{tail}"),
    })
}

//! Reading what other calls have produced.

use abide_core::{Call, CallId, Job, text};
use serde::Deserialize;
use serde_json::Value;

use super::parse;
use crate::ports::{Output, Ports};
use crate::work;

const PAGE_CHARS: usize = 20_000;
const DEFAULT_TAIL_CHARS: usize = 2_000;
/// Leaves room for a line about the unit, so that the result is not itself cut to its head and tail.
const MAX_TAIL_CHARS: usize = Output::SHOWN_CHARS - 100;

pub(crate) async fn whole_result(ports: &Ports, job: &Job, call: CallId) -> Result<String, String> {
    let outcome = &job.finished.get(&call).ok_or_else(|| format!("Call {call} has no result."))?.outcome;
    let Some(whole) = &outcome.whole else { return Ok(outcome.text.clone()) };
    let found = ports.store.blob(&job.id, &whole.hash).await.map_err(|error| error.to_string())?;
    Ok(found.map_or_else(|| outcome.text.clone(), |(_, bytes)| String::from_utf8_lossy(&bytes).into_owned()))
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

pub(super) async fn output_of(ports: &Ports, job: &Job, asker: &Call) -> Result<String, String> {
    #[derive(Deserialize)]
    struct Tail {
        chars: Option<usize>,
    }
    // A program takes it as data, and pays no tokens for it.
    let (arguments, as_data) = (&*asker.arguments, asker.role.is_scripted());
    let usual = if as_data { MAX_TAIL_CHARS } else { DEFAULT_TAIL_CHARS };
    let chars = parse::<Tail>(arguments)?.chars.unwrap_or(usual).min(MAX_TAIL_CHARS);
    let (unit, call) = job.unit_named(arguments)?;
    let tail = output_so_far(ports, job, call, chars).await?;
    Ok(match job.open.get(&call) {
        _ if as_data => tail,
        None => format!("[abide] Unit {unit} has ended. The end of its result:\n{tail}"),
        Some(live) if live.intent().is_none() => format!("Unit {unit} has not started."),
        Some(_) if tail.is_empty() => format!("Unit {unit} has no output to show yet."),
        Some(_) => format!("[abide] The end of the output of unit {unit} so far:\n{tail}"),
    })
}

pub(crate) async fn output_so_far(ports: &Ports, job: &Job, call: CallId, max_chars: usize) -> Result<String, String> {
    Ok(match job.open.get(&call).map(|live| work::attempt(job, live)) {
        None => text::tail(&whole_result(ports, job, call).await?, max_chars).to_owned(),
        Some(Some(attempt)) => ports.tools.peek(&attempt, max_chars).await.tail,
        Some(None) => String::new(),
    })
}

//! Asking the page what a step would touch.

use std::time::Duration;

use abide_core::text::{count, one_line, spelt_out};
use abide_desktop::{Element, verb};
use abide_engine::ports::Output;
use serde::Deserialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::step::{Kind, Touch};
use crate::judge::reason;
use crate::mcp::Session;

/// Keeps a page that hangs from holding its job.
const TIME: Duration = Duration::from_secs(30);
/// Keeps a page that hangs from delaying its job's orders.
const GLANCE_TIME: Duration = Duration::from_secs(1);
/// How the server introduces a dialog or a file chooser, in answer to any other tool.
pub const MODAL: &str = "### Modal state\n- [";

/// What a step was judged by.
#[derive(Clone, Default, PartialEq)]
pub struct Seen {
    found: Vec<Found>,
    pub harm: Option<String>,
}

#[derive(Clone, PartialEq, Deserialize)]
struct Found {
    site: String,
    address: String,
    element: Element,
}

/// The error is for the model.
pub async fn see(session: &Session, kind: &Kind) -> Result<Seen, String> {
    let harm = match kind {
        Kind::Touch(touches) => return elements(&ask(session, touches).await?, touches),
        Kind::AcceptDialog => dialog(&ask(session, &[]).await?)?,
        Kind::Upload(paths) => (!paths.is_empty()).then(|| reason("sends files to a page", &paths.join(", "))),
        Kind::Script => Some("runs a script in the page, which can pay, send or delete".into()),
        Kind::Browse => None,
    };
    Ok(Seen { found: Vec::new(), harm })
}

/// The tabs in words, and the downloads that the server took this chance to report. None if it does not answer.
pub async fn glance(session: &Session) -> Option<(String, Vec<String>)> {
    let (tool, arguments) = (json!({"name": "browser_tabs"}), json!({"action": "list"}));
    let text = session.call(&tool, &arguments, GLANCE_TIME, &CancellationToken::new()).await.ok()?.text;
    let tabs = Vec::from_iter(text.strip_prefix("### Result\n")?.lines().take_while(|line| line.starts_with("- ")));
    let current = tabs.iter().find_map(|line| line.split_once(": (current) ")).map_or("none", |(_, tab)| tab);
    let waits = if text.contains(MODAL) { " It waits for the answer to a dialog." } else { "" };
    let words =
        format!("{}; the current one is {}.{waits}", count(tabs.len(), "tab"), spelt_out(&one_line(current, 300)));
    Some((words, text.lines().filter(|line| line.starts_with("- Downloaded file ")).map(str::to_owned).collect()))
}

async fn ask(session: &Session, touches: &[Touch]) -> Result<Output, String> {
    let code = format!("page => {{\n{}\nreturn inspect(page, {});\n}}", include_str!("inspect.js"), json!(touches));
    let (tool, arguments) = (json!({"name": "browser_run_code_unsafe"}), json!({"code": code}));
    let answer = session.call(&tool, &arguments, TIME, &CancellationToken::new()).await;
    answer.map_err(|fault| format!("Nothing was run: the page could not be asked about the step: {}.", fault.why()))
}

fn elements(answer: &Output, touches: &[Touch]) -> Result<Seen, String> {
    let result = answer.text.strip_prefix("### Result\n").and_then(|rest| rest.lines().next());
    let found = result.and_then(|line| serde_json::from_str::<Vec<Found>>(line).ok());
    let Some(found) = found.filter(|found| found.len() == touches.len()) else {
        return Err(match answer.text.split_once(MODAL) {
            Some((_, modal)) => format!("Nothing was run: the page waits for an answer. [{}", one_line(modal, 500)),
            None => {
                let why = one_line(answer.text.trim_start_matches("### Error"), 500);
                format!("Nothing was run: {why}. Take a new snapshot, and name one element of it.")
            }
        });
    };
    let harms = found
        .iter()
        .zip(touches)
        .flat_map(|(found, touch)| touch.strokes.iter().filter_map(|stroke| found.element.harm(*stroke, &found.site)));
    let harms: Vec<String> = harms.collect();
    Ok(Seen { harm: (!harms.is_empty()).then(|| harms.join(", and ")), found })
}

/// A page asks "Are you sure?" before what matters, whatever its words, and a prompt may ask for a password.
fn dialog(answer: &Output) -> Result<Option<String>, String> {
    let open = answer.text.split_once(MODAL).and_then(|(_, modal)| modal.split_once(" dialog with message \""));
    let (kind, rest) = open.ok_or("Nothing was run: the page has no dialog open.")?;
    let message = rest.rsplit_once("\"]: ").map_or(rest, |(message, _)| message);
    let asks = !matches!(kind, "\"alert\"" | "\"beforeunload\"");
    let does =
        verb(message).map_or("accepts what the page asks".into(), |verb| format!("{verb}, by accepting a dialog"));
    Ok(asks.then(|| reason(&does, message)))
}

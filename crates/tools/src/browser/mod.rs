//! The background browser: a Playwright MCP server for each job, in the job's sandbox. See docs/browser-and-apps.md.

mod launch;
mod page;
mod specs;
mod step;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use abide_core::text::duration;
use abide_core::{CallId, Desktop, Finding, Intent, JobId, Judgement, Preparation};
use abide_engine::ports::{Attempt, Output, ToolCall};
use abide_keeper::Site;
pub use launch::{BROWSER_COMMAND, examine_browser};
use page::Seen;
use parking_lot::Mutex;
use serde_json::json;
pub use specs::browser_specs;
use step::{Kind, Step};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::Environment;
use crate::mcp::Session;
use crate::net::Fault;
use crate::sandbox::{Sandboxes, open_readable};
use crate::threads::blocking;

/// Ends a start that hangs. The first one has to download the server.
const START_TIME: Duration = Duration::from_secs(180);
/// Ends a step that hangs. The server itself gives up on a page after a minute.
const STEP_TIME: Duration = Duration::from_secs(120);
/// Keeps a browser that hangs from delaying a step or its job's end.
const PATIENCE: Duration = Duration::from_secs(5);

const MARK: &str = "browser";
const LOST: &str = "Your browser was lost, in a restart of abide or a crash. Its tabs, logins and \
                    half-filled forms are gone.";
const CHANGED: &str =
    "Nothing was run: the page or the element has changed since this step was judged. Take a new snapshot.";

pub struct Browsers {
    environment: Arc<dyn Environment>,
    sandboxes: Arc<Sandboxes>,
    /// It has a folder for each job that has started a browser, so that a later server knows of the loss.
    site: Site,
    open: Mutex<HashMap<JobId, Arc<Browser>>>,
}

#[derive(Default)]
struct Browser {
    /// Its lock keeps one program's step from coming between another's last check and its click.
    session: tokio::sync::Mutex<Option<Session>>,
    /// What each call that has not run yet was first judged by, which is what a person approves.
    judged: Mutex<HashMap<CallId, Seen>>,
    /// Downloads that ended between two steps, for the next result.
    news: Mutex<Vec<String>>,
}

pub fn has(call: &ToolCall) -> bool {
    call.spec.guard.desktop == Some(Desktop::Browser) && specs::find(&call.tool).is_some()
}

impl Browsers {
    pub fn open(run_dir: &Path, environment: Arc<dyn Environment>, sandboxes: Arc<Sandboxes>) -> io::Result<Self> {
        Ok(Self { environment, sandboxes, site: Site::open(run_dir)?, open: Mutex::default() })
    }

    pub async fn prepare(&self, call: &ToolCall) -> Preparation {
        let checked = async {
            let step = Step::parse(&call.tool, &call.arguments)?;
            self.command(call).await?;
            if !step.acts() {
                return Ok(());
            }
            let browser = self.of(&call.job);
            let session = browser.session.lock().await;
            let seen = self.see(session.as_ref(), call, &step).await?;
            let is_same = *browser.judged.lock().entry(call.id).or_insert_with(|| seen.clone()) == seen;
            if is_same { Ok(()) } else { Err(CHANGED.to_owned()) }
        };
        checked.await.map_or_else(Preparation::Refused, |()| Preparation::Ready(Intent::Plain))
    }

    /// For a call that no rule names, from what `prepare` saw.
    pub fn judge(&self, call: &ToolCall) -> Judgement {
        let harm = self.of(&call.job).judged.lock().get(&call.id).and_then(|seen| seen.harm.clone());
        harm.map_or(Judgement::Ordinary, Judgement::Sensitive)
    }

    pub async fn run(&self, attempt: &Attempt, kill: CancellationToken) -> Finding<Output> {
        let (call, browser) = (&attempt.call, self.of(&attempt.call.job));
        let ready = async {
            let (step, mut session) = (Step::parse(&call.tool, &call.arguments)?, browser.session.lock().await);
            let mut was_lost = false;
            if step.acts() {
                let seen = self.see(session.as_ref(), call, &step).await?;
                if browser.judged.lock().remove(&call.id) != Some(seen) {
                    return Err(CHANGED.to_owned());
                }
            } else if usable(session.as_ref()).await.is_none() {
                let started = self.start(call).await?;
                (*session, was_lost) = (Some(started.0), started.1);
            }
            Ok((step, session, was_lost))
        };
        let (step, session, was_lost) = match kill.run_until_cancelled(ready).await {
            Some(Ok(ready)) => ready,
            Some(Err(why)) => return Finding::Refused(why),
            None => return Finding::NeverRan,
        };
        let session = session.as_ref().expect("it was found or started above");
        let mut output = match session.call(&json!({"name": call.tool}), &step.arguments, STEP_TIME, &kill).await {
            Ok(output) => output,
            Err(Fault::Unsent(why)) => return Finding::Refused(format!("Nothing was run: {why}.")),
            Err(Fault::Lost(why)) => return lost(attempt, &why),
        };
        if output.text.is_empty() {
            output.text = "Done.".into();
        } else if output.failed && output.text.contains("click action done") {
            output.text += "\n[abide] The click itself was made. Look at the page before you click again.";
        } else if call.read_only && output.text.contains(page::MODAL) {
            // The dialog is all there is to see. A failed look would keep it from being answered after a hand-back.
            output.failed = false;
        }
        for line in browser.news.lock().drain(..) {
            output.text += &format!("\n{line}");
        }
        if was_lost {
            output.text.insert_str(0, &format!("[abide] {LOST} This is a new one.\n"));
        }
        Finding::Finished(output)
    }

    /// The browser's present state, for the job's next request.
    pub async fn surroundings(&self, job: &JobId) -> String {
        let browser = self.open.lock().get(job).cloned().unwrap_or_default();
        let Ok(session) = browser.session.try_lock() else { return "Browser: a step is running.".into() };
        let Some(session) = session.as_ref().filter(|session| !session.is_gone()) else {
            return "Browser: no page is open.".into();
        };
        let Some((tabs, downloads)) = page::glance(session).await else { return "Browser: the page is busy.".into() };
        browser.news.lock().extend(downloads);
        format!("Browser: {tabs}")
    }

    async fn was_started(&self, job: &JobId) -> bool {
        let mark = self.site.folder(job.as_str(), MARK);
        blocking(move || mark.is_ok_and(|mark| mark.path().exists())).await
    }

    fn of(&self, job: &JobId) -> Arc<Browser> {
        self.open.lock().entry(job.clone()).or_default().clone()
    }

    /// What a step that acts would touch now.
    async fn see(&self, session: Option<&Session>, call: &ToolCall, step: &Step) -> Result<Seen, String> {
        let Some(session) = usable(session).await else {
            return Err(if self.was_started(&call.job).await {
                format!("Nothing was run. {LOST} Open a page with browser_navigate, and add \"fresh\": true.")
            } else {
                "Nothing was run: no page is open. Open one with browser_navigate.".into()
            });
        };
        if let Kind::Upload(paths) = &step.kind {
            let (sandboxes, spec, paths) = (self.sandboxes.clone(), call.spec.clone(), paths.clone());
            blocking(move || {
                paths.iter().try_for_each(|path| {
                    let opened = open_readable(&spec, &sandboxes.bounds(&spec), Path::new(path));
                    opened.map(drop).map_err(|error| format!("Nothing was run: cannot read {path}: {error}."))
                })
            })
            .await?;
        }
        page::see(session, &step.kind).await
    }

    /// Also says whether it replaces one that was lost.
    async fn start(&self, call: &ToolCall) -> Result<(Session, bool), String> {
        let failed = |why: String| format!("Nothing was run: the browser cannot start: {why}.");
        let (command, sandboxes, owned) = (self.command(call).await?, self.sandboxes.clone(), call.clone());
        let transport = blocking(move || launch::transport(&sandboxes, &owned.job, &owned.spec, command)).await;
        let transport = transport.map_err(|error| failed(error.to_string()))?;
        let session = timeout(START_TIME, Session::open(&transport, STEP_TIME)).await;
        let session = session.unwrap_or_else(|_| Err(format!("it was not ready within {}", duration(START_TIME))));
        let (session, was_lost) = (session.map_err(failed)?, self.was_started(&call.job).await);
        let mark = self.site.folder(call.job.as_str(), MARK);
        blocking(move || mark?.void().map(drop)).await.map_err(|error| failed(error.to_string()))?;
        Ok((session, was_lost))
    }

    async fn command(&self, call: &ToolCall) -> Result<Vec<String>, String> {
        let (environment, agent) = (self.environment.clone(), call.spec.agent.clone());
        let command = blocking(move || environment.browser_command(&agent)).await;
        command.ok_or_else(|| "Nothing was run: the settings no longer give you a browser.".into())
    }

    /// Ends the job's browser, and removes its files.
    pub async fn end(&self, job: &JobId) {
        let browser = self.open.lock().remove(job);
        if let Some(session) = browser.and_then(|browser| browser.session.try_lock().ok()?.take()) {
            // Otherwise Chromium would still be writing to the folder that is removed below.
            let (close, never) = (json!({"name": "browser_close"}), CancellationToken::new());
            let _ = session.call(&close, &json!({}), PATIENCE, &never).await;
        }
        let folder = launch::folder(job);
        if let Err(error) = blocking(move || fs::remove_dir_all(folder)).await
            && error.kind() != io::ErrorKind::NotFound
        {
            tracing::warn!(%job, %error, "could not remove all that the browser left");
        }
    }
}

async fn usable(session: Option<&Session>) -> Option<&Session> {
    let session = session?;
    session.is_usable(PATIENCE).await.then_some(session)
}

/// What became of an attempt whose answer never came.
pub fn lost(attempt: &Attempt, why: &str) -> Finding<Output> {
    if Step::parse(&attempt.call.tool, &attempt.call.arguments).is_ok_and(|step| !step.acts()) {
        return Finding::Finished(Output::failed(format!("The call failed: {why}.")));
    }
    let began = crate::time(attempt.started_at);
    Finding::Uncertain { evidence: format!("The step began at {began}, and may have reached the page: {why}.") }
}

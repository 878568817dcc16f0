//! The `desktop` tool: running a call, and settling one that a crash cut.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use abide_core::{Desktop, Finding, Intent, Target};
use abide_engine::ports::{Attempt, Output, ToolCall};
use anyhow::{Context, Result, bail, ensure};
use tokio_util::sync::CancellationToken;

use crate::accessibility::Focus;
use crate::act::{Acted, Actor};
use crate::judge::{Leave, same_windows};
use crate::person::Watch;
use crate::x11::{Scale, Window};
use crate::{ActionKind, Desktops, Display, Setup, Step, accessibility, blocking, look};

/// Keeps an X server that is stopped or grabbed from holding up a job's orders.
pub const PATIENCE: Duration = Duration::from_secs(3);
const LOOK_AGAIN: &str = "the person may have used the display since your last screenshot, so take a new one first, \
                          outside any program, and see it before you act";
const BROKEN: &str = "the settings file has an error, and until that is mended you may do nothing on the person's \
                      display. `abide doctor` shows them the error";
pub const CLOSING: &str = "abide is shutting down";

impl Desktops {
    pub(crate) fn setup_for(&self, call: &ToolCall) -> Result<(Setup, Desktop)> {
        let setup = (self.settings)(&call.spec.agent);
        let desktop = call.spec.guard.desktop.filter(|desktop| setup.desktop == Some(*desktop));
        // The edit may have been meant to take a permission away.
        ensure!(!(setup.is_outdated && desktop == Some(Desktop::Person)), BROKEN);
        Ok((setup, desktop.context("the settings no longer give you this display")?))
    }

    /// Why the settings as they are now do not let a step that was judged go on.
    fn revocation(
        &self,
        call: &ToolCall,
        step: &Step,
        windows: &[&Window],
        watch: Option<&Watch>,
    ) -> Option<&'static str> {
        let Ok((setup, _)) = self.setup_for(call) else {
            return Some("the settings file has an error, or no longer gives you this display");
        };
        let needs = Leave { setup: &setup, desk: &call.desk, watch }.to_act(windows, step.kind());
        let is_allowed = needs.is_ok_and(|needs| needs.question.is_none() || call.desk.approved.contains_key(&call.id));
        (!is_allowed).then_some("the settings have stopped allowing this step")
    }

    pub async fn run(self: &Arc<Self>, attempt: &Attempt, kill: CancellationToken) -> Finding<Output> {
        let (Ok(step), Intent::Display { targets }, Some(desktop)) =
            (Step::parse(&attempt.call.arguments), attempt.intent.clone(), attempt.call.spec.guard.desktop)
        else {
            return Finding::NeverRan;
        };
        let Some(turn) = kill.run_until_cancelled(self.turn(&attempt.call.job, desktop)).await else {
            return Finding::NeverRan;
        };
        // A thread outlives the future that waits for it, and must not go on typing.
        let (desktops, call, halt) = (self.clone(), attempt.call.clone(), kill.child_token());
        let _halts = halt.clone().drop_guard();
        let running = blocking(move || {
            let _turn = turn;
            Ok(desktops
                .perform(&call, &step, &targets, &halt)
                .unwrap_or_else(|error| Finding::Refused(not_done(&error))))
        });
        let given_up = async {
            kill.cancelled().await;
            tokio::time::sleep(PATIENCE).await;
        };
        tokio::select! {
            ran = running => ran.unwrap_or_else(|error| lost(&format!("{error:#}"))),
            () = given_up => lost("the display stopped answering"),
        }
    }

    /// An error means that nothing was done.
    fn perform(
        &self,
        call: &ToolCall,
        step: &Step,
        targets: &[Target],
        kill: &CancellationToken,
    ) -> Result<Finding<Output>> {
        let (setup, desktop) = self.setup_for(call)?;
        let display = match desktop {
            Desktop::Person => Display::of_person(&setup)?,
            Desktop::Own | Desktop::Browser => self.own.start(&call.job, setup.size)?,
        };
        let watch = (desktop == Desktop::Person).then(|| self.watch(&call.job, &display)).transpose()?;
        let inputs = watch.as_ref().map(|watch| watch.inputs());
        if kill.is_cancelled() || watch.as_ref().is_some_and(|watch| watch.still_for() < setup.hold) {
            return Ok(Finding::NeverRan);
        }
        let (x, watch) = (display.connect()?, watch.as_deref());
        let leave = Leave { setup: &setup, desk: &call.desk, watch };
        match step {
            Step::Windows => return look::list(&x, &leave, targets).map(Finding::Finished),
            Step::Screenshot => {
                let output = look::screenshot(&x, &leave, targets)?;
                watch.iter().zip(inputs).for_each(|(watch, inputs)| watch.note_screenshot(&call.job, call.id, inputs));
                return Ok(Finding::Finished(output));
            }
            _ => {}
        }
        let scene = x.scene()?;
        let windows = same_windows(targets, &scene)?;
        let window = *windows.last().context("the step has no window")?;
        let acts = step.kind() != ActionKind::Look;
        watch.iter().try_for_each(|watch| check_seen(call, step, &windows, watch))?;
        let interruption = &|| match () {
            () if acts && watch.map(Watch::inputs) != inputs => Some("the person used the mouse or keyboard"),
            () if self.closing.is_cancelled() => Some(CLOSING),
            () if kill.is_cancelled() => Some("the job was stopped or taken over"),
            () => self.revocation(call, step, &windows, watch),
        };
        self.verdicts.recheck(call, &display, window, step, Scale::of(x.size))?;
        watch.iter().filter(|_| acts).for_each(|watch| watch.note_step());
        if let Step::Tree(_, step) = step {
            return accessibility::perform(&display, window, step, interruption);
        }
        // Enter or Tab can bring up a field that was not in view when the step was judged.
        let may_reveal = Cell::new(!self.verdicts.named_password(call));
        let before_char = &|last: char| {
            let focus =
                (may_reveal.get() && matches!(last, '\n' | '\t')).then(|| Focus::in_window(&display, window))?;
            may_reveal.set(focus == Focus::Other);
            (focus == Focus::Password).then_some("the focus moved to a password field, which takes a step of its own,")
        };
        let place = windows.first().filter(|window| leave.shows(window, targets));
        let place = place.map(|window| format!(", in {window}")).unwrap_or_default();
        let may_raise = call.desk.approved.contains_key(&call.id);
        let actor = Actor { x: &x, scene: &scene, windows: windows.clone(), interruption, before_char, may_raise };
        Ok(Finding::Finished(match actor.act(step) {
            Ok(Acted::Wholly) => Output::ok(format!("Done{place}.")),
            Ok(Acted::Partly(why)) => Output::failed(format!("Cut short: {why}. Take a new screenshot.")),
            Ok(Acted::Not(why)) => bail!(why),
            Err(error) => return Ok(lost(&format!("{error:#}"))),
        }))
    }

    pub async fn settle(self: &Arc<Self>, attempt: &Attempt) -> Finding<Output> {
        let ToolCall { job, spec, arguments, .. } = &attempt.call;
        let acts = Step::parse(arguments).is_ok_and(|step| step.kind() != ActionKind::Look);
        let Some(desktop) = spec.guard.desktop.filter(|_| acts) else { return Finding::NeverRan };
        let releasing =
            self.with_display(job, &spec.agent, desktop, |_, _, _, display| display.connect()?.release_all());
        lost(match tokio::time::timeout(PATIENCE, releasing).await {
            Ok(Ok(Some(()))) => "abide ended, and has since released all keys and buttons",
            Ok(Ok(None)) => "abide ended, and the job's display has gone too",
            Ok(Err(_)) | Err(_) => "abide ended, and cannot reach the display to release keys and buttons",
        })
    }
}

/// Answering is itself input, so an approved step could never run if all input called for a new screenshot.
pub fn check_seen(call: &ToolCall, step: &Step, windows: &[&Window], watch: &Watch) -> Result<()> {
    let is_seen = match call.desk.approved.contains_key(&call.id) {
        true => !watch.has_outdated(&call.job, call.id, call.desk.seen, windows),
        false => watch.is_unused_since(&call.job, |screenshot| call.desk.seen == Some(screenshot)),
    };
    ensure!(is_seen || step.kind() == ActionKind::Look, LOOK_AGAIN);
    Ok(())
}

pub fn not_done(error: &anyhow::Error) -> String {
    format!("Nothing was done: {error:#}.")
}

fn lost(cause: &str) -> Finding<Output> {
    Finding::Uncertain {
        evidence: format!("The step was in flight when {cause}. It may have reached the app, wholly or in part."),
    }
}

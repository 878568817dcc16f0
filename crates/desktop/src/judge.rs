//! Which windows a step reaches, and what the permissions say about them.

use std::collections::BTreeSet;
use std::time::Duration;

use abide_core::{Desk, Target, Terms};
use anyhow::{Context, Result, bail};

use crate::person::Watch;
use crate::x11::{Scale, Scene, Window, X};
use crate::{ActionKind, Permission, Setup, Step};

const WHOLE_JOB: &str = "job";

/// The windows that would get the step's input now: one for each of its points, or else the one for its keys.
pub fn windows_of<'a>(step: &Step, x: &X, scene: &'a Scene) -> Result<Vec<&'a Window>> {
    let at = |point| Ok(scene.in_frame(x.frame_at(Scale::of(x.size).to_screen(point)?)?));
    match step {
        Step::Type(_) | Step::Key(_) => Ok(vec![scene.keyboard()]),
        Step::Focus(id) | Step::Tree(id, _) => {
            let window = scene.apps().find(|window| window.id == *id);
            Ok(vec![window.with_context(|| format!("there is no window {id}; list the windows again"))?])
        }
        _ => step.points().into_iter().map(at).collect(),
    }
}

/// The windows that were judged, if they are still as they were.
pub fn same_windows<'a>(targets: &[Target], scene: &'a Scene) -> Result<Vec<&'a Window>> {
    let same = |target: &Target| scene.windows.iter().find(|window| window.target() == *target);
    let gone = "the window that this step was meant for has closed, moved or changed its title; take a new screenshot";
    targets.iter().map(|target| same(target).context(gone)).collect()
}

/// What a job may do on its display.
pub struct Leave<'a> {
    pub setup: &'a Setup,
    pub desk: &'a Desk,
    /// None on an own display, where it may do everything.
    pub watch: Option<&'a Watch>,
}

/// What a step needs before it starts.
pub struct Needs {
    pub terms: Terms,
    /// Why the person is asked.
    pub question: Option<String>,
    /// How long they must have left the display alone.
    pub stillness: Duration,
    /// The setting that says so.
    pub setting: &'static str,
}

impl Leave<'_> {
    /// With what was granted counted as `always`.
    fn permission(&self, window: &Window, action: ActionKind) -> Permission {
        let has = |grant: &str| self.desk.grants.contains(grant);
        match self.setup.permission(window, action) {
            _ if self.watch.is_none() => Permission::Always,
            Permission::AskOncePerJob if has(WHOLE_JOB) => Permission::Always,
            Permission::AskOncePerApp if has(&grant(window, action)) || has(&grant(window, ActionKind::Click)) => {
                Permission::Always
            }
            permission => permission,
        }
    }

    pub fn forbids_looking(&self, window: &Window) -> bool {
        self.permission(window, ActionKind::Look) == Permission::Never
    }

    /// Whether the agent may see a window now, if the person has allowed it to see `approved`.
    pub fn shows(&self, window: &Window, approved: &[Target]) -> bool {
        match self.permission(window, ActionKind::Look) {
            Permission::Never => false,
            Permission::Always => true,
            Permission::WhenIdle => self.watch.is_none_or(|watch| watch.still_for() >= self.setup.idle),
            Permission::Ask | Permission::AskOncePerApp | Permission::AskOncePerJob => {
                approved.iter().any(|target| target.window == window.id)
            }
        }
    }

    /// The foremost window that may be seen at all decides. Those behind it are asked about with it, or else left blank.
    pub fn to_look(&self, scene: &Scene) -> Result<Needs> {
        let visible = Vec::from_iter(scene.windows.iter().filter(|window| !self.forbids_looking(window)));
        let focused = Some(scene.keyboard()).filter(|window| !window.is_background() && !self.forbids_looking(window));
        let Some(front) = focused.or(visible.last().copied()) else { bail!(forbidden("see anything on this display")) };
        let asks = |window: &Window| is_asked(self.permission(window, ActionKind::Look));
        let windows =
            if asks(front) { visible.into_iter().filter(|window| asks(window)).collect() } else { vec![front] };
        let mut needs = self.needs(&windows, ActionKind::Look);
        // What is seen without a question must not be seen once the settings ask one.
        needs.terms.targets.retain(|_| needs.question.is_some());
        Ok(needs)
    }

    pub fn to_act(&self, windows: &[&Window], action: ActionKind) -> Result<Needs> {
        if windows.iter().any(|window| self.permission(window, action) == Permission::Never) {
            bail!(forbidden(&format!("{} this window", verb(action))));
        }
        Ok(self.needs(windows, action))
    }

    fn needs(&self, windows: &[&Window], action: ActionKind) -> Needs {
        let (mut names, mut grants, mut lasting, mut when_idle) = (BTreeSet::new(), BTreeSet::new(), "", false);
        for window in windows {
            let permission = self.permission(window, action);
            when_idle |= permission == Permission::WhenIdle;
            if is_asked(permission) {
                names.insert(if action == ActionKind::Look { window.app_name() } else { window.to_string() });
            }
            if permission == Permission::AskOncePerJob {
                grants.insert(WHOLE_JOB.to_owned());
                lasting = " (a yes holds for the rest of this job, in every app)";
            } else if permission == Permission::AskOncePerApp {
                grants.insert(grant(window, action));
                lasting = if lasting.is_empty() {
                    " (a yes holds for the rest of this job, in each app named)"
                } else {
                    lasting
                };
            }
        }
        let names = Vec::from_iter(names).join(", ");
        let question = (!names.is_empty()).then(|| format!("would {} {names} on your display{lasting}", verb(action)));
        let (stillness, setting) = match when_idle && self.setup.idle > self.setup.hold {
            true => (self.setup.idle, "desktop.idle"),
            false => (self.setup.hold, "desktop.hold"),
        };
        let targets = windows.iter().map(|window| window.target()).collect();
        Needs { terms: Terms { targets, grants: grants.into_iter().collect() }, question, stillness, setting }
    }
}

fn is_asked(permission: Permission) -> bool {
    matches!(permission, Permission::Ask | Permission::AskOncePerApp | Permission::AskOncePerJob)
}

/// A yes to a screenshot covers every app in it, so it must not let the agent act in them. It is journaled.
fn grant(window: &Window, action: ActionKind) -> String {
    let what = if action == ActionKind::Look { "see" } else { "use" };
    // Windows that name no app need not belong to the same one.
    if window.app.is_empty() { format!("{what} window {}", window.id) } else { format!("{what} app {}", window.app) }
}

fn verb(action: ActionKind) -> &'static str {
    match action {
        ActionKind::Look => "look at",
        ActionKind::Move => "move the pointer over",
        ActionKind::Click => "click in",
        ActionKind::Drag => "drag in",
        ActionKind::Scroll => "scroll in",
        ActionKind::Type => "type into",
        ActionKind::Key => "press keys in",
        ActionKind::Focus => "raise",
    }
}

fn forbidden(what: &str) -> String {
    format!("the settings do not let you {what}. The person can change desktop.permission, or desktop.rules")
}

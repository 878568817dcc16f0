//! Preparing a call of the `desktop` tool: whether its step must wait for the person, or needs their approval.

use std::sync::Arc;
use std::time::Duration;

use abide_core::{Concern, Desktop, Preparation, Terms, text};
use abide_engine::ports::ToolCall;
use anyhow::{Result, bail};

use crate::judge::{Leave, Needs, same_windows, windows_of};
use crate::person::Watch;
use crate::tool::{check_seen, not_done};
use crate::x11::{Scale, Window};
use crate::{Desktops, Display, Setup, Step, blocking};

/// How soon a step that waits for the person notices new settings.
const RECHECK: Duration = Duration::from_secs(1);

/// What one look at the display made of a step.
enum Assessed {
    /// The person is at the display.
    Early {
        reason: String,
        setup: Box<Setup>,
        watch: Arc<Watch>,
        stillness: Duration,
    },
    Due {
        needs: Needs,
        aim: Option<Box<(Display, Window, Scale)>>,
    },
}

impl Desktops {
    pub async fn prepare(self: &Arc<Self>, call: &ToolCall) -> Preparation {
        match Step::parse(&call.arguments) {
            Ok(step) => {
                self.prepare_step(call, step).await.unwrap_or_else(|error| Preparation::Refused(not_done(&error)))
            }
            Err(wrong) => Preparation::Refused(wrong),
        }
    }

    async fn prepare_step(self: &Arc<Self>, call: &ToolCall, step: Step) -> Result<Preparation> {
        let (Needs { terms, question, .. }, aim) = loop {
            let (desktops, owned, step) = (self.clone(), call.clone(), step.clone());
            match blocking(move || desktops.assess(&owned, &step)).await? {
                Assessed::Due { needs, aim } => break (needs, aim),
                Assessed::Early { reason, .. } if call.desk.deferred.get(&call.id) != Some(&reason) => {
                    return Ok(Preparation::Deferred(reason));
                }
                Assessed::Early { setup, watch, stillness, .. } => {
                    while let Some(left) = stillness.checked_sub(watch.still_for())
                        && watch.covers(&watch.display)
                        && (self.settings)(&call.spec.agent) == *setup
                    {
                        tokio::time::sleep(left.min(RECHECK)).await;
                    }
                }
            }
        };
        let harm = match aim.map(|aim| *aim) {
            Some((display, window, scale)) => {
                let (desktops, call) = (self.clone(), call.clone());
                blocking(move || desktops.verdicts.harm(&call, &display, &window, &step, scale)).await?
            }
            None => None,
        };
        let concern = match (question, harm) {
            (Some(question), Some(harm)) => Some(Concern::Permission(format!("{harm}, and {question}"))),
            (None, Some(harm)) if call.spec.guard.desktop != Some(Desktop::Person) => Some(Concern::Sensitive(harm)),
            (question, harm) => question.or(harm).map(Concern::Permission),
        };
        Ok(Preparation::OnDisplay { terms, concern })
    }

    fn assess(&self, call: &ToolCall, step: &Step) -> Result<Assessed> {
        let (setup, desktop) = self.setup_for(call)?;
        let Some(display) = self.find(&call.job, desktop, &setup)? else {
            if !matches!(step, Step::Screenshot | Step::Windows) {
                bail!("your display is empty; start an app on it with shell, and take a screenshot");
            }
            let needs = Needs { terms: Terms::default(), question: None, stillness: Duration::ZERO, setting: "" };
            return Ok(Assessed::Due { needs, aim: None });
        };
        let watch = (desktop == Desktop::Person).then(|| self.watch(&call.job, &display)).transpose()?;
        let approved = call.desk.approved.get(&call.id);
        watch.iter().filter(|_| approved.is_some()).for_each(|watch| watch.note_approved(&call.job, call.id));
        let x = display.connect()?;
        let (scene, leave) = (x.scene()?, Leave { setup: &setup, desk: &call.desk, watch: watch.as_deref() });
        let (mut needs, mut windows) = (leave.to_look(&scene), Vec::new());
        if !matches!(step, Step::Screenshot | Step::Windows) {
            windows = approved.map_or_else(|| windows_of(step, &x, &scene), |targets| same_windows(targets, &scene))?;
            needs = leave.to_act(&windows, step.kind());
        }
        let (mut needs, mut window) = (needs?, windows.last().copied().cloned());
        if let Some(watch) = watch {
            if watch.still_for() < needs.stillness {
                let (time, setting) = (text::duration(needs.stillness), needs.setting);
                let reason =
                    format!("it waits until the person has left the mouse and keyboard alone for {time} ({setting})");
                return Ok(Assessed::Early { reason, setup: setup.into(), watch, stillness: needs.stillness });
            }
            check_seen(call, step, &windows, &watch)?;
        }
        if let Some(targets) = approved {
            (needs.terms.targets, window) = (targets.clone(), None);
        }
        Ok(Assessed::Due { needs, aim: window.map(|window| (display, window, Scale::of(x.size)).into()) })
    }
}

//! Passing a pause, a resume, a stop or a direction from a job to its children.

use super::Draft;
use crate::*;

impl Draft<'_> {
    pub(super) fn relay(&mut self, relay: Relay) {
        // A second stop may be in more of a hurry than the first.
        let hurries = matches!(relay, Relay::Stop { now: true, .. });
        let reached = self.children.iter().filter(|child| child.is_live() || hurries && child.ending.is_none());
        let children: Vec<JobId> = reached.map(|child| child.id.clone()).collect();
        if !children.is_empty() {
            self.emit(Event::Relayed { relay, children });
        }
    }

    /// The parent's order was allowed, so none is checked again. One that does not fit the job's state is let go.
    pub(super) fn take_relay(&mut self, relay: Relay) {
        match relay {
            Relay::Pause { by, reason, plan, order } => {
                // The parent has been taken out of a pause-all, whose end must not resume this job either.
                let leaves_order = order.is_none() && self.pause().is_some_and(|pause| pause.order.is_some());
                let plan = plan && !leaves_order;
                let was_going =
                    leaves_order || self.pause().is_none_or(|pause| pause.with_parent || pause.resumer.is_some());
                if self.begin_pause(by, reason, plan, order).is_ok() && was_going || self.is_to_resume() {
                    self.emit(Event::PausedWithParent);
                }
            }
            Relay::Resume { by, order } => {
                let ends_hold = |pause: &Pause| pause.by == By::Abide && matches!(by, By::Person { .. });
                match self.pause() {
                    Some(pause) if pause.with_parent || order.is_some() && pause.order == order || ends_hold(pause) => {
                        self.emit(Event::ResumeRequested { by })
                    }
                    None if self.awaits_children => self.relay(Relay::Resume { by, order }),
                    Some(_) | None => {}
                }
            }
            Relay::ResumeStep { by } => match self.phase {
                Phase::Paused(_) => _ = self.resume(by),
                Phase::Pausing(_) => self.emit(Event::ResumeRequested { by }),
                Phase::Working | Phase::Idle { .. } | Phase::Closing(_) | Phase::Ended(_) => {}
            },
            Relay::Stop { by, now } => _ = self.stop(by, now),
            Relay::Direct { name, text } if !self.is_closing_or_ended() => {
                let quiet = matches!(self.phase, Phase::Idle { .. });
                self.notify(Priority::Next, Source::Thread { name: name.clone() }, text.clone(), quiet);
                self.relay(Relay::Direct { name, text });
            }
            Relay::Direct { .. } => {}
        }
    }

    fn is_to_resume(&self) -> bool {
        self.pause().is_some_and(|pause| pause.resumer.is_some())
    }

    /// The parent's resume may have come while this job's plan was still being written.
    pub(super) fn resume_with_parent(&mut self) {
        let Some(by) = self.pause().and_then(|pause| pause.resumer.clone()) else { return };
        match self.gone() {
            Some(reason) => self.hold(reason),
            None => self.go_on(by),
        }
    }
}

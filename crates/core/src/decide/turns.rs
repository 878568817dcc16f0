//! Messages, answers, and the beginning and end of a turn.

use super::Draft;
use crate::*;

/// All of them go into one request, so a sender that never stops must not be able to make that impossible.
const MAX_UNHEARD: usize = 1000;

impl Draft<'_> {
    pub(super) fn say(&mut self, by: By, text: String) -> Result<(), Refusal> {
        // Otherwise a message would be an agent's way around the brake.
        let is_signal = by.agent().is_some() && self.pause().is_some();
        if is_signal {
            self.check_signal(&by)?;
            self.check_plan_written("resumed")?;
        } else {
            self.context.policy.signals.permit(&by, &self.head())?;
        }
        if matches!(self.phase, Phase::Paused(_) | Phase::Ended(_) | Phase::Idle { .. }) {
            // There is always room, because a message is how such a job gets to hear the rest.
            self.check_folder()?;
            self.catch_up_with_settings();
        } else {
            self.check_room(self.inbox.notices.iter().filter(|notice| notice.is_message()).count(), "messages")?;
        }
        self.notify(Priority::Next, Source::Person { name: by.to_string() }, text, false);
        if is_signal {
            self.resume_for_message(by);
        }
        Ok(())
    }

    pub(super) fn take_news(&mut self, priority: Priority, text: String) -> Result<(), Refusal> {
        self.check_room(self.inbox.notices.len(), "notices")?;
        self.notify(priority, Source::Outside, text, false);
        Ok(())
    }

    fn check_room(&self, unheard: usize, what: &str) -> Result<(), Refusal> {
        if unheard < MAX_UNHEARD {
            return Ok(());
        }
        Err(Refusal::Braked(format!("job {} has {unheard} {what} that it has not heard yet; try again later", self.id)))
    }

    /// Acts on a reply with no calls.
    pub(super) fn take_answer(&mut self, answer: String) {
        let unheard = self.inbox.due().iter().any(|notice| !notice.quiet);
        let live: Vec<String> =
            self.live_units().filter(|(_, call)| !call.cancelled).map(|(unit, _)| unit.to_string()).collect();
        if self.live_children().next().is_some() {
            // A person's direction is acted on now, and reports can wait for the last of them.
            if !self.inbox.due().iter().any(|notice| notice.writer().is_some()) {
                self.emit(Event::ChildrenAwaited);
            }
        } else if self.is_open_chat() {
            self.emit(Event::Answered { answer });
            if unheard {
                self.emit(Event::TurnBegan);
            }
        } else if unheard {
            // The next request carries the news, and the answer to that one counts.
        } else if !live.is_empty() && !self.turn.reminded && !self.turn.ending {
            let text = format!(
                "You answered while commands still run: {}. Wait for them or cancel them. If you answer again, the job \
                 ends, and they end with it.",
                live.join(", ")
            );
            self.notify(Priority::Next, Source::Reminder, text, false);
        } else if !self.rule_book.rules.is_empty() && !self.turn.reminded && !self.turn.ending {
            let text = "You answered while rules are set. To let them act, wait. If you answer again, the job ends, and they \
                        end with it.";
            self.notify(Priority::Next, Source::Reminder, text.into(), false);
        } else if let Some(text) = self.vendor_reminder() {
            self.notify(Priority::Next, Source::Reminder, text, false);
        } else {
            self.check_or_close();
        }
    }

    pub(super) fn begin_turn_if_roused(&mut self) {
        if self.inbox.roused {
            self.begin_turn();
        }
    }

    pub(super) fn begin_turn(&mut self) {
        let earlier = match &self.phase {
            Phase::Idle { .. } if let Some((reason, _)) = &self.turn.interruption => {
                Some(format!("The turn before this one ended early: {reason}."))
            }
            Phase::Ended(Ended { reason: Some(reason), .. }) => {
                Some(format!("The turn before this one ended early: {reason}."))
            }
            Phase::Idle { cancelled: true } => {
                Some("A person cancelled the turn before this one. Do not go on with it unless asked.".into())
            }
            _ => None,
        };
        if self.is_reflecting() {
            self.abandon_request();
        }
        self.emit(Event::TurnBegan);
        if let Some(earlier) = earlier {
            self.remark(earlier);
        }
    }

    pub(super) fn cancel(&mut self, by: By) -> Result<(), Refusal> {
        self.check_reviewed()?;
        let has_turn = match &self.phase {
            Phase::Working | Phase::Pausing(_) | Phase::Paused(_) => true,
            Phase::Idle { .. } => self.open.values().any(|call| call.turn == self.turn.number && !call.cancelled),
            Phase::Closing(_) | Phase::Ended(_) => false,
        };
        if !has_turn {
            return Err(self.wrong_state("cancelled"));
        }
        // Idle, it would keep a parent, a thread or a trigger waiting for ever.
        if self.spec.origin != Origin::Nobody {
            return self.begin_stop(by, true, Author::Abide);
        }
        self.abandon_request();
        self.emit(Event::Cancelled { by: by.clone() });
        self.relay(Relay::Stop { by, now: true });
        Ok(())
    }

    pub(super) fn end_chat(&mut self, by: By) -> Result<(), Refusal> {
        if self.is_closing_or_ended() {
            return Err(self.wrong_state("ended"));
        }
        if self.spec.kind == Kind::Task && !matches!(self.phase, Phase::Idle { .. }) {
            return Err(Refusal::Conflict(format!(
                "job {0} is a task that has no answer yet; `abide stop {0}` stops it",
                self.id
            )));
        }
        if self.is_open_chat() && self.spec.check.is_some() {
            self.check_reviewed()?;
            if !matches!(self.phase, Phase::Idle { .. }) {
                self.cancel(by.clone())?;
            }
            self.emit(Event::EndRequested { by });
            self.check_or_close();
            return Ok(());
        }
        self.abandon_request();
        let ending = if self.spec.kind == Kind::Task { Ending::Stopped } else { Ending::Done };
        self.close(ending, Some(format!("ended by {by}")), Author::Abide);
        Ok(())
    }
}

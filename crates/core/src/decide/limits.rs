//! Ending a turn that has met a limit.

use super::Draft;
use crate::*;

/// Far beyond any real job. Past them, loading it after a restart would hold up all the others.
const MAX_JOURNAL_EVENTS: u64 = 1_000_000;
const MAX_JOURNAL_BYTES: u64 = 4 << 30;

impl Draft<'_> {
    pub(super) fn note_sleep(&mut self) {
        if self.clock_runs() && !self.context.slept.is_zero() {
            self.emit(Event::Slept { time: Span(self.context.slept) });
        }
    }

    pub(super) fn enforce_limits(&mut self) {
        let limits = &self.spec.limits;
        let next_is_one_too_many = self.next_call().is_some_and(|call| call.role.is_step()) && self.is_out_of_steps();
        let spends_unasked =
            self.session.as_ref().is_some_and(Session::is_active) || self.live_children().next().is_some();
        let (ending, reason) = if self.phase != Phase::Working || self.is_run() {
            return;
        } else if self.time_ends_at().is_some_and(|at| at <= self.context.now) {
            (Ending::TimedOut, format!("it reached its time limit of {} (limits.time)", text::duration(limits.time.0)))
        } else if self.turn.failures_in_a_row >= limits.failures_in_a_row.get() {
            let steps = text::count(self.turn.failures_in_a_row as usize, "step");
            (Ending::Failed, format!("{steps} failed in a row (limits.failures_in_a_row)"))
        } else if next_is_one_too_many || self.turn.steps > limits.steps.get() {
            // A job that has used its last step may still answer.
            (
                Ending::TimedOut,
                format!("it reached its limit of {} (limits.steps)", text::count(limits.steps.get() as usize, "step")),
            )
        } else if spends_unasked && let Some(spent) = self.spent_budget() {
            spent
        } else {
            return;
        };
        self.give_up(ending, reason);
    }

    pub(super) fn is_out_of_steps(&self) -> bool {
        let under_way = self
            .open
            .values()
            .filter(|call| call.turn == self.turn.number && call.role.is_step() && !call.is_unstarted());
        self.turn.steps as usize + under_way.count() >= self.spec.limits.steps.get() as usize
    }

    /// The budget that forbids another request, which is why spending overshoots by one request at most.
    pub(super) fn spent_budget(&self) -> Option<(Ending, String)> {
        let limits = &self.spec.limits;
        let chat = (self.spec.kind == Kind::Chat).then_some((
            self.usage_with_children(),
            limits.chat_tokens,
            limits.chat_cost,
            "chat_",
        ));
        for (usage, tokens, cost, prefix) in [(self.turn.usage, limits.tokens, limits.cost, "")].into_iter().chain(chat)
        {
            if let Some(tokens) = tokens.filter(|tokens| usage.tokens() >= tokens.get()) {
                return Some((
                    Ending::TimedOut,
                    format!("it used its budget of {tokens} tokens (limits.{prefix}tokens)"),
                ));
            }
            if let Some(cost) = cost.filter(|cost| usage.cost.unwrap_or_default() >= cost.0) {
                return Some((Ending::TimedOut, format!("it used its cost budget of {cost} (limits.{prefix}cost)")));
            }
        }
        let out = self.context.may_cost.is_some_and(|most| self.usage.cost.unwrap_or_default() >= most);
        out.then(|| {
            (Ending::Stopped, "the workspace's credits are used up; `abide credits add AMOUNT` tops them up".into())
        })
    }

    /// Returns whether the job may make another request.
    pub(super) fn check_budgets(&mut self) -> bool {
        if self.context.policy.credits && self.lacks_price() {
            self.take_up_models();
        }
        if let Some((ending, reason)) = self.spent_budget() {
            self.give_up(ending, reason);
        } else if self.context.policy.credits && self.lacks_price() {
            self.cannot_go_on(
                "credits.enabled needs a price for each of its models; set `price` under [models], and resume it"
                    .into(),
            );
        } else if self.seq >= MAX_JOURNAL_EVENTS || self.stored_bytes >= MAX_JOURNAL_BYTES {
            let (id, gib) = (&self.id, MAX_JOURNAL_BYTES >> 30);
            self.cannot_go_on(format!(
                "its journal has reached {MAX_JOURNAL_EVENTS} events or {gib} GiB; stop job {id}, and start a new one"
            ));
        } else {
            return true;
        }
        false
    }

    /// A task ends, with a write-up. A chat says why, and goes idle.
    pub(super) fn give_up(&mut self, ending: Ending, reason: String) {
        if self.is_open_chat() {
            return self.interrupt(reason);
        }
        self.close(ending, Some(reason), self.able_author());
        self.abandon_request();
    }

    /// A task pauses until a person has mended the cause. A chat says why, and goes idle.
    pub(super) fn cannot_go_on(&mut self, reason: String) {
        if self.is_open_chat() { self.interrupt(reason) } else { self.hold(reason) }
    }

    fn interrupt(&mut self, reason: String) {
        self.abandon_request();
        self.skip_unstarted(|call| call.unit.is_none() && !call.role.is_scripted(), "the turn was ending");
        let command =
            self.awaited().find(|call| matches!(call.intent(), Some(Intent::Command { .. }))).map(|call| call.id);
        if let Some(command) = command {
            self.begin_unit(command, |unit| format!("The turn ended, and the command goes on as unit {unit}."));
        }
        self.emit(Event::Interrupted { write_up: account::write_up(self, Some(&reason)), reason });
        self.relay(Relay::Stop { by: By::Abide, now: false });
    }

    pub(super) fn remaining(&self) -> Option<String> {
        let (limits, turn) = (&self.spec.limits, &self.turn);
        let time = self.time_ends_at().filter(|_| limits.show_remaining).map(|at| elapsed(self.context.now, at))?;
        let mut parts =
            vec![text::duration(time), text::count(limits.steps.get().saturating_sub(turn.steps) as usize, "step")];
        parts
            .extend(limits.tokens.map(|tokens| format!("{} tokens", tokens.get().saturating_sub(turn.usage.tokens()))));
        parts.extend(
            limits.cost.map(|cost| format!("a cost of {}", Amount(cost.0 - turn.usage.cost.unwrap_or_default()))),
        );
        Some(format!("Left in this turn: {}.", parts.join(", ")))
    }

    /// It is said at the third time, and then now and again.
    pub(super) fn point_out_loop(&mut self) {
        if self.turn.stale_steps % 10 == 2 && self.phase == Phase::Working {
            self.remark(
                "You are repeating the same calls and getting the same results, with no progress. Try something different, \
                 use wait if you are waiting for something, or answer with what is in your way.",
            );
        }
    }
}

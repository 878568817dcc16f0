//! Calls that run beside the model, and the tools with which it waits for them and cancels them.

use std::time::Duration;

use serde_json::Value;

use super::Draft;
use crate::*;

const DEFAULT_WAIT: Duration = Duration::from_secs(60);
/// Each live unit is a process, and a line in every request.
const MAX_LIVE_UNITS: usize = 64;

impl Draft<'_> {
    pub(super) fn check_room_for_unit(&self) -> Result<(), String> {
        let spawned = self.open.values().filter(|call| call.caller.is_some() && call.is_background());
        let has_room = self.live_units().count() + spawned.count() < MAX_LIVE_UNITS;
        has_room
            .then_some(())
            .ok_or_else(|| format!("Nothing was run: {MAX_LIVE_UNITS} units are live. Wait for one, or cancel one."))
    }

    pub(super) fn hand_over_command_if_due(&mut self) {
        let Some((_, call)) = self.unit_due().filter(|(at, _)| *at <= self.context.now) else { return };
        let (background, what) = (call.is_background(), if call.is_program() { "program" } else { "command" });
        let why = if background || !self.inbox.has_message() { "" } else { "A message came, so you need not wait. " };
        let unit = self.begin_unit(call.id, |unit| {
            format!("{why}The {what} is running as unit {unit}, and its result will come as a notice. You have wait, output_of and cancel_unit.")
        });
        if background {
            return;
        }
        // The rest of the reply keeps its order, and so has to go on beside the model too.
        for call in self.awaited().cloned().collect::<Vec<_>>() {
            if [builtin::WAIT, builtin::OUTPUT_OF, builtin::CANCEL_UNIT, builtin::HAND_OVER]
                .contains(&call.tool.as_str())
            {
                self.skip(call.id, &format!("{unit} is still running"));
            } else {
                self.begin_unit(call.id, |own| {
                    format!("Not started yet. This call is unit {own}, and runs after {unit} unless you cancel either.")
                });
            }
        }
    }

    pub(super) fn begin_unit(&mut self, call: CallId, handle: impl FnOnce(UnitId) -> String) -> UnitId {
        let unit = UnitId(self.units.len() as u32 + 1);
        let approved = if self.open[&call].approved { "A person approved this call. " } else { "" };
        self.emit(Event::UnitBegan { call, unit, handle: format!("[abide] {approved}{}", handle(unit)) });
        unit
    }

    /// Tells the model that a unit has ended.
    pub(super) fn announce_end(&mut self, unit: UnitId, call: &Call, how: How, failed: bool, is_awaited: bool) {
        let cut_short = call.cancelled || how == How::Skipped || self.closing().is_some_and(|closing| closing.killing);
        let (priority, what) = match (cut_short, failed) {
            (true, _) => (Priority::Next, "was cancelled"),
            (false, true) => (Priority::Now, "failed"),
            (false, false) => (Priority::Next, "finished"),
        };
        let text = format!("Unit {unit} ({}) {what}:", text::one_line(&call.summary(), 80));
        // A rule acts so that the model need not, and a program that waits for a unit acts on its result.
        let is_seen_to = call.role == Role::Rule && !failed || is_awaited;
        let priority = if is_seen_to { Priority::Next } else { priority };
        self.notify(priority, Source::Unit { unit, call: call.id }, text, cut_short || is_seen_to);
    }

    pub(super) fn status_of_units(&self) -> Option<String> {
        let ago = |at| text::duration(elapsed(at, self.context.now));
        let line = |(unit, call): (UnitId, &Call)| {
            let state = match (&call.state, self.context.last_output.get(&call.id)) {
                _ if call.cancelled => "being cancelled".into(),
                (CallState::Started { at, .. }, Some(output)) => {
                    format!("running for {}, last output {} ago", ago(*at), ago(*output))
                }
                (CallState::Started { at, .. }, None) => format!("running for {}, no output yet", ago(*at)),
                (CallState::Held(_), _) => "waiting for approval".into(),
                (CallState::Waiting | CallState::Uncertain { .. }, _) => "not started yet".into(),
            };
            format!("\n- {unit} ({}): {state}", text::one_line(&call.summary(), 80))
        };
        let lines: String = self.live_units().map(line).collect();
        (!lines.is_empty()).then(|| format!("Live units:{lines}"))
    }

    /// The intent of a call that the core carries out itself, or the answer that it gets at once.
    pub(super) fn internal_intent(&self, call: &Call) -> Option<Result<Intent, (How, Outcome)>> {
        let refused = |why: String| (How::Refused, Outcome::failed(why));
        Some(match call.tool.as_str() {
            builtin::WAIT => wait_time(&call.arguments["seconds"])
                .map(|time| Intent::Wait { until: self.after(time.min(self.spec.limits.max_wait.0)) })
                .map_err(refused),
            builtin::CANCEL_UNIT => match self.unit_named(&call.arguments) {
                Ok((_, call)) if self.open.contains_key(&call) => Ok(Intent::Cancel { call }),
                Ok((unit, _)) => Err((How::Ran, Outcome::ok(format!("Unit {unit} had already ended.")))),
                Err(why) => Err(refused(why)),
            },
            _ => return None,
        })
    }

    /// Ends each `wait` and `cancel_unit` that has nothing left to wait for.
    pub(super) fn end_internal_calls(&mut self) {
        let (now, working) = (self.context.now, self.phase == Phase::Working);
        let end = |call: &Call| {
            let CallState::Started { at, intent, .. } = &call.state else { return None };
            let waited = text::duration(elapsed(*at, now));
            let text = match intent {
                Intent::Wait { .. } if !working => format!("The wait was cut short after {waited}."),
                Intent::Wait { .. } if self.inbox.has_news() => format!("Waited {waited}, and there is news."),
                Intent::Wait { until } if *until <= now => format!("Waited {waited}, and nothing happened."),
                Intent::Cancel { call } if !self.open.contains_key(call) => "The unit has ended.".into(),
                _ => return None,
            };
            Some((call.id, text))
        };
        for (call, text) in self.open.values().filter_map(end).collect::<Vec<_>>() {
            self.finish_call(call, How::Ran, Outcome::ok(text));
        }
    }
}

fn wait_time(seconds: &Value) -> Result<Duration, String> {
    match seconds.as_f64() {
        _ if seconds.is_null() => Ok(DEFAULT_WAIT),
        Some(seconds) if seconds >= 0.0 => Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
        _ => Err(format!("`seconds` must be a number from 0 up, not {}.", text::one_line(&seconds.to_string(), 80))),
    }
}

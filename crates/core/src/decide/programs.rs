//! Answering what a program asks for, and settling its calls when it ends.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Draft;
use crate::*;

/// They go to every later program.
const MAX_GLOBALS_BYTES: usize = 1 << 20;
/// They go into every request.
const MAX_FACTS_BYTES: usize = 8 << 10;
/// Each open call is looked at in every decision. The host sends fewer than this at once.
const MAX_OPEN_REQUESTS: usize = 256;
/// Enough to see how far a program came.
const LISTED_CALLS: usize = 40;
const MEDIA_PASSED_ON: usize = 4;
/// The model's alone, since they end or hold its turn.
const NOT_FOR_PROGRAMS: [&str; 2] = [builtin::WAIT, builtin::HAND_OVER];

impl Draft<'_> {
    pub(super) fn take_requests(&mut self, work: Work, offset: u64, requests: Vec<(u32, Value)>) {
        let Work::Hear { call: program, sent, unsent, .. } = work else { return };
        if !self.programs_to_hear().any(|owed| owed == work) {
            return;
        }
        // The host sends these by itself, at a bounded rate.
        let counts = |asked: &Value| asked["type"] != "end";
        let (mut made, most) = (self.programs[&program].requests, self.spec.limits.program_calls.get());
        let counted = requests.iter().filter(|(_, asked)| counts(asked)).count() as u32;
        self.emit(Event::ProgramHeard { program, offset, sent: sent + unsent as u64, requests: counted });
        for (request, asked) in requests {
            made += u32::from(counts(&asked));
            let answer = match ProgramRequest::deserialize(&asked) {
                Ok(parsed) if made <= most || !counts(&asked) => self.carry_out(program, request, parsed),
                // One that catches the error would ask for ever.
                _ if made > most.saturating_add(MAX_OPEN_REQUESTS as u32) => {
                    return self.emit(Event::CallCancelled { call: program });
                }
                Ok(_) => Err(format!("A program may make {most} calls (limits.program_calls).")),
                Err(error) => Err(format!(
                    "Wrong arguments: {}.",
                    asked.as_str().map_or_else(|| error.to_string(), str::to_owned)
                )),
            };
            if let Some(answer) = answer.transpose() {
                let (value, error) = answer.map_or_else(|error| (Value::Null, Some(error)), |value| (value, None));
                self.emit(Event::ProgramAnswered { program, request, value: Arc::new(value), error });
            }
        }
    }

    /// Returns the answer, if there is one at once.
    fn carry_out(&mut self, program: CallId, request: u32, asked: ProgramRequest) -> Result<Option<Value>, String> {
        let open = self.calls_of(program).count() + self.programs[&program].awaits.len();
        match asked {
            ProgramRequest::Call { .. } | ProgramRequest::Await { .. } if open >= MAX_OPEN_REQUESTS => {
                return Err(format!("A program may wait for {MAX_OPEN_REQUESTS} things at once."));
            }
            ProgramRequest::Call { tool, arguments } => {
                return self.call_for(program, request, tool, arguments).map(|()| None);
            }
            ProgramRequest::Await { unit } => {
                let (_, call) = self.unit_named(&json!({"unit": unit}))?;
                if call == program {
                    return Err("A program cannot wait for itself.".into());
                }
                self.emit(Event::ProgramAwaited { program, request, call });
                return Ok(None);
            }
            ProgramRequest::Units => return Ok(Some(self.units_as_json())),
            ProgramRequest::Rules => {
                return Ok(Some(
                    self.rule_book.rules.values().map(|kept| json!({"rule": kept.rule, "holds": kept.holds})).collect(),
                ));
            }
            ProgramRequest::SetFact { name, value } => {
                let value = Arc::new(value);
                check_size(&self.facts.update(name.clone(), value.clone()), MAX_FACTS_BYTES, "facts")?;
                if self.facts.get(&name).map_or(!value.is_null(), |old| *old != value) {
                    self.emit(Event::FactSet { name, value });
                }
            }
            ProgramRequest::SetRules { rules } => self.set_rules(rules)?,
            ProgramRequest::DropRule { name } if self.rule_book.rules.contains_key(&name) => {
                self.emit(Event::RuleDropped { rule: name, reason: format!("{} did so", self.name_of(program)) });
            }
            ProgramRequest::DropRule { .. } => return Ok(Some(false.into())),
            ProgramRequest::Raise { name, data } => {
                self.raise(name, data, Some(self.name_of(program))).map_err(|refusal| refusal.to_string())?;
                // Before the program's next request, which may end its shield.
                self.go_on_with_rules();
            }
            ProgramRequest::Shield { priority } => self.emit(Event::ProgramShielded { program, priority }),
            ProgramRequest::End { changed, removed } if changed.is_empty() && removed.is_empty() => {}
            ProgramRequest::End { changed, removed } => {
                check_size(
                    &changed_globals(&self.globals, &changed, &removed),
                    MAX_GLOBALS_BYTES,
                    "variables on globalThis",
                )?;
                self.emit(Event::GlobalsChanged { changed, removed });
            }
        }
        Ok(Some(true.into()))
    }

    fn call_for(
        &mut self,
        program: CallId,
        request: u32,
        tool: String,
        arguments: Map<String, Value>,
    ) -> Result<(), String> {
        let in_background = arguments.get("background") == Some(&Value::Bool(true));
        if NOT_FOR_PROGRAMS.contains(&tool.as_str()) || tool == PROGRAM && !in_background {
            return Err(format!("A program cannot call `{tool}`. It has sleep(), spawn() and each unit's wait()."));
        }
        if self.profile.tool(&tool).is_none() {
            return Err(self.no_such_tool(&tool));
        }
        if in_background {
            self.check_room_for_unit()?;
        }
        let (call, arguments) = (self.next_call_id(), Arc::new(arguments.into()));
        self.emit(Event::ProgramCalled { call, program, request, tool, arguments });
        Ok(())
    }

    fn calls_of(&self, program: CallId) -> impl Iterator<Item = &Call> {
        self.open.values().filter(move |call| call.caller.is_some_and(|(caller, _)| caller == program))
    }

    pub(super) fn name_of(&self, program: CallId) -> String {
        self.open[&program].unit.map_or_else(|| format!("program {program}"), |unit| format!("program {unit}"))
    }

    /// A program is never run again, so the model must learn how far it came. What it had begun is not cut short.
    pub(super) fn wind_up_program(&mut self, id: CallId, outcome: &mut Outcome) {
        let Some(program) = self.programs.get(&id).cloned() else { return };
        for call in Vec::from_iter(self.calls_of(id).cloned()) {
            if call.is_unstarted() {
                self.skip(call.id, "its program had ended");
            } else if !call.cancelled && self.closing().is_none() {
                self.begin_unit(call.id, |unit| format!("It goes on as unit {unit}."));
            }
        }
        let media = program
            .calls
            .iter()
            .rev()
            .filter_map(|call| self.finished.get(call))
            .flat_map(|call| call.outcome.media.iter().rev());
        outcome.media = media.take(MEDIA_PASSED_ON).cloned().collect();
        outcome.media.reverse();
        if !outcome.failed {
            return;
        }
        let line = |id: &CallId| {
            let (what, state) = match self.open.get(id) {
                Some(call) => (
                    call.summary(),
                    call.unit.map_or("is being ended".into(), |unit| format!("had begun, and is now unit {unit}")),
                ),
                None => {
                    let call = &self.finished[id];
                    let state = match call.how {
                        How::Skipped | How::Refused | How::Declined => "did not run",
                        How::Unknown => "was lost",
                        How::Ran | How::Saved | How::Verified if call.outcome.failed => "ran, and failed",
                        How::Ran | How::Saved | How::Verified => "completed",
                    };
                    (summary(&call.tool, &call.arguments), state.to_owned())
                }
            };
            format!("\n- {id} ({what}) {state}")
        };
        let earlier = program.calls.len().saturating_sub(LISTED_CALLS);
        let which = if earlier > 0 { format!(" The last {LISTED_CALLS}") } else { String::new() };
        let lines: String = program.calls.iter().skip(earlier).map(line).collect();
        let colon = if lines.is_empty() { "" } else { ":" };
        let stop = if lines.is_empty() || earlier > 0 { "." } else { "" };
        outcome.text +=
            &format!("\n[abide] It had made {}{stop}{which}{colon}{lines}", text::count(program.calls.len(), "call"));
    }
}

fn check_size(data: &Data, max_bytes: usize, what: &str) -> Result<(), String> {
    let kept = data.iter().filter(|(_, value)| !value.is_null());
    let fits = kept.map(|(name, value)| name.len() + value.to_string().len()).sum::<usize>() <= max_bytes;
    fits.then_some(())
        .ok_or_else(|| format!("Not kept: the {what} may have {} KiB in all. Use a file for more.", max_bytes >> 10))
}

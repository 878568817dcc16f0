//! A program's requests, and what it is told.

use std::sync::Arc;

use serde_json::Value;

use super::Applied;
use crate::*;

impl Job {
    pub(super) fn program_mut(&mut self, call: CallId) -> Applied<&mut Program> {
        self.programs.get_mut(&call).ok_or("names a program that is not running")
    }

    pub(super) fn hear_program(&mut self, call: CallId, offset: u64, sent: u64, requests: u32) -> Applied {
        let program = self.program_mut(call)?;
        let taken =
            sent.checked_sub(program.sent).map(|taken| taken as usize).filter(|taken| *taken <= program.unsent.len());
        program.unsent = program.unsent.skip(taken.ok_or("counts messages that were never queued")?);
        (program.offset, program.sent) = (offset, sent);
        program.requests += requests;
        Ok(())
    }

    pub(super) fn add_programs_call(
        &mut self,
        id: CallId,
        caller: (CallId, u32),
        tool: &str,
        arguments: &Arc<Value>,
    ) -> Applied {
        self.program_mut(caller.0)?.calls.push_back(id);
        let Call { reply, turn, .. } = *self.open_call(caller.0)?;
        let call = Call::new(id, tool, arguments.clone(), Role::Program, reply, turn);
        self.open.insert(id, Call { caller: Some(caller), read_only: self.only_reads(tool, arguments), ..call });
        self.last_ids.call = id.0;
        Ok(())
    }

    /// The program that spawned it has a handle now, and no longer waits.
    pub(super) fn detach(&mut self, call: CallId, unit: UnitId) -> Applied {
        if let Some((program, request)) = self.open_call(call)?.caller.take()
            && let Ok(program) = self.program_mut(program)
        {
            program.unsent.push_back(Tell::Answer { request, answer: Ok(Arc::new(unit.to_string().into())) });
        }
        Ok(())
    }

    pub(super) fn await_call(&mut self, program: CallId, request: u32, call: CallId) -> Applied {
        self.program_mut(program)?.awaits.push_back((request, call));
        self.tell_outcomes();
        Ok(())
    }

    pub(super) fn note_end_for_programs(&mut self, call: &Call) {
        self.programs.remove(&call.id);
        if let Some((program, request)) = call.caller
            && let Ok(program) = self.program_mut(program)
        {
            program.unsent.push_back(Tell::Outcome { request, call: call.id });
        }
        self.tell_outcomes();
    }

    fn tell_outcomes(&mut self) {
        for (id, program) in self.programs.clone() {
            let (waiting, ended): (Vec<_>, Vec<_>) =
                program.awaits.iter().partition(|(_, call)| self.open.contains_key(call));
            if !ended.is_empty() {
                let program = &mut self.programs[&id];
                program.unsent.extend(ended.into_iter().map(|(request, call)| Tell::Outcome { request, call }));
                program.awaits = waiting.into();
            }
        }
    }

    pub(super) fn set_fact(&mut self, name: &str, value: &Arc<Value>) {
        if value.is_null() {
            self.facts.remove(name)
        } else {
            self.facts.insert(name.to_owned(), value.clone())
        };
        for id in Vec::from_iter(self.programs.keys().copied()) {
            self.programs[&id].unsent.push_back(Tell::Fact { name: name.to_owned(), value: value.clone() });
        }
    }
}

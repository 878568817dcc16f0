//! A vendor program's processes, prompts, calls and subagents.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::Applied;
use crate::*;

/// Why abide wrote a plan itself.
pub(super) const PROGRAM_LOST: &str = "the agent's program was lost";

impl Job {
    pub(super) fn session_mut(&mut self) -> Applied<&mut Session> {
        self.session.as_mut().ok_or("needs a vendor job")
    }

    pub(super) fn process_mut(&mut self) -> Applied<&mut Process> {
        self.session_mut()?.process.as_mut().ok_or("needs a vendor process")
    }

    pub(super) fn dismissal_mut(&mut self) -> Applied<&mut Dismissal> {
        self.process_mut()?.dismissal.as_mut().ok_or("needs a process that is dismissed")
    }

    pub(super) fn begin_vendor_reply(&mut self, purpose: Purpose) {
        let Some(session) = &mut self.session else { return };
        let last = std::mem::take(&mut session.reply);
        if last.compacts {
            session.cut_compaction = Some(last);
        }
        if purpose == Purpose::Work {
            session.reply = session.cut_compaction.take().unwrap_or_default();
        }
    }

    pub(super) fn launch(&mut self, text_only: bool, max_cost: Option<f64>) -> Applied {
        if let Ok(closing) = self.closing_mut() {
            closing.cleaned_up = false;
        }
        let (model, revision) = (self.model.clone(), self.seq + 1);
        let session = self.session_mut()?;
        let (resumes, earlier_place) = (session.id.clone(), session.place.clone());
        session.launches += 1;
        session.process =
            Some(Process { model, resumes, text_only, max_cost, revision, earlier_place, ..Process::default() });
        Ok(())
    }

    pub(super) fn advance(&mut self, place: &Arc<Value>) -> Applied {
        let revision = self.seq + 1;
        self.session_mut()?.place = place.clone();
        let process = self.process_mut()?;
        (process.revision, process.place) = (revision, place.clone());
        process.instructions.clear();
        Ok(())
    }

    pub(super) fn become_ready(&mut self, id: &str) -> Applied {
        self.process_mut()?.ready = true;
        let session = self.session_mut()?;
        session.id = Some(id.into());
        session.resent.extend(session.prompts.values().flat_map(|prompt| prompt.notices.iter().copied()));
        session.prompts.clear();
        Ok(())
    }

    pub(super) fn lose_session(&mut self) -> Applied {
        self.process_mut()?.spent = true;
        let session = self.session_mut()?;
        (session.id, session.has_task, session.place, session.resent) = Default::default();
        session.prompts.clear();
        // It would mean nothing to a new session.
        self.inbox.notices.retain(|notice| notice.source != Source::Continuation);
        Ok(())
    }

    pub(super) fn instruct(&mut self, instruction: &Instruction, notices: &[NoticeId], at: Timestamp) -> Applied {
        match instruction {
            Instruction::Prompt { prompt, .. } | Instruction::Compact { prompt, .. } => {
                let (compacts, text_only) =
                    (matches!(instruction, Instruction::Compact { .. }), self.process_mut()?.text_only);
                let session = self.session_mut()?;
                let has_task = !session.has_task && !text_only;
                session.prompts.insert(*prompt, Prompt { notices: notices.to_vec(), has_task, compacts });
                (session.last_prompt, session.reply.answered) = (prompt.0, false);
                session.reply.compacted &= !compacts;
            }
            Instruction::Permit { request, .. } => _ = self.process_mut()?.asking.remove(request),
            Instruction::Interrupt => self.dismissal_mut()?.interrupted_at = Some(at),
        }
        let revision = self.seq + 1;
        let process = self.process_mut()?;
        process.revision = revision;
        process.instructions.push(instruction.clone());
        Ok(())
    }

    pub(super) fn take_prompt(&mut self, id: PromptId) -> Applied {
        let prompt = self.session_mut()?.prompts.remove(&id).ok_or("names a prompt that is not waiting")?;
        let session = self.session_mut()?;
        session.has_task |= prompt.has_task;
        prompt.notices.iter().for_each(|notice| _ = session.resent.remove(notice));
        self.close_round(&prompt.notices, None)?;
        // One that an earlier process took begins no turn in this one.
        let Process { ready, text_only, .. } = *self.process_mut()?;
        if ready {
            return self.begin_vendor_turn(prompt.compacts);
        }
        let session = self.session_mut()?;
        session.cut_compaction = None;
        if !text_only {
            (session.reply.compacts, session.reply.answered) = (prompt.compacts, prompt.compacts);
        }
        Ok(())
    }

    pub(super) fn begin_vendor_turn(&mut self, compacts: bool) -> Applied {
        let reply = &mut self.session_mut()?.reply;
        (reply.answered, reply.compacts, reply.closed) = (false, compacts, false);
        let process = self.process_mut()?;
        (process.began, process.busy) = (true, true);
        process.unfinished |= !compacts;
        Ok(())
    }

    pub(super) fn end_vendor_turn(&mut self, answered: bool, closed: bool) -> Applied {
        if let Some(request) = self.request.as_mut().filter(|_| answered) {
            request.deadline = None;
        }
        let session = self.session_mut()?;
        (session.reply.answered, session.reply.closed) = (answered, closed);
        session.process.iter_mut().for_each(|process| process.busy = false);
        Ok(())
    }

    /// A process serves the next request only if it gave a reply to the last.
    pub(super) fn release_process(&mut self, replied: bool) {
        self.session.iter_mut().for_each(|session| session.reply.compacts &= !replied);
        if let Ok(process) = self.process_mut() {
            process.spent |= !replied;
            process.unfinished &= !replied;
        }
    }

    pub(super) fn note_said(&mut self, text: &str, subagent: Option<SubagentId>) -> Applied {
        self.stored_bytes += text.len() as u64;
        // The provider answers again.
        self.retry = None;
        let reply = &mut self.session_mut()?.reply;
        if subagent.is_none() && !reply.compacts {
            reply.said = Some(text.into());
        }
        self.note_reports_heard(subagent)
    }

    /// Only what the main agent does shows that it has heard them.
    fn note_reports_heard(&mut self, actor: Option<SubagentId>) -> Applied {
        if actor.is_none() {
            self.process_mut()?.reports.clear();
        }
        Ok(())
    }

    pub(super) fn end_subagent(&mut self, id: SubagentId, status: SubagentStatus, report: Option<&str>) -> Applied {
        self.session_mut()?.subagents.get_mut(&id).ok_or("names an unknown subagent")?.status = status;
        if let Some(report) = report {
            self.stored_bytes += report.len() as u64;
            self.process_mut()?.reports.insert(id, report.into());
        }
        Ok(())
    }

    /// Claude Code reports tokens as they come, and then one cost for them all.
    pub(super) fn note_vendor_spending(&mut self, usage: Usage) -> Applied {
        self.spend(usage);
        let session = self.session_mut()?;
        if usage.estimated {
            session.never_billed = Usage::default();
        } else if let Some(process) = session.process.as_mut().filter(|_| session.vendor == Vendor::Claude) {
            process.unbilled += usage;
            if usage.cost.is_some_and(|cost| cost > 0.0) {
                session.billed += std::mem::take(&mut process.unbilled);
            }
        }
        Ok(())
    }

    pub(super) fn open_vendor_call(
        &mut self,
        mut call: Call,
        name: &str,
        subagent: Option<SubagentId>,
        at: Timestamp,
    ) -> Applied {
        self.session_mut()?.calls.insert(call.id, (name.into(), subagent));
        (call.attempt, call.state) = (1, CallState::Started { at, intent: Intent::Vendor, unit_at: None });
        (self.last_ids.call, self.retry) = (call.id.0, None);
        self.open.insert(call.id, call);
        self.note_reports_heard(subagent)
    }

    pub(super) fn open_sent_call(&mut self, id: CallId, tool: &str, arguments: &Arc<Value>) {
        let reply = RequestId(self.last_ids.request);
        let call = Call::new(id, tool, arguments.clone(), Role::Sent, reply, self.turn.number);
        self.open.insert(id, Call { read_only: builtin::only_looks(tool, arguments), ..call });
        (self.last_ids.call, self.retry) = (id.0, None);
    }

    pub(super) fn ask_permission(&mut self, id: CallId, request: &str, restated: Option<&Restated>) -> Applied {
        self.process_mut()?.asking.insert(request.to_owned(), id);
        let call = self.open_call(id)?;
        if let Some(Restated { tool, arguments, read_only }) = restated.cloned() {
            (call.tool, call.arguments, call.read_only, call.approved) = (tool, arguments, read_only, false);
        }
        if !call.is_unstarted() {
            (call.attempt, call.state) = (0, CallState::Waiting);
        }
        Ok(())
    }

    /// Nothing is launched for a job that was already on its way to a pause or an ending.
    pub(super) fn note_loss(&mut self) {
        match &mut self.phase {
            Phase::Closing(closing) if closing.ending != Ending::Done => closing.write_up = Author::Abide,
            Phase::Pausing(pausing) => pausing.excuse = Some(PROGRAM_LOST),
            Phase::Working | Phase::Idle { .. } | Phase::Paused(_) | Phase::Closing(_) | Phase::Ended(_) => {}
        }
    }

    pub(super) fn end_process(&mut self, lost: bool) -> Applied {
        if lost {
            self.note_loss();
        }
        let running = self.running_vendor_calls().map(|call| call.id).collect();
        let session = self.session_mut()?;
        let process = session.process.take().ok_or("needs a vendor process")?;
        session.never_billed += process.unbilled;
        if !process.text_only {
            session.cut_calls = running;
            session.cut_subagents = session.live_subagents().map(|(id, _)| id).collect();
        }
        Ok(())
    }
}

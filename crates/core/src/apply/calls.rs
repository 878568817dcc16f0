//! A call's way from its request to its outcome.

use std::sync::Arc;

use super::Applied;
use crate::*;

impl Job {
    pub(super) fn open_call(&mut self, id: CallId) -> Applied<&mut Call> {
        self.open.get_mut(&id).ok_or("names a call that is not open")
    }

    pub(super) fn start_call(&mut self, id: CallId, attempt: u32, state: CallState) -> Applied {
        if let CallState::Started { intent: Intent::Cancel { call }, .. } = &state {
            self.cancel_call(*call)?;
        }
        let call = self.open_call(id)?;
        (call.attempt, call.state) = (attempt, state);
        // A call that the model made before the restart is one of those that it may repeat.
        let is_change = !call.read_only && !call.role.is_scripted();
        if call.is_program() {
            self.programs.insert(id, Program::new());
        }
        if is_change {
            self.repeats.saved_after.take_if(|last| id > *last);
            self.repeats.last_change = Some(id);
        }
        Ok(())
    }

    pub(super) fn cancel_call(&mut self, id: CallId) -> Applied {
        let unit = self.open_call(id)?.clone();
        // What was queued behind a command counted on its having run.
        let follows = |other: &Call| {
            let is_queued = other.reply == unit.reply && other.id > id && other.is_unstarted();
            !unit.is_background() && !unit.role.is_scripted() && !other.role.is_scripted() && is_queued
        };
        let goes_with_it =
            |other: &&Call| other.id == id || follows(other) || other.caller.is_some_and(|(of, _)| of == id);
        for id in Vec::from_iter(self.open.values().filter(goes_with_it).map(|other| other.id)) {
            self.open_call(id)?.cancelled = true;
        }
        Ok(())
    }

    pub(super) fn end_hold(&mut self, id: CallId, verdict: &Verdict) -> Applied {
        let call = self.open_call(id)?;
        call.state = CallState::Waiting;
        call.approved = matches!(verdict, Verdict::Approved { .. });
        if *verdict == (Verdict::Approved { always: true }) {
            let grant = call.grant();
            self.grants.insert(grant);
        }
        Ok(())
    }

    pub(super) fn finish_call(&mut self, id: CallId, how: How, outcome: &Arc<Outcome>) -> Applied {
        let call = self.open.remove(&id).ok_or("names a call that is not open")?;
        self.note_end_for_programs(&call);
        if let Some(Intent::Wait { .. }) = call.intent() {
            self.inbox.released = self.last_ids.notice;
        }
        if call.role == Role::Model && how != How::Skipped {
            // A call that was cut short on purpose is not the model's failure.
            self.count_step(outcome.failed && !call.cancelled);
            self.watch_for_loop(&call, outcome);
        }
        if call.role.is_vendors() && how != How::Skipped {
            self.count_step(outcome.failed && how != How::Unknown);
        }
        let blobs = outcome.whole.iter().chain(&outcome.media).map(|blob| blob.size_bytes);
        self.stored_bytes += outcome.text.len() as u64 + blobs.sum::<u64>();
        // Those of a program's call come with the program's own result.
        self.media.extend(outcome.media.iter().filter(|_| call.caller.is_none()).cloned());
        let Call { tool, arguments, read_only, cancelled, role, .. } = call;
        match how {
            _ if role != Role::Model => {}
            How::Ran if !read_only && !cancelled => {
                _ = self.repeats.completed.insert(fingerprint(&tool, &arguments), id)
            }
            How::Verified => _ = self.repeats.verified.insert(fingerprint(&tool, &arguments), id),
            How::Ran | How::Refused | How::Declined | How::Skipped | How::Saved | How::Unknown => {}
        }
        self.answer_call(id, outcome.clone());
        self.finished.insert(id, Arc::new(Finished { tool, arguments, read_only, how, outcome: outcome.clone() }));
        Ok(())
    }
}

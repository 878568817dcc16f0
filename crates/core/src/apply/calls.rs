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
            self.open_call(*call)?.cancelled = true;
        }
        let call = self.open_call(id)?;
        (call.attempt, call.state) = (attempt, state);
        // A call that the model made before the restart is one of those that it may repeat.
        if !call.read_only {
            self.repeats.saved_after.take_if(|last| id > *last);
            self.repeats.last_change = Some(id);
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
        if let Some(Intent::Wait { .. }) = call.intent() {
            self.inbox.released = self.last_ids.notice;
        }
        let Call { tool, arguments, read_only, cancelled, .. } = call;
        match how {
            How::Ran if !read_only && !cancelled => {
                _ = self.repeats.completed.insert(fingerprint(&tool, &arguments), id)
            }
            How::Verified => _ = self.repeats.verified.insert(fingerprint(&tool, &arguments), id),
            How::Ran | How::Refused | How::Declined | How::Skipped | How::Saved | How::Unknown => {}
        }
        self.answer_call(id, outcome.clone());
        self.media.extend(outcome.media.iter().cloned());
        if how != How::Skipped {
            self.steps += 1;
        }
        self.finished.insert(id, Arc::new(Finished { tool, arguments, read_only, how, outcome: outcome.clone() }));
        Ok(())
    }
}

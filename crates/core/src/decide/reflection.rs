//! The request after a job's end, in which its agent may propose a note.

use std::time::Duration;

use super::Draft;
use crate::*;

/// Nobody waits for it, but a model that hangs must not keep an ended job under way.
const REFLECTION_TIME: Duration = Duration::from_secs(60);

impl Draft<'_> {
    /// It shares the commit that ends the job, and nothing else asks for it, so it is made at most once.
    pub(super) fn reflect(&mut self) {
        let wanted = self.context.policy.reflecting.contains(&self.spec.agent) && self.session.is_none();
        let able = self.retry.is_none() && self.spent_budget().is_none();
        let unpriced = self.context.policy.credits && self.lacks_price();
        if wanted && able && !unpriced && !self.inbox.roused {
            self.ask_aside(Purpose::Reflection, REFLECTION_TIME);
        }
    }

    pub(super) fn propose(&mut self, request: RequestId, text: String) {
        self.emit(Event::NoteProposed { note: NoteId::new(&self.id, request), text });
    }
}

//! Holding a job, and letting it go on.

use super::Draft;
use crate::*;

impl Draft<'_> {
    /// Pauses the job for a reason of abide's own.
    pub(super) fn hold(&mut self, reason: String) {
        self.emit(Event::Paused { by: By::Abide, reason });
    }

    pub(super) fn resume(&mut self, by: By) -> Result<(), Refusal> {
        let missing = self.context.missing.clone();
        if self.needs_review() {
            return Err(Refusal::Conflict(format!("job {0} needs a review first: run `abide review {0}`", self.id)));
        }
        if !matches!(self.status(), Status::Paused | Status::Waiting) {
            return Err(self.wrong_state("resumed"));
        }
        if missing.dir {
            let dir = self.spec.dir.display();
            return Err(Refusal::Conflict(format!("the job's folder {dir} is gone: bring it back, or stop the job")));
        }
        self.emit(Event::Resumed { by });
        if !missing.tools.is_empty() {
            self.remark(format!("You no longer have these tools: {}.", missing.tools.join(", ")));
            self.emit(Event::ToolsWithdrawn { tools: missing.tools });
        }
        Ok(())
    }
}

//! A job's children, from their start to their reports.

use std::path::PathBuf;

use super::Applied;
use crate::*;

impl Job {
    pub(super) fn add_children(&mut self, ids: &[JobId], split: &Split) {
        let turn = self.turn.number;
        self.children.extend(ids.iter().zip(&split.assignments).map(|(id, Assignment { agent, task, .. })| Child {
            id: id.clone(),
            agent: agent.clone(),
            task: text::one_line(task, 200),
            turn,
            ending: None,
            worktree: None,
            dismissed: false,
            usage: Usage::default(),
        }));
    }

    fn child_mut(&mut self, id: &JobId) -> Applied<&mut Child> {
        let at = self.children.iter().rposition(|child| child.id == *id).ok_or("names an unknown child")?;
        Ok(&mut self.children[at])
    }

    pub(super) fn note_relay(&mut self, relay: &Relay, children: &[JobId]) -> Applied {
        for id in children {
            self.child_mut(id)?.dismissed |= matches!(relay, Relay::Stop { .. });
        }
        Ok(())
    }

    pub(super) fn note_expenses(&mut self, id: &JobId, usage: Usage) -> Applied {
        let before = std::mem::replace(&mut self.child_mut(id)?.usage, usage);
        self.turn.usage += usage.since(&before);
        Ok(())
    }

    pub(super) fn reopen_child(&mut self, id: &JobId) -> Applied {
        let child = self.child_mut(id)?;
        (child.ending, child.dismissed) = (None, false);
        Ok(())
    }

    pub(super) fn end_child(&mut self, id: &JobId, ending: Ending, worktree: Option<PathBuf>) -> Applied {
        let child = self.child_mut(id)?;
        let was_live = child.is_live();
        (child.ending, child.worktree) = (Some(ending), worktree);
        self.turn.reviews += u32::from(was_live && self.live_children().next().is_none());
        Ok(())
    }
}

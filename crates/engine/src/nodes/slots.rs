//! Slots, which the store counts for the whole installation.

use std::time::Duration;

use abide_core::Errand;
use tokio::time::Instant;

use super::POLL;
use crate::Engine;
use crate::ports::StoreError;

/// A busy installation always has a change, and must not spend its time counting.
const SHORTEST_GAP: Duration = Duration::from_millis(5);

impl Engine {
    pub(super) async fn take_slots_for_ever(self) {
        loop {
            let (mut changes, began) = (self.changes(), Instant::now());
            if self.0.slots.has_queue() {
                let _ = self.take_slots().await;
            }
            tokio::time::sleep(SHORTEST_GAP.max(began.elapsed()).min(POLL)).await;
            let _ = tokio::time::timeout(POLL, changes.recv()).await;
        }
    }

    async fn take_slots(&self) -> Result<(), StoreError> {
        let stalled = self.0.cluster().stalled.lock().clone();
        for job in self.0.cluster().port.take_slots(self.0.policy().max_running, stalled).await? {
            let Some(root) = self.0.slots.root_of_queued(&job) else { continue };
            // The children of one call all exist before any of them runs.
            let next = self.0.ports.store.letters(Some(&root), 0).await?.into_iter().next();
            if !next.is_some_and(|next| matches!(next.letter.errand, Errand::Start(_))) {
                self.0.slots.give(&job);
                self.0.tick(&job);
            }
        }
        Ok(())
    }
}

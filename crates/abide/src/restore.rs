//! A server's first start on a store that is a backup.

use std::path::Path;

use abide_core::JobId;
use abide_engine::ports::Store;
use abide_keeper::Site;
use abide_store::SqlStore;
use anyhow::{Context, Result};

use crate::home::{Home, write_private};

/// Names the latest backup that this node has started on.
const TAKEN_UP: &str = "backup";

/// Returns the jobs that are still to be paused. A crash at any point leaves the rest to the next start.
pub async fn take_up(home: &Home, store: &SqlStore) -> Result<Vec<JobId>> {
    let taken_up = home.run_dir().join(TAKEN_UP);
    if let Some(backup) = store.backup_taken_at().await?.map(|at_ms| at_ms.to_string())
        && !std::fs::read(&taken_up).is_ok_and(|latest| latest == backup.as_bytes())
    {
        tracing::info!("the store is a backup: ending the commands of the one it replaced, and pausing its jobs");
        let run_dir = home.run_dir();
        let cleared = tokio::task::spawn_blocking(move || clear_claims(&run_dir)).await?;
        cleared.with_context(|| format!("cannot clear {} after a restore", home.run_dir().display()))?;
        // Each node has claims of its own, so a shared store keeps its mark for the others.
        if store.nodes().is_some() {
            write_private(&taken_up, backup.as_bytes())?;
        } else {
            store.unmark_backup().await?;
        }
    }
    Ok(store.restored_jobs().await?)
}

/// A restored job gives out its later call ids again, and a new call must not find an old one's claim and result.
fn clear_claims(run_dir: &Path) -> std::io::Result<()> {
    let site = Site::open(run_dir)?;
    crate::retention::folders(run_dir)?.iter().try_for_each(|name| site.clear(name))?;
    // The site gets a new id, so that no store can take these missing claims for calls that never ran.
    std::fs::remove_dir_all(run_dir)?;
    Site::open(run_dir).map(drop)
}

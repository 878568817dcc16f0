//! A server's first start on a store that is a backup.

use std::path::Path;

use abide_core::JobId;
use abide_keeper::Site;
use abide_store::SqliteStore;
use anyhow::{Context, Result};

use crate::home::Home;

/// Returns the jobs that are still to be paused. A crash at any point leaves the rest to the next start.
pub async fn take_up(home: &Home, store: &SqliteStore) -> Result<Vec<JobId>> {
    if store.is_backup().await? {
        tracing::info!("the store is a backup: ending the commands of the one it replaced, and pausing its jobs");
        let run_dir = home.run_dir();
        let cleared = tokio::task::spawn_blocking(move || clear_claims(&run_dir)).await?;
        cleared.with_context(|| format!("cannot clear {} after a restore", home.run_dir().display()))?;
        store.unmark_backup().await?;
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

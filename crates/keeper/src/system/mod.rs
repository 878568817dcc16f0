//! The one seam between Linux and plain Unix. Both sides have the same items.

#[cfg_attr(all(target_os = "linux", not(feature = "portable")), path = "linux.rs")]
#[cfg_attr(any(not(target_os = "linux"), feature = "portable"), path = "portable.rs")]
mod chosen;

use std::time::Duration;

pub use chosen::{RECHECK, Tree, become_keeper, count_survivors, end_survivors, executable, kill_survivors};

/// Between SIGTERM and SIGKILL, so that programs can remove their lock files.
pub const GRACE: Duration = Duration::from_secs(1);
/// Keeps a process that SIGKILL cannot end from holding a stop for ever.
pub const KILL_PATIENCE: Duration = Duration::from_secs(3);
/// Keeps the look at a dying tree from spinning.
pub const SWEEP_PAUSE: Duration = Duration::from_millis(10);

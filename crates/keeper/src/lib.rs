//! The keeper: a small process that owns one command and outlives the server.
//!
//! [`main`] is the keeper itself. [`Site`], [`Folder`] and [`Keeper`] are the server's side; their methods block.
//! The two sides share nothing but the files of one folder, which `docs/files.md` lists.
//!
//! Syncs go through [`std::fs::File::sync_all`], which is `F_FULLFSYNC` on macOS.

mod dialogue;
mod files;
mod folder;
mod handle;
mod process;
mod records;
mod site;
mod spool;
mod system;

pub use dialogue::{Heard, MAX_LINE_BYTES};
pub use folder::{Claim, Folder};
pub use handle::{Keeper, State};
pub use process::detach::drop_inheritance;
pub use process::main;
pub use records::{Cut, Dialogue, Ending, Exit, Order};
pub use site::Site;
pub use spool::{OUTPUT_CAP_BYTES, Spooled};
pub use system::executable;

/// The first argument that makes the executable a keeper.
pub const MODE: &str = "__keeper";

/// The variable that marks a command's processes, so that they can be found after their keeper is lost.
pub const MARKER: &str = "ABIDE_KEEPER";

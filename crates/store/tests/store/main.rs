//! What every store must do, and what only the SQLite one does.

mod commits;
mod conformance;
mod format_1;
mod full_disk;
mod sqlite;

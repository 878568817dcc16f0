//! What every store must do, and what only the SQLite one does.

mod commits;
mod conformance;
mod format_1;
mod format_2;
mod full_disk;
mod released;
mod sqlite;

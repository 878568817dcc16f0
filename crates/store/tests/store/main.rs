//! What every store must do, and what only one of them does.

mod bills;
mod commits;
mod conformance;
mod database;
mod format_1;
mod format_2;
mod full_disk;
mod postgres;
mod released;
mod sqlite;

//! Everything that the engine needs from the world. The simulator replaces all of it.

mod models;
mod tools;

pub use models::*;
pub use tools::*;

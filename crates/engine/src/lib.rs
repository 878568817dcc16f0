//! Runs jobs: it commits what the core decides, and then does what the state owes.

mod driver;
mod engine;
mod error;
mod journal;
pub mod ports;
mod results;
mod timers;
mod work;

pub use engine::{Engine, Startup};
pub use error::Error;
pub use results::read_result_spec;

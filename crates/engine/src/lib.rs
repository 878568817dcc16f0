//! Runs jobs: it commits what the core decides, and then does what the state owes.

pub mod ports;

//! Runs vendor programs under keepers, and turns each one's protocol into abide's instructions and happenings.

pub mod acp;
pub mod claude;
pub mod driver;
pub mod lines;

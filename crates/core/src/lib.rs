//! The pure core of abide: no clock, disk, network or randomness.

mod call;
mod entry;
mod ids;
mod reply;
mod spec;
pub mod text;

pub use call::*;
pub use entry::*;
pub use ids::*;
pub use reply::*;
pub use spec::*;

//! The pure core of abide: no clock, disk, network or randomness.
//!
//! [`decide`] turns an input into events, [`Job::apply`] folds events into state, and [`pending`] lists the work
//! that the state owes.

mod account;
mod activity;
mod apply;
mod call;
mod decide;
mod due;
mod entry;
mod event;
mod family;
mod feed;
mod fork;
mod guard;
mod ids;
mod input;
mod job;
mod letter;
mod limits;
mod notice;
mod pending;
mod queries;
mod reply;
mod room;
mod saved;
mod schedule;
mod session;
mod size;
mod spec;
pub mod story;
pub mod text;
mod transcript;
mod trigger;
mod vendor;
mod view;

pub use activity::*;
pub use apply::*;
pub use call::*;
pub use decide::*;
pub use due::*;
pub use entry::*;
pub use event::*;
pub use family::*;
pub use feed::*;
pub use fork::*;
pub use guard::*;
pub use ids::*;
pub use input::*;
pub use job::*;
pub use letter::*;
pub use limits::*;
pub use notice::*;
pub use pending::*;
use queries::elapsed;
pub use reply::*;
pub use room::*;
pub use saved::*;
pub use schedule::*;
pub use session::*;
pub use size::ContextUse;
pub use spec::*;
pub use transcript::*;
pub use trigger::*;
pub use vendor::*;
pub use view::*;

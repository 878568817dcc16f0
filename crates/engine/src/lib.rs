//! Runs jobs: it commits what the core decides, and then does what the state owes.

mod acting;
mod builtins;
mod channels;
mod driver;
mod engine;
mod error;
mod fork;
mod journal;
mod letters;
mod live;
mod naming;
mod outbox;
mod pause_all;
mod people;
pub mod ports;
mod results;
mod rooms;
mod runs;
mod sent;
mod slots;
mod start;
mod team;
mod timers;
mod triggers;
mod vendor;
mod work;
mod workflows;

pub use acting::{Acting, AgentsJob};
pub use builtins::specs as builtin_specs;
pub use engine::{Engine, Startup};
pub use error::Error;
pub use fork::Fork;
pub use live::Live;
pub use pause_all::{PauseAllReport, PauseAllVerdict, Remark, UnpausedStep};
pub use people::{Hours, Person, PersonChange, Right, Token};
pub use workflows::{ScheduleView, WorkflowView};

//! The rules of `decide`, as inputs and the events that they lead to.

mod approvals;
mod calls;
mod chats;
mod children;
mod compaction;
mod desk;
mod ending;
mod fallbacks;
mod harness;
mod late;
mod limits;
mod messages;
mod pause;
mod recovery;
mod reflection;
mod repeats;
mod requests;
mod review;
mod rules;
mod runs;
mod schedules;
mod units;
mod vendors;

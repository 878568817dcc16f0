//! The rules of `decide`, as inputs and the events that they lead to.

mod approvals;
mod calls;
mod chats;
mod ending;
mod harness;
mod late;
mod messages;
mod pause;
mod recovery;
mod repeats;
mod requests;
mod review;
mod units;

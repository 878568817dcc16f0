//! The rules of `decide`, as inputs and the events that they lead to.

mod calls;
mod ending;
mod harness;
mod late;
mod recovery;
mod repeats;
mod requests;
mod review;

//! Each chat service's own API, behind one trait. Nothing here knows of jobs, rights or the store.

mod service;
pub mod signature;

pub use service::*;

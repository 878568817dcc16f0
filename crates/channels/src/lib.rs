//! Each chat service's own API, behind one trait. Nothing here knows of jobs, rights or the store.

pub mod request;
mod service;
pub mod signature;
pub mod split;

pub use service::*;

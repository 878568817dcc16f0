//! Everything that the engine needs from the world. The simulator replaces all of it.

mod host;
mod models;
mod nodes;
mod peers;
mod scripts;
mod store;
mod tools;
mod vendors;

use std::sync::Arc;

pub use host::*;
pub use models::*;
pub use nodes::*;
pub use peers::*;
pub use scripts::*;
pub use store::*;
pub use tools::*;
pub use vendors::*;

#[derive(Clone)]
pub struct Ports {
    pub host: Arc<dyn Host>,
    pub models: Arc<dyn Models>,
    pub store: Arc<dyn Store>,
    pub tools: Arc<dyn Tools>,
    pub vendors: Arc<dyn Vendors>,
}

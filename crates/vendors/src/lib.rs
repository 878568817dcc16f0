//! Runs vendor programs under keepers, and turns each one's protocol into abide's instructions and happenings.

pub mod acp;
pub mod claude;
pub mod codex;
pub mod driver;
mod gone;
mod json;
mod launch;
pub mod lines;
pub mod opencode;
mod process;
mod programs;

use std::marker::PhantomData;

use abide_core::Vendor;

use driver::{Driver, Facts};
pub use launch::{Program, Surroundings};
use lines::Lines;
pub use process::Kept;
pub use programs::{Programs, folder_name};

pub const VENDORS: [Vendor; 4] = [Vendor::Claude, Vendor::Codex, Vendor::Opencode, Vendor::Acp];

pub fn facts(vendor: Vendor) -> &'static Facts {
    driver(vendor).facts()
}

fn driver(vendor: Vendor) -> &'static dyn Driver {
    match vendor {
        Vendor::Claude => &Lines::<claude::Claude>(PhantomData),
        Vendor::Codex => &Lines::<codex::Codex>(PhantomData),
        Vendor::Opencode => &opencode::Opencode,
        Vendor::Acp => &Lines::<acp::Acp>(PhantomData),
    }
}

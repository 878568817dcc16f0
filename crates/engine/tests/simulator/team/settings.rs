//! The room, its agents and their limits.

use std::num::{NonZeroU32, NonZeroU64};

use abide_core::*;
use abide_engine::ports::AgentCard;

use crate::world::World;

pub const ROOM: &str = "team";
pub const LEAD: &str = "lead";
/// Its `ask` is "always".
pub const WARY: &str = "wary";
pub const AGENTS: [&str; 4] = [LEAD, "dev", "qa", WARY];

pub fn room() -> Room {
    Room::new(ROOM.into(), None, AGENTS.map(String::from).into(), "/project".into())
}

pub fn agents() -> Vec<AgentCard> {
    AGENTS.map(|name| AgentCard { name: name.into(), ask: ask(name), ..AgentCard::default() }).into()
}

fn ask(agent: &str) -> Ask {
    if agent == WARY { Ask::Always } else { Ask::Never }
}

/// Nothing is compacted or checked here, so a request shows all that its job has heard.
pub fn adapt(world: &World, mut spec: Spec) -> Result<Spec, String> {
    if world.mishap(4) {
        return Err("its worktree could not be made".into());
    }
    spec.guard.ask = ask(&spec.agent);
    spec.check = None;
    spec.limits.jobs_per_message = NonZeroU32::new(2 + world.setup.seed as u32 % 4).expect("it is at least 2");
    if world.chance(15) {
        spec.limits.tokens = NonZeroU64::new(world.number(200..=1500).into());
    }
    Ok(spec)
}

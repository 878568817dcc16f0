//! `[rooms.NAME]`, and the agents as their teammates know them.

use std::path::{Path, PathBuf};

use abide_core::{Room, check_name};
use abide_engine::ports::AgentCard;
use serde::{Deserialize, Serialize};

use super::values::{Names, resolve};
use super::{AgentSettings, Settings};

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RoomSettings {
    pub lead: Option<String>,
    #[serde(default)]
    pub agents: Names,
    pub dir: PathBuf,
}

impl Settings {
    /// A relative folder starts at `base`.
    pub fn rooms(&self, base: &Path) -> Vec<Room> {
        let room = |(name, room): (&String, &RoomSettings)| {
            Room::new(name.clone(), room.lead.clone(), room.agents.to_vec(), resolve(&room.dir, base))
        };
        self.rooms.iter().map(room).collect()
    }

    pub fn agent_cards(&self) -> Vec<AgentCard> {
        let card = |(name, agent, is_set): (&String, &AgentSettings, bool)| AgentCard {
            name: name.clone(),
            description: agent.description.clone(),
            ask: agent.ask.0,
            sandbox: agent.sandbox.0,
            teammates: agent.teammates.as_ref().map(|names| names.to_vec()),
            withheld: agent.withheld(),
            built_in: !is_set,
        };
        self.named_agents().map(card).collect()
    }

    pub(super) fn check_rooms(&self) -> Result<(), String> {
        for room in self.rooms(Path::new("/")) {
            check_name("room", &room.name).map_err(|problem| format!("rooms: {problem}"))?;
            self.check_known(&room.agents).map_err(|problem| format!("rooms.{}: {problem}", room.name))?;
        }
        for (name, agent) in &self.agents {
            let teammates = agent.teammates.as_deref().unwrap_or_default();
            let checked = teammates.iter().try_for_each(|teammate| self.check_reachable(teammate));
            checked.map_err(|problem| format!("agents.{name}.teammates: {problem}"))?;
        }
        Ok(())
    }

    pub(super) fn check_known(&self, agents: &[String]) -> Result<(), String> {
        agents.iter().try_for_each(|agent| self.agent(agent).map(drop))
    }
}

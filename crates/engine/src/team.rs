//! Whom an agent may work with, and what it is told of them.

use std::sync::Arc;

use abide_core::builtin::{HAND_OVER, START_JOBS};
use abide_core::*;

use crate::ports::AgentCard;
use crate::{Engine, Error};

impl Engine {
    pub fn agents(&self) -> Vec<AgentCard> {
        self.0.ports.host.agents()
    }

    /// In a room, its agents. Elsewhere the agent's `teammates`, or else itself and every agent in the settings.
    pub(crate) async fn teammates(&self, spec: &Spec) -> Result<Vec<AgentCard>, Error> {
        let in_room = match spec.lineage.room() {
            Some(room) => Some(self.find_room(room).await?.map(|room| room.agents).unwrap_or_default()),
            None => None,
        };
        Ok(self.teammates_of(&spec.agent, spec.guard.sandbox, in_room))
    }

    pub(crate) fn teammates_of(&self, own: &str, sandbox: Sandbox, in_room: Option<Vec<String>>) -> Vec<AgentCard> {
        let mut agents = self.agents();
        let allowed = in_room.or_else(|| agents.iter().find(|agent| agent.name == own)?.teammates.clone());
        // Otherwise one call would undo its sandbox. A list that names the other agent says that this is meant.
        let is_safe = |agent: &AgentCard| sandbox != Sandbox::Isolated || agent.sandbox == Sandbox::Isolated;
        agents.retain(|agent| match &allowed {
            Some(allowed) => allowed.contains(&agent.name),
            None => !agent.built_in && is_safe(agent),
        });
        let of_peers = allowed.into_iter().flatten().filter(|name| on_peer(name).is_some());
        let description = "It works on another machine, and cannot see your folder.";
        agents.extend(of_peers.map(|name| AgentCard { name, description: description.into(), ..AgentCard::default() }));
        agents
    }

    /// Takes away the tools that the job's place gives it no use for, and tells it of that place.
    pub(crate) async fn seat_in_team(&self, mut spec: Spec) -> Result<Spec, Error> {
        let (team, lineage) = (self.teammates(&spec).await?, &spec.lineage);
        let may_split = lineage.duty != Duty::Comment && lineage.depth < MAX_DEPTH && !team.is_empty();
        let may_hand_over = lineage.duty == Duty::Reply
            && lineage.parent.is_none()
            && lineage.hand_overs < MAX_HAND_OVERS
            && team.iter().any(|agent| agent.name != spec.agent);
        let place = place(&spec);
        let (system, tools) = match &mut spec.worker {
            Worker::Workflow { .. } => return Ok(spec),
            Worker::Vendor { instructions, tools, .. } => (instructions, tools),
            Worker::Model { profile, .. } => {
                let Profile { tools, system, .. } = Arc::make_mut(profile);
                (system, tools)
            }
        };
        tools.retain(|tool| (may_split || tool.name != START_JOBS) && (may_hand_over || tool.name != HAND_OVER));
        for tool in tools.iter_mut().filter(|tool| [START_JOBS, HAND_OVER].contains(&tool.name.as_str())) {
            let others = team.iter().filter(|agent| tool.name == START_JOBS || agent.name != spec.agent);
            tool.description += &format!("\nThe agents:{}", others.map(line).collect::<String>());
        }
        if let Some(place) = place {
            *system = format!("{system}\n\n{place}").trim().to_owned();
        }
        Ok(spec)
    }
}

fn line(agent: &AgentCard) -> String {
    let description = Some(text::one_line(&agent.description, 300)).filter(|text| !text.is_empty());
    format!("\n- {}{}", agent.name, description.map(|text| format!(": {text}")).unwrap_or_default())
}

fn place(spec: &Spec) -> Option<String> {
    let (agent, lineage) = (&spec.agent, &spec.lineage);
    Some(match (&spec.origin, lineage.duty) {
        (Origin::Nobody, _) => return None,
        (Origin::Run { step, .. }, _) => format!(
            "You do the step `{step}` of a workflow. Later steps use your answer exactly as you write it, so give only \
             what was asked for."
        ),
        (Origin::Parent { .. } | Origin::Peer { .. }, _) => format!(
            "You are {agent}. Another agent has given you one part of a larger request, and others may be working on \
             theirs at the same time. Your answer is your report to that agent."
        ),
        (Origin::Channel(Chat { channel, .. }), _) => {
            format!(
                "You are {agent}. A person has written to you in the channel {channel}, and your answer is posted there."
            )
        }
        (Origin::Room(Seat { room, .. }), Duty::Comment) => format!(
            "You are {agent}, the lead of the room {room}. A person asks about work that is under way, and the jobs have \
             been given the same message. Answer it, and start no work."
        ),
        (Origin::Room(Seat { room, .. }), Duty::Reply | Duty::Work) => {
            format!("You are {agent}, in the room {room}, where people and agents talk. Your answer is posted there.")
        }
    })
}

pub(crate) fn find<'a>(team: &'a [AgentCard], name: &str) -> Result<&'a AgentCard, String> {
    let name = name.trim().trim_start_matches('@');
    let exact = team.iter().find(|agent| agent.name == name);
    exact.or_else(|| team.iter().find(|agent| agent.name.eq_ignore_ascii_case(name))).ok_or_else(|| {
        let names: Vec<&str> = team.iter().map(|agent| agent.name.as_str()).collect();
        format!("Nothing was done: `{name}` is not one of your teammates, who are: {}.", names.join(", "))
    })
}

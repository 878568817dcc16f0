//! The database with its nodes, and the peers.

use abide_core::text;
use abide_engine::Greeting;
use abide_engine::ports::{PeerCard, PeerRequest};
use abide_store::postgres::Survey;
use anyhow::Result;
use futures::future::join_all;

use super::{Check, Level};
use crate::host::Machine;
use crate::peers::PeerClients;
use crate::terminal::time;

/// Shorter ones could be guessed.
const MIN_TOKEN_BYTES: usize = 16;

/// None if the store is the home's own. An empty database has no nodes.
pub(super) async fn survey(machine: &Machine) -> Option<Result<Survey>> {
    let server = machine.database().transpose()?;
    Some(async { Ok(server?.survey().await?.unwrap_or_default()) }.await)
}

pub(super) fn database(machine: &Machine, survey: &Result<Survey>) -> Vec<Check> {
    let nodes = match survey {
        Ok(survey) => &survey.nodes,
        Err(error) => return vec![Level::Problem.of("store", format!("{error:#}."))],
    };
    let mut checks =
        vec![Level::Ok.of("store", format!("PostgreSQL answers, and has {}.", text::count(nodes.len(), "node")))];
    checks.extend(machine.unmoved_store().map(|warning| Level::Warning.of("store", warning + ".")));
    let settings = machine.settings.valid();
    for dir in settings.server.shared_dirs(machine.settings.base()).filter(|dir| !dir.is_dir()) {
        checks.push(Level::Problem.of("shared_dirs", format!("There is no folder {}. Mount it.", dir.display())));
    }
    let away = nodes.iter().filter(|node| node.is_away && node.name != settings.server.name());
    checks.extend(away.map(|node| {
        let (name, since) = (&node.name, time(node.seen_at));
        let detail = format!("It has been away since {since}. Start it, or run `abide node remove {name}`.");
        Level::Warning.of(&format!("node {name}"), detail)
    }));
    checks
}

pub(super) async fn peers(machine: &Machine) -> Vec<Check> {
    let clients = PeerClients::default();
    let set = machine.settings.valid().peers(machine.settings.base());
    let check = async |PeerCard { name, agents, dir, .. }| {
        let answer =
            clients.call(machine, &name, PeerRequest::new("GET", "/peer")).await.map_err(|why| why.to_string());
        let greeting =
            answer.and_then(|answer| serde_json::from_value::<Greeting>(answer).map_err(|why| why.to_string()));
        let is_short =
            set.iter().any(|peer| peer.name == name && peer.token.as_ref().is_ok_and(|it| it.len() < MIN_TOKEN_BYTES));
        let (level, detail) = match greeting {
            Err(why) => (Level::Problem, format!("It cannot be used: {why}.")),
            Ok(_) if !agents.is_empty() && !dir.is_some_and(|dir| dir.is_dir()) => {
                (Level::Problem, format!("Its agents have no folder to work in. Set peers.{name}.dir."))
            }
            Ok(_) if is_short => (Level::Warning, "Its token is short. Make one with `openssl rand -hex 32`.".into()),
            Ok(greeting) => (Level::Ok, format!("{}.", crate::cli::describe_peer(&greeting))),
        };
        level.of(&format!("peer {name}"), detail)
    };
    join_all(machine.peer_cards().into_iter().map(check)).await
}

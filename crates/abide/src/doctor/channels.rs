//! Whether each channel works, and what waits for one.

use abide_core::text;
use abide_store::Undelivered;
use futures::future::join_all;

use super::{Check, Level, SERVER_PATIENCE};
use crate::host::Machine;

pub(super) async fn check(machine: &Machine, undelivered: Vec<Undelivered>) -> Vec<Check> {
    let settings = machine.settings.valid();
    let mut checks = join_all(settings.channel_names().map(|name| channel(machine, name))).await;
    for Undelivered { channel, count, trouble, refused } in undelivered {
        let (peer, count) = (channel.rsplit_once('@').map(|(_, peer)| peer), text::count(count as usize, "message"));
        let title = peer.map_or_else(|| format!("channel {channel}"), |peer| format!("peer {peer}"));
        let is_known = machine.peer_cards().iter().any(|known| peer == Some(&known.name))
            || channel == abide_server::PUSH_CHANNEL
            || settings.channel_names().any(|name| name == channel);
        checks.extend(match trouble {
            Some(why) if refused => {
                Some(Level::Warning.of(&title, format!("{count} will not be sent, and each job keeps its answer. Latest: {why}.")))
            }
            _ if !is_known => Some(Level::Problem.of(
                &title,
                format!("It is no longer in abide.toml, and has {count} waiting. Put it back to send them; each job keeps its answer."),
            )),
            Some(why) => Some(Level::Problem.of(&title, format!("It has {count} waiting, and abide keeps trying. Latest: {why}."))),
            None => None,
        });
    }
    checks
}

async fn channel(machine: &Machine, name: &str) -> Check {
    let (settings, title) = (machine.settings.valid(), format!("channel {name}"));
    let checking = async {
        let service = settings.access(name).and_then(crate::channels::connect)?;
        let checked = tokio::time::timeout(SERVER_PATIENCE, service.check()).await;
        checked.map_err(|_| "its service does not answer".to_owned())?.map_err(|trouble| trouble.why)
    };
    match (checking.await, settings.channel(name, machine.settings.base())) {
        (Err(why), _) => Level::Problem.of(&title, format!("It cannot work: {}.", why.trim_end_matches('.'))),
        (Ok(_), Some(channel)) if !channel.dir.is_dir() => Level::Problem
            .of(&title, format!("There is no folder {}. Change channels.{name}.dir.", channel.dir.display())),
        (Ok(_), Some(channel)) if let Some(doubt) = settings.doubt_about(&channel) => Level::Warning.of(&title, doubt),
        (Ok(who), _) => Level::Ok.of(&title, format!("It works: {who}.")),
    }
}

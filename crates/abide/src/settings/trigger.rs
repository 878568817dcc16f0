//! `[[agents.NAME.triggers]]`.

use std::collections::HashSet;
use std::path::Path;

use abide_core::{Missed, Overlap, Schedule, Span, Timing, Trigger, check_name, text};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::Settings;
use super::values::Word;

/// Each is looked at every few seconds.
const MAX_TRIGGERS: usize = 1000;

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TriggerSettings {
    name: String,
    task: String,
    room: Option<String>,
    cron: Option<String>,
    #[serde(alias = "timezone")]
    time_zone: Option<String>,
    every: Option<Span>,
    #[serde(default)]
    missed: Word<Missed>,
    #[serde(default)]
    overlap: Word<Overlap>,
}

/// A problem starts with its key.
pub fn timing(
    cron: Option<&str>,
    time_zone: Option<&str>,
    every: Option<Span>,
    missed: Missed,
    overlap: Overlap,
) -> Result<Timing, String> {
    let schedule = match (cron, time_zone, every) {
        (Some(_), _, Some(_)) => Err("every: set either `cron` or `every`, not both".into()),
        (None, _, None) => Err("cron: say when it fires, with `cron` and `time_zone` or with `every`".into()),
        (None, Some(_), Some(_)) => Err("time_zone: an interval has none; for a time of day, use `cron`".into()),
        (None, None, Some(every)) => Schedule::every(every.0).map_err(|why| format!("every: {why}")),
        (Some(_), None, None) => Err("time_zone: `cron` needs one, such as \"Europe/Berlin\" or \"UTC\"".into()),
        (Some(line), Some(name), None) => {
            let zone = TimeZone::get(&name.trim().replace(' ', "_")).ok().filter(|zone| !zone.is_unknown());
            let zone = zone.ok_or_else(|| {
                let name = text::one_line(name, 80);
                format!("time_zone: this machine's tzdata has no zone `{name}`; use a name such as \"Europe/Berlin\"")
            })?;
            Schedule::cron(line, zone).map_err(|why| format!("cron: {why}"))
        }
    };
    Ok(Timing { schedule: schedule?, missed, overlap })
}

impl TriggerSettings {
    fn trigger(&self, agent: &str) -> Result<Trigger, String> {
        let (name, room) = (self.name.trim(), self.room.as_deref().map(str::trim));
        check_name("trigger", name).map_err(|why| format!("name: {why}"))?;
        room.map_or(Ok(()), |room| check_name("room", room)).map_err(|why| format!("room: {why}"))?;
        if self.task.trim().is_empty() {
            return Err("task: it is empty; say what the agent is to do".into());
        }
        let timing =
            timing(self.cron.as_deref(), self.time_zone.as_deref(), self.every, self.missed.0, self.overlap.0)?;
        Ok(Trigger {
            agent: agent.into(),
            name: name.into(),
            task: self.task.clone(),
            room: room.map(Into::into),
            timing,
        })
    }
}

impl Settings {
    pub(super) fn read_triggers(&self) -> Result<Vec<Trigger>, String> {
        let (rooms, mut triggers, mut names) = (self.rooms(Path::new("/")), Vec::new(), HashSet::new());
        for (agent, settings) in &self.agents {
            for written in &settings.triggers {
                let wrong = |why: &str| format!("agents.{agent}.triggers.{}.{why}", text::one_line(&written.name, 80));
                let trigger = written.trigger(agent).map_err(|why| wrong(&why))?;
                if !names.insert((agent, trigger.name.to_lowercase())) {
                    return Err(wrong("name: the agent has two triggers of this name; rename one"));
                }
                // A room that is not in the settings may be in the store.
                let is_decided_here = match &trigger.room {
                    Some(name) => rooms.iter().any(|room| room.name == *name),
                    None => rooms.iter().any(|room| room.agents.contains(agent)),
                };
                if is_decided_here {
                    trigger.room_among(&rooms).map_err(|why| wrong(&format!("room: {why}")))?;
                }
                if triggers.len() == MAX_TRIGGERS {
                    return Err(format!("agents.{agent}.triggers: all agents together may have {MAX_TRIGGERS}"));
                }
                triggers.push(trigger);
            }
        }
        Ok(triggers)
    }
}

//! What became of the jobs that one pause-all held.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::JobId;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ResumeReport {
    pub resumed: Vec<ResumeLine>,
    pub failed: Vec<ResumeLine>,
    pub skipped: Vec<ResumeLine>,
    /// What there is to say of each machine besides its jobs, such as that it sent no report.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub machines: BTreeMap<String, String>,
    /// The peers that `resume --all` has left paused. `machines` says why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub still_paused: Vec<String>,
    /// It is a peer's part that came after the report.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_late: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ResumeLine {
    pub job: JobId,
    pub reason: Option<String>,
    pub branches: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// The node or the peer, if the order covered several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
}

impl ResumeReport {
    pub fn is_empty(&self) -> bool {
        self.lines().next().is_none()
    }

    pub fn add(&mut self, part: Self) {
        self.resumed.extend(part.resumed);
        self.failed.extend(part.failed);
        self.skipped.extend(part.skipped);
    }

    pub fn remove(&mut self, job: &JobId) {
        for lines in [&mut self.resumed, &mut self.failed, &mut self.skipped] {
            lines.retain(|line| line.job != *job);
        }
    }

    /// The part of one installation, whose lines may name its nodes.
    pub fn add_machine(&mut self, name: &str, mut part: Self) {
        for line in [&mut part.resumed, &mut part.failed, &mut part.skipped].into_iter().flatten() {
            let node = line.machine.take().filter(|node| node != name);
            line.machine = Some(node.map_or_else(|| name.to_owned(), |node| format!("{name}/{node}")));
        }
        if part.is_empty() {
            self.note(name, "nothing was running".into());
        }
        self.add(part);
    }

    pub fn note(&mut self, machine: &str, text: String) {
        let earlier = self.machines.remove(machine).map(|earlier| format!("{earlier}; ")).unwrap_or_default();
        self.machines.insert(machine.to_owned(), earlier + &text);
    }

    fn groups(&self) -> [(&'static str, &Vec<ResumeLine>); 3] {
        [("resumed", &self.resumed), ("failed", &self.failed), ("skipped", &self.skipped)]
    }

    fn lines(&self) -> impl Iterator<Item = (&'static str, &ResumeLine)> {
        self.groups().into_iter().flat_map(|(word, lines)| lines.iter().map(move |line| (word, line)))
    }
}

impl fmt::Display for ResumeReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let title = if self.is_late { "A late part of the pause-all report" } else { "Pause-all report" };
        write!(f, "{title}: {}.", self.groups().map(|(word, lines)| format!("{} {word}", lines.len())).join(", "))?;
        let mut machines = BTreeMap::from_iter(self.machines.keys().map(|machine| (Some(machine), Vec::new())));
        self.lines().for_each(|line| machines.entry(line.1.machine.as_ref()).or_default().push(line));
        for (machine, mut lines) in machines {
            if let Some(machine) = machine {
                write!(f, "\n\n{machine}:")?;
                self.machines.get(machine).iter().try_for_each(|note| write!(f, " {note}"))?;
                lines.sort_by_key(|(_, line)| &line.agent);
            }
            for (word, ResumeLine { job, reason, branches, agent, .. }) in lines {
                match agent.as_ref().filter(|_| machine.is_some()) {
                    Some(agent) => write!(f, "\n- {agent}: {job} {word}")?,
                    None => write!(f, "\n{job} {word}")?,
                }
                reason.iter().try_for_each(|reason| write!(f, ": {reason}"))?;
                branches.iter().try_for_each(|branch| write!(f, " [{branch}]"))?;
            }
        }
        Ok(())
    }
}

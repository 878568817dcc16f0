//! `[workflows]`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use abide_core::{Limits, Spec};
use serde::{Deserialize, Serialize};

use super::Settings;
use super::values::resolve;
use super::variables::{check_pass_env, passed_on};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WorkflowSettings {
    pub(super) wrap_jobs: bool,
    pub(super) pass_env: Vec<String>,
    writable: Vec<PathBuf>,
}

impl WorkflowSettings {
    pub(super) fn check(&self, secrets: &BTreeSet<String>) -> Result<(), String> {
        check_pass_env(&self.pass_env, secrets).map_err(|problem| format!("workflows.{problem}"))
    }
}

impl Settings {
    /// What the commands of an agent, or of [`Spec::RUNS_AGENT`], get besides the basics.
    pub fn variables_of(&self, agent: &str) -> Vec<(String, String)> {
        match agent {
            Spec::RUNS_AGENT => passed_on(&self.workflows.pass_env).collect(),
            _ => self.agent(agent).map(|agent| agent.variables()).unwrap_or_default(),
        }
    }

    /// The further folders that they may write.
    pub fn writable_for(&self, agent: &str, base: &Path) -> Vec<PathBuf> {
        match agent {
            Spec::RUNS_AGENT => self.workflows.writable.iter().map(|path| resolve(path, base)).collect(),
            _ => self.agent(agent).map(|agent| agent.writable(base)).unwrap_or_default(),
        }
    }

    pub fn limits_of_runs(&self) -> Limits {
        self.limits(&Default::default(), &Default::default())
    }
}

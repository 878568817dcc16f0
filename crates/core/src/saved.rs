//! What a pause did about the uncommitted work in one git folder.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{SubagentId, text};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct SavedFolder {
    #[schema(value_type = String)]
    pub dir: PathBuf,
    /// The new local branch that holds its uncommitted changes.
    pub branch: Option<String>,
    /// Why it has, or may have, changes that are on no branch.
    pub not_saved: Option<String>,
    /// The newest few commits that no remote has, each as a short hash and a subject.
    pub unpushed: Vec<String>,
    pub unpushed_count: u32,
    /// The subagents that worked in it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subagents: Vec<SubagentId>,
}

impl fmt::Display for SavedFolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.dir.display())?;
        match (&self.branch, &self.not_saved) {
            (Some(branch), _) => write!(f, "uncommitted changes saved on the branch {branch}")?,
            (None, Some(why)) => write!(f, "not saved: {why}")?,
            (None, None) => f.write_str("no uncommitted changes")?,
        }
        if self.unpushed_count > 0 {
            write!(
                f,
                "; {} ({})",
                text::count(self.unpushed_count as usize, "unpushed commit"),
                self.unpushed.join("; ")
            )?;
        }
        Ok(())
    }
}

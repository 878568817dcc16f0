//! How closely an agent is watched: what it must ask before doing, and what it can reach at all.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Which calls wait for an approval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ask {
    #[default]
    Sensitive,
    /// Whatever is not a read-only tool.
    Changes,
    Always,
    Never,
}

impl Ask {
    pub fn stricter(self, other: Self) -> Self {
        let strictest_first = [Self::Always, Self::Changes, Self::Sensitive];
        strictest_first.into_iter().find(|ask| [self, other].contains(ask)).unwrap_or(Self::Never)
    }
}

/// What the tools and the settings' rules make of one call. The job's [`Ask`] then decides whether it is held.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Judgement {
    Ordinary,
    /// Allow rules cover all of it.
    Allowed,
    /// It is sensitive, or an ask rule names it. The words finish "This needs approval because it …".
    Sensitive(String),
    /// A deny rule names it. The words tell the model which.
    Denied(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Sandbox {
    #[default]
    Workspace,
    /// Also no network and no user home.
    Isolated,
    Off,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Guard {
    pub ask: Ask,
    pub sandbox: Sandbox,
    /// Why this job's commands run without the `workspace` sandbox. Its file tools keep to the bounds all the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox_missing: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub desktop: Option<crate::Desktop>,
}

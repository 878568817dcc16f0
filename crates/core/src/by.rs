//! Who gave an order.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::*;

/// Who gave an order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum By {
    Person {
        name: String,
    },
    Agent {
        job: JobId,
        agent: String,
    },
    Workflow {
        run: JobId,
        workflow: String,
    },
    Abide,
    /// Another program's agent, through `abide mcp` and under this agent's rights.
    Mcp {
        agent: String,
    },
    /// Another installation, for its owner or for one of its agents.
    Peer {
        name: String,
        agent: Option<String>,
    },
}

impl By {
    /// From a job's `started_by`.
    pub fn starter(started_by: &str) -> Self {
        match crate::on_peer(started_by) {
            Some((agent, peer)) => Self::Peer { name: peer.into(), agent: Some(agent.into()) },
            None => Self::Mcp { agent: started_by.into() },
        }
    }

    /// Whether its signals count toward `signals.max_per_root`.
    pub fn is_braked(&self) -> bool {
        self.agent().is_some() || matches!(self, Self::Peer { .. })
    }

    /// The agent whose rights apply.
    pub fn agent(&self) -> Option<&str> {
        if let Self::Agent { agent, .. } | Self::Mcp { agent } | Self::Peer { agent: Some(agent), .. } = self {
            Some(agent)
        } else {
            None
        }
    }
}

impl fmt::Display for By {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Person { name } => f.write_str(name),
            Self::Agent { job, agent } => write!(f, "agent {agent} (job {job})"),
            Self::Workflow { run, workflow } => write!(f, "workflow {workflow} (run {run})"),
            Self::Mcp { agent } => write!(f, "agent {agent} (abide mcp)"),
            Self::Peer { name, agent: None } => write!(f, "peer {name}"),
            Self::Peer { name, agent: Some(agent) } => write!(f, "agent {agent} (peer {name})"),
            Self::Abide => f.write_str("abide"),
        }
    }
}

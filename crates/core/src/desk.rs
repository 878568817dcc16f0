//! A job and its display: who has it, what was allowed on it, and whether the agent has seen it.

use imbl::{OrdMap, OrdSet};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{Blob, By, Call, CallId, CallState, Hash, Job};

pub const DESKTOP_TOOL: &str = "desktop";
/// The reason for which a step with a password is held.
pub const TYPES_PASSWORD: &str = "types into a password field";

/// Where an agent works with windows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Desktop {
    /// A display that only its job uses.
    Own,
    /// A browser in the background.
    Browser,
    /// The display at which the owner sits.
    Person,
}

/// What the journal says about a job's display.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Desk {
    pub taken_over: Option<TakeOver>,
    /// A person has had the display since the agent last saw it.
    pub must_look: bool,
    /// The model's latest screenshot to start, unless a take-over has come since. A program cannot see one.
    pub looking: Option<CallId>,
    /// That screenshot, once it is taken. It goes with the next request.
    pub looked: Option<CallId>,
    /// The latest that has gone with a request. Whatever the model ordered before then, it ordered blind.
    pub seen: Option<CallId>,
    pub screenshot: Option<Blob>,
    /// Whether it has used the display in this turn.
    pub engaged: bool,
    /// What approvals have allowed for the rest of the job.
    pub grants: OrdSet<String>,
    /// The windows for which each open call was approved.
    pub approved: OrdMap<CallId, Vec<Target>>,
    /// Why each of these calls cannot start yet.
    pub deferred: OrdMap<CallId, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TakeOver {
    pub by: By,
    pub at: Timestamp,
    pub reason: String,
}

/// A window as it was when a step was judged.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Target {
    pub window: u32,
    /// Of its app, title and place.
    pub state: Hash,
}

/// What an approval of a desktop step covers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Terms {
    pub targets: Vec<Target>,
    /// What it allows for the rest of the job.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<String>,
}

/// Why a desktop step needs an approval. The words finish "This needs approval because it …".
#[derive(Clone, Debug, PartialEq)]
pub enum Concern {
    /// The job's `ask` and its allow rules decide, as for any sensitive call.
    Sensitive(String),
    /// It is held whatever they say.
    Permission(String),
}

/// What the person did on their own display.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gesture {
    RaisedWindow,
    PushedIntoCorner,
}

/// Whether a call is safe to make again, although other calls of its tool are not.
pub fn only_looks_at_display(tool: &str, arguments: &Value) -> bool {
    tool == DESKTOP_TOOL && matches!(arguments["action"].as_str(), Some("screenshot" | "windows" | "read"))
}

/// The tools of an MCP server that is named `browser` have two underscores.
pub fn is_browser_tool(tool: &str) -> bool {
    tool.starts_with("browser_") && !tool.contains("__")
}

impl Call {
    pub fn uses_display(&self) -> bool {
        self.tool == DESKTOP_TOOL || is_browser_tool(&self.tool)
    }

    /// Whether it shows the agent the display as it is now.
    pub fn looks_again(&self) -> bool {
        self.tool == DESKTOP_TOOL && self.arguments["action"] == "screenshot"
            || matches!(self.tool.as_str(), "browser_take_screenshot" | "browser_snapshot")
    }
}

impl Job {
    /// Why the step that the model is waiting for cannot start yet.
    pub fn deferral(&self) -> Option<&str> {
        let holds_it_up = |call: &Call| call.state == CallState::Waiting && self.is_waited_for(call);
        let mut deferred = self.desk.deferred.iter();
        deferred.find(|(call, _)| self.open.get(*call).is_some_and(holds_it_up)).map(|(_, reason)| reason.as_str())
    }
}

//! The tools that agents call: `shell`, `read_file`, `write_file`, `edit_file`, `search`, `http`, `program`, the
//! browser's and those of MCP servers.

mod browser;
mod changes;
mod environment;
mod files;
mod http;
mod judge;
mod mcp;
mod net;
mod paths;
pub mod program;
mod remote;
mod request;
mod sandbox;
mod save;
mod shell;
mod specs;
mod threads;
mod toolbox;
mod variables;

use jiff::Timestamp;

pub use browser::{BROWSER_COMMAND, browser_specs, examine_browser};
pub use changes::{Changes, Diff, DiffForm, Worktree};
pub use environment::Environment;
pub use http::{Hosts, HttpPolicy};
pub use judge::Rules;
pub use mcp::rpc as mcp_rpc;
pub use mcp::{Check, Mcp, McpServer, Transport, VERSIONS as MCP_VERSIONS, check_server_name, server_of};
pub use net::service_client;
pub use sandbox::{Bounds, Opened, open_readable};
pub use specs::specs;
pub use toolbox::Toolbox;
pub use variables::USUAL_PATH;

/// A time as evidence gives it: RFC 3339, to the second.
fn time(at: impl TryInto<Timestamp>) -> String {
    at.try_into().map_or_else(|_| "an unknown time".to_owned(), |at| format!("{at:.0}"))
}

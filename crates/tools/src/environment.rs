//! What the tools ask of the settings.

use abide_desktop::Setup;

use crate::{Bounds, HttpPolicy, McpServer, Rules};

pub trait Environment: Send + Sync {
    /// Those that the agent is set to pass on to its commands. It is asked at each command's start, and may block.
    fn variables(&self, agent: &str) -> Vec<(String, String)>;

    /// What the agent's sandbox hides and opens. It is asked at each call, and may block.
    fn bounds(&self, agent: &str) -> Bounds;

    /// The agent's allow, ask and deny rules. It is asked for each call, and may block.
    fn rules(&self, agent: &str) -> Rules;

    /// What the `http` tool may do. It is asked for each call, and may block.
    fn http(&self) -> HttpPolicy {
        HttpPolicy::default()
    }

    /// The settings of the agent's desktop. It is asked for each step, and may block.
    fn desktop(&self, _agent: &str) -> Setup {
        Setup::default()
    }

    /// What starts Playwright's server, if the agent has a browser. It is asked for each step, and may block.
    fn browser_command(&self, _agent: &str) -> Option<Vec<String>> {
        None
    }

    /// The MCP server behind a tool, if the agent has that tool. It is asked for each call, and may block.
    fn mcp_server(&self, _agent: &str, _tool: &str) -> Option<McpServer> {
        None
    }
}

//! The tools whose effects are in another program: `http`, and those of MCP servers.

use std::sync::Arc;

use abide_core::{Finding, Intent, Judgement, Preparation};
use abide_engine::ports::{Attempt, Output, ToolCall};
use tokio_util::sync::CancellationToken;

use crate::Environment;
use crate::http::{self, Http, HttpPolicy};
use crate::mcp::{self, Mcp, McpServer};
use crate::threads::blocking;

pub struct Remote {
    environment: Arc<dyn Environment>,
    http: Http,
    pub mcp: Mcp,
}

pub fn has(call: &ToolCall) -> bool {
    call.tool == http::TOOL || mcp::server_of(&call.tool).is_some()
}

impl Remote {
    pub fn new(environment: Arc<dyn Environment>) -> Self {
        Self { environment, http: Http::default(), mcp: Mcp::default() }
    }

    pub async fn prepare(&self, call: &ToolCall) -> Preparation {
        let problem =
            if call.tool == http::TOOL { http::Request::parse(call).err() } else { self.server(call).await.err() };
        problem.map_or(Preparation::Ready(Intent::Plain), Preparation::Refused)
    }

    /// For a call that no rule names.
    pub async fn judge(&self, call: &ToolCall) -> Judgement {
        let harm = if call.tool == http::TOOL {
            http::harm(call)
        } else {
            // The settings may have changed since the call was prepared, and may change back before it runs.
            let gone = |_| Some("uses an MCP server that is not in the settings".into());
            self.server(call).await.map_or_else(gone, |server| mcp::harm(&server, &call.tool))
        };
        harm.map_or(Judgement::Ordinary, Judgement::Sensitive)
    }

    pub async fn run(&self, attempt: &Attempt, kill: CancellationToken) -> Finding<Output> {
        if attempt.call.tool == http::TOOL {
            return self.http.run(attempt, &self.policy().await, kill).await;
        }
        match self.server(&attempt.call).await {
            Ok(server) => self.mcp.run(&server, attempt, kill).await,
            Err(why) => Finding::Refused(why),
        }
    }

    pub async fn settle(&self, attempt: &Attempt) -> Finding<Output> {
        if attempt.call.tool == http::TOOL {
            return self.http.settle(attempt, &self.policy().await);
        }
        let server = self.server(&attempt.call).await.ok();
        self.mcp.settle(server.as_ref(), attempt, http::RESTARTED).await
    }

    async fn policy(&self) -> HttpPolicy {
        let environment = self.environment.clone();
        blocking(move || environment.http()).await
    }

    async fn server(&self, call: &ToolCall) -> Result<McpServer, String> {
        let (environment, agent, tool) = (self.environment.clone(), call.spec.agent.clone(), call.tool.clone());
        let server = blocking(move || environment.mcp_server(&agent, &tool)).await;
        server.ok_or_else(|| format!("Nothing was run: the settings no longer give you `{}`.", call.tool))
    }
}

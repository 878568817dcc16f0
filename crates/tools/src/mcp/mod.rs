//! The MCP client: a session for each server, and what becomes of a call whose answer is lost. See docs/mcp.md.

mod check;
mod content;
mod names;
pub mod rpc;
mod server;
mod session;
mod stdio;
mod streamable;

use std::collections::HashMap;
use std::sync::Arc;

use abide_core::text::{count, duration, one_line};
use abide_core::{Finding, ToolSpec};
use abide_engine::ports::{Attempt, Output};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

pub use check::Check;
pub use names::{check_server_name, server_of};
pub use server::{McpServer, Transport};
pub use session::{Session, VERSIONS};

use crate::net::Fault;

/// Its lock keeps two jobs from starting the same server at once.
type Slot = Arc<tokio::sync::Mutex<Option<(Transport, Arc<Session>)>>>;

/// Dropping it ends the servers that it started.
#[derive(Default)]
pub struct Mcp {
    slots: Mutex<HashMap<String, Slot>>,
}

/// Why the call is sensitive, if it is. What a server says about its own tools is no proof.
pub(crate) fn harm(server: &McpServer, tool: &str) -> Option<String> {
    let reason = || format!("uses a tool of the MCP server `{}` that is not listed as read-only", server.name);
    (!server.only_reads(tool)).then(reason)
}

impl Mcp {
    /// The server's tools as they are now. It is started if need be.
    pub async fn specs(&self, server: &McpServer) -> Result<Vec<ToolSpec>, String> {
        let session = self.session(server).await?;
        let listing = starting(server, session.list(&server.name)).await?;
        Ok(listing.iter().map(|(name, tool)| content::spec(server, name, tool)).collect())
    }

    /// Says what a server offers, or what is wrong with it or its settings. It calls no tool.
    pub async fn examine(&self, server: &McpServer) -> Result<String, String> {
        let specs = self.specs(server).await?;
        let offers = |own: &&String| specs.iter().any(|spec| spec.name == names::offered(&server.name, own));
        if let Some(unknown) = server.read_only.iter().chain(server.checks.keys()).find(|own| !offers(own)) {
            return Err(format!("the settings name a tool `{unknown}`, which it does not have"));
        }
        let read_only = specs.iter().filter(|spec| spec.read_only).count();
        Ok(format!("{}, {read_only} read-only", count(specs.len(), "tool")))
    }

    /// Lets go of the servers that have left the settings. Calls under way finish first.
    pub fn keep_only(&self, is_set: impl Fn(&str) -> bool) {
        self.slots.lock().retain(|name, _| is_set(name));
    }

    pub(crate) async fn run(&self, server: &McpServer, attempt: &Attempt, kill: CancellationToken) -> Finding<Output> {
        let call = &attempt.call;
        let refused = |why| Finding::Refused(format!("Nothing was run by the MCP server `{}`: {why}.", server.name));
        let (session, tool) = match kill.run_until_cancelled(self.find(server, &call.tool)).await {
            Some(Ok(found)) => found,
            Some(Err(why)) => return refused(why),
            None => return Finding::NeverRan,
        };
        match session.call(&tool, &call.arguments, server.call_timeout, &kill).await {
            Ok(output) => Finding::Finished(output),
            Err(Fault::Unsent(why)) => refused(why),
            Err(Fault::Lost(why)) if server.only_reads(&call.tool) => {
                Finding::Finished(Output::failed(format!("The call failed: {why}.")))
            }
            Err(Fault::Lost(why)) => {
                let settled = kill.run_until_cancelled(self.settle(Some(server), attempt, &why)).await;
                settled.unwrap_or_else(|| Finding::Uncertain { evidence: evidence(attempt, &why) })
            }
        }
    }

    /// A check that finds nothing proves nothing, as the call may still be under way. So it never leads to a repeat.
    pub(crate) async fn settle(&self, server: Option<&McpServer>, attempt: &Attempt, why: &str) -> Finding<Output> {
        let lost = evidence(attempt, why);
        let Some((server, check)) = server.and_then(|server| Some((server, server.check_for(&attempt.call.tool)?)))
        else {
            return Finding::Uncertain { evidence: lost };
        };
        let name = &check.tool;
        let found = match self.check(server, check, &attempt.call.arguments).await {
            Ok((output, wanted)) if !output.failed && output.text.contains(&wanted) => {
                return Finding::Finished(Output::ok(format!(
                    "[abide] This call's answer was lost, but the check `{name}` shows that it completed. Do not make \
                     it again. The check's result:\n{}",
                    output.text
                )));
            }
            Ok((output, _)) if output.failed => format!("failed: {}", one_line(&output.text, 1000)),
            Ok((output, wanted)) => {
                format!("did not find `{}` in: {}", one_line(&wanted, 200), one_line(&output.text, 1000))
            }
            Err(why) => format!("could not be made: {why}"),
        };
        Finding::Uncertain { evidence: format!("{lost}\nThe check `{name}` {found}") }
    }

    async fn check(&self, server: &McpServer, check: &Check, call: &Value) -> Result<(Output, String), String> {
        let (arguments, wanted) = check.for_call(call)?;
        let (session, tool) = self.find(server, &names::offered(&server.name, &check.tool)).await?;
        // The shorter time, because a job's recovery waits for this.
        let output = session.call(&tool, &arguments, server.start_timeout, &CancellationToken::new()).await;
        Ok((output.map_err(Fault::why)?, wanted))
    }

    async fn find(&self, server: &McpServer, tool: &str) -> Result<(Arc<Session>, Value), String> {
        let session = self.session(server).await?;
        let tool = starting(server, session.find(&server.name, tool)).await?;
        Ok((session, tool))
    }

    async fn session(&self, server: &McpServer) -> Result<Arc<Session>, String> {
        let transport = server.transport.as_ref()?;
        let slot = self.slots.lock().entry(server.name.clone()).or_default().clone();
        starting(server, async {
            let mut slot = slot.lock().await;
            if let Some((_, session)) = slot.as_ref().filter(|(used, _)| used == transport)
                && session.is_usable(server.start_timeout / 3).await
            {
                return Ok(session.clone());
            }
            *slot = None;
            let session = Arc::new(Session::open(transport, server.call_timeout).await?);
            *slot = Some((transport.clone(), session.clone()));
            Ok(session)
        })
        .await
    }
}

async fn starting<T>(server: &McpServer, step: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    let late =
        |_| format!("it was not ready within {} (mcp.{}.start_timeout)", duration(server.start_timeout), server.name);
    timeout(server.start_timeout, step).await.map_err(late)?
}

fn evidence(attempt: &Attempt, why: &str) -> String {
    format!("The call began at {}, and may have reached its MCP server: {why}.", crate::time(attempt.started_at))
}

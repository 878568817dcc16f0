//! Asks the settings' MCP servers what they offer.

use std::path::Path;

use abide_core::ToolSpec;
use abide_tools::Mcp;
use futures::future::{join_all, try_join_all};

use crate::settings::{AgentSettings, Settings};

/// A job keeps the tools that it starts with, so one that started without a server's would never get them. It is
/// refused instead, while a person is there to be told.
pub async fn tools(
    mcp: &Mcp,
    settings: &Settings,
    agent: &AgentSettings,
    base: &Path,
) -> Result<Vec<ToolSpec>, String> {
    if let Some(name) = settings.unknown_server(agent) {
        return Err(format!("this agent names an MCP server `{name}`, and abide.toml has no [mcp.{name}]"));
    }
    let servers = Vec::from_iter(settings.mcp_servers(base));
    mcp.keep_only(|name| servers.iter().any(|server| server.name == name));
    let mut lists = Vec::new();
    for server in servers.iter().filter(|server| agent.has_server(&server.name)) {
        lists.push(async move {
            mcp.specs(server).await.map_err(|why| {
                let name = &server.name;
                format!("cannot use the MCP server `{name}`: {why}. Fix [mcp.{name}], or leave it out of the agent's `mcp` list")
            })
        });
    }
    let mut tools: Vec<ToolSpec> = try_join_all(lists).await?.into_iter().flatten().collect();
    tools.retain(|tool| settings.offers(agent, &tool.name));
    match agent.mcp_tools().find(|named| !tools.iter().any(|tool| tool.name.eq_ignore_ascii_case(named))) {
        Some(named) => Err(format!("this agent's `tools` has `{named}`, which none of its MCP servers offers")),
        None => Ok(tools),
    }
}

/// One line for each server, which is an error if something is wrong. It starts them for itself, and calls no tool.
pub async fn examine(settings: &Settings, base: &Path) -> Vec<Result<String, String>> {
    let mcp = &Mcp::default();
    join_all(settings.mcp_servers(base).map(|server| async move {
        let line = |text| format!("MCP server `{}`: {text}", server.name);
        mcp.examine(&server).await.map(line).map_err(line)
    }))
    .await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn each_server_gets_a_line() {
        let folder = tempfile::tempdir().unwrap();
        let script = include_str!("../tests/binary/mcp_server.sh");
        std::fs::write(folder.path().join("server.sh"), script).unwrap();
        let settings = "[mcp]\n\
            a = { command = 'sh server.sh', dir = '.', read_only = ['find'] }\n\
            b = { command = 'sh server.sh', dir = '.', read_only = ['fnid'] }\n\
            c = { command = ['./absent'], dir = '.' }";
        std::fs::write(folder.path().join("abide.toml"), settings).unwrap();
        let lines = examine(&Settings::load(&folder.path().join("abide.toml")).unwrap(), folder.path()).await;
        assert_eq!(lines[0], Ok("MCP server `a`: 5 tools, 1 read-only".into()));
        assert!(lines[1].as_ref().unwrap_err().contains("`fnid`, which it does not have"), "{lines:?}");
        assert!(lines[2].as_ref().unwrap_err().contains("`./absent` cannot run"), "{lines:?}");
    }
}

//! An MCP server as the settings describe it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::Url;

use super::Check;

#[derive(Clone)]
pub struct McpServer {
    pub name: String,
    /// Or why it cannot be reached, such as a variable that is not set.
    pub transport: Result<Transport, String>,
    pub start_timeout: Duration,
    pub call_timeout: Duration,
    /// By the server's own names for its tools, as are the keys of `checks`.
    pub read_only: Vec<String>,
    pub checks: BTreeMap<String, Check>,
}

/// It holds secrets, and so is not `Debug`.
#[derive(Clone, PartialEq)]
pub enum Transport {
    Stdio { argv: Vec<String>, dir: PathBuf, variables: Vec<(String, String)> },
    Http { url: Url, headers: Vec<(String, String)> },
}

impl McpServer {
    /// `tool` is the name that the model knows, here and below.
    pub(super) fn only_reads(&self, tool: &str) -> bool {
        self.read_only.iter().any(|own| super::names::offered(&self.name, own) == tool)
    }

    pub(super) fn check_for(&self, tool: &str) -> Option<&Check> {
        self.checks.iter().find(|(own, _)| super::names::offered(&self.name, own) == tool).map(|(_, check)| check)
    }
}

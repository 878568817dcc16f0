//! `[mcp.NAME]`, and which agent has which server's tools.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use abide_core::{Sandbox, Span};
use abide_tools::{Check, McpServer, Transport, check_server_name, server_of};
use reqwest::Url;
use serde::{Deserialize, Serialize};

use super::values::{CommandLine, Names, http_url, resolve};
use super::variables::{is_variable_name, passed_on, value_of};
use super::{AgentSettings, Settings};

#[derive(Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct McpSettings {
    command: Option<CommandLine>,
    dir: Option<PathBuf>,
    env: BTreeMap<String, String>,
    pass_env: Names,
    url: Option<String>,
    token_env: Option<String>,
    headers: BTreeMap<String, String>,
    /// A header's name, and the variable that holds its value.
    headers_env: BTreeMap<String, String>,
    start_timeout: Span,
    call_timeout: Span,
    read_only: Names,
    checks: BTreeMap<String, Check>,
}

impl Default for McpSettings {
    fn default() -> Self {
        Self {
            command: None,
            dir: None,
            env: BTreeMap::new(),
            pass_env: Names::default(),
            url: None,
            token_env: None,
            headers: BTreeMap::new(),
            headers_env: BTreeMap::new(),
            start_timeout: Span(Duration::from_secs(30)),
            call_timeout: Span(Duration::from_secs(300)),
            read_only: Names::default(),
            checks: BTreeMap::new(),
        }
    }
}

fn variable(name: &str) -> Result<String, String> {
    value_of(name).ok_or_else(|| format!("{name} is not set for abide's server; export it, and run `abide restart`"))
}

impl McpSettings {
    pub(super) fn variables(&self) -> impl Iterator<Item = &String> {
        self.pass_env.iter().chain(&self.token_env).chain(self.headers_env.values())
    }

    /// The value is not repeated in the error, as it may hold a secret.
    fn url(&self) -> Result<Url, String> {
        let url = self.url.as_deref().and_then(http_url);
        url.ok_or_else(|| "url must be an address such as \"https://example.com/mcp\"".into())
    }

    fn transport(&self, base: &Path) -> Result<Transport, String> {
        if let Some(command) = &self.command {
            let dir = resolve(self.dir.as_deref().unwrap_or(Path::new("~")), base);
            return Ok(Transport::Stdio {
                argv: command.argv(),
                dir,
                variables: passed_on(&self.pass_env).chain(self.env.clone()).collect(),
            });
        }
        let mut headers = Vec::from_iter(self.headers.clone());
        for (header, name) in &self.headers_env {
            headers.push((header.clone(), variable(name)?));
        }
        if let Some(name) = &self.token_env {
            headers.push(("authorization".into(), format!("Bearer {}", variable(name)?)));
        }
        Ok(Transport::Http { url: self.url()?, headers })
    }

    fn check(&self, keys: &BTreeSet<String>) -> Result<(), String> {
        let for_command = self.dir.is_some() || !self.env.is_empty() || !self.pass_env.is_empty();
        let for_url = self.token_env.is_some() || !self.headers.is_empty() || !self.headers_env.is_empty();
        match (&self.command, &self.url) {
            (Some(_), Some(_)) | (None, None) => return Err("set one of `command` and `url`".into()),
            (Some(command), None) if command.argv().is_empty() => return Err("`command` is empty".into()),
            (Some(_), None) if for_url => return Err("token_env, headers and headers_env go with `url`".into()),
            (None, Some(_)) if for_command => return Err("dir, env and pass_env go with `command`".into()),
            (None, Some(_)) => drop(self.url()?),
            (Some(_), None) => {}
        }
        // The value is not repeated: whoever gets this wrong has often pasted the secret itself.
        if !self.variables().chain(self.env.keys()).all(|name| is_variable_name(name)) {
            return Err(
                "env, pass_env, token_env and headers_env take the names of variables, such as \"MY_TOKEN\"".into()
            );
        }
        if let Some(key) = self.variables().find(|name| keys.contains(*name)) {
            return Err(format!("{key} is a provider's key, and MCP servers never get those"));
        }
        if self.start_timeout.0.is_zero() || self.call_timeout.0.is_zero() {
            return Err("a timeout of zero would fail every call".into());
        }
        for (tool, check) in &self.checks {
            if !self.read_only.contains(&check.tool) {
                return Err(format!("checks.{tool}: its tool `{}` must be listed in read_only", check.tool));
            }
            if check.completed_if.trim().is_empty() {
                return Err(format!("checks.{tool}: completed_if is empty, so any result would pass"));
            }
        }
        Ok(())
    }
}

impl AgentSettings {
    /// Whether `tools` picks among this server's tools.
    fn picks_from(&self, server: &str) -> bool {
        self.tools.iter().flatten().any(|tool| server_of(tool) == Some(server))
    }

    /// Servers run outside the sandbox, so an agent that is kept short has only those that it names.
    pub fn has_server(&self, server: &str) -> bool {
        match &self.mcp {
            Some(servers) => servers.iter().any(|name| name == server),
            None => self.picks_from(server) || self.tools.is_none() && self.sandbox.0 != Sandbox::Isolated,
        }
    }
}

impl Settings {
    /// Whether the agent has a tool, of abide's own or of an MCP server.
    pub fn offers(&self, agent: &AgentSettings, tool: &str) -> bool {
        let Some(server) = server_of(tool) else { return agent.has_tool(tool) };
        self.mcp.contains_key(server) && agent.has_server(server) && (!agent.picks_from(server) || agent.has_tool(tool))
    }

    /// A relative `dir` starts at `base`.
    pub fn mcp_servers(&self, base: &Path) -> impl Iterator<Item = McpServer> {
        self.mcp.iter().map(move |(name, set)| McpServer {
            name: name.clone(),
            transport: set.transport(base),
            start_timeout: set.start_timeout.0,
            call_timeout: set.call_timeout.0,
            read_only: set.read_only.to_vec(),
            checks: set.checks.clone(),
        })
    }

    pub fn mcp_secrets(&self) -> Vec<String> {
        let mut secrets = Vec::new();
        for server in self.mcp.values() {
            secrets.extend(
                server.token_env.iter().chain(server.headers_env.values()).filter_map(|name| variable(name).ok()),
            );
            let passed_on = server.pass_env.iter().filter_map(|name| Some((name.clone(), variable(name).ok()?)));
            let named = passed_on.chain(server.env.clone()).chain(server.headers.clone());
            secrets.extend(named.flat_map(|(name, value)| crate::secrets::in_variable(&name, &value)));
            secrets.extend(server.url.iter().flat_map(|url| crate::secrets::in_url(url)));
        }
        secrets.retain(|secret| !secret.is_empty());
        secrets
    }

    pub(super) fn check_mcp(&self) -> Result<(), String> {
        let keys = self.key_variables();
        for (name, server) in &self.mcp {
            let checked = check_server_name(name).and_then(|()| server.check(&keys));
            checked.map_err(|problem| format!("mcp.{name}: {problem}"))?;
        }
        Ok(())
    }

    /// A server that an agent names and the settings lack. It fails that agent's new jobs only, so that a server can be
    /// taken out without making the whole file invalid.
    pub fn unknown_server<'a>(&self, agent: &'a AgentSettings) -> Option<&'a str> {
        let listed = agent.mcp.iter().flat_map(|servers| servers.iter().map(String::as_str));
        let picked = agent.tools.iter().flatten().filter_map(|tool| server_of(tool));
        listed.chain(picked).find(|server| !self.mcp.contains_key(*server))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Settings, String> {
        Settings::parse(text, Path::new("abide.toml")).map_err(|wrong| wrong.0)
    }

    #[test]
    fn a_wrong_setting_is_named_with_its_cause() {
        for (text, expected) in [
            ("[mcp.a]", "mcp.a: set one of"),
            ("[mcp.a__b]\ncommand = 'x'", "a server's name"),
            ("[mcp.a]\nurl = 'localhost:1'", "url must be"),
            ("[mcp.a]\ncommand = 'x'\npass_env = ['OPENAI_API_KEY']", "a provider's key"),
            ("[mcp.a]\ncommand = 'x'\nchecks.b = { tool = 'c', completed_if = 'd' }", "must be listed in read_only"),
            ("[http]\nallow_private = ['http://a']", "http.allow_private: `http://a` is not a host"),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.contains(expected), "{text:?} gave: {error}");
        }
    }

    #[test]
    fn an_agent_has_the_tools_that_its_settings_leave_it() {
        for (agent, expected) in [
            ("", "http a__x a__y b__x"),
            ("mcp = ['b']", "http b__x"),
            ("tools = ['a__x']", "a__x"),
            ("tools = ['http']\nmcp = ['a']", "http a__x a__y"),
            ("sandbox = 'isolated'", ""),
            ("sandbox = 'isolated'\nmcp = 'b'", "b__x"),
        ] {
            let settings = parse(&format!("mcp.a.command = 'a'\nmcp.b.command = 'b'\n[agents.z]\n{agent}")).unwrap();
            let mut tools = vec!["http", "a__x", "a__y", "b__x", "c__x"];
            tools.retain(|tool| settings.offers(settings.agent("z").unwrap(), tool));
            assert_eq!(tools.join(" "), expected, "{agent}");
        }
    }

    #[test]
    fn secrets_are_the_values_of_the_variables() {
        let settings = parse("[mcp.a]\nurl = 'http://a.test'\ntoken_env = 'PATH'\nheaders.b = 'plain'").unwrap();
        assert_eq!(settings.mcp_secrets(), [std::env::var("PATH").unwrap()]);
    }
}

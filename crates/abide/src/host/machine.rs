//! Answers the models' and the tools' questions from the settings.

use abide_agents::{Provider, Providers};
use abide_desktop::{Permission, Setup};
use abide_tools::{Bounds, Environment, HttpPolicy, McpServer, Rules};

use crate::home::Home;
use crate::settings::LiveSettings;

pub struct Machine {
    pub settings: LiveSettings,
    pub home: Home,
}

impl Providers for Machine {
    fn provider(&self, name: &str) -> Result<Provider, String> {
        self.settings.valid().provider(name, self.settings.base())
    }
}

impl Environment for Machine {
    fn variables(&self, agent: &str) -> Vec<(String, String)> {
        self.settings.valid().variables_of(agent)
    }

    fn bounds(&self, agent: &str) -> Bounds {
        let (settings, base) = (self.settings.valid(), self.settings.base());
        let own =
            [&self.home.config, &self.home.data].map(|folder| folder.canonicalize().unwrap_or_else(|_| folder.clone()));
        // The settings file may be a link to somewhere else.
        let linked = Some(own[0].join("abide.toml")).filter(|file| file.is_symlink());
        let keys = settings.key_files(base).into_iter().chain(settings.server.tls_key(base));
        Bounds {
            hidden: own.into_iter().chain(linked).chain(self.settings.workflows.links()).chain(keys).collect(),
            writable: settings.writable_for(agent, base),
        }
    }

    fn rules(&self, agent: &str) -> Rules {
        self.settings.valid().agent(agent).and_then(|agent| agent.rules()).unwrap_or_default()
    }

    fn desktop(&self, agent: &str) -> Setup {
        self.settings.fresh().map(|settings| settings.desktop_setup(agent)).unwrap_or_else(|_| {
            let last = self.settings.valid().desktop_setup(agent);
            Setup { permission: Permission::Never, rules: Vec::new(), is_outdated: true, ..last }
        })
    }

    fn browser_command(&self, agent: &str) -> Option<Vec<String>> {
        self.settings.valid().browser_command(agent)
    }

    fn http(&self) -> HttpPolicy {
        self.settings.valid().http.policy().unwrap_or_default()
    }

    fn mcp_server(&self, agent: &str, tool: &str) -> Option<McpServer> {
        let settings = self.settings.valid();
        let offered = settings.offers(settings.agent(agent).ok()?, tool);
        let name = abide_tools::server_of(tool).filter(|_| offered)?;
        settings.mcp_servers(self.settings.base()).find(|server| server.name == name)
    }
}

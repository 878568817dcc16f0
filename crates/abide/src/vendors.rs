//! Gives vendor programs their command, environment and sandbox from the settings, and hides secrets in what they report.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::{env, io};

use abide_core::{Happening, Vendor};
use abide_engine::ports::{Exchange, Output, Vendors};
use abide_keeper::Order;
use abide_tools::{Opened, Toolbox, USUAL_PATH};
use abide_vendors::{Program, Programs, Surroundings, VENDORS, facts};
use async_trait::async_trait;

use crate::host::Machine;
use crate::mcp_server::Passes;
use crate::retention::Sweeping;
use crate::secrets::{Secrets, change_strings, in_variable};

/// Without these a program behind a proxy could not reach its model.
pub const NETWORK_VARIABLES: [&str; 12] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "NODE_USE_SYSTEM_CA",
];

struct Wiring {
    machine: Arc<Machine>,
    tools: Arc<Toolbox>,
    sweeping: Sweeping,
    passes: Option<Passes>,
}

pub fn port(
    machine: Arc<Machine>,
    tools: Arc<Toolbox>,
    sweeping: Sweeping,
    passes: Option<Passes>,
) -> io::Result<Arc<dyn Vendors>> {
    let run_dir = machine.home.run_dir();
    Ok(Arc::new(Programs::open(&run_dir, Arc::new(Wiring { machine, tools, sweeping, passes }))?))
}

/// The command with its program's whole path. None stands for the vendor's default, and for the server's PATH.
pub fn find(vendor: Vendor, command: Option<Vec<String>>, path: Option<&str>) -> Result<Vec<String>, String> {
    let facts = facts(vendor);
    let mut argv = command.unwrap_or_else(|| facts.command.iter().map(|word| (*word).to_owned()).collect());
    let Some(program) = argv.first_mut() else {
        return Err(format!("an agent with the vendor `{vendor}` needs a `command` that starts its program"));
    };
    // Otherwise a project could bring its own program of that name.
    if program.contains('/') && !Path::new(program).is_absolute() {
        return Err(format!("the agent's `command` starts with `{program}`. Give a plain name or an absolute path"));
    }
    let path = path.map_or_else(|| env::var_os("PATH").unwrap_or_else(|| USUAL_PATH.into()), Into::into);
    let path = env::join_paths(env::split_paths(&path).filter(|folder| folder.is_absolute())).ok();
    let found = which::which_in(&*program, path, "/").ok().and_then(|found| found.into_os_string().into_string().ok());
    *program = found.ok_or_else(|| {
        let problem = if program.contains('/') { "is not a program that can be run" } else { "is not on the PATH" };
        format!("`{program}` {problem}. Run {} to install it, or set the agent's `command`", facts.install)
    })?;
    Ok(argv)
}

/// The secrets among the server's variables that any vendor's program gets.
pub fn secrets() -> impl Iterator<Item = String> {
    inherited(&VENDORS).into_iter().flat_map(|(name, value)| in_variable(&name, &value))
}

fn inherited(vendors: &[Vendor]) -> BTreeMap<String, String> {
    let is_wanted = |name: &str| {
        let mut wanted = vendors.iter().flat_map(|vendor| facts(*vendor).variables).chain(&NETWORK_VARIABLES);
        wanted.any(|wanted| wanted.strip_suffix('*').map_or(name == *wanted, |start| name.starts_with(start)))
    };
    let all = env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    all.filter(|(name, _)| is_wanted(name)).collect()
}

impl Wiring {
    fn secrets(&self, of_process: &str) -> Secrets {
        self.machine.secrets().and(of_process).and(Passes::token(of_process).as_str())
    }
}

#[async_trait]
impl Surroundings for Wiring {
    async fn prepare(&self, exchange: &Exchange) {
        self.sweeping.done_with(&exchange.job).await;
        self.tools.before_changes(&exchange.job, &exchange.spec).await;
    }

    fn command(&self, exchange: &Exchange) -> Result<Vec<String>, String> {
        let command = self.machine.settings.valid().agent(&exchange.spec.agent)?.vendor_command();
        find(exchange.vendor, command, exchange.spec.path.as_deref())
    }

    fn variables(&self, exchange: &Exchange) -> BTreeMap<String, String> {
        let mut variables = inherited(&[exchange.vendor]);
        variables.extend(self.tools.variables(&exchange.job, &exchange.spec));
        variables
    }

    fn tool_server(&self, exchange: &Exchange) -> Option<Vec<String>> {
        self.passes.as_ref()?.command(exchange)
    }

    fn order(&self, exchange: &Exchange, program: Program) -> io::Result<Order> {
        let passes = self.passes.as_ref().filter(|_| exchange.tool_server.is_some());
        let readable = passes.map(|passes| passes.issue(exchange, &program.secret)).transpose()?.unwrap_or_default();
        let opened = Opened { writable: program.writable, readable };
        self.tools.program_order(&exchange.spec, program.argv, program.env, opened)
    }

    fn hide(&self, secret: &str, happenings: &mut [Happening<Output>]) {
        let secrets = self.secrets(secret);
        for happening in happenings {
            match happening {
                // Unlike abide's own model, this one has read results in which nothing was hidden.
                Happening::Said { text, .. }
                | Happening::SubagentBegan { task: text, .. }
                | Happening::SubagentEnded { report: text, .. }
                | Happening::NoSession { cause: text }
                | Happening::Gone { cause: text, .. }
                | Happening::Warned(text) => *text = secrets.hide(text),
                Happening::TurnEnded(Err(failure)) => failure.message = secrets.hide(&failure.message),
                Happening::Returned { result, .. } => secrets.hide_output(result),
                Happening::Called(call) | Happening::Asked { call, .. } => {
                    change_strings(&mut call.arguments, |text| secrets.hide_known(text));
                }
                Happening::Ready { .. }
                | Happening::Taken(_)
                | Happening::TurnBegan
                | Happening::Spent(_)
                | Happening::Compacted
                | Happening::TurnEnded(Ok(())) => {}
            }
        }
    }

    fn hide_text(&self, secret: &str, text: &str) -> String {
        self.secrets(secret).hide(text)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_program_is_found_on_the_jobs_path_or_the_error_says_what_to_do() {
        let folder = tempfile::tempdir().unwrap();
        let (path, program) = (folder.path().to_str(), folder.path().join("claude"));
        let words = |words: &[&str]| Some(words.iter().map(|word| (*word).to_owned()).collect());
        assert!(find(Vendor::Claude, None, path).unwrap_err().contains(facts(Vendor::Claude).install));
        symlink("/bin/sh", &program).unwrap();
        let program = program.to_str().unwrap();
        assert_eq!(find(Vendor::Claude, None, path).unwrap()[0], program);
        assert_eq!(find(Vendor::Acp, words(&[program, "-x"]), Some("")).unwrap(), [program, "-x"]);
        assert!(find(Vendor::Acp, None, path).unwrap_err().contains("needs a `command`"));
        assert!(find(Vendor::Acp, words(&["bin/sh"]), path).unwrap_err().contains("absolute path"));
        assert!(find(Vendor::Acp, words(&["sh"]), Some("bin")).unwrap_err().contains("not on the PATH"));
    }
}

//! `abide service`.

use anyhow::{Context, Result};

use crate::client::Client;
use crate::exit::Wrong;
use crate::home::Home;
use crate::launch;
use crate::service::{Manager, Service};
use crate::terminal::{note, say};

#[derive(clap::Subcommand)]
pub enum Services {
    /// Have systemd or launchd run the server for this user, with the keys and the PATH of this shell.
    Install(Install),
    /// End and remove the service. Commands keep running.
    Uninstall,
}

#[derive(clap::Args)]
pub struct Install {
    /// Each home needs its own. Default: abide.
    #[arg(long)]
    name: Option<String>,
    /// Default: launchd on macOS, and systemd elsewhere.
    #[arg(long)]
    manager: Option<Manager>,
    /// Only write the file.
    #[arg(long)]
    no_start: bool,
    /// Only print the file.
    #[arg(long, conflicts_with = "no_start")]
    print: bool,
}

impl Services {
    pub async fn run(self, home: &Home) -> Result<()> {
        match self {
            Self::Install(install) => install.run(home).await,
            Self::Uninstall => uninstall(home),
        }
    }
}

impl Install {
    async fn run(self, home: &Home) -> Result<()> {
        let old = Service::installed(home);
        let name = self.name.or(old.as_ref().map(|old| old.name.clone())).unwrap_or_else(|| "abide".into());
        let service = Service::new(home, self.manager.unwrap_or_else(Manager::of_system), name.trim())?;
        if self.print {
            say(service.text().trim_end());
            return Ok(());
        }
        if let Some(old) = old.filter(|old| old.file != service.file) {
            return Err(
                Wrong(format!("this home has the service {}; run `abide service uninstall` first", old.name)).into()
            );
        }
        service.write(home)?;
        let names = Vec::from_iter(service.variables.keys().map(String::as_str)).join(", ");
        say(service.file.display());
        note(format!("The service gets these variables, which are saved in {}: {names}.", home.service().display()));
        note("After changing one, run this command again.");
        if self.no_start {
            return Ok(());
        }
        if !service.manager.is_running() {
            note("That service manager does not run here, so the service is neither enabled nor started.");
            return Ok(());
        }
        service
            .enable()
            .context("the file is written, but not enabled. Try again in a login session of this user's")?;
        if home.has_server() {
            super::server::shut_down(&Client::new(home.clone())?).await?;
        }
        note(format!("The service is running at {}.", launch::start_service(home, &service).await??.url));
        if service.manager == Manager::Systemd {
            note("To have it start at boot and outlast your logout, run `loginctl enable-linger`.");
        }
        Ok(())
    }
}

fn uninstall(home: &Home) -> Result<()> {
    let record = home.service();
    if !record.exists() {
        return Err(Wrong("this home has no service".into()).into());
    }
    if let Some(service) = Service::installed(home) {
        service.disable().err().iter().for_each(|error| note(format!("The service was not stopped: {error:#}")));
        std::fs::remove_file(&service.file).with_context(|| format!("cannot remove {}", service.file.display()))?;
    }
    std::fs::remove_file(&record).with_context(|| format!("cannot remove {}", record.display()))?;
    note(
        "The service and its saved variables are removed. Commands keep running, and the next abide command starts a server.",
    );
    Ok(())
}

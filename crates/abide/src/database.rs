//! Opening the store that the settings name.

use std::path::Path;

use abide_core::Hash;
use abide_store::postgres::{Address, Member, Server};
use abide_store::{SqlStore, backup};
use anyhow::{Context, Result};

use crate::exit::Wrong;
use crate::host::Machine;
use crate::tls;

/// A relative `sslrootcert` starts at `base`.
pub fn server(address: Address, base: &Path) -> Result<Server> {
    let trust = match &address.root_certificate {
        Some(file) => {
            let pem = tls::read_pem("sslrootcert", &crate::settings::resolve(file, base)).map_err(Wrong)?;
            tls::trust_authorities(&pem).with_context(|| format!("cannot use {} (sslrootcert)", file.display()))?
        }
        None if address.verifies => tls::trust_system()?,
        None => tls::trust_anyone()?,
    };
    Ok(Server::new(address, trust))
}

impl Machine {
    /// None if the store is the home's own.
    pub fn database(&self) -> Result<Option<Server>> {
        let address = self.settings.valid().server.database().map_err(Wrong)?;
        address.map(|address| server(address, self.settings.base())).transpose()
    }

    /// What to say if the settings have left a store in the home behind.
    pub fn unmoved_store(&self) -> Option<String> {
        let file = self.home.store();
        let advice = "`abide move-store` moves it into an empty database";
        file.exists().then(|| format!("{} is not used, since server.database is set; {advice}", file.display()))
    }

    pub async fn open_store(&self) -> Result<SqlStore> {
        let Some(server) = self.database()? else {
            backup::set_aside_stale_wal(&self.home.store())?;
            return Ok(SqlStore::open(&self.home.store())?);
        };
        self.unmoved_store().iter().for_each(|warning| tracing::warn!("{warning}"));
        let settings = self.settings.valid();
        // A home that was copied to another machine or folder must not pass for the same node.
        let home = format!("{} {} {}", self.home.token()?, crate::settings::host_name(), self.home.data.display());
        let (name, lease) = (settings.server.name().to_owned(), settings.server.lease.0);
        Ok(SqlStore::join(server, Member { name, home: Hash::of(home).to_string(), lease }).await?)
    }
}

//! `abide move-store`.

use std::fs::File;

use abide_core::text;
use abide_store::backup::{self, beside};
use abide_store::transfer;
use anyhow::{Context, Result, anyhow};
use serde_json::json;

use crate::exit::Wrong;
use crate::home::Home;
use crate::settings::{self, Settings};
use crate::terminal::{note, say_json};

#[derive(clap::Args)]
pub struct MoveStore {
    /// The postgres:// URL of an empty database. Default: server.database.
    url: Option<String>,
}

impl MoveStore {
    /// The settings change only once the copy is verified, so a crash before then leaves the server as it was.
    pub async fn run(self, home: &Home, json: bool) -> Result<()> {
        let (set, store) = (Settings::load(&home.settings())?.server, home.store());
        let address = match &self.url {
            Some(url) => settings::database_address(url).map_err(|why| Wrong(format!("the URL is wrong: {why}")))?,
            None => set.database().map_err(Wrong)?.ok_or_else(|| Wrong("name the database's URL".into()))?,
        };
        if !store.exists() {
            return Err(Wrong(format!("there is no store at {} to move", store.display())).into());
        }
        let running =
            || Wrong("a server is running: end it with `abide shutdown`, which leaves commands running".into());
        let _lock = home.try_lock()?.ok_or_else(running)?;
        backup::set_aside_stale_wal(&store)?;
        backup::check(&store).map_err(|error| anyhow!("{} {error}", store.display()))?;

        let (place, server) = (address.to_string(), crate::database::server(address, &home.config)?);
        let copied = transfer::to_postgres(store.clone(), server, set.name().to_owned()).await;
        let copied = copied.context("nothing was moved")?;
        if let Some(url) = &self.url {
            let failed = "the copy is whole, but the settings were not changed; set server.database yourself";
            settings::set(&home.settings(), "server.database", Some(url.trim())).context(failed)?;
        }
        // As a backup, it cannot repeat what the jobs do from now on, whoever opens it.
        backup::mark(&store).map_err(|error| anyhow!("{} {error}", store.display()))?;
        let kept = beside(&store, &format!(".moved-{}", jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ")));
        std::fs::rename(&store, &kept)?;
        File::open(&home.data)?.sync_all()?;

        let (jobs, rows) = (text::count(copied.jobs as usize, "job"), text::count(copied.rows as usize, "row"));
        let then = match copied.is_backup {
            true => {
                "The next start pauses them, since the store is a backup. Point every other node at this database before it starts."
            }
            false => "They go on at the next start.",
        };
        note(format!("Moved {jobs} to {place}, and verified all {rows}. {then}"));
        note(format!("The old store is kept as the backup {}.", kept.display()));
        if json { say_json(&json!({"jobs": copied.jobs, "rows": copied.rows, "kept": kept})) } else { Ok(()) }
    }
}

//! `abide backup` and `abide restore`. They start no server.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use abide_core::text;
use abide_store::backup::{self, Contents, FileError, beside};
use abide_store::postgres::Server;
use abide_store::transfer;
use anyhow::{Context, Result, anyhow};
use serde_json::json;
use tempfile::NamedTempFile;

use crate::exit::Wrong;
use crate::home::Home;
use crate::settings::Settings;
use crate::terminal::{note, say_json};

#[derive(clap::Args)]
pub struct Backup {
    file: PathBuf,
    /// Replace the file if it exists.
    #[arg(long)]
    force: bool,
}

#[derive(clap::Args)]
pub struct Restore {
    file: PathBuf,
}

impl Backup {
    pub async fn run(self, home: &Home, json: bool) -> Result<()> {
        let (file, store) = (std::path::absolute(&self.file)?, home.store());
        let wrong = |why: &str| Wrong(format!("cannot back up to {}: {why}", file.display()));
        // Wrong settings must not stand in the way of a backup of the file.
        let settings = Settings::load(&home.settings()).map(|settings| settings.server.database());
        let database = match settings.and_then(|database| database.map_err(Wrong)) {
            Err(_) if store.exists() => None,
            database => database?,
        };
        if !store.exists() && database.is_none() {
            return Err(wrong(&format!("there is no store at {} yet", store.display())).into());
        }
        let folder = file.parent().filter(|_| !file.is_dir()).ok_or_else(|| wrong("it is a folder; name a file"))?;
        let folder = folder.canonicalize().map_err(|error| wrong(&error.to_string()))?;
        let target = folder.join(file.file_name().unwrap_or_default());
        let real_store = store.canonicalize().unwrap_or_else(|_| store.clone());
        if ["", "-wal", "-shm", "-journal"].iter().any(|suffix| target == beside(&real_store, suffix)) {
            return Err(wrong("it is the store's own file").into());
        }
        if target.symlink_metadata().is_ok_and(|found| !self.force || !found.is_file()) {
            return Err(wrong("it exists. Choose another name; --force replaces a regular file").into());
        }
        if let Some(_lock) = home.try_lock()? {
            backup::set_aside_stale_wal(&store)?;
        }
        let (copy, contents) = match database {
            Some(address) => stage_database(crate::database::server(address, &home.config)?, &folder).await?,
            None => stage(&store, &folder)?,
        };
        if self.force { copy.persist(&target) } else { copy.persist_noclobber(&target) }
            .map_err(|failure| wrong(&failure.error.to_string()))?;
        File::open(&folder)?.sync_all()?;
        note(format!("Backed up {} to {}.", jobs(&contents), file.display()));
        if json {
            say_json(&json!({"file": file, "jobs": contents.jobs, "unfinished": contents.unfinished}))
        } else {
            Ok(())
        }
    }
}

impl Restore {
    pub fn run(self, home: &Home, json: bool) -> Result<()> {
        let (file, store) = (std::path::absolute(&self.file)?, home.store());
        if !file.is_file() {
            return Err(Wrong(format!("there is no file {}", file.display())).into());
        }
        home.create()?;
        let running = || Wrong("a server is running: end it with `abide shutdown`, and then restore".into());
        let _lock = home.try_lock()?.ok_or_else(running)?;
        backup::set_aside_stale_wal(&store)?;
        let refuse = |error: FileError| Wrong(format!("{} {error}. Nothing was changed", file.display()));
        backup::check(&file).map_err(refuse)?;
        let (copy, contents) = stage(&file, &home.data)?;
        let kept = store.exists().then(|| keep(&store)).transpose().context("cannot keep the present store")?;
        // The old write-ahead log stays until the new file is in place, so a crash here leaves one whole store.
        copy.persist(&store).with_context(|| format!("cannot replace {}", store.display()))?;
        File::open(&home.data)?.sync_all()?;
        for leftover in ["-wal", "-shm"].map(|suffix| beside(&store, suffix)).iter().filter(|file| file.exists()) {
            fs::remove_file(leftover)?;
        }
        note(format!(
            "Restored {}. The next start pauses the unfinished ones, and ends any commands.",
            jobs(&contents)
        ));
        if Settings::load(&home.settings())
            .is_ok_and(|settings| settings.server.database().is_ok_and(|it| it.is_some()))
        {
            note(
                "server.database is set, so it is not in use yet: `abide move-store URL` moves it into an empty database.",
            );
        }
        kept.iter().for_each(|kept| note(format!("The store that it replaced is kept as {}.", kept.display())));
        if json {
            say_json(&json!({"jobs": contents.jobs, "unfinished": contents.unfinished, "kept": kept}))
        } else {
            Ok(())
        }
    }
}

/// A checked and synced copy that only its owner can read, and that is removed unless it is persisted.
fn stage(from: &Path, folder: &Path) -> Result<(NamedTempFile, Contents)> {
    let copy = scratch_file(folder)?;
    let contents = backup::copy(from, copy.path())
        .map_err(|error| anyhow!("{} or its copy in {} {error}", from.display(), folder.display()))?;
    copy.as_file().sync_all()?;
    Ok((copy, contents))
}

/// The same, of PostgreSQL.
async fn stage_database(server: Server, folder: &Path) -> Result<(NamedTempFile, Contents)> {
    let copy = scratch_file(folder)?;
    transfer::to_sqlite(server, copy.path().into()).await?;
    let contents = backup::mark(copy.path()).map_err(|error| anyhow!("the copy in {} {error}", folder.display()))?;
    copy.as_file().sync_all()?;
    Ok((copy, contents))
}

fn scratch_file(folder: &Path) -> Result<NamedTempFile, Wrong> {
    let file = tempfile::Builder::new().prefix(".abide-backup-").tempfile_in(folder);
    file.map_err(|error| Wrong(format!("cannot write in {}: {error}", folder.display())))
}

/// Gives the store and its write-ahead log second names, which works for a damaged one too, and needs no room.
fn keep(store: &Path) -> std::io::Result<PathBuf> {
    let kept = beside(store, &format!(".replaced-{}", jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ")));
    fs::hard_link(store, &kept)?;
    if beside(store, "-wal").exists() {
        fs::hard_link(beside(store, "-wal"), beside(&kept, "-wal"))?;
    }
    Ok(kept)
}

fn jobs(contents: &Contents) -> String {
    format!("{} ({} unfinished)", text::count(contents.jobs as usize, "job"), contents.unfinished)
}

//! Finding a process's keeper, or launching it.

use std::collections::BTreeMap;
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use abide_core::Happening;
use abide_engine::ports::{Exchange, Output};
use abide_keeper::{Claim, Dialogue, Folder, Keeper, Order};
use async_trait::async_trait;

use crate::driver::{Driver, Setting};
use crate::gone::Gone;

/// What the settings and the sandbox add to a launch. The methods that are not async may block.
#[async_trait]
pub trait Surroundings: Send + Sync {
    /// Returns once the job's folder may be changed.
    async fn prepare(&self, exchange: &Exchange);

    /// The agent's `command`, with the program's whole path. An error is for a person.
    fn command(&self, exchange: &Exchange) -> Result<Vec<String>, String>;

    /// The program's environment, before its driver adds to it.
    fn variables(&self, exchange: &Exchange) -> BTreeMap<String, String>;

    /// See [`Exchange::tool_server`]. It holds no secret, since a driver may journal it.
    fn tool_server(&self, exchange: &Exchange) -> Option<Vec<String>>;

    /// Puts the program in the job's sandbox.
    fn order(&self, exchange: &Exchange, program: Program) -> io::Result<Order>;

    /// Hides abide's secrets, and the process's own, in all text that is to be journaled.
    fn hide(&self, secret: &str, happenings: &mut [Happening<Output>]);

    fn hide_text(&self, secret: &str, text: &str) -> String;
}

pub struct Program {
    pub argv: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Besides what the job's commands may write.
    pub writable: Vec<PathBuf>,
    /// See [`crate::driver::Process::secret`].
    pub secret: String,
}

/// The keeper, if the process was ever launched. None if it still can be.
pub fn find(folder: &Folder, exchange: &Exchange) -> Result<Option<Keeper>, Gone> {
    match folder.claim() {
        Ok(Claim::Held(keeper)) => Ok(Some(keeper)),
        // Nothing is sent before a place is committed, so one that was launched and wiped before that has done nothing.
        Ok(Claim::Missing) if exchange.place.is_null() => Ok(None),
        Ok(Claim::Void) if exchange.place.is_null() => Err(Gone::lost("was stopped before it had started")),
        Ok(Claim::Missing | Claim::Void) => {
            Err(Gone::lost("was lost: its keeper's folder was removed, or the store was restored from a copy"))
        }
        Err(error) => Err(Gone::lost(format!("is out of reach: {error}"))),
    }
}

/// No other launch of this server may be under way for the folder.
pub fn launch(
    folder: &Folder,
    exchange: &Exchange,
    driver: &dyn Driver,
    surroundings: &dyn Surroundings,
) -> Result<Keeper, Gone> {
    if let Some(keeper) = find(folder, exchange)? {
        return Ok(keeper);
    }
    let not_started = |error| format!("could not be started: {error}");
    let order = order(folder, exchange, driver, surroundings).map_err(|error| Gone::failed(not_started(error)))?;
    // An earlier server's keeper may have come this far, and be in the way. The next process then has a clear run.
    let was_begun = folder.was_begun();
    let launched = folder.launch(&order.in_dialogue(Dialogue::default()));
    match (folder.void(), launched) {
        (Ok(Claim::Held(keeper)), _) => Ok(keeper),
        (_, Err(error)) if was_begun => Err(Gone::lost(not_started(error))),
        (_, Err(error)) | (Err(error), _) => Err(Gone::failed(not_started(error))),
        (Ok(Claim::Missing | Claim::Void), Ok(())) => Err(Gone::lost("was lost: its keeper's folder was removed")),
    }
}

fn order(
    folder: &Folder,
    exchange: &Exchange,
    driver: &dyn Driver,
    surroundings: &dyn Surroundings,
) -> io::Result<Order> {
    let mut argv = surroundings.command(exchange).map_err(io::Error::other)?;
    let mut env = surroundings.variables(exchange);
    let user_home = env.get("HOME").map(PathBuf::from).filter(|home| home.is_absolute()).or_else(std::env::home_dir);
    let user_home = user_home.ok_or_else(|| io::Error::other("the server has no HOME. Set it, and start it again"))?;
    let secret = folder.secret()?;
    let setting = Setting { user_home: &user_home, env: &Vec::from_iter(env.clone()), secret: &secret };
    let launch = driver.launch(exchange, &setting).map_err(io::Error::other)?;
    launch.folders.iter().try_for_each(|folder| create(folder))?;
    argv.extend(launch.arguments);
    env.extend(launch.env);
    let writable = launch.folders.into_iter().chain(launch.files.into_iter().filter(|file| file.exists())).collect();
    surroundings.order(exchange, Program { argv, env, writable, secret })
}

/// It will hold a login, so only its owner may read it.
fn create(folder: &Path) -> io::Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    created.map_err(|error| io::Error::other(format!("cannot create {}: {error}", folder.display())))
}

//! The keeper's own process: it detaches, claims its attempt, runs the command and records how it ended.

mod claim;
pub(crate) mod detach;
mod relay;
mod signals;
mod spawn;
mod watch;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use crate::records::{self, CLAIMED, Order};
use crate::{MODE, files, system};
use claim::Claimed;
use signals::Signals;

/// Runs the keeper. `args` are those after [`MODE`]: the site, and the attempt's folder in it.
///
/// It forks, so call it before any thread is started or any file is opened.
pub fn main(args: impl Iterator<Item = OsString>) -> ExitCode {
    let Ok([site, folder]) = <[PathBuf; 2]>::try_from(args.map(PathBuf::from).collect::<Vec<_>>()) else {
        tell(&format!("`{MODE}` is started by the server, and is not for use by hand.\n"));
        return ExitCode::from(2);
    };
    match keep(&site, &folder) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tell(&error.to_string());
            ExitCode::FAILURE
        }
    }
}

fn keep(site: &Path, folder: &Path) -> io::Result<()> {
    detach::drop_inheritance()?;
    let site_file = site.join(files::SITE);
    let _membership = File::open(&site_file).map_err(files::at(&site_file))?;
    if !detach::fork_into_new_session()? {
        return Ok(());
    }
    let signals = Signals::catch()?;
    system::become_keeper()?;

    let order = read_order()?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    let claimed = Claimed::take(site, folder, &order).map_err(files::at(folder))?;
    tell(CLAIMED);
    // The launcher waits for these pipes to close.
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stderr(&null)?;
    watch::run(order, site, folder, claimed, signals)
}

fn read_order() -> io::Result<Order> {
    let mut line = Vec::new();
    io::stdin().lock().read_until(b'\n', &mut line)?;
    records::decode(&line).map_err(|error| io::Error::other(format!("the keeper's order is not usable: {error}")))
}

fn tell(text: &str) {
    // The server may have died since, which changes nothing for the keeper.
    let _ = io::stderr().write_all(text.as_bytes());
}
